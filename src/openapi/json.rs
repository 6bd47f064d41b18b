//! Helpers that read and write JSON values and cannot panic.

use std::io;

use serde::Serialize;
use serde_json::ser::Formatter;
use serde_json::{Map, Value};

/// A JSON object. Its keys are sorted, which makes equal content serialise to equal bytes.
pub type Object = Map<String, Value>;

/// Writes compact JSON that Go's clients decode correctly.
pub fn to_vec(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    // Writing string-keyed data to memory cannot fail.
    let _ = value.serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, GoFormatter));
    bytes
}

pub fn to_string(value: &impl Serialize) -> String {
    String::from_utf8(to_vec(value)).unwrap_or_default()
}

struct GoFormatter;

impl Formatter for GoFormatter {
    /// gnostic reads JSON with a YAML parser, which forbids or folds these characters.
    fn write_string_fragment<W: ?Sized + io::Write>(&mut self, writer: &mut W, fragment: &str) -> io::Result<()> {
        if fragment.bytes().fold(0, u8::max) < 0x7f {
            return writer.write_all(fragment.as_bytes());
        }
        fragment.chars().try_for_each(|letter| match letter {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                write!(writer, "\\u{:04x}", u32::from(letter))
            }
            _ => write!(writer, "{letter}"),
        })
    }

    /// Go writes 1.0 as `1` and uses no exponent below 1e21. Clients rely on that to decode bounds as integers.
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

/// Reads and edits an object by key. An absent key reads as null.
pub trait ObjectExt {
    fn at(&self, key: &str) -> &Value;
    fn set(&mut self, key: &str, value: impl Into<Value>);
    fn take(&mut self, key: &str) -> Value;
    /// Sets `key` unless the value is an empty array or object, like Go's `omitempty`.
    fn set_nonempty(&mut self, key: &str, value: impl Into<Value>);
    fn take_array(&mut self, key: &str) -> Vec<Value>;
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

    fn set_nonempty(&mut self, key: &str, value: impl Into<Value>) {
        match value.into() {
            Value::Array(items) if items.is_empty() => {}
            Value::Object(members) if members.is_empty() => {}
            value => self.set(key, value),
        }
    }

    fn take_array(&mut self, key: &str) -> Vec<Value> {
        if let Value::Array(items) = self.take(key) { items } else { Vec::new() }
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
    fn what_yaml_forbids_is_escaped() {
        assert_eq!(to_string(&"ü\u{7f}\u{2028}"), r#""ü\u007f\u2028""#);
    }

    #[test]
    fn keys_are_sorted_whatever_features_dependencies_turn_on() {
        assert_eq!(to_string(&json!({"b": 1, "a": 2})), r#"{"a":2,"b":1}"#);
    }
}
