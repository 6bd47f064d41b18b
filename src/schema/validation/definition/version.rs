//! Validates one entry of `spec.versions`, including its schema and the defaults in it.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{compile, keywords, structure};
use crate::gocompat::Pattern;
use crate::model::definition::Form;
use crate::model::embedded::Release;
use crate::openapi::json::{elements, into_object, text};
use crate::openapi::schema::RESOURCE_FIELDS;
use crate::openapi::structural::StructuralCheck;
use crate::schema::structural::{FieldCursor, Schema, Type};
use crate::schema::validation::{FindingKind, Findings, custom, metadata, rules};

const MAX_SELECTABLE_FIELDS: usize = 8;
const MAX_WARNING_LEN: usize = 256;
const COLUMN_TYPES: &[&str] = &["boolean", "date", "integer", "number", "string"];
const COLUMN_FORMATS: &[&str] = &["byte", "date", "date-time", "double", "float", "int32", "int64", "password"];

pub fn check(
    version: &Value,
    schema: &Value,
    form: Form,
    release: Release,
    path: &FieldCursor,
    findings: &mut Findings,
) {
    if let Some(warning) = version["deprecationWarning"].as_str() {
        let path = &path.field("deprecationWarning");
        findings.require(version["deprecated"] == true, path, "needs `deprecated: true`");
        let is_printable = |ch: char| ch == ' ' || !(ch.is_control() || ch.is_whitespace());
        let is_valid = (1..=MAX_WARNING_LEN).contains(&warning.len()) && warning.chars().all(is_printable);
        findings.require(is_valid, path, "must be one line of 1 to 256 bytes");
    }
    for (index, column) in elements(&version["additionalPrinterColumns"]).iter().enumerate() {
        check_column(column, &path.field("additionalPrinterColumns").index(index), findings);
    }
    let subresources = &version["subresources"];
    if !subresources["scale"].is_null() {
        check_scale(&subresources["scale"], &path.field("subresources").field("scale"), findings);
    }

    let in_wrapper = path.field("schema");
    let in_schema = &if form == Form::Crd { in_wrapper.field("openAPIV3Schema") } else { in_wrapper };
    let schema = check_schema(schema, !subresources["status"].is_null(), form, release, in_schema, findings);
    if let Some(schema) = schema.filter(|_| form == Form::Crd) {
        check_selectable(elements(&version["selectableFields"]), &schema, &path.field("selectableFields"), findings);
    }
}

/// Stops and returns `None` after a stage that finds an error, because each stage relies on the one before.
fn check_schema(
    json: &Value,
    has_status: bool,
    form: Form,
    release: Release,
    path: &FieldCursor,
    findings: &mut Findings,
) -> Option<Schema> {
    let earlier_errors = findings.errors.len();
    if json.is_null() {
        findings.missing(path);
        return None;
    }
    keywords::check(json, form == Form::Crd, path, findings);
    if has_status {
        keywords::check_root_with_status(json, path, findings);
    }
    if findings.errors.len() > earlier_errors {
        return None;
    }
    let pattern_error = |source: &str| Pattern::new(source).to_hir().err().map(|error| error.to_string());
    let report = &mut |path: &FieldCursor, cause: &str| findings.error(path, cause);
    StructuralCheck { is_strict: true, pattern_error, report }.run(json, path);
    let schema = Schema::read(json, release);
    structure::check(&schema, path, findings);
    compile::check(&schema, release, path, findings);
    if findings.errors.len() > earlier_errors {
        return None;
    }
    check_defaults(&schema, path, findings);
    Some(schema)
}

fn check_column(column: &Value, path: &FieldCursor, findings: &mut Findings) {
    findings.require(!text(&column["name"]).is_empty(), &path.field("name"), "is required");
    findings.require_one_of(&path.field("type"), COLUMN_TYPES, &column["type"]);
    if !text(&column["format"]).is_empty() {
        findings.require_one_of(&path.field("format"), COLUMN_FORMATS, &column["format"]);
    }
    findings.require(text(&column["jsonPath"]).starts_with('.'), &path.field("jsonPath"), "must start with a dot");
}

fn check_scale(scale: &Value, path: &FieldCursor, findings: &mut Findings) {
    let roots: [(&str, &[&str]); 3] = [
        ("specReplicasPath", &[".spec."]),
        ("statusReplicasPath", &[".status."]),
        ("labelSelectorPath", &[".spec.", ".status."]),
    ];
    for (field, roots) in roots {
        let json_path = text(&scale[field]);
        let is_left_out = json_path.is_empty() && field == "labelSelectorPath";
        if !is_left_out && !roots.iter().any(|root| json_path.starts_with(root)) {
            findings.error(&path.field(field), format!("must start with `{}`", roots.join("` or `")));
        }
    }
}

fn check_selectable(selectable: &[Value], schema: &Schema, path: &FieldCursor, findings: &mut Findings) {
    let mut seen = HashSet::new();
    for (index, field) in selectable.iter().enumerate() {
        let in_field = path.index(index);
        let path = &in_field.field("jsonPath");
        let json_path = text(&field["jsonPath"]);
        let is_dotted = !json_path.is_empty() && !json_path.contains('[');
        let Some((fields, selected)) = schema.follow(json_path).filter(|_| is_dotted) else {
            findings.error(path, "must lead to a field of the schema, as in `.spec.colour`");
            continue;
        };
        findings.require(fields[0] != "metadata", path, "cannot lead into metadata");
        let is_selectable = matches!(selected.declared_type, Some(Type::String | Type::Boolean | Type::Integer));
        findings.require(is_selectable, path, "must lead to a string, a boolean or an integer");
        findings.require(seen.insert(json_path), path, "is listed twice");
    }
    findings.require(seen.len() <= MAX_SELECTABLE_FIELDS, path, "there can be 8 at most");
}

/// A default must pass its own schema as written, before the defaults of its fields are applied.
fn check_defaults(root: &Schema, path: &FieldCursor, findings: &mut Findings) {
    if let Some(Value::Object(resource)) = &root.default {
        metadata::check_embedded(resource, &path.field("default"), findings);
    }
    check_defaults_below(root, &[], path, findings);
}

/// `in_resource` is the node's path if it is inside an embedded resource's `apiVersion`, `kind` or `metadata`.
fn check_defaults_below(schema: &Schema, in_resource: &[&str], path: &FieldCursor, findings: &mut Findings) {
    if let Some(default) = &schema.default {
        let mut inner = Findings::default();
        check_default(default, schema, in_resource, &path.field("default"), &mut inner);
        findings.errors.append(&mut inner.errors);
        findings.notes.append(&mut inner.notes);
    }
    // The server does not check defaults below `additionalProperties`.
    if let Some(items) = &schema.items {
        check_defaults_below(items, &[], &path.field("items"), findings);
    }
    for (name, property) in &schema.properties {
        let is_resource_field =
            !in_resource.is_empty() || (schema.is_embedded && RESOURCE_FIELDS.contains(&name.as_str()));
        let inner = if is_resource_field { [in_resource, &[name]].concat() } else { Vec::new() };
        check_defaults_below(property, &inner, &path.field("properties").field(name), findings);
    }
}

fn check_default(default: &Value, schema: &Schema, in_resource: &[&str], path: &FieldCursor, findings: &mut Findings) {
    if in_resource.is_empty() {
        custom::prune(&mut default.clone(), schema, false, path, findings);
    } else {
        let mut resource = into_object(json!({"apiVersion": "v1", "kind": "Any"}));
        resource.extend(into_object(in_resource.iter().rfold(default.clone(), |inner, name| json!({*name: inner}))));
        let mut inner = Findings::default();
        metadata::check_embedded(&resource, &FieldCursor::Root, &mut inner);
        for error in inner.errors.iter().filter(|error| error.kind != FindingKind::UnknownField) {
            findings.error(path, error.to_string());
        }
    }
    custom::check_as_default(default, None, schema, path, findings);
    if findings.errors.is_empty() {
        rules::check(default, None, schema, path, findings);
        rules::check_unchanged(default, schema, path, findings);
    }
}
