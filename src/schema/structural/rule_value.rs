//! An object as a rule sees it.

use std::sync::Arc;

use cel::Value;
use chrono::NaiveTime;
use serde_json::Value as Json;

use super::schema::{ListType, Schema, Type};
use crate::gocompat::expression::{Unordered, map};
use crate::gocompat::{format, go};

/// The schema tells which strings are times, durations or bytes, and which whole numbers are doubles.
pub fn rule_value(json: &Json, schema: Option<&Schema>) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(truth) => Value::Bool(*truth),
        Json::Number(number) => match number.as_i64() {
            Some(whole) if schema.is_none_or(|schema| schema.types() != [Type::Number]) => Value::Int(whole),
            _ => Value::Float(number.as_f64().unwrap_or_default()),
        },
        Json::String(text) => schema.and_then(|schema| formatted(text, schema)).unwrap_or_else(|| text.as_str().into()),
        Json::Array(items) => {
            let of_items = schema.and_then(|schema| schema.items.as_deref());
            let items = Arc::new(items.iter().map(|item| rule_value(item, of_items)).collect());
            match schema.filter(|schema| schema.list_type != ListType::Atomic) {
                Some(schema) => Value::Opaque(Arc::new(Unordered { items, keys: schema.list_keys.clone() })),
                None => Value::List(items),
            }
        }
        Json::Object(fields) => {
            let is_map = schema.is_none_or(|schema| schema.properties.is_empty());
            let set = fields.iter().filter(|(_, value)| is_map || !value.is_null());
            let field = |(name, value): (&String, _)| {
                (name.clone().into(), rule_value(value, schema.and_then(|schema| schema.field(name))))
            };
            map(set.map(field).collect())
        }
    }
}

fn formatted(text: &str, schema: &Schema) -> Option<Value> {
    match schema.format.as_str() {
        _ if schema.is_int_or_string => None,
        "duration" => format::duration(text).map(Value::Duration),
        "date" => Some(Value::Timestamp(go::date(text)?.and_time(NaiveTime::MIN).and_utc().into())),
        "date-time" => go::time(text).map(Value::Timestamp),
        "byte" => go::base64(text).map(|bytes| Value::Bytes(bytes.into())),
        _ => None,
    }
}
