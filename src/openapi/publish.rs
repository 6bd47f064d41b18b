//! Turns an author's structural schema into the definition that Kubernetes publishes.

use serde_json::{Value, json};

use super::common::CommonComponents;
use super::json::{Object, ObjectExt, elements, into_object, object, text};
use super::schema::{
    self, BOUNDS, EMBEDDED, INT_OR_STRING, JUNCTORS, LIST_MAP_KEYS, LIST_TYPE, PATCH_MERGE_KEY, PATCH_STRATEGY,
    PRESERVE_UNKNOWN, RESOURCE_FIELDS, meta,
};
use super::structural::{int_or_string_branches, lists_int_or_string};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    /// Only what v2 clients can read. References still have their v3 form.
    V2,
    /// Like `V2`, but keeps every list that a patch must merge.
    Kustomize,
    V3,
}

/// Returns the definition of a kind, without its group-version-kind extension.
pub fn kind(mut original: Option<Object>, dialect: Dialect, common: &CommonComponents) -> Object {
    // A v2 client would reject the unknown fields that the root preserves, so it gets no properties at all.
    let readable = |schema: &Object| dialect == Dialect::V3 || schema.at(PRESERVE_UNKNOWN) != true;
    let is_needed = |schema: &mut Object| dialect == Dialect::Kustomize && has_merged_list(schema);
    let Some(mut root) = original.take_if(|root| readable(root) || is_needed(root)) else {
        return object! {"type": "object"};
    };
    schema::walk(&mut root, &mut |node| {
        if !common.keeps_examples {
            node.remove("example");
            node.remove("externalDocs");
        }
        round_bounds(node);
        match dialect {
            Dialect::V2 | Dialect::Kustomize => weaken_for_v2(node, dialect),
            Dialect::V3 => expand_int_or_string(node),
        }
        if node.at(EMBEDDED) == true && readable(node) {
            add_resource_properties(node, common);
            schema::require(node, "kind");
            schema::require(node, "apiVersion");
        }
    });
    add_resource_properties(&mut root, common);
    root
}

/// Returns the definition of a list of `definition`, without its group-version-kind extension.
pub fn list(definition: &str, description: String, plural: &str, common: &CommonComponents) -> Object {
    object! {
        "description": description,
        "type": "object",
        "required": ["items"],
        "properties": {
            "apiVersion": common.type_property("apiVersion"),
            "kind": common.type_property("kind"),
            "metadata": {
                "description": "The version of this list, and the token for its next page.",
                "allOf": [schema::reference(&meta("ListMeta"))],
            },
            "items": {"description": format!("The {plural}."), "type": "array", "items": schema::reference(definition)},
        },
    }
}

fn add_resource_properties(schema: &mut Object, common: &CommonComponents) {
    let mut properties = into_object(schema.take("properties"));
    for name in ["apiVersion", "kind"] {
        properties.set(name, common.type_property(name));
    }
    let description = "The name, labels and other metadata that every object has.";
    properties.set("metadata", json!({"description": description, "allOf": [schema::reference(&meta("ObjectMeta"))]}));
    schema.set("properties", properties);
}

fn round_bounds(node: &mut Object) {
    for (keyword, value) in node {
        if schema::is_large_integer(value) && BOUNDS.contains(&keyword.as_str()) {
            *value = value.as_f64().into();
        }
    }
}

fn expand_int_or_string(node: &mut Object) {
    if node.at(INT_OR_STRING) != true || lists_int_or_string(node) {
        return;
    }
    if node.contains_key("anyOf") {
        let all = [&[json!({"anyOf": int_or_string_branches()})], elements(node.at("allOf"))].concat();
        node.set("allOf", all);
    } else {
        node.set("anyOf", int_or_string_branches());
    }
}

/// v2 cannot express nullable or open objects, so this drops constraints that would reject valid objects.
fn weaken_for_v2(node: &mut Object, dialect: Dialect) {
    if schema::referent(node).is_some() {
        return;
    }
    for junctor in JUNCTORS {
        node.remove(junctor);
    }
    let nullable = node.take("nullable") == true;
    let is_inexpressible = nullable || node.at(PRESERVE_UNKNOWN) == true;
    if is_inexpressible && !(dialect == Dialect::Kustomize && has_merged_list(node)) {
        node.remove("properties");
        node.remove("items");
        if nullable || node.at("type") == "object" || node.at("type") == "array" {
            node.remove("type");
        }
    }
    let Value::Array(mut required) = node.take("required") else { return };
    required.retain(|field| node.at("properties")[text(field)]["nullable"] != true);
    if node.at("additionalProperties")["nullable"] != true {
        node.set_nonempty("required", required);
    }
}

/// Reverses [`kind`] for v3. Publishing the result gives the same definition again.
pub fn recover(mut definition: Object) -> Option<Object> {
    definition.get("properties")?;
    remove_resource_properties(&mut definition);
    schema::walk(&mut definition, &mut |node| {
        if node.at(EMBEDDED) != true {
            return;
        }
        remove_resource_properties(node);
        if !node.contains_key("properties") && node.at(PRESERVE_UNKNOWN) != true {
            node.set("properties", json!({"kind": {"type": "string"}}));
        }
        if let Some(Value::Array(required)) = node.get_mut("required")
            && required.ends_with(&["kind".into(), "apiVersion".into()])
        {
            required.truncate(required.len() - 2);
        }
    });
    Some(definition)
}

fn remove_resource_properties(schema: &mut Object) {
    let mut properties = into_object(schema.take("properties"));
    properties.retain(|name, _| !RESOURCE_FIELDS.contains(&name.as_str()));
    schema.set_nonempty("properties", properties);
}

/// Adds strategic merge patch extensions that match each list type. An existing strategy is kept.
pub fn add_strategies(root: &mut Object) {
    schema::walk(root, &mut |node| {
        if !is_merged(node) || node.contains_key(PATCH_STRATEGY) {
            return;
        }
        node.set(PATCH_STRATEGY, "merge");
        // If the list has several keys, kustomize uses them all.
        if let Some(key) = elements(node.at(LIST_MAP_KEYS)).first().cloned() {
            node.set(PATCH_MERGE_KEY, key);
        }
    });
}

/// A patch cannot merge a set of objects or lists.
fn is_merged(node: &Object) -> bool {
    let item_type = &node.at("items")["type"];
    node.at(LIST_TYPE) == "map" || (node.at(LIST_TYPE) == "set" && item_type != "object" && item_type != "array")
}

/// Whether this schema or any schema inside it is a merged list.
fn has_merged_list(node: &mut Object) -> bool {
    let mut is_found = is_merged(node);
    schema::for_each_child(node, &mut |child| is_found = is_found || has_merged_list(child));
    is_found
}
