//! The explorer's data: an index of kinds, and a page for each. The format may change between builds.

mod example;
mod example_text;

use serde_json::{Value, json};

use super::kinds::{self, Filter, Kind, KindName};
use crate::model::api_set::ApiSet;
use crate::model::discovery::{ApiResource, api_version, version_rank};
use crate::model::embedded::KCP_APIS;
use crate::openapi::json::{Object, ObjectExt, elements, members, object};
use crate::openapi::schema;

/// Lists each version of each kind, sorted by group and kind, with the preferred version first.
pub fn index(set: &ApiSet, filter: &Filter) -> Object {
    let mut kinds = filter.select(set).unwrap_or_default();
    kinds.sort_by_cached_key(|kind| (kind.group_name(), kind.name, version_rank(kind.version)));
    object! {"kinds": Vec::from_iter(kinds.iter().filter_map(|kind| entry(set, kind)))}
}

/// Whether the kind belongs to neither Kubernetes nor kcp.
pub fn is_user_defined(kind: &Kind) -> bool {
    kind.custom.is_some() && !KCP_APIS.iter().any(|api| api.group == kind.group)
}

fn entry(set: &ApiSet, kind: &Kind) -> Option<Value> {
    let resources = resources(set, kind);
    let resource = resources.iter().find(|resource| resource.subresource().is_none())?;
    let subresource = |resource: &ApiResource| {
        let own = if resource.version.is_empty() { None } else { Some((&*resource.group, &*resource.version)) };
        let (group, version) = own.unwrap_or((kind.group, kind.version));
        Some(json!({
            "name": resource.subresource()?,
            "apiVersion": api_version(group, version),
            "kind": resource.kind,
            "verbs": resource.verbs,
        }))
    };
    let details = kind.custom_version().and_then(|(api, version)| api.version_details(version));
    let deprecated = details.filter(|details| details.is_deprecated);
    Some(json!({
        "group": kind.group_name(),
        "version": kind.version,
        "apiVersion": api_version(kind.group, kind.version),
        "name": kind.name,
        "plural": kind.plural,
        "shortNames": resource.short_names,
        "categories": resource.categories,
        "isNamespaced": resource.namespaced,
        "isCustom": kind.custom.is_some(),
        "isOwn": is_user_defined(kind),
        "verbs": resource.verbs,
        "subresources": Vec::from_iter(resources.iter().filter_map(subresource)),
        "deprecation": deprecated.map(|details| details.deprecation_warning.as_str().unwrap_or_default()),
    }))
}

/// Returns the kind's resource and its subresources.
fn resources(set: &ApiSet, kind: &Kind) -> Vec<ApiResource> {
    if let Some((api, version)) = kind.custom_version() {
        return api.resources(version);
    }
    let versions = set.builtins().group(kind.group).into_iter().flat_map(|group| &group.versions);
    let of_version = versions.filter(|known| known.version == kind.version).flat_map(|known| &known.resources);
    of_version.filter(|resource| resource.plural() == kind.plural).cloned().collect()
}

/// Returns one kind's v3 schema, the definitions that it refers to, and an example object.
pub fn page(set: &ApiSet, name: &KindName) -> Option<Object> {
    let kind = kinds::find(set, name)?;
    let spec = kind.spec(set);
    let own = kind.definition(&spec)?;
    let root = schema::reference(&own);
    let mut definitions = schema::closure(std::slice::from_ref(&root), &spec.schemas);
    let built_in = definitions.iter_mut().filter(|(name, _)| set.builtins().has_definition(name));
    for definition in schema::objects(built_in.map(|(_, definition)| definition)) {
        schema::walk(definition, &mut drop_go_zero);
    }
    let original = kind.custom_version().and_then(|(_, version)| serde_json::from_str(version.schema.as_deref()?).ok());
    if let Some(original) = &original {
        restore_name_constraints(original, &own, &mut definitions);
        restore_bounds(original, definitions.get_mut(&own)?);
    }
    let example = example::of(&kind, &root, &definitions);
    Some(object! {"schema": root, "definitions": definitions, "example": example})
}

/// Publishing drops constraints on `metadata.name`. This puts them back, with all of ObjectMeta's fields.
fn restore_name_constraints(original: &Value, own: &str, definitions: &mut Object) -> Option<()> {
    let constrained = original["properties"]["metadata"].get("properties")?;
    let object_meta = schema::referent(definitions.at(own)["properties"]["metadata"].as_object()?)?;
    let mut fields = definitions.at(object_meta)["properties"].as_object()?.clone();
    for (name, constraints) in members(constrained) {
        fields.child(name)?.extend(constraints.as_object()?.clone());
    }
    definitions.child(own)?.child("properties")?.child("metadata")?.set("properties", fields);
    Some(())
}

/// Publishing rounds large bounds. This puts the author's digits back.
fn restore_bounds(original: &Value, published: &mut Value) {
    match published {
        Value::Array(items) => elements(original).iter().zip(items).for_each(|(from, to)| restore_bounds(from, to)),
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(key, field)| restore_bounds(&original[key], field));
            // A server has already rounded the two ends of an int64, to just outside its range.
            for (keyword, end) in [("minimum", i64::MIN), ("maximum", i64::MAX)] {
                let is_rounded = !original[keyword].is_i64() && original[keyword].as_f64() == Some(end as f64);
                if is_rounded && original["type"] == "integer" {
                    fields.set(keyword, end);
                }
            }
        }
        _ if schema::is_large_integer(original) => published.clone_from(original),
        _ => {}
    }
}

/// Kubernetes publishes Go's zero values as defaults, which no server applies.
fn drop_go_zero(node: &mut Object) {
    let default = node.at("default");
    if default == "" || default == 0 || default == false || *default == Value::from(Object::new()) {
        node.remove("default");
    }
}
