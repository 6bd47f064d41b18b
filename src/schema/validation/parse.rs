//! Parses JSON into the object that kubectl would send to the server.

use serde_json::Value;

/// Of a repeated key the last counts, and `has_repeated_key` is set.
pub fn parse(json: &str, has_repeated_key: &mut bool) -> serde_json::Result<Value> {
    let mut object = serde_json::from_str(json)?;
    let written_keys = bytes_outside_strings(json).filter(|byte| *byte == b':').count();
    *has_repeated_key |= normalise_numbers(&mut object) != written_keys;
    Ok(object)
}

/// kubectl sends 1.0 as 1, and Go has no integer beyond 63 bits. Returns the number of keys.
fn normalise_numbers(value: &mut Value) -> usize {
    match value {
        Value::Object(fields) => fields.len() + fields.values_mut().map(normalise_numbers).sum::<usize>(),
        Value::Array(items) => items.iter_mut().map(normalise_numbers).sum(),
        Value::Number(number) if !number.is_i64() => {
            let real = number.as_f64().unwrap_or_default();
            let is_whole = real.fract() == 0.0 && real.abs() < i64::MAX as f64;
            *value = if is_whole { (real as i64).into() } else { real.into() };
            0
        }
        _ => 0,
    }
}

pub fn bytes_outside_strings(json: &str) -> impl Iterator<Item = u8> {
    let (mut is_in_string, mut is_escaped) = (false, false);
    json.bytes().filter(move |byte| {
        is_in_string ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        !is_in_string
    })
}
