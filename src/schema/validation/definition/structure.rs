//! What makes a schema structural, and what its extensions ask of each other.

use std::collections::HashSet;

use super::position::Position;
use super::rules;
use crate::openapi::schema::{LIST_MAP_KEYS, RESOURCE_FIELDS};
use crate::schema::structural::{Additional, FieldCursor, ListType, Schema, Type};
use crate::schema::validation::Findings;

pub fn check(root: &Schema, place: &FieldCursor, findings: &mut Findings) {
    let is_object = root.declared_type.is_none_or(|declared| declared == Type::Object);
    findings.require(is_object, &place.field("type"), "must be `object` at the root");
    findings.require(!root.is_nullable, &place.field("nullable"), "cannot be true at the root");
    if let Some(metadata) = root.properties.get("metadata") {
        let mut bare = Schema { declared_type: metadata.declared_type, ..Schema::default() };
        bare.default.clone_from(&metadata.default);
        bare.has_rules = metadata.has_rules;
        bare.prose.extend(
            metadata.prose.clone().into_iter().filter(|(keyword, _)| ["example", "externalDocs"].contains(keyword)),
        );
        bare.properties = metadata.properties.clone();
        bare.properties.retain(|name, _| name == "name" || name == "generateName");
        let cause = "can only have a type, and constrain `name` and `generateName`";
        findings.require(**metadata == bare, &place.field("properties").field("metadata"), cause);
    }
    // Kubernetes looks for undeclared fields only in the root's branches.
    for_each_branch(root, place, &mut |branch, place| check_declared(branch, root, place, findings));
    check_node(root, Position { is_root: true, ..Position::default() }, place, findings);
}

fn check_node(schema: &Schema, position: Position, place: &FieldCursor, findings: &mut Findings) {
    let has_type = schema.declared_type.is_some() || schema.is_int_or_string || schema.preserves_unknown;
    findings.require(has_type, &place.field("type"), "is required");
    let lacks_items = schema.declared_type == Some(Type::Array) && schema.items.is_none();
    findings.require(!lacks_items, &place.field("items"), "is required in an array");
    let is_contradictory = schema.is_int_or_string && (schema.preserves_unknown || schema.is_embedded);
    findings.require(!is_contradictory, place, "an int-or-string can neither preserve fields nor be a resource");
    let is_forbidden_default = position.forbids_defaults && schema.default.is_some();
    findings.require(!is_forbidden_default, &place.field("default"), "cannot be given in this part of a resource");
    if position.is_root || schema.is_embedded {
        check_resource(schema, position, place, findings);
    }
    check_list(schema, place, findings);
    check_constraints(schema, place, findings);
    rules::check(schema, position, &place.field("x-kubernetes-validations"), findings);

    let below = Position { is_root: false, ..position };
    for (name, property) in &schema.properties {
        let mut position_of_property = below;
        if (position.is_root || schema.is_embedded) && RESOURCE_FIELDS.contains(&name.as_str()) {
            position_of_property.is_in_resource_fields = true;
            position_of_property.forbids_defaults |= position.is_root;
        }
        check_node(property, position_of_property, &place.field("properties").field(name), findings);
    }
    if let Some(items) = &schema.items {
        let is_uncorrelated = below.is_uncorrelated || schema.list_type != ListType::Map;
        check_node(items, Position { is_uncorrelated, ..below }, &place.field("items"), findings);
    }
    if let Some(values) = schema.values() {
        let forbids_defaults = below.forbids_defaults || below.is_in_resource_fields;
        check_node(values, Position { forbids_defaults, ..below }, &place.field("additionalProperties"), findings);
    }
}

fn check_resource(schema: &Schema, position: Position, place: &FieldCursor, findings: &mut Findings) {
    let is_map = schema.additional != Additional::Unsaid;
    findings.require(!is_map, &place.field("additionalProperties"), "cannot stand in a resource");
    for (field, expected) in RESOURCE_FIELDS.into_iter().zip([Type::String, Type::String, Type::Object]) {
        if schema.properties.get(field).is_some_and(|declared| declared.declared_type != Some(expected)) {
            findings.fault_at(place.path_to(&["properties", field, "type"]), format!("must be `{}`", expected.name()));
        }
    }
    if schema.is_embedded {
        let place = &place.field("x-kubernetes-embedded-resource");
        let is_described = schema.preserves_unknown || !schema.properties.is_empty();
        let is_object = schema.declared_type == Some(Type::Object);
        findings.require(is_object && is_described, place, "needs an object with properties or preserved fields");
        findings.require(!position.is_in_resource_fields, place, "cannot stand in a resource's metadata");
    }
}

/// What holds in a branch too.
fn check_constraints(schema: &Schema, place: &FieldCursor, findings: &mut Findings) {
    if let Some(Err(error)) = schema.pattern.as_ref().map(|pattern| pattern.meaning()) {
        findings.fault(&place.field("pattern"), error.to_string());
    }
    let is_open = matches!(schema.additional, Additional::Unsaid | Additional::Allowed(true));
    findings.require(
        is_open || schema.properties.is_empty(),
        &place.field("additionalProperties"),
        "cannot stand beside `properties`",
    );
    for_each_branch(schema, place, &mut |branch, place| check_branch(branch, place, findings));
}

fn check_branch(branch: &Schema, place: &FieldCursor, findings: &mut Findings) {
    check_constraints(branch, place, findings);
    for (name, property) in &branch.properties {
        let in_properties = place.field("properties");
        findings.require(
            name != "metadata",
            &in_properties.field(name),
            "cannot stand inside allOf, anyOf, oneOf or not",
        );
        check_branch(property, &in_properties.field(name), findings);
    }
    if let Some(items) = &branch.items {
        check_branch(items, &place.field("items"), findings);
    }
}

fn for_each_branch(schema: &Schema, place: &FieldCursor, visit: &mut dyn FnMut(&Schema, &FieldCursor)) {
    for (junctor, branches) in [("allOf", &schema.all_of), ("anyOf", &schema.any_of), ("oneOf", &schema.one_of)] {
        for (index, branch) in branches.iter().enumerate() {
            visit(branch, &place.field(junctor).index(index));
        }
    }
    if let Some(branch) = &schema.not {
        visit(branch, &place.field("not"));
    }
}

fn check_declared(branch: &Schema, outside: &Schema, place: &FieldCursor, findings: &mut Findings) {
    let mut check_child = |child: &Schema, declared: Option<&Schema>, place: &FieldCursor| match declared {
        Some(declared) => check_declared(child, declared, place, findings),
        None => findings.fault(place, "must also be declared outside the branch"),
    };
    for (name, child) in &branch.properties {
        check_child(child, outside.properties.get(name).map(AsRef::as_ref), &place.field("properties").field(name));
    }
    if let Some(items) = &branch.items {
        check_child(items, outside.items.as_deref(), &place.field("items"));
    }
    for_each_branch(branch, place, &mut |inner, place| check_declared(inner, outside, place, findings));
}

fn check_list(list: &Schema, place: &FieldCursor, findings: &mut Findings) {
    let in_keys = &place.field(LIST_MAP_KEYS);
    let is_map = list.list_type == ListType::Map;
    findings.require(is_map || list.list_keys.is_empty(), in_keys, "needs `x-kubernetes-list-type: map`");
    findings.require(!is_map || !list.list_keys.is_empty(), in_keys, "is required in a list of the type map");
    let Some(items) = list.items.as_ref().filter(|_| list.list_type != ListType::Atomic) else { return };
    let in_items = &place.field("items");
    findings.require(!items.is_nullable, &in_items.field("nullable"), "cannot be true in a set or a map");
    if !is_map {
        let is_atomic = match items.declared_type {
            Some(Type::Object) => items.is_atomic_map,
            _ => items.list_type == ListType::Atomic,
        };
        return findings.require(is_atomic, in_items, "in a set, must be scalars, or objects or lists marked atomic");
    }
    if items.declared_type != Some(Type::Object) {
        return findings.fault(&in_items.field("type"), "must be `object` in a list of the type map");
    }
    let mut seen = HashSet::new();
    for (index, name) in list.list_keys.iter().enumerate() {
        let cause = match items.properties.get(name) {
            _ if !seen.insert(name) => "is listed twice",
            None => "is no property of the items",
            Some(key) if matches!(key.declared_type, Some(Type::Object | Type::Array)) => "must be a scalar",
            Some(key) if key.is_nullable => "cannot be nullable",
            Some(key) if key.default.is_none() && !items.required.contains(name) => {
                "must be required, or have a default"
            }
            Some(_) => continue,
        };
        findings.fault(&in_keys.index(index), format!("the key {name:?} {cause}"));
    }
}
