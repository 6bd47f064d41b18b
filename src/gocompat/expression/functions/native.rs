//! The functions that specgate implements: those that the crates lack or get wrong, and the most common ones, for speed.

use std::collections::HashMap;

use cel::Value;
use chrono::{DateTime, Datelike, FixedOffset, SecondsFormat, TimeDelta};
use percent_encoding::{percent_decode_str, percent_encode_byte};

use super::library;
use crate::gocompat::expression::ast::Operator;
use crate::gocompat::expression::error::{Budget, EvalError, EvalResult, fail, wrong_types};
use crate::gocompat::expression::operators;
use crate::gocompat::expression::values::{items_of, none, optional, some, tagged, tagged_text, type_name};
use crate::gocompat::names::NameRule;
use crate::gocompat::{format, go};

pub const NAMES: &str = "
    size contains startsWith endsWith dyn type bool int string duration timestamp isQuantity sum sort
    hasValue value first last optional.unwrap unwrapOpt
    url isURL getScheme getHost getHostname getPort getEscapedPath getQuery
    validate format.named format.dns1123Label format.dns1123Subdomain format.dns1035Label format.qualifiedName
    format.labelValue format.dns1123LabelPrefix format.dns1123SubdomainPrefix format.dns1035LabelPrefix
    format.uri format.uuid format.byte format.date format.datetime";

const URL_TYPE: &str = "kubernetes.URL";
const FORMAT_TYPE: &str = "kubernetes.NamedFormat";

pub fn call(name: &str, arguments: &[Value], budget: &mut Budget) -> EvalResult {
    if let Some(result) = call_url(name, arguments).or_else(|| call_format(name, arguments)) {
        return result;
    }
    let mismatch = || wrong_types(name, &Vec::from_iter(arguments));
    match (name, arguments) {
        ("contains", [Value::String(text), Value::String(part)]) => Ok(text.contains(&**part).into()),
        ("startsWith", [Value::String(text), Value::String(part)]) => Ok(text.starts_with(&**part).into()),
        ("endsWith", [Value::String(text), Value::String(part)]) => Ok(text.ends_with(&**part).into()),
        ("isQuantity", [Value::String(text)]) => Ok(library::is_quantity(text).into()),
        ("size", [sized]) => size(sized).map_or_else(mismatch, |size| Ok(Value::Int(size as i64))),
        ("dyn", [value]) => Ok(value.clone()),
        ("type", [value]) => Ok(tagged("type", type_name(value))),
        ("hasValue", [value]) => optional(value).map_or_else(mismatch, |inner| Ok(inner.is_some().into())),
        ("value", [value]) => optional(value).flatten().cloned().map_or_else(|| fail("an optional has no value"), Ok),
        (_, [list]) if let Some(items) = items_of(list) => match name {
            "first" => Ok(items.first().cloned().map_or_else(none, some)),
            "last" => Ok(items.last().cloned().map_or_else(none, some)),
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
            _ => mismatch(),
        },
        (_, [value]) => convert(name, value, budget),
        _ => mismatch(),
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

fn convert(to: &str, value: &Value, budget: &mut Budget) -> EvalResult {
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
        ("string", Value::Bool(boolean)) => Some(boolean.to_string().into()),
        ("string", Value::Float(number)) if number.is_finite() => Some(format_float(*number).into()),
        ("string", Value::Timestamp(time)) => Some(rfc3339(time).into()),
        ("string", Value::Duration(duration)) => Some(format!("{}s", TimeDelta::as_seconds_f64(*duration)).into()),
        ("int" | "string", _) => return library::call(&library::call_of(to, false, 1), vec![value.clone()], budget),
        _ => None,
    };
    converted.ok_or_else(|| EvalError::Failed(format!("`{to}` cannot convert its argument")))
}

/// Formats a number as Go's `%g` does.
fn format_float(number: f64) -> String {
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

/// `kube-cel` parses URLs as a browser does, which unlike Go drops a default port and resolves `..`.
fn call_url(name: &str, arguments: &[Value]) -> Option<EvalResult> {
    let uri = match (name, arguments) {
        ("isURL", [Value::String(text)]) => return Some(Ok(go::request_uri(text).is_some().into())),
        ("url", [Value::String(text)]) if go::request_uri(text).is_none() => {
            return Some(fail("the string is not a URL"));
        }
        ("url", [Value::String(text)]) => return Some(Ok(tagged(URL_TYPE, text.split('#').next()?))),
        (_, [url]) => go::request_uri(tagged_text(URL_TYPE, url)?)?,
        _ => return None,
    };
    let (hostname, port) = uri.host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((uri.host, ""));
    Some(Ok(match name {
        "getScheme" => uri.scheme.to_ascii_lowercase().into(),
        "getHost" => uri.host.into(),
        "getHostname" => hostname.trim_matches(['[', ']']).into(),
        "getPort" => port.into(),
        "getEscapedPath" => escaped(uri.path).into(),
        "getQuery" => {
            let mut query = HashMap::<String, Vec<String>>::new();
            let pairs = uri.query.split('&').filter(|pair| !pair.contains(';'));
            for (key, value) in pairs.flat_map(|pair| form_urlencoded::parse(pair.as_bytes())) {
                query.entry(key.into()).or_default().push(value.into());
            }
            query.into()
        }
        _ => return None,
    }))
}

/// Like Go's `EscapedPath`, keeps a path that is already validly escaped.
fn escaped(path: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.~$&+,/:;=@".contains(&byte);
    if path.bytes().all(|byte| is_plain(byte) || b"!'()*[]%".contains(&byte)) {
        return path.to_owned();
    }
    let escape = |byte| if is_plain(byte) { char::from(byte).to_string() } else { percent_encode_byte(byte).into() };
    percent_decode_str(path).map(escape).collect()
}

/// `format.dns1123Label().validate(text)` and the like, with the same checks as a schema's formats.
fn call_format(name: &str, arguments: &[Value]) -> Option<EvalResult> {
    let named = |name: &str| tagged(FORMAT_TYPE, name);
    Some(Ok(match (name, arguments) {
        ("format.named", [Value::String(name)]) => accepts(name, "").map_or_else(none, |_| some(named(name))),
        ("validate", [format, Value::String(text)]) => {
            let name = tagged_text(FORMAT_TYPE, format)?;
            let errors = || vec![format!("does not have the format {name}")];
            if accepts(name, text)? { none() } else { some(errors().into()) }
        }
        (_, []) => named(name.strip_prefix("format.")?),
        _ => return None,
    }))
}

/// Returns whether the text has the named format, or `None` if there is no such format.
fn accepts(name: &str, text: &str) -> Option<bool> {
    let rule = match name.strip_suffix("Prefix").filter(|_| name.starts_with("dns")).unwrap_or(name) {
        "dns1123Label" => NameRule::Label,
        "dns1123Subdomain" => NameRule::Subdomain,
        "dns1035Label" => NameRule::Identifier,
        "qualifiedName" => NameRule::Qualified,
        "labelValue" => NameRule::LabelValue,
        "uri" | "uuid" | "byte" | "date" | "datetime" => {
            return format::checker(name).map(|has_format| has_format(text));
        }
        _ => return None,
    };
    Some(if name.ends_with("Prefix") { rule.accepts(&rule.complete_prefix(text)) } else { rule.accepts(text) })
}
