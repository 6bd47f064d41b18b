//! An object as it reaches the server from kubectl.

use serde_json::Value;

/// Also tells if a key is repeated, of which the last counts.
pub fn parse(json: &str, has_repeated_key: &mut bool) -> serde_json::Result<Value> {
    let mut object = serde_json::from_str(json)?;
    *has_repeated_key |= settle_numbers(&mut object) != written_keys(json);
    Ok(object)
}

/// kubectl sends 1.0 as 1, and Go has no integer beyond 63 bits. Returns the number of keys.
fn settle_numbers(value: &mut Value) -> usize {
    match value {
        Value::Object(fields) => fields.len() + fields.values_mut().map(settle_numbers).sum::<usize>(),
        Value::Array(items) => items.iter_mut().map(settle_numbers).sum(),
        Value::Number(number) if !number.is_i64() => {
            let real = number.as_f64().unwrap_or_default();
            let is_whole = real.fract() == 0.0 && real.abs() < i64::MAX as f64;
            *value = if is_whole { (real as i64).into() } else { real.into() };
            0
        }
        _ => 0,
    }
}

/// Each has one colon outside a string.
fn written_keys(json: &str) -> usize {
    let mut keys = 0;
    let mut is_in_string = false;
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => drop(bytes.next()),
            b':' if !is_in_string => keys += 1,
            _ => {}
        }
    }
    keys
}
