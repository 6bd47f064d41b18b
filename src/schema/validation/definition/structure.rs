//! What the API server requires of a schema besides being structural: of `metadata`, defaults and list types.

use std::collections::HashSet;

use crate::openapi::schema::{EMBEDDED, LIST_MAP_KEYS, RESOURCE_FIELDS};
use crate::schema::structural::{FieldCursor, ListType, Schema, Type};
use crate::schema::validation::{Findings, custom};

/// What the schemas above a node mean for it.
#[derive(Clone, Copy)]
struct Position {
    is_root: bool,
    is_in_resource_fields: bool,
    forbids_defaults: bool,
}

pub fn check(root: &Schema, path: &FieldCursor, findings: &mut Findings) {
    if let Some(metadata) = root.properties.get("metadata") {
        let mut allowed = Schema {
            declared_type: metadata.declared_type,
            default: metadata.default.clone(),
            default_len: metadata.default_len,
            properties: metadata.properties.clone(),
            has_rules: metadata.has_rules,
            annotations: metadata.annotations.clone(),
            ..Schema::default()
        };
        allowed.annotations.retain(|keyword, _| ["example", "externalDocs"].contains(keyword));
        let cause = "can only have a type, and constrain `name` and `generateName`";
        findings.require(**metadata == allowed, &path.field("properties").field("metadata"), cause);
    }
    let position = Position { is_root: true, is_in_resource_fields: false, forbids_defaults: false };
    check_node(root, position, path, findings);
}

fn check_node(schema: &Schema, position: Position, path: &FieldCursor, findings: &mut Findings) {
    let is_forbidden_default = position.forbids_defaults && schema.default.is_some();
    findings.require(!is_forbidden_default, &path.field("default"), "cannot be given in this part of a resource");
    custom::check_size(schema.default_len, &path.field("default"), findings);
    let is_misplaced = schema.is_embedded && position.is_in_resource_fields;
    findings.require(!is_misplaced, &path.field(EMBEDDED), "is not allowed in a resource's metadata");
    check_list(schema, path, findings);

    let below = Position { is_root: false, ..position };
    for (name, property) in &schema.properties {
        let mut position_of_property = below;
        if (position.is_root || schema.is_embedded) && RESOURCE_FIELDS.contains(&name.as_str()) {
            position_of_property.is_in_resource_fields = true;
            position_of_property.forbids_defaults |= position.is_root;
        }
        check_node(property, position_of_property, &path.field("properties").field(name), findings);
    }
    if let Some(items) = &schema.items {
        check_node(items, below, &path.field("items"), findings);
    }
    if let Some(values) = schema.values() {
        let forbids_defaults = below.forbids_defaults || below.is_in_resource_fields;
        check_node(values, Position { forbids_defaults, ..below }, &path.field("additionalProperties"), findings);
    }
}

fn check_list(list: &Schema, path: &FieldCursor, findings: &mut Findings) {
    let in_keys = &path.field(LIST_MAP_KEYS);
    let is_map = list.list_type == ListType::Map;
    findings.require(is_map || list.list_keys.is_empty(), in_keys, "needs `x-kubernetes-list-type: map`");
    findings.require(!is_map || !list.list_keys.is_empty(), in_keys, "is required in a list of the type map");
    let Some(items) = list.items.as_ref().filter(|_| list.list_type != ListType::Atomic) else { return };
    let in_items = &path.field("items");
    findings.require(!items.is_nullable, &in_items.field("nullable"), "cannot be true in a set or a map");
    if !is_map {
        let is_atomic = match items.declared_type {
            Some(Type::Object) => items.is_atomic_map,
            _ => items.list_type == ListType::Atomic,
        };
        return findings.require(is_atomic, in_items, "in a set, must be scalars, or objects or lists marked atomic");
    }
    if items.declared_type != Some(Type::Object) {
        return findings.error(&in_items.field("type"), "must be `object` in a list of the type map");
    }
    let mut seen = HashSet::new();
    for (index, name) in list.list_keys.iter().enumerate() {
        let cause = match items.properties.get(name) {
            _ if !seen.insert(name) => "is listed twice",
            None => "is not a property of the items",
            Some(key) if matches!(key.declared_type, Some(Type::Object | Type::Array)) => "must be a scalar",
            Some(key) if key.is_nullable => "cannot be nullable",
            Some(key) if key.default.is_none() && !items.required.contains(name) => {
                "must be required, or have a default"
            }
            Some(_) => continue,
        };
        findings.error(&in_keys.index(index), format!("the key {name:?} {cause}"));
    }
}
