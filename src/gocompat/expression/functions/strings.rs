//! Searching and splitting, where `kube-cel` differs from Go at the edges.

use cel::Value;

use crate::gocompat::expression::outcome::{Outcome, fail};

/// `None` if the call is for the library.
pub fn call(name: &str, arguments: &[Value]) -> Option<Outcome> {
    Some(match (name, arguments) {
        ("indexOf" | "lastIndexOf", [Value::String(_), _, Value::Int(..0)]) => {
            fail(format!("{name} has a negative index"))
        }
        ("indexOf" | "lastIndexOf", [Value::String(text), Value::String(part), Value::Int(offset)]) => {
            let length = text.chars().count() as i64;
            if *offset < length {
                return None;
            }
            Ok(Value::Int(if part.is_empty() { length } else { -1 }))
        }
        ("replace", [Value::String(text), Value::String(old), Value::String(new), Value::Int(..0)]) => {
            Ok(text.replace(&**old, new).into())
        }
        ("split", [Value::String(text), Value::String(separator), limit @ ..]) if separator.is_empty() => {
            let most = match limit {
                [Value::Int(most @ 0..)] => *most as usize,
                _ => usize::MAX,
            };
            let starts = Vec::from_iter(text.char_indices().map(|(start, _)| start).take(most));
            let ends = starts.iter().copied().skip(1).chain([text.len()]);
            Ok(Value::List(Vec::from_iter(starts.iter().zip(ends).map(|(start, end)| text[*start..end].into())).into()))
        }
        _ => return None,
    })
}
