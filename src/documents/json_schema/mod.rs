//! A strict, self-contained JSON Schema for one kind. Where draft 7 cannot say what the server does, it says less.

mod branches;
mod built_in;
mod keywords;
mod metadata;
mod node;
mod pattern;

use serde_json::json;

use self::node::Author;
use super::kinds;
use crate::model::api_set::ApiSet;
use crate::model::discovery::api_version;
use crate::openapi::json::{Object, ObjectExt, elements, into_object, object};
use crate::openapi::schema;
use crate::structural::enforced;
use crate::syntax::names::NameRule;

pub fn build(set: &ApiSet, group: &str, version: &str, name: &str) -> Option<Object> {
    let kind = kinds::find(set, group, version, name)?;
    let mut spec = kind.spec(set);
    spec.make_consistent();
    let root_name = kind.definition(&spec)?;
    let root = spec.schemas.at(&root_name).clone();
    let mut definitions = schema::closure(std::slice::from_ref(&root), &spec.schemas);
    for (name, definition) in &mut definitions {
        let Some(definition) = definition.as_object_mut() else { continue };
        built_in::convert(name, definition, true);
    }

    let mut root = into_object(root);
    let custom = kind.custom.map(|(api, position)| &api.versions[position]);
    if custom.is_some() && root.contains_key("properties") {
        node::convert(&mut root, Author::Custom, false);
    } else {
        built_in::convert(&root_name, &mut root, false);
    }
    let mut properties = into_object(root.take("properties"));
    if let Some(status) = properties.child("status").filter(|_| custom.is_some_and(|version| version.has_status)) {
        schema::walk(status, &mut keep_only_fields);
    }
    let mut required = elements(root.at("required")).to_vec();
    for (field, value) in [("apiVersion", api_version(group, version)), ("kind", kind.name.to_owned())] {
        properties.set(field, json!({"type": "string", "enum": [value]}));
        required.retain(|name| name != field);
        required.push(field.into());
    }
    let name_rule = if custom.is_some() { Some(NameRule::Subdomain) } else { enforced::name_rule(group, kind.name) };
    if let Some(rule) = name_rule {
        keywords::also(&mut root, metadata::constraints(rule));
    }
    root.extend(
        object! {"$schema": "http://json-schema.org/draft-07/schema#", "title": kind.name, "required": required},
    );
    root.set("properties", properties);
    root.set("definitions", definitions);
    Some(root)
}

/// A create drops the status, and before that only looks for unknown fields in it.
fn keep_only_fields(node: &mut Object) {
    const KEPT: [&str; 5] = ["description", "properties", "additionalProperties", "items", "$ref"];
    node.retain(|keyword, _| KEPT.contains(&keyword.as_str()));
}
