//! gnostic's messages for OpenAPI v2.

use serde_json::Value;

use super::Field::{Double, Flag, Integer, Message, Messages, Text, Texts};
use super::{Field, any, extensions, external_docs, fields, message, named, or_flag, or_reference, string, strings};
use crate::openapi::json::{members, text};

/// The fields of a document that hold what [`paths`] and [`definitions`] write.
pub const PATHS: u32 = 8;
pub const DEFINITIONS: u32 = 9;

pub fn document(value: &Value, out: &mut Vec<u8>) {
    const FIELDS: &[(&str, u32, Field)] = &[
        ("swagger", 1, Text),
        ("info", 2, Message(|info, out| fields(&[("title", 1, Text), ("version", 2, Text)], info, out))),
        ("paths", PATHS, Message(paths)),
        ("definitions", DEFINITIONS, Message(definitions)),
        ("parameters", 10, Message(|all, out| named(1, members(all), parameter, out))),
        ("security", 12, Messages(|all, out| named(1, members(all), |scopes, out| strings(1, scopes, out), out))),
        ("securityDefinitions", 13, Message(|all, out| named(1, members(all), api_key, out))),
    ];
    fields(FIELDS, value, out);
}

pub fn paths(value: &Value, out: &mut Vec<u8>) {
    named(2, members(value), path_item, out);
}

pub fn definitions(value: &Value, out: &mut Vec<u8>) {
    named(1, members(value), schema, out);
}

fn api_key(value: &Value, out: &mut Vec<u8>) {
    const FIELDS: &[(&str, u32, Field)] =
        &[("type", 1, Text), ("name", 2, Text), ("in", 3, Text), ("description", 4, Text)];
    message(2, out, |out| fields(FIELDS, value, out));
}

const PARAMETERS: Field = Messages(|value, out| or_reference(parameter, value, out));

fn path_item(value: &Value, out: &mut Vec<u8>) {
    const OPERATION: Field = Message(operation);
    const FIELDS: &[(&str, u32, Field)] = &[
        ("get", 2, OPERATION),
        ("put", 3, OPERATION),
        ("post", 4, OPERATION),
        ("delete", 5, OPERATION),
        ("options", 6, OPERATION),
        ("head", 7, OPERATION),
        ("patch", 8, OPERATION),
        ("parameters", 9, PARAMETERS),
    ];
    fields(FIELDS, value, out);
    extensions(10, value, out);
}

fn operation(value: &Value, out: &mut Vec<u8>) {
    const FIELDS: &[(&str, u32, Field)] = &[
        ("tags", 1, Texts),
        ("summary", 2, Text),
        ("description", 3, Text),
        ("operationId", 5, Text),
        ("produces", 6, Texts),
        ("consumes", 7, Texts),
        ("parameters", 8, PARAMETERS),
        ("responses", 9, Message(|all, out| named(1, members(all), |one, out| or_reference(response, one, out), out))),
        ("schemes", 10, Texts),
        ("deprecated", 11, Flag),
    ];
    fields(FIELDS, value, out);
    extensions(13, value, out);
}

fn response(value: &Value, out: &mut Vec<u8>) {
    fields(&[("description", 1, Text), ("schema", 2, Message(wrapped_schema))], value, out);
}

fn parameter(value: &Value, out: &mut Vec<u8>) {
    const BODY: &[(&str, u32, Field)] = &[
        ("description", 1, Text),
        ("name", 2, Text),
        ("in", 3, Text),
        ("required", 4, Flag),
        ("schema", 5, Message(schema)),
    ];
    const OTHER: &[(&str, u32, Field)] =
        &[("required", 1, Flag), ("in", 2, Text), ("description", 3, Text), ("name", 4, Text)];
    // Only query and form parameters have `allowEmptyValue`, which shifts the fields after it.
    let (choice, shift) = match text(&value["in"]) {
        "body" => return message(1, out, |out| fields(BODY, value, out)),
        "header" => (1, 0),
        "formData" => (2, 1),
        "path" => (4, 0),
        _ => (3, 1),
    };
    message(2, out, |out| {
        message(choice, out, |out| {
            fields(OTHER, value, out);
            let shifted = [("type", 5 + shift, Text), ("format", 6 + shift, Text), ("uniqueItems", 19 + shift, Flag)];
            fields(&shifted, value, out);
        });
    });
}

fn wrapped_schema(value: &Value, out: &mut Vec<u8>) {
    message(1, out, |out| schema(value, out));
}

fn schema(value: &Value, out: &mut Vec<u8>) {
    const FIELDS: &[(&str, u32, Field)] = &[
        ("description", 4, Text),
        ("type", 22, Message(|name, out| string(1, text(name), out))),
        ("properties", 25, Message(definitions)),
        ("$ref", 1, Text),
        ("format", 2, Text),
        ("title", 3, Text),
        ("multipleOf", 6, Double),
        ("maximum", 7, Double),
        ("exclusiveMaximum", 8, Flag),
        ("minimum", 9, Double),
        ("exclusiveMinimum", 10, Flag),
        ("maxLength", 11, Integer),
        ("minLength", 12, Integer),
        ("pattern", 13, Text),
        ("maxItems", 14, Integer),
        ("minItems", 15, Integer),
        ("uniqueItems", 16, Flag),
        ("maxProperties", 17, Integer),
        ("minProperties", 18, Integer),
        ("required", 19, Texts),
        ("enum", 20, Messages(any)),
        ("additionalProperties", 21, Message(|value, out| or_flag(schema, value, out))),
        ("items", 23, Message(wrapped_schema)),
        ("readOnly", 27, Flag),
        ("externalDocs", 29, Message(external_docs)),
        ("example", 30, Message(any)),
    ];
    fields(FIELDS, value, out);
    extensions(31, value, out);
}
