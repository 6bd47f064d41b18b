//! The functions that the crates lack or answer otherwise than Go, and the few that nearly every rule calls.

use cel::Value;
use chrono::{DateTime, Datelike, FixedOffset, SecondsFormat, TimeDelta};

use super::{adapt, library};
use crate::gocompat::expression::budget::Budget;
use crate::gocompat::expression::operators;
use crate::gocompat::expression::outcome::{Outcome, Stop, fail, unfit};
use crate::gocompat::expression::tree::Operator;
use crate::gocompat::expression::values::{absent, items_of, optional, present, type_of};
use crate::gocompat::go;

pub const NAMES: &str = "
    size contains startsWith endsWith dyn type bool int string duration timestamp isQuantity sum sort
    hasValue value first last optional.unwrap unwrapOpt";

pub fn call(name: &str, arguments: &[Value], budget: &mut Budget) -> Outcome {
    let unfitting = || unfit(name, &Vec::from_iter(arguments));
    match (name, arguments) {
        ("contains", [Value::String(text), Value::String(part)]) => Ok(text.contains(&**part).into()),
        ("startsWith", [Value::String(text), Value::String(part)]) => Ok(text.starts_with(&**part).into()),
        ("endsWith", [Value::String(text), Value::String(part)]) => Ok(text.ends_with(&**part).into()),
        ("isQuantity", [Value::String(text)]) => Ok(adapt::is_quantity(text).into()),
        ("size", [sized]) => size(sized).map_or_else(unfitting, |size| Ok(Value::Int(size as i64))),
        ("dyn", [value]) => Ok(value.clone()),
        ("type", [value]) => Ok(type_of(value)),
        ("hasValue", [value]) => optional(value).map_or_else(unfitting, |inner| Ok(inner.is_some().into())),
        ("value", [value]) => optional(value).flatten().cloned().map_or_else(|| fail("an optional has no value"), Ok),
        (_, [list]) if let Some(items) = items_of(list) => match name {
            "first" => Ok(items.first().cloned().map_or_else(absent, present)),
            "last" => Ok(items.last().cloned().map_or_else(absent, present)),
            "sum" => {
                let mut rest = items.iter().cloned();
                let first = rest.next().unwrap_or(Value::Int(0));
                rest.try_fold(first, |sum, item| operators::apply(Operator::Add, sum, item, budget))
            }
            "sort" => {
                budget.spend_on(list)?;
                operators::sorted(items.iter().map(|item| (item.clone(), item.clone())).collect())
            }
            "optional.unwrap" | "unwrapOpt" => {
                budget.spend(items.len() as u64)?;
                Ok(Value::List(Vec::from_iter(items.iter().filter_map(|item| optional(item)?.cloned())).into()))
            }
            _ => unfitting(),
        },
        (_, [value]) => convert(name, value, budget),
        _ => unfitting(),
    }
}

fn size(value: &Value) -> Option<usize> {
    Some(match value {
        Value::String(text) => text.chars().count(),
        Value::Bytes(bytes) => bytes.len(),
        Value::Map(entries) => entries.map.len(),
        _ => items_of(value)?.len(),
    })
}

fn convert(to: &str, value: &Value, budget: &mut Budget) -> Outcome {
    let converted = match (to, value) {
        ("bool", Value::Bool(_)) | ("duration", Value::Duration(_)) | ("timestamp", Value::Timestamp(_)) => {
            Some(value.clone())
        }
        ("bool", Value::String(text)) => match text.as_str() {
            "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true.into()),
            "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false.into()),
            _ => None,
        },
        ("duration", Value::String(text)) => go::duration(text).map(Value::Duration),
        ("timestamp", Value::String(text)) => go::time(text).map(Value::Timestamp),
        ("timestamp", Value::Int(seconds)) => DateTime::from_timestamp(*seconds, 0)
            .filter(|time| (1..=9999).contains(&time.year()))
            .map(|time| Value::Timestamp(time.into())),
        ("int", Value::Timestamp(time)) => Some(Value::Int(time.timestamp())),
        ("int", Value::Duration(duration)) => duration.num_nanoseconds().map(Value::Int),
        ("string", Value::Bool(truth)) => Some(truth.to_string().into()),
        ("string", Value::Float(number)) if number.is_finite() => Some(shortest(*number).into()),
        ("string", Value::Timestamp(time)) => Some(rfc3339(time).into()),
        ("string", Value::Duration(duration)) => Some(format!("{}s", TimeDelta::as_seconds_f64(*duration)).into()),
        ("int" | "string", _) => return library::call(&library::call_of(to, false, 1), vec![value.clone()], budget),
        _ => None,
    };
    converted.ok_or_else(|| Stop::Error(format!("`{to}` cannot convert its argument")))
}

/// Go's `%g`.
fn shortest(number: f64) -> String {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ => number.to_string(),
    }
}

/// Go writes no trailing zero in the fraction.
fn rfc3339(time: &DateTime<FixedOffset>) -> String {
    let full = time.to_rfc3339_opts(SecondsFormat::Nanos, true);
    let (local, zone) = full.split_at(full.rfind(['Z', '+', '-']).unwrap_or(full.len()));
    format!("{}{zone}", local.trim_end_matches('0').trim_end_matches('.'))
}
