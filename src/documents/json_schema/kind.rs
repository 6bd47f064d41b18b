//! The schema of a kind, and of the built-in types that it refers to.

use serde_json::json;

use super::node::{self, Author};
use super::{built_in, keywords, metadata};
use crate::documents::kinds::Kind;
use crate::gocompat::names::NameRule;
use crate::model::discovery::api_version;
use crate::openapi::json::{Object, ObjectExt, elements, into_object, object};
use crate::openapi::schema;
use crate::schema::structural::built_in::name_rule;

pub const DRAFT: &str = "http://json-schema.org/draft-07/schema#";

pub fn definitions(mut published: Object) -> Object {
    for (name, definition) in &mut published {
        if let Some(definition) = definition.as_object_mut() {
            built_in::convert_built_in(name, definition, true);
        }
    }
    published
}

/// Converts a kind's own schema. `name` is its name in OpenAPI.
pub fn root(kind: &Kind, name: &str, mut root: Object) -> Object {
    let custom = kind.custom_version().map(|(_, version)| version);
    if custom.is_some() && root.contains_key("properties") {
        node::convert(&mut root, Author::Custom, false);
    } else {
        built_in::convert_built_in(name, &mut root, false);
    }
    let mut properties = into_object(root.take("properties"));
    if let Some(status) = properties.child("status").filter(|_| custom.is_some_and(|version| version.has_status)) {
        schema::walk(status, &mut keep_only_fields);
    }
    let mut required = elements(root.at("required")).to_vec();
    for (field, value) in [("apiVersion", api_version(kind.group, kind.version)), ("kind", kind.name.to_owned())] {
        properties.set(field, json!({"type": "string", "enum": [value]}));
        required.retain(|name| name != field);
        required.push(field.into());
    }
    let name_rule = if custom.is_some() { Some(NameRule::Subdomain) } else { name_rule(kind.group, kind.name) };
    if let Some(rule) = name_rule {
        keywords::also(&mut root, metadata::metadata_constraints(rule));
    }
    root.extend(object! {"title": kind.name, "required": required});
    root.set("properties", properties);
    root
}

/// On create, the server checks the status only for unknown fields, and then drops it.
fn keep_only_fields(node: &mut Object) {
    const KEPT: [&str; 5] = ["description", "properties", "additionalProperties", "items", "$ref"];
    node.retain(|keyword, _| KEPT.contains(&keyword.as_str()));
}
