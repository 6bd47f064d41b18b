//! Helpers for CEL values, and the types that the `cel` crate lacks.

use std::collections::HashMap;
use std::sync::Arc;

use cel::Value;
use cel::objects::{Key, KeyRef, Map, Opaque, OptionalValue};

/// A `set` or `map` list. Comparisons ignore its order.
#[derive(Debug, PartialEq, Eq)]
pub struct UnorderedList {
    pub items: Arc<Vec<Value>>,
    /// Empty for a set.
    pub keys: Vec<String>,
}

impl Opaque for UnorderedList {
    fn runtime_type_name(&self) -> &str {
        "list"
    }
}

/// A value that is fully described by its type and a string: a type, a URL or a named format.
#[derive(Debug, PartialEq, Eq)]
struct Tagged {
    type_name: &'static str,
    text: String,
}

impl Opaque for Tagged {
    fn runtime_type_name(&self) -> &str {
        self.type_name
    }
}

pub fn tagged(type_name: &'static str, text: &str) -> Value {
    Value::Opaque(Arc::new(Tagged { type_name, text: text.to_owned() }))
}

pub fn tagged_text<'a>(type_name: &str, value: &'a Value) -> Option<&'a str> {
    opaque::<Tagged>(value).filter(|tagged| tagged.type_name == type_name).map(|tagged| &*tagged.text)
}

pub fn map(entries: HashMap<Key, Value>) -> Value {
    Value::Map(Map { map: entries.into() })
}

pub fn field_of<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    match value {
        Value::Map(fields) => fields.get(&KeyRef::String(name)),
        _ => None,
    }
}

pub fn items_of(value: &Value) -> Option<&Arc<Vec<Value>>> {
    match value {
        Value::List(items) => Some(items),
        _ => Some(&opaque::<UnorderedList>(value)?.items),
    }
}

pub fn opaque<T: Opaque>(value: &Value) -> Option<&T> {
    match value {
        Value::Opaque(opaque) => opaque.downcast_ref(),
        _ => None,
    }
}

/// Returns the content of an optional, or `None` if the value has another type.
pub fn optional(value: &Value) -> Option<Option<&Value>> {
    opaque::<OptionalValue>(value).map(OptionalValue::value)
}

pub fn some(value: Value) -> Value {
    Value::Opaque(Arc::new(OptionalValue::of(value)))
}

pub fn none() -> Value {
    Value::Opaque(Arc::new(OptionalValue::none()))
}

pub fn type_name(value: &Value) -> &str {
    match value {
        Value::List(_) => "list",
        Value::Map(_) => "map",
        Value::Function(..) => "function",
        Value::Int(_) => "int",
        Value::UInt(_) => "uint",
        Value::Float(_) => "double",
        Value::String(_) => "string",
        Value::Bytes(_) => "bytes",
        Value::Bool(_) => "bool",
        Value::Duration(_) => "google.protobuf.Duration",
        Value::Timestamp(_) => "google.protobuf.Timestamp",
        Value::Opaque(opaque) => opaque.runtime_type_name(),
        Value::Null => "null_type",
    }
}

pub fn type_named(name: &str) -> Option<Value> {
    const NAMES: &str = "list map int uint double string bytes bool type null_type optional_type \
        google.protobuf.Duration google.protobuf.Timestamp net.IP net.CIDR";
    NAMES.split(' ').any(|known| known == name).then(|| tagged("type", name))
}

/// The type that a value such as `int` names.
pub fn type_of_literal(value: &Value) -> Option<&str> {
    tagged_text("type", value)
}
