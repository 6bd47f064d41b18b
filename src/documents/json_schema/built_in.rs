//! Adjusts a built-in type to what Go's decoder and the server enforce, which differs from its OpenAPI.

use serde_json::Value;

use super::node::{self, Author};
use crate::gocompat::go;
use crate::openapi::json::{Object, ObjectExt, text};
use crate::openapi::schema;
use crate::schema::structural::{GoType, built_in};

pub fn convert_built_in(name: &str, definition: &mut Object, optional: bool) {
    if let Some(Value::Array(required)) = definition.get_mut("required") {
        required.retain(|field| built_in::is_required(name, text(field)));
    }
    let is_of_a_status = name.ends_with("Status") || name.ends_with("Condition");
    schema::walk(definition, &mut |node| {
        if is_of_a_status {
            node.remove("enum");
        }
        // Go treats an empty string as unset.
        if let Some(Value::Array(allowed)) = node.get_mut("enum")
            && !allowed.contains(&"".into())
        {
            allowed.push("".into());
        }
        if node.at("format") == "int32" || node.at("format") == "int-or-string" {
            node.set("minimum", i32::MIN);
            node.set("maximum", i32::MAX);
        }
    });
    node::convert(definition, Author::Kubernetes, optional);
    if GoType::of(name) == Some(GoType::Quantity) {
        definition.set("pattern", go::QUANTITY);
        definition.set("minLength", 1);
    }
}
