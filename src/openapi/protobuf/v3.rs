//! gnostic's messages for OpenAPI v3.

use serde_json::Value;

use super::Field::{Double, Flag, Integer, Message, Messages, Text, Texts};
use super::{
    Field, any, double, extensions, external_docs, fields, integer, message, named, or_flag, or_reference, string,
};
use crate::openapi::json::members;

/// The fields that hold what [`paths`] and [`schemas`] write. `SCHEMAS` is nested in `COMPONENTS`.
pub const PATHS: u32 = 4;
pub const COMPONENTS: u32 = 5;
pub const SCHEMAS: u32 = 1;

pub fn document(value: &Value, out: &mut Vec<u8>) {
    const IN_COMPONENTS: &[(&str, u32, Field)] = &[
        ("schemas", SCHEMAS, Message(schemas)),
        ("securitySchemes", 7, Message(|all, out| named(1, members(all), security_scheme, out))),
    ];
    const FIELDS: &[(&str, u32, Field)] = &[
        ("openapi", 1, Text),
        ("info", 2, Message(|info, out| fields(&[("title", 1, Text), ("version", 6, Text)], info, out))),
        ("paths", PATHS, Message(paths)),
        ("components", COMPONENTS, Message(|components, out| fields(IN_COMPONENTS, components, out))),
    ];
    fields(FIELDS, value, out);
}

pub fn paths(value: &Value, out: &mut Vec<u8>) {
    named(1, members(value), path_item, out);
}

fn security_scheme(value: &Value, out: &mut Vec<u8>) {
    const FIELDS: &[(&str, u32, Field)] =
        &[("type", 1, Text), ("description", 2, Text), ("name", 3, Text), ("in", 4, Text)];
    message(1, out, |out| fields(FIELDS, value, out));
}

const PARAMETERS: Field = Messages(|value, out| or_reference(parameter, value, out));

fn path_item(value: &Value, out: &mut Vec<u8>) {
    for (number, method) in (4..).zip(crate::openapi::merge::METHODS) {
        fields(&[(method, number, Message(operation))], value, out);
    }
    fields(&[("parameters", 13, PARAMETERS)], value, out);
    extensions(14, value, out);
}

fn operation(value: &Value, out: &mut Vec<u8>) {
    const FIELDS: &[(&str, u32, Field)] = &[
        ("tags", 1, Texts),
        ("description", 3, Text),
        ("operationId", 5, Text),
        ("parameters", 6, PARAMETERS),
        ("requestBody", 7, Message(|body, out| or_reference(request_body, body, out))),
        ("responses", 8, Message(responses)),
    ];
    fields(FIELDS, value, out);
    extensions(13, value, out);
}

fn parameter(value: &Value, out: &mut Vec<u8>) {
    const FIELDS: &[(&str, u32, Field)] = &[
        ("name", 1, Text),
        ("in", 2, Text),
        ("description", 3, Text),
        ("required", 4, Flag),
        ("schema", 10, Message(schema)),
    ];
    fields(FIELDS, value, out);
}

fn request_body(value: &Value, out: &mut Vec<u8>) {
    fields(&[("description", 1, Text), ("content", 2, Message(content)), ("required", 3, Flag)], value, out);
}

fn responses(value: &Value, out: &mut Vec<u8>) {
    fields(&[("default", 1, Message(response))], value, out);
    named(2, members(value).filter(|(code, _)| *code != "default"), response, out);
}

fn response(value: &Value, out: &mut Vec<u8>) {
    const FIELDS: &[(&str, u32, Field)] = &[("description", 1, Text), ("content", 3, Message(content))];
    or_reference(|value, out| fields(FIELDS, value, out), value, out);
}

fn content(value: &Value, out: &mut Vec<u8>) {
    named(1, members(value), |media_type, out| fields(&[("schema", 1, Message(schema))], media_type, out), out);
}

pub fn schemas(value: &Value, out: &mut Vec<u8>) {
    named(1, members(value), schema, out);
}

fn schema(value: &Value, out: &mut Vec<u8>) {
    or_reference(inline_schema, value, out);
}

fn inline_schema(value: &Value, out: &mut Vec<u8>) {
    const FIELDS: &[(&str, u32, Field)] = &[
        ("description", 34, Text),
        ("type", 25, Text),
        ("properties", 31, Message(schemas)),
        ("nullable", 1, Flag),
        ("externalDocs", 6, Message(external_docs)),
        ("example", 7, Message(any)),
        ("title", 9, Text),
        ("multipleOf", 10, Double),
        ("maximum", 11, Double),
        ("exclusiveMaximum", 12, Flag),
        ("minimum", 13, Double),
        ("exclusiveMinimum", 14, Flag),
        ("maxLength", 15, Integer),
        ("minLength", 16, Integer),
        ("pattern", 17, Text),
        ("maxItems", 18, Integer),
        ("minItems", 19, Integer),
        ("uniqueItems", 20, Flag),
        ("maxProperties", 21, Integer),
        ("minProperties", 22, Integer),
        ("required", 23, Texts),
        ("enum", 24, Messages(any)),
        ("allOf", 26, Messages(schema)),
        ("oneOf", 27, Messages(schema)),
        ("anyOf", 28, Messages(schema)),
        ("not", 29, Message(inline_schema)),
        ("items", 30, Message(|items, out| message(1, out, |out| schema(items, out)))),
        ("additionalProperties", 32, Message(|value, out| or_flag(schema, value, out))),
        ("default", 33, Message(default)),
        ("format", 35, Text),
    ];
    fields(FIELDS, value, out);
    extensions(36, value, out);
}

/// gnostic cannot represent a default that is an object or a list.
fn default(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Number(number) => double(1, number.as_f64().unwrap_or_default(), out),
        Value::Bool(flag) => integer(2, (*flag).into(), out),
        Value::String(text) => string(3, text, out),
        _ => {}
    }
}
