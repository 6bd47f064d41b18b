//! The paths and schemas of a v3 document, and how those of several documents are merged.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::json::{Object, ObjectExt, elements, into_object, text};
use super::schema::{self, GVK, V3_PREFIX};

pub const METHODS: [&str; 7] = ["get", "put", "post", "delete", "options", "head", "patch"];

#[derive(Clone, Debug, Default)]
pub struct Spec {
    pub paths: Object,
    pub schemas: Object,
}

impl Spec {
    /// Takes the paths and schemas out of a v3 document, and leaves the rest.
    pub fn take_from(document: &mut Object) -> Self {
        let schemas = document.child("components").map(|components| components.take("schemas"));
        Self { paths: into_object(document.take("paths")), schemas: into_object(schemas.unwrap_or_default()) }
    }

    /// The inverse of [`Spec::take_from`].
    pub fn into_document(self, mut rest: Object) -> Object {
        let mut components = into_object(rest.take("components"));
        components.set("schemas", self.schemas);
        rest.set("components", components);
        rest.set("paths", self.paths);
        rest
    }

    pub fn operations(&mut self) -> impl Iterator<Item = (&str, &mut Object)> {
        schema::objects(self.paths.values_mut()).flatten().filter_map(|(method, operation)| {
            METHODS.contains(&method.as_str()).then_some((method.as_str(), operation.as_object_mut()?))
        })
    }

    /// Calls `visit` with the target and the holder of each `$ref`.
    pub fn for_each_reference(&mut self, mut visit: impl FnMut(&str, &mut Object)) {
        visit_references(&mut self.paths, &mut visit);
        visit_references(&mut self.schemas, &mut visit);
    }

    /// Adds everything in `other`. Use it only if equal names are known to have equal content.
    pub fn extend(&mut self, other: Spec) {
        self.paths.extend(other.paths);
        self.schemas.extend(other.schemas);
    }

    /// Adds a document from another server. The earlier path wins, and a schema that differs from
    /// an earlier one of its name becomes `<name>_v2`, as in Kubernetes' aggregator.
    pub fn merge(&mut self, mut other: Spec) {
        other.paths.retain(|path, _| !self.paths.contains_key(path));
        let renamed: HashMap<String, String> = (other.schemas.iter())
            .map(|(name, schema)| (name.clone(), self.name_for(name, schema)))
            .filter(|(old, new)| old != new)
            .collect();
        if !renamed.is_empty() {
            other.for_each_reference(|name, holder| {
                if let Some(name) = renamed.get(name) {
                    holder.set("$ref", format!("{V3_PREFIX}{name}"));
                }
            });
        }
        self.paths.extend(other.paths);
        for (name, schema) in other.schemas {
            let name = renamed.get(&name).cloned().unwrap_or(name);
            match self.schemas.child(&name) {
                Some(earlier) => add_kinds(earlier, &schema[GVK]),
                None => self.schemas.set(&name, schema),
            }
        }
    }

    fn name_for(&self, name: &str, schema: &Value) -> String {
        let shape = |schema| super::json::members(schema).filter(|(key, _)| *key != GVK);
        let mut candidate = name.to_owned();
        let mut number = 1;
        while self.schemas.get(&candidate).is_some_and(|taken| !shape(taken).eq(shape(schema))) {
            number += 1;
            candidate = format!("{name}_v{number}");
        }
        candidate
    }

    /// Drops the schemas that no path leads to.
    pub fn prune(&mut self) {
        let used = schema::reachable(self.paths.values(), &self.schemas);
        self.schemas.retain(|name, _| used.contains(name));
    }

    /// Removes two faults with which one API would break clients for all: a dangling reference,
    /// and a kind that two schemas declare.
    pub fn make_consistent(&mut self) {
        let names: HashSet<String> = self.schemas.keys().cloned().collect();
        self.for_each_reference(|name, holder| {
            if !names.contains(name) {
                holder.remove("$ref");
            }
        });
        let mut declared = HashSet::new();
        for schema in schema::objects(self.schemas.values_mut()) {
            let mut kinds = schema.take_array(GVK);
            kinds.retain(|kind| declared.insert(kind.to_string()));
            schema.set_nonempty(GVK, kinds);
        }
    }
}

fn visit_references(object: &mut Object, visit: &mut impl FnMut(&str, &mut Object)) {
    if let Some(name) = text(object.at("$ref")).strip_prefix(V3_PREFIX).map(str::to_owned) {
        visit(&name, object);
    }
    for value in object.values_mut() {
        match value {
            Value::Object(child) => visit_references(child, visit),
            Value::Array(children) => schema::objects(children).for_each(|child| visit_references(child, visit)),
            _ => {}
        }
    }
}

fn add_kinds(schema: &mut Object, more: &Value) {
    if more.is_null() || schema.at(GVK) == more {
        return;
    }
    let mut kinds = [elements(schema.at(GVK)), elements(more)].concat();
    kinds.sort_by_cached_key(|kind| ["group", "version", "kind"].map(|key| text(&kind[key]).to_owned()));
    kinds.dedup();
    schema.set(GVK, kinds);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::openapi::json::object;
    use serde_json::json;

    fn spec(path: &str, status_type: &str) -> Spec {
        Spec {
            paths: object! {path: {"get": {"schema": schema::reference("Status"), "other": schema::reference("Gone")}}},
            schemas: object! {"Status": {"type": status_type, GVK: [schema::gvk("", "v1", "Status")]}},
        }
    }

    #[test]
    fn a_differing_schema_is_renamed_and_loses_the_kind_that_the_first_has() {
        let mut merged = spec("/a", "object");
        merged.merge(spec("/b", "string"));
        merged.merge(spec("/c", "string"));
        merged.make_consistent();
        assert_eq!(merged.schemas.keys().collect::<Vec<_>>(), ["Status", "Status_v2"]);
        assert_eq!(merged.schemas["Status_v2"], json!({"type": "string"}));
        assert_eq!(merged.paths["/c"]["get"], json!({"schema": schema::reference("Status_v2"), "other": {}}));
    }
}
