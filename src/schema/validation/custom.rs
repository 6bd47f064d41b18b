//! Validates a custom object in the API server's order: prune, apply defaults, check values, run rules.

use serde_json::Value;

use super::correlation::Old;
use super::findings::Findings;
use super::{metadata, rules, values};
use crate::gocompat::names::NameRule;
use crate::model::api::{Api, ScalePaths, Version};
use crate::model::definition::MAX_OBJECT_BYTES;
use crate::model::embedded::Release;
use crate::openapi::json::{elements, members};
use crate::openapi::schema::RESOURCE_FIELDS;
use crate::schema::structural::{Additional, FieldCursor, Schema, Type};

/// One version of a custom kind.
pub struct CustomKind {
    /// `None` if the server publishes no schema.
    pub schema: Option<Schema>,
    pub is_namespaced: bool,
    pub has_status: bool,
    /// The deprecated `spec.preserveUnknownFields`.
    pub keeps_unknown: bool,
    pub scale: Option<ScalePaths>,
}

impl CustomKind {
    pub fn new(api: &Api, version: &Version, release: Release) -> Self {
        let details = api.version_details(version);
        Self {
            schema: version
                .schema
                .as_deref()
                .map(|json| Schema::read(&serde_json::from_str(json).unwrap_or_default(), release)),
            is_namespaced: api.namespaced,
            has_status: version.has_status,
            keeps_unknown: api.preserves_unknown_fields,
            scale: details.and_then(|details| details.scale.clone()),
        }
    }

    /// Validates a create, or an update of `old`, and changes `object` into what the server would store.
    pub fn validate(&self, object: &mut Value, mut old: Option<Value>, findings: &mut Findings) {
        let root = &FieldCursor::Root;
        metadata::decode(&object["metadata"], &root.field("metadata"), findings);
        if !self.decode(object, findings) {
            return;
        }
        old.iter_mut().for_each(|old| super::applied::drop_added_fields(old, object, false));
        let old = old.and_then(|old| self.as_stored(old));
        // A write does not change a status that is a subresource.
        let stored = old.as_ref().or(Some(&*object).filter(|object| metadata::is_stored(object)));
        let status = stored.filter(|_| self.has_status).and_then(|stored| stored.get("status")).cloned();
        let Some(fields) = object.as_object_mut() else { return };
        if self.has_status {
            fields.remove("status");
            fields.extend(status.map(|status| ("status".to_owned(), status)));
        }
        metadata::create(fields, NameRule::Subdomain, self.is_namespaced, findings);
        let Some(schema) = &self.schema else {
            return findings.not_checked(root, "anything but metadata, as no schema of this kind is known");
        };
        let old = old.as_ref().map(|value| Old { value, schema });
        check_value(object, old, schema, root, findings);
        if let Some(scale) = &self.scale {
            check_scale(object, scale, findings);
        }
        rules::check(object, old, schema, root, findings);
    }

    /// Prunes, and applies defaults. Returns false if the object would become too large.
    fn decode(&self, object: &mut Value, findings: &mut Findings) -> bool {
        let Some(schema) = &self.schema else { return true };
        if !self.keeps_unknown {
            prune(object, schema, true, &FieldCursor::Root, findings);
        }
        apply_defaults(object, schema, findings)
    }

    /// The object as the server would read it from storage, where defaults apply again.
    fn as_stored(&self, mut object: Value) -> Option<Value> {
        if self.has_status && !metadata::is_stored(&object) {
            object.as_object_mut()?.remove("status");
        }
        self.decode(&mut object, &mut Findings::default()).then_some(object)
    }
}

/// Runs every check on a defaulted value, except CEL rules.
fn check_value(value: &Value, old: Option<Old>, schema: &Schema, path: &FieldCursor, findings: &mut Findings) {
    check_as_default(value, old, schema, path, findings);
    let mut in_old = Findings::default();
    old.inspect(|old| check_lists(old.value, schema, path, &mut in_old));
    // If the old object has a duplicate in any list, the server allows them in all.
    if in_old.errors.is_empty() {
        check_lists(value, schema, path, findings);
    }
}

fn check_lists(value: &Value, schema: &Schema, path: &FieldCursor, findings: &mut Findings) {
    visit(value, schema, path, &mut |value, schema, path| {
        if let Value::Array(items) = value {
            values::check_unique(items, schema, path, findings);
        }
    });
}

/// Like `check_value`, but allows duplicate list items, as the server does in a default.
pub fn check_as_default(value: &Value, old: Option<Old>, schema: &Schema, path: &FieldCursor, findings: &mut Findings) {
    values::check(value, old, schema, path, findings);
    visit(value, schema, path, &mut |value, schema, path| {
        if let Some(resource) = value.as_object().filter(|_| schema.is_embedded) {
            metadata::check_embedded(resource, path, findings);
        }
    });
}

/// Whether this value is valid for the field, ignoring the rest of the object.
pub fn accepts(value: &Value, schema: &Schema) -> bool {
    let mut value = value.clone();
    let mut findings = Findings::default();
    prune(&mut value, schema, false, &FieldCursor::Root, &mut findings);
    if !apply_defaults(&mut value, schema, &mut findings) {
        return false;
    }
    check_value(&value, None, schema, &FieldCursor::Root, &mut findings);
    rules::check(&value, None, schema, &FieldCursor::Root, &mut findings);
    findings.errors.is_empty() && findings.notes.is_empty()
}

/// Visits each object and list that has a schema.
fn visit(value: &Value, schema: &Schema, path: &FieldCursor, visitor: &mut impl FnMut(&Value, &Schema, &FieldCursor)) {
    visitor(value, schema, path);
    let is_compound = |value: &Value| value.is_object() || value.is_array();
    for (name, value) in members(value).filter(|(_, value)| is_compound(value)) {
        if let Some(declared) = schema.field(name) {
            visit(value, declared, &path.field(name), visitor);
        }
    }
    let Some(item_schema) = &schema.items else { return };
    for (index, item) in elements(value).iter().enumerate().filter(|(_, item)| is_compound(item)) {
        visit(item, item_schema, &path.index(index), visitor);
    }
}

fn check_scale(object: &Value, scale: &ScalePaths, findings: &mut Findings) {
    for (fields, is_replicas) in scale.fields() {
        let mut found = Some(object);
        let mut has_parents = true;
        for field in &fields {
            has_parents &= found.is_none_or(|holder| holder.is_object() || holder.is_null());
            found = found.and_then(|holder| holder.get(field));
        }
        let is_count = |value: &Value| value.as_i64().is_some_and(|count| (0..=i64::from(i32::MAX)).contains(&count));
        let is_valid = found.is_none_or(|value| if is_replicas { is_count(value) } else { value.is_string() });
        let path = FieldCursor::Root.path_to(&fields);
        if (!has_parents || !is_valid) && findings.errors.iter().all(|error| error.path != path) {
            let expected = if is_replicas { "an integer from 0 to 2147483647" } else { "a string" };
            findings.error_at(path, format!("must be {expected}, for the scale subresource"));
        }
    }
}

/// Reports and removes the fields that the schema does not declare.
pub fn prune(value: &mut Value, schema: &Schema, is_resource: bool, path: &FieldCursor, findings: &mut Findings) {
    Pruning { is_resource, keeps_unknown: false }.prune(value, schema, path, findings);
}

#[derive(Clone, Copy)]
struct Pruning {
    is_resource: bool,
    /// A list that preserves unknown fields does so in its items too.
    keeps_unknown: bool,
}

impl Pruning {
    fn prune(self, value: &mut Value, schema: &Schema, path: &FieldCursor, findings: &mut Findings) {
        let keeps_unknown = self.keeps_unknown || schema.preserves_unknown;
        let is_resource = self.is_resource || schema.is_embedded;
        match value {
            // A map where the schema wants another type gets one error for that, and none for its keys.
            Value::Object(fields) if matches!(schema.types(), [] | [Type::Object]) => fields.retain(|name, value| {
                let cursor = &path.field(name);
                match schema.field(name) {
                    _ if is_resource && RESOURCE_FIELDS.contains(&name.as_str()) => {}
                    Some(declared) => prune(value, declared, false, cursor, findings),
                    None if schema.additional != Additional::Unset => {
                        prune(value, &Schema::default(), false, cursor, findings)
                    }
                    None if keeps_unknown => {}
                    None => {
                        findings.unknown(path, name, schema.properties.keys());
                        return false;
                    }
                }
                true
            }),
            Value::Array(items) => {
                let undeclared = Schema::default();
                let item_schema = schema.items.as_deref().unwrap_or(&undeclared);
                for (index, item) in items.iter_mut().enumerate() {
                    Self { is_resource: false, keeps_unknown }.prune(item, item_schema, &path.index(index), findings);
                }
            }
            _ => {}
        }
    }
}

/// Applies defaults, unless the value would become too large. Returns whether it did.
pub fn apply_defaults(value: &mut Value, schema: &Schema, findings: &mut Findings) -> bool {
    let fits = check_size(schema.len_with_defaults(value), &FieldCursor::Root, findings);
    if fits {
        fill_defaults(value, schema);
    }
    fits
}

/// Returns whether a value of `len` bytes, with its defaults, is within the limit on an object's size.
pub fn check_size(len: usize, path: &FieldCursor, findings: &mut Findings) -> bool {
    let fits = len <= MAX_OBJECT_BYTES;
    if !fits {
        let limit = MAX_OBJECT_BYTES >> 20;
        findings.error(path, format!("is larger than the limit of {limit} MiB once defaults are applied"));
    }
    fits
}

/// A null that the schema does not allow is replaced by the default. A field with no default is then removed.
fn fill_defaults(value: &mut Value, schema: &Schema) {
    if let Some(default) = schema.default.as_ref().filter(|_| value.is_null() && !schema.is_nullable) {
        *value = default.clone();
    }
    match (value, &schema.items) {
        (Value::Object(fields), _) => {
            for (name, property) in &schema.properties {
                if let Some(default) = &property.default {
                    fields.entry(name).or_insert_with(|| default.clone());
                }
            }
            fields.retain(|name, value| {
                let Some(declared) = schema.field(name) else { return true };
                fill_defaults(value, declared);
                declared.is_nullable || !value.is_null()
            });
        }
        (Value::Array(items), Some(item_schema)) => items.iter_mut().for_each(|item| fill_defaults(item, item_schema)),
        _ => {}
    }
}
