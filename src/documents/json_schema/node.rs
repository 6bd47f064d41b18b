//! Converts an OpenAPI schema and its children to JSON Schema.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{branches, keywords};
use crate::gocompat::format;
use crate::openapi::json::{Object, ObjectExt, elements, members, object, text};
use crate::openapi::schema::{self, EMBEDDED, INT_OR_STRING, JUNCTORS, LIST_TYPE, PRESERVE_UNKNOWN};
use crate::openapi::structural::int_or_string_branches;

/// An object without properties is free-form in a built-in type, and empty in a custom one.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Kubernetes,
    Custom,
}

/// `optional` says that the server treats a null here as an absent field.
pub fn convert(node: &mut Object, origin: Origin, optional: bool) {
    if let Some(name) = schema::referent(node) {
        let target = format!("#/definitions/{name}");
        node.retain(|keyword, _| keyword == "description");
        node.set("$ref", target);
        return;
    }
    let types = take_types(node, origin);
    let mut constraints = Object::new();
    for junctor in JUNCTORS {
        constraints.extend(node.remove_entry(junctor));
    }
    branches::convert(&mut constraints, node);

    let open = node.at(PRESERVE_UNKNOWN) == true;
    let described = node.contains_key("properties") || origin == Origin::Custom || node.at(EMBEDDED) == true;
    if types == ["object"] && described && !open && !node.contains_key("additionalProperties") {
        node.set("additionalProperties", false);
    }
    if origin == Origin::Custom && node.at(LIST_TYPE) == "set" {
        node.set("uniqueItems", true);
    }
    allow_for_defaults_and_nulls(node);
    convert_children(node, origin, open);
    keywords::convert(node);

    // The server checks a nullable field's null against its enum. It drops any other null first.
    let nullable = node.take("nullable") == true;
    let takes_null = nullable || optional;
    if optional
        && !nullable
        && let Some(Value::Array(values)) = node.get_mut("enum")
    {
        values.push(Value::Null);
    }
    if (takes_null || types.is_empty()) && !constraints.is_empty() {
        constraints = branches::unless_null(constraints);
    }
    keywords::merge(node, constraints);
    match (types.as_slice(), takes_null) {
        ([], _) => {}
        ([only], false) => node.set("type", only.clone()),
        _ => node.set("type", Value::from_iter(types.into_iter().chain(takes_null.then(|| "null".into())))),
    }
}

/// The server counts and compares an object's fields after it has added defaults and dropped nulls.
fn allow_for_defaults_and_nulls(node: &mut Object) {
    let defaults = members(node.at("properties")).filter(|(_, property)| !property["default"].is_null()).count();
    if let Some(least) = node.take("minProperties").as_u64().and_then(|least| least.checked_sub(defaults as u64)) {
        node.set("minProperties", least);
    }
    if let Some(most) = node.remove("maxProperties") {
        let has_no_null = json!({"additionalProperties": {"not": {"type": "null"}}});
        keywords::add_to_all_of(node, object! {"if": has_no_null, "then": {"maxProperties": most}});
    }
    keywords::drop_compound_enum(node);
}

fn convert_children(node: &mut Object, origin: Origin, open: bool) {
    let mut required: BTreeSet<String> =
        elements(&node.take("required")).iter().map(|name| text(name).to_owned()).collect();
    for (name, property) in schema::properties(node) {
        // The defaults in built-in types are mostly Go's zero values, which the server does not apply.
        if origin == Origin::Kubernetes {
            property.remove("default");
        } else if property.contains_key("default") {
            required.remove(name);
        }
        convert(property, origin, !required.contains(name));
    }
    node.set_nonempty("required", Value::from_iter(required));
    if let Some(values) = node.child("additionalProperties") {
        convert(values, origin, true);
    }
    if let Some(items) = node.child("items") {
        if open {
            items.set(PRESERVE_UNKNOWN, true);
        }
        let takes_null = origin == Origin::Kubernetes || items.contains_key("default");
        convert(items, origin, takes_null);
    }
}

fn take_types(node: &mut Object, origin: Origin) -> Vec<Value> {
    let types_in =
        |branches: Value| elements(&branches).iter().filter_map(|branch| branch.get("type").cloned()).collect();
    if node.at(INT_OR_STRING) == true {
        node.retain(|keyword, value| keyword != "anyOf" || *value != int_or_string_branches());
        return types_in(int_or_string_branches());
    }
    let format = text(node.at("format"));
    // In a custom resource, the server accepts a list for a string with a format. Go also decodes bytes from a list.
    let takes_lists = if origin == Origin::Custom { format::checker(format).is_some() } else { format == "byte" };
    match node.remove("type") {
        Some(only) if only == "string" && takes_lists => vec![only, "array".into()],
        Some(only) => vec![only],
        None if origin == Origin::Kubernetes => types_in(node.take("oneOf")),
        None => Vec::new(),
    }
}
