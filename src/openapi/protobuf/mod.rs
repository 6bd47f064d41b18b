//! Encodes JSON documents as protobuf, driven by a table of each message's field numbers.

pub mod discovery;
pub mod v2;
pub mod v3;

use serde_json::Value;

use super::json::{self, elements, members, text};

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const LENGTH_DELIMITED: u64 = 2;

/// Writes the fields of one message.
pub type Encoder = fn(&Value, &mut Vec<u8>);

/// How the value under a JSON key becomes a field.
#[derive(Clone, Copy)]
enum Field {
    Text,
    Texts,
    Flag,
    Double,
    Integer,
    Message(Encoder),
    Messages(Encoder),
}

/// Writes the fields of `value` that `table` lists. Like proto3, it omits zero scalars.
fn fields(table: &[(&str, u32, Field)], value: &Value, out: &mut Vec<u8>) {
    for (key, value) in members(value) {
        let Some(&(_, number, field)) = table.iter().find(|(name, ..)| name == key) else { continue };
        match field {
            Field::Text if !text(value).is_empty() => string(number, text(value), out),
            Field::Texts => strings(number, value, out),
            Field::Flag if *value == true => integer(number, 1, out),
            Field::Double if let Some(value) = value.as_f64().filter(|value| *value != 0.0) => {
                double(number, value, out)
            }
            Field::Integer if let Some(value) = value.as_i64().filter(|value| *value != 0) => {
                integer(number, value, out)
            }
            Field::Message(encode) => message(number, out, |out| encode(value, out)),
            Field::Messages(encode) => {
                for element in elements(value) {
                    message(number, out, |out| encode(element, out));
                }
            }
            Field::Text | Field::Flag | Field::Double | Field::Integer => {}
        }
    }
}

pub fn encode(value: &Value, encoder: Encoder) -> Vec<u8> {
    let mut bytes = Vec::new();
    encoder(value, &mut bytes);
    bytes
}

/// Returns the headers for a message of `length` bytes that is nested in the fields `numbers`, outermost first.
pub fn headers(numbers: &[u32], length: usize) -> Vec<u8> {
    numbers.iter().rev().fold(Vec::new(), |inner, number| {
        let mut outer = Vec::new();
        header(*number, inner.len() + length, &mut outer);
        [outer, inner].concat()
    })
}

fn varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn header(number: u32, length: usize, out: &mut Vec<u8>) {
    varint((u64::from(number) << 3) | LENGTH_DELIMITED, out);
    varint(length as u64, out);
}

fn integer(number: u32, value: i64, out: &mut Vec<u8>) {
    varint((u64::from(number) << 3) | VARINT, out);
    varint(value.cast_unsigned(), out);
}

fn double(number: u32, value: f64, out: &mut Vec<u8>) {
    varint((u64::from(number) << 3) | FIXED_64, out);
    out.extend(value.to_le_bytes());
}

fn string(number: u32, text: &str, out: &mut Vec<u8>) {
    header(number, text.len(), out);
    out.extend_from_slice(text.as_bytes());
}

fn strings(number: u32, list: &Value, out: &mut Vec<u8>) {
    for element in elements(list) {
        string(number, text(element), out);
    }
}

fn message(number: u32, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    write(out);
    let end = out.len();
    header(number, end - start, out);
    let header_length = out.len() - end;
    out[start..].rotate_right(header_length);
}

/// gnostic has no maps: it repeats a message of a name and a value.
fn named<'a>(number: u32, entries: impl Iterator<Item = (&'a String, &'a Value)>, encode: Encoder, out: &mut Vec<u8>) {
    for (name, value) in entries {
        message(number, out, |out| {
            string(1, name, out);
            message(2, out, |out| encode(value, out));
        });
    }
}

fn extensions(number: u32, value: &Value, out: &mut Vec<u8>) {
    named(number, members(value).filter(|(key, _)| key.starts_with("x-")), any, out);
}

/// gnostic stores a free-form value as YAML, and JSON is valid YAML.
fn any(value: &Value, out: &mut Vec<u8>) {
    string(2, &json::to_string(value), out);
}

/// Writes a `oneof` of a message (field 1) and a reference (field 2).
fn or_reference(encode: Encoder, value: &Value, out: &mut Vec<u8>) {
    match value["$ref"].as_str() {
        Some(target) => message(2, out, |out| string(1, target, out)),
        None => message(1, out, |out| encode(value, out)),
    }
}

/// Writes a `oneof` of a schema (field 1) and a boolean (field 2), which is written even when false.
fn or_flag(encode: Encoder, value: &Value, out: &mut Vec<u8>) {
    match value.as_bool() {
        Some(flag) => integer(2, flag.into(), out),
        None => message(1, out, |out| encode(value, out)),
    }
}

fn external_docs(value: &Value, out: &mut Vec<u8>) {
    fields(&[("description", 1, Field::Text), ("url", 2, Field::Text)], value, out);
}
