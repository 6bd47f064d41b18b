//! Small helpers for reading and writing JSON values without a way to panic.

use std::io;

use serde::Serialize;
use serde_json::ser::Formatter;
use serde_json::{Map, Value};

/// A JSON object. Its keys are sorted, which makes equal content serialise to equal bytes.
pub type Object = Map<String, Value>;

/// Compact JSON, with numbers spelt as kube-apiserver spells them.
pub fn to_vec(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    // Writing string-keyed data to memory has no failure to report.
    let _ = value.serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, GoNumbers));
    bytes
}

pub fn to_string(value: &impl Serialize) -> String {
    String::from_utf8(to_vec(value)).unwrap_or_default()
}

/// Go writes `1` for 1.0, and has no exponent below 1e21. Clients decode bounds into integers.
struct GoNumbers;

impl Formatter for GoNumbers {
    fn write_f64<W: ?Sized + io::Write>(&mut self, writer: &mut W, number: f64) -> io::Result<()> {
        if number == 0.0 || (1e-6..1e21).contains(&number.abs()) {
            write!(writer, "{number}")
        } else {
            write!(writer, "{number:e}")
        }
    }
}

pub fn into_object(value: Value) -> Object {
    match value {
        Value::Object(object) => object,
        _ => Object::new(),
    }
}

/// The members of an object; nothing for any other value.
pub fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The elements of an array; nothing for any other value.
pub fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Reading and editing an object by key, where an absent key reads as null.
pub trait ObjectExt {
    fn at(&self, key: &str) -> &Value;
    fn set(&mut self, key: &str, value: impl Into<Value>);
    fn take(&mut self, key: &str) -> Value;
    /// The object under `key`, if there is one.
    fn child(&mut self, key: &str) -> Option<&mut Object>;
}

impl ObjectExt for Object {
    fn at(&self, key: &str) -> &Value {
        self.get(key).unwrap_or(&Value::Null)
    }

    fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.insert(key.to_owned(), value.into());
    }

    fn take(&mut self, key: &str) -> Value {
        self.remove(key).unwrap_or_default()
    }

    fn child(&mut self, key: &str) -> Option<&mut Object> {
        self.get_mut(key)?.as_object_mut()
    }
}

/// Like `json!`, for an object that is edited afterwards.
macro_rules! object {
    ($($member:tt)*) => { $crate::openapi::json::into_object(serde_json::json!({ $($member)* })) };
}
pub(crate) use object;

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn numbers_are_spelt_as_go_spells_them() {
        let numbers = json!([1.0, 0.25, i64::MIN as f64, 1e21, 1e-7]);
        assert_eq!(to_string(&numbers), "[1,0.25,-9223372036854776000,1e21,1e-7]");
    }

    #[test]
    fn keys_are_sorted_whatever_features_dependencies_turn_on() {
        assert_eq!(to_string(&json!({"b": 1, "a": 2})), r#"{"a":2,"b":1}"#);
    }
}
