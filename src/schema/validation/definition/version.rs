//! One entry of `spec.versions`.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{keywords, structure};
use crate::gocompat::Pattern;
use crate::model::definition::Form;
use crate::openapi::json::{elements, into_object, text};
use crate::openapi::schema::RESOURCE_FIELDS;
use crate::openapi::structural::StructuralCheck;
use crate::schema::structural::{FieldCursor, Schema, Type};
use crate::schema::validation::{Findings, custom, metadata, rules};

const MAX_SELECTABLE_FIELDS: usize = 8;
const MAX_WARNING_LEN: usize = 256;
const COLUMN_TYPES: &[&str] = &["boolean", "date", "integer", "number", "string"];
const COLUMN_FORMATS: &[&str] = &["", "byte", "date", "date-time", "double", "float", "int32", "int64", "password"];

pub fn check(version: &Value, schema: &Value, form: Form, place: &FieldCursor, findings: &mut Findings) {
    if let Some(warning) = version["deprecationWarning"].as_str() {
        let place = &place.field("deprecationWarning");
        findings.require(version["deprecated"] == true, place, "needs `deprecated: true`");
        let is_printable = |letter: char| letter == ' ' || !(letter.is_control() || letter.is_whitespace());
        let is_fit = (1..=MAX_WARNING_LEN).contains(&warning.len()) && warning.chars().all(is_printable);
        findings.require(is_fit, place, "must be one line of 1 to 256 bytes");
    }
    for (index, column) in elements(&version["additionalPrinterColumns"]).iter().enumerate() {
        check_column(column, &place.field("additionalPrinterColumns").index(index), findings);
    }
    let subresources = &version["subresources"];
    if !subresources["scale"].is_null() {
        check_scale(&subresources["scale"], &place.field("subresources").field("scale"), findings);
    }

    let in_wrapper = place.field("schema");
    let in_schema = &if form == Form::Crd { in_wrapper.field("openAPIV3Schema") } else { in_wrapper };
    let Some(schema) = check_schema(schema, !subresources["status"].is_null(), form, in_schema, findings) else {
        return;
    };
    if form == Form::Crd {
        check_selectable(elements(&version["selectableFields"]), &schema, &place.field("selectableFields"), findings);
    }
}

/// Each stage counts on the one before it, so `None` if one has found a fault.
fn check_schema(
    json: &Value,
    has_status: bool,
    form: Form,
    place: &FieldCursor,
    findings: &mut Findings,
) -> Option<Schema> {
    let earlier_faults = findings.faults.len();
    if json.is_null() {
        findings.missing(place);
        return None;
    }
    keywords::check(json, form, place, findings);
    if has_status {
        keywords::check_root_with_status(json, place, findings);
    }
    if findings.faults.len() > earlier_faults {
        return None;
    }
    let pattern_error = |source: &str| Pattern::new(source).meaning().err().map(|error| error.to_string());
    let report = &mut |place: &FieldCursor, cause: &str| findings.fault(place, cause);
    StructuralCheck { is_strict: true, pattern_error, report }.run(json, place);
    let schema = Schema::read(json);
    structure::check(&schema, place, findings);
    if findings.faults.len() > earlier_faults {
        return None;
    }
    check_defaults(&schema, place, findings);
    Some(schema)
}

fn check_column(column: &Value, place: &FieldCursor, findings: &mut Findings) {
    findings.require(!text(&column["name"]).is_empty(), &place.field("name"), "is required");
    for (field, known) in [("type", COLUMN_TYPES), ("format", COLUMN_FORMATS)] {
        if !known.contains(&text(&column[field])) {
            let listed = known.iter().filter(|name| !name.is_empty()).map(|name| Value::from(*name));
            findings.not_among(&place.field(field), &Vec::from_iter(listed), &column[field]);
        }
    }
    findings.require(text(&column["jsonPath"]).starts_with('.'), &place.field("jsonPath"), "must start with a dot");
}

fn check_scale(scale: &Value, place: &FieldCursor, findings: &mut Findings) {
    let roots: [(&str, &[&str]); 3] = [
        ("specReplicasPath", &[".spec."]),
        ("statusReplicasPath", &[".status."]),
        ("labelSelectorPath", &[".spec.", ".status."]),
    ];
    for (field, roots) in roots {
        let path = text(&scale[field]);
        let is_left_out = path.is_empty() && field == "labelSelectorPath";
        if !is_left_out && !roots.iter().any(|root| path.starts_with(root)) {
            findings.fault(&place.field(field), format!("must start with `{}`", roots.join("` or `")));
        }
    }
}

fn check_selectable(selectable: &[Value], schema: &Schema, place: &FieldCursor, findings: &mut Findings) {
    let mut seen = HashSet::new();
    for (index, field) in selectable.iter().enumerate() {
        let in_field = place.index(index);
        let place = &in_field.field("jsonPath");
        let path = text(&field["jsonPath"]);
        let is_dotted = !path.is_empty() && !path.contains('[');
        let Some((fields, selected)) = schema.follow(path).filter(|_| is_dotted) else {
            findings.fault(place, "must lead to a field of the schema, as in `.spec.colour`");
            continue;
        };
        findings.require(fields[0] != "metadata", place, "cannot lead into metadata");
        let is_selectable = matches!(selected.declared_type, Some(Type::String | Type::Boolean | Type::Integer));
        findings.require(is_selectable, place, "must lead to a string, a boolean or an integer");
        findings.require(seen.insert(path), place, "is listed twice");
    }
    findings.require(seen.len() <= MAX_SELECTABLE_FIELDS, place, "there can be 8 at most");
}

/// A default must pass its own schema as written, before the defaults of its fields are applied.
fn check_defaults(root: &Schema, place: &FieldCursor, findings: &mut Findings) {
    if let Some(Value::Object(resource)) = &root.default {
        metadata::check_embedded(resource, &place.field("default"), findings);
    }
    check_defaults_below(root, &[], place, findings);
}

/// `in_resource` is the path from an embedded resource, for a schema in its `apiVersion`, `kind` or `metadata`.
fn check_defaults_below(schema: &Schema, in_resource: &[&str], place: &FieldCursor, findings: &mut Findings) {
    if let Some(default) = &schema.default {
        let mut own = Findings::default();
        check_default(default, schema, in_resource, &place.field("default"), &mut own);
        findings.faults.append(&mut own.faults);
        findings.notes.append(&mut own.notes);
    }
    // The server does not look below `additionalProperties`.
    if let Some(items) = &schema.items {
        check_defaults_below(items, &[], &place.field("items"), findings);
    }
    for (name, property) in &schema.properties {
        let is_resource_field =
            !in_resource.is_empty() || (schema.is_embedded && RESOURCE_FIELDS.contains(&name.as_str()));
        let path = if is_resource_field { [in_resource, &[name]].concat() } else { Vec::new() };
        check_defaults_below(property, &path, &place.field("properties").field(name), findings);
    }
}

fn check_default(default: &Value, schema: &Schema, in_resource: &[&str], place: &FieldCursor, findings: &mut Findings) {
    if in_resource.is_empty() {
        custom::prune(&mut default.clone(), schema, false, place, findings);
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
