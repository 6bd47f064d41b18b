//! A strict, self-contained JSON Schema for one kind.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::kinds;
use super::portable::is_portable;
use crate::model::api_set::ApiSet;
use crate::model::discovery::api_version;
use crate::openapi::json::{Object, ObjectExt, elements, into_object, object, text};
use crate::openapi::schema::{self, EMBEDDED, INT_OR_STRING, JUNCTORS, PRESERVE_UNKNOWN};
use crate::openapi::structural::int_or_string_branches;

pub fn build(set: &ApiSet, group: &str, version: &str, name: &str) -> Option<Object> {
    let kind = kinds::find(set, group, version, name)?;
    let mut spec = kind.spec(set);
    spec.make_consistent();
    let root = spec.schemas.at(&kind.definition(&spec)?).clone();
    let mut definitions = schema::closure(std::slice::from_ref(&root), &spec.schemas);
    for definition in schema::objects(definitions.values_mut()) {
        convert(definition, Author::Kubernetes, true);
    }

    let mut root = into_object(root);
    let has_schema = root.contains_key("properties");
    convert(&mut root, if kind.custom.is_some() && has_schema { Author::Custom } else { Author::Kubernetes }, false);
    let mut properties = into_object(root.take("properties"));
    let mut required = elements(root.at("required")).to_vec();
    for (field, value) in [("apiVersion", api_version(group, version)), ("kind", kind.name.to_owned())] {
        properties.set(field, json!({"type": "string", "enum": [value]}));
        required.retain(|name| name != field);
        required.push(field.into());
    }
    root.extend(
        object! {"$schema": "http://json-schema.org/draft-07/schema#", "title": kind.name, "required": required},
    );
    root.set("properties", properties);
    root.set("definitions", definitions);
    Some(root)
}

/// An object without properties is free-form in a built-in type, and empty in a custom one.
#[derive(Clone, Copy, PartialEq)]
enum Author {
    Kubernetes,
    Custom,
}

/// `optional`: the server reads a null here as absence.
fn convert(node: &mut Object, author: Author, optional: bool) {
    if let Some(name) = schema::referent(node) {
        let target = format!("#/definitions/{name}");
        node.retain(|keyword, _| keyword == "description");
        node.set("$ref", target);
        return;
    }
    let open = node.at(PRESERVE_UNKNOWN) == true;
    let described = node.contains_key("properties") || author == Author::Custom || node.at(EMBEDDED) == true;
    if node.at("type") == "object" && described && !open && !node.contains_key("additionalProperties") {
        node.set("additionalProperties", false);
    }
    convert_children(node, author, open);
    let types = take_types(node, author);
    translate_keywords(node);
    let mut constraints = Object::new();
    for junctor in JUNCTORS {
        constraints.extend(node.remove_entry(junctor));
    }
    schema::walk(&mut constraints, &mut translate_keywords);

    // A nullable field's null is still checked against its enum, where any other null is dropped first.
    let nullable = node.take("nullable") == true;
    let takes_null = nullable || optional;
    if optional
        && !nullable
        && let Some(Value::Array(values)) = node.get_mut("enum")
    {
        values.push(Value::Null);
    }
    if takes_null && !constraints.is_empty() {
        constraints = object! {"if": {"type": "null"}, "else": constraints};
    }
    node.extend(constraints);
    match (types.as_slice(), takes_null) {
        ([], _) => {}
        ([only], false) => node.set("type", only.clone()),
        _ => node.set("type", Value::from_iter(types.into_iter().chain(takes_null.then(|| "null".into())))),
    }
}

fn convert_children(node: &mut Object, author: Author, open: bool) {
    let mut required: BTreeSet<String> =
        elements(&node.take("required")).iter().map(|name| text(name).to_owned()).collect();
    for (name, property) in node.child("properties").into_iter().flatten() {
        let Some(property) = property.as_object_mut() else { continue };
        // The defaults in built-in types are mostly Go's zero values, which the server does not apply.
        if author == Author::Kubernetes {
            property.remove("default");
        } else if property.contains_key("default") {
            required.remove(name);
        }
        convert(property, author, !required.contains(name));
    }
    if !required.is_empty() {
        node.set("required", Value::from_iter(required));
    }
    if let Some(values) = node.child("additionalProperties") {
        convert(values, author, true);
    }
    if let Some(items) = node.child("items") {
        if open {
            items.set(PRESERVE_UNKNOWN, true);
        }
        convert(items, author, false);
    }
}

fn take_types(node: &mut Object, author: Author) -> Vec<Value> {
    let types_in =
        |branches: Value| elements(&branches).iter().filter_map(|branch| branch.get("type").cloned()).collect();
    if node.at(INT_OR_STRING) == true {
        node.retain(|keyword, value| keyword != "anyOf" || *value != int_or_string_branches());
        return types_in(int_or_string_branches());
    }
    match node.remove("type") {
        Some(only) => vec![only],
        None if author == Author::Kubernetes => types_in(node.take("oneOf")),
        None => Vec::new(),
    }
}

fn translate_keywords(node: &mut Object) {
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if node.take(flag) == true
            && let Some(limit) = node.remove(bound)
        {
            node.set(flag, limit);
        }
    }
    node.retain(|keyword, value| match keyword.as_str() {
        // Validators give other formats, `duration` above all, meanings that Kubernetes does not.
        "format" => ["date", "date-time", "ipv4", "ipv6"].contains(&text(value)),
        "pattern" => is_portable(text(value)),
        "example" | "externalDocs" => false,
        _ => !keyword.starts_with("x-kubernetes-"),
    });
}
