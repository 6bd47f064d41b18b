//! A default must pass its own schema as it is written, with no default of a field in it applied.

use serde_json::{Value, json};

use crate::openapi::json::into_object;
use crate::openapi::schema::RESOURCE_FIELDS;
use crate::schema::structural::{FieldCursor, Schema};
use crate::schema::validation::{Findings, custom, decode, metadata, rules};

pub fn check(root: &Schema, place: &FieldCursor, findings: &mut Findings) {
    if let Some(Value::Object(resource)) = &root.default {
        metadata::check_embedded(resource, &place.field("default"), findings);
    }
    check_node(root, &[], place, findings);
}

/// `in_resource` is the path from an embedded resource, for a schema in its `apiVersion`, `kind` or `metadata`.
fn check_node(schema: &Schema, in_resource: &[&str], place: &FieldCursor, findings: &mut Findings) {
    if let Some(default) = &schema.default {
        let mut own = Findings::default();
        check_default(default, schema, in_resource, &place.field("default"), &mut own);
        findings.faults.append(&mut own.faults);
        findings.notes.append(&mut own.notes);
    }
    // The server does not look below `additionalProperties`.
    if let Some(items) = &schema.items {
        check_node(items, &[], &place.field("items"), findings);
    }
    for (name, property) in &schema.properties {
        let is_resource_field =
            !in_resource.is_empty() || (schema.is_embedded && RESOURCE_FIELDS.contains(&name.as_str()));
        let path = if is_resource_field { [in_resource, &[name]].concat() } else { Vec::new() };
        check_node(property, &path, &place.field("properties").field(name), findings);
    }
}

fn check_default(default: &Value, schema: &Schema, in_resource: &[&str], place: &FieldCursor, findings: &mut Findings) {
    if in_resource.is_empty() {
        decode::prune(&mut default.clone(), schema, false, place, findings);
    } else {
        let mut resource = into_object(json!({"apiVersion": "v1", "kind": "Any"}));
        resource.extend(into_object(in_resource.iter().rfold(default.clone(), |inner, name| json!({*name: inner}))));
        let mut own = Findings::default();
        metadata::check_embedded(&resource, &FieldCursor::Root, &mut own);
        for fault in own.faults.iter().filter(|fault| !fault.is_unknown_field()) {
            findings.fault(place, fault.to_string());
        }
    }
    custom::check_as_default(default, schema, place, findings);
    if findings.faults.is_empty() {
        rules::check(default, schema, place, findings);
        rules::check_unchanged(default, schema, place, findings);
    }
}
