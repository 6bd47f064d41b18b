//! Checks a built-in object against its Go type, as the server's decoder does.

use serde_json::Value;

use super::findings::{Findings, quoted};
use crate::gocompat::go;
use crate::openapi::json::Object;
use crate::schema::structural::{Additional, FieldCursor, GoType, Schema, Type};

pub fn check(value: &Value, schema: &Schema, path: &FieldCursor, findings: &mut Findings) {
    check_value(value, schema, false, path, findings);
}

/// `is_dropped` is true below `status`, which a create decodes but then drops without validating it.
fn check_value(value: &Value, schema: &Schema, is_dropped: bool, path: &FieldCursor, findings: &mut Findings) {
    match (value, schema.go_type, schema.declared_type) {
        // Go decodes null as the zero value of any type.
        (Value::Null, ..) => {}
        (_, Some(go_type), _) => check_self_decoding(value, go_type, path, findings),
        (_, _, None) => {}
        (Value::Object(fields), _, Some(Type::Object)) => check_fields(fields, schema, is_dropped, path, findings),
        (Value::Array(items), _, Some(Type::Array)) => {
            let Some(item_schema) = &schema.items else { return };
            for (index, item) in items.iter().enumerate() {
                check_value(item, item_schema, is_dropped, &path.index(index), findings);
            }
        }
        (Value::String(text), _, Some(Type::String)) if schema.format == "byte" => {
            findings.require(go::base64(text).is_some(), path, "is not base64")
        }
        (Value::Array(bytes), _, Some(Type::String)) if schema.format == "byte" && bytes.iter().all(is_byte) => {}
        (Value::String(text), _, Some(Type::String)) => {
            let is_free = schema.allowed.is_empty() || text.is_empty() || is_dropped;
            if !is_free && !schema.allowed.contains(value) {
                findings.not_one_of(path, &schema.allowed, value);
            }
        }
        (Value::Number(number), _, Some(Type::Integer)) if number.is_i64() => {
            findings.require(schema.format != "int32" || is_int32(value), path, "does not fit in 32 bits")
        }
        (Value::Number(_), _, Some(Type::Number)) | (Value::Bool(_), _, Some(Type::Boolean)) => {}
        _ => findings.wrong_type(path, schema.type_name(), value),
    }
}

fn check_fields(fields: &Object, schema: &Schema, is_dropped: bool, path: &FieldCursor, findings: &mut Findings) {
    for name in &schema.required {
        let is_unset = fields.get(name).is_none_or(Value::is_null);
        if is_unset && !is_dropped {
            findings.missing(&path.field(name));
        }
    }
    let is_free_form = schema.properties.is_empty() && schema.additional == Additional::Unset;
    for (name, value) in fields {
        let is_dropped = is_dropped || name == "status";
        match schema.field(name) {
            Some(declared) => check_value(value, declared, is_dropped, &path.field(name), findings),
            None if is_free_form || schema.preserves_unknown => {}
            None => findings.unknown(path, name, schema.properties.keys()),
        }
    }
}

fn is_byte(value: &Value) -> bool {
    value.is_null() || value.as_u64().is_some_and(|number| u8::try_from(number).is_ok())
}

fn is_int32(value: &Value) -> bool {
    value.as_i64().is_some_and(|number| i32::try_from(number).is_ok())
}

fn check_self_decoding(value: &Value, go_type: GoType, path: &FieldCursor, findings: &mut Findings) {
    let text = value.as_str();
    let has_microseconds =
        |text: &str| text.split(['.', ',']).nth(1).and_then(|rest| rest.find(['Z', '+', '-'])) == Some(6);
    let (is_valid, expected) = match go_type {
        GoType::Raw => return,
        GoType::Quantity => (value.is_number() || text.is_some_and(go::is_quantity), "a quantity, such as 250m or 1Gi"),
        GoType::IntOrString => (value.is_string() || is_int32(value), "a string or an integer of 32 bits"),
        GoType::Time => (text.and_then(go::time).is_some(), "a time, such as 2024-12-31T23:59:00Z"),
        GoType::MicroTime => (
            text.filter(|text| has_microseconds(text)).and_then(go::time).is_some(),
            "a time with microseconds, such as 2024-12-31T23:59:00.000000Z",
        ),
    };
    if !is_valid {
        findings.malformed(path, format!("{} is not {expected}", quoted(value)));
    }
}
