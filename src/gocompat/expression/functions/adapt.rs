//! Brings arguments into the form in which the crates give Go's answer, and keeps from them what they would overflow on.

use cel::Value;
use chrono::FixedOffset;

use crate::gocompat::expression::outcome::{Outcome, fail, undecided};
use crate::gocompat::go::{self, is_match};

/// kube-cel holds a quantity in 38 digits.
const MAX_WHOLE_DIGITS: i64 = 27;
const MAX_DECIMALS: i64 = 9;

pub fn arguments(name: &str, arguments: &mut Vec<Value>) -> Outcome<()> {
    match (name, arguments.as_mut_slice()) {
        (_, [Value::Timestamp(time), zone @ ..]) if name.starts_with("get") => {
            *time = time.with_timezone(&offset(zone.first())?);
            arguments.truncate(1);
        }
        ("quantity", [Value::String(text), ..]) => *text = quantity(text)?.into(),
        // The build does not count in a comparison.
        ("semver", [Value::String(text), ..]) if is_match!(text, r"^[^+]*\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*$") => {
            *text = text.split('+').next().unwrap_or_default().to_owned().into()
        }
        ("cidr" | "isCIDR" | "containsCIDR", [.., Value::String(text)]) if is_match!(text, r"/0\d|\b0\d+\.|\.0\d") => {
            *text = String::new().into()
        }
        ("format", [Value::String(text), ..]) if is_match!(text, r"%\.\d{4}") => {
            return undecided("its precision is too high");
        }
        _ => {}
    }
    Ok(())
}

fn offset(zone: Option<&Value>) -> Outcome<FixedOffset> {
    let offset = match zone {
        Some(Value::String(zone)) if zone.contains(':') && zone.starts_with(['+', '-']) => zone.parse(),
        Some(Value::String(zone)) if zone.contains(':') => format!("+{zone}").parse(),
        Some(zone) if *zone != "UTC".into() => return undecided("specgate knows no time zone by name"),
        _ => "+00:00".parse(),
    };
    offset.or_else(|_| fail("a string is no time zone"))
}

fn quantity(text: &str) -> Outcome<String> {
    if !is_quantity(text) {
        return fail("a string is no quantity");
    }
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
    let exponent = match "num kMGTPE".find(suffix.trim_end_matches('i').replace('K', "k").as_str()) {
        _ if suffix.is_empty() => 0,
        Some(position) => 3 * (position as i64 - 3),
        None => suffix[1..].parse::<i32>().map_or(i64::from(i32::MAX), i64::from),
    };
    let decimals_at_scale = decimals.len() as i64 - if suffix.ends_with('i') { 0 } else { exponent };
    if whole.len() as i64 + exponent.max(0) > MAX_WHOLE_DIGITS || decimals_at_scale > MAX_DECIMALS {
        return undecided("a quantity is too large or too precise");
    }
    Ok(if number.contains(|letter: char| letter.is_ascii_digit()) { text.to_owned() } else { "0".to_owned() })
}

/// Unlike a field's decoder, a rule's trims no space.
pub fn is_quantity(text: &str) -> bool {
    text.trim() == text && go::is_quantity(text)
}
