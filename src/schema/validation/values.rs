//! Checks a value against OpenAPI keywords, as kube-apiserver does.

use std::cmp::Ordering;
use std::collections::HashMap;

use serde_json::{Number, Value};

use super::correlation::Old;
use super::findings::{Finding, Findings, quoted};
use crate::gocompat::format;
use crate::openapi::json::Object;
use crate::schema::structural::{Additional, Bound, Count, FieldCursor, ListType, Range, Schema, Type};

/// A value that an update leaves unchanged is not checked, which Kubernetes calls ratcheting.
pub fn check(value: &Value, old: Option<Old>, schema: &Schema, path: &FieldCursor, findings: &mut Findings) {
    if old.is_some_and(|old| old.is_unchanged_in(value)) {
        return;
    }
    if !has_allowed_type(value, schema) {
        return findings.wrong_type(path, schema.type_name(), value);
    }
    let is_indexed = !schema.allowed_index.is_empty() && schema.allowed_index.contains(&value.to_string());
    if !schema.allowed.is_empty() && !is_indexed && !schema.allowed.iter().any(|allowed| is_same(value, allowed)) {
        findings.not_one_of(path, &schema.allowed, value);
    }
    match value {
        Value::Null => return,
        Value::Bool(_) => {}
        Value::Number(number) => check_number(number, schema, path, findings),
        Value::String(text) => check_text(value, text, schema, path, findings),
        Value::Array(items) => check_items(items, old, schema, path, findings),
        Value::Object(fields) => check_fields(fields, old, schema, path, findings),
    }
    check_branches(value, schema, path, findings);
}

fn has_allowed_type(value: &Value, schema: &Schema) -> bool {
    let types = schema.types();
    let has_format = || format::checker(&schema.format).is_some() || schema.name_format.is_some();
    match Type::of(value) {
        None => types.is_empty() || schema.is_nullable,
        Some(inner) if types.contains(&inner) => true,
        // If there is a format, the server treats strings and lists as the same type.
        Some(Type::String | Type::Array) => {
            types.is_empty() || (has_format() && !types.contains(&Type::Integer) && !types.contains(&Type::Number))
        }
        Some(Type::Integer) if types.contains(&Type::Number) => true,
        Some(Type::Number) if types.contains(&Type::Integer) => value.as_f64().is_some_and(is_nearly_whole),
        Some(_) => types.is_empty() && !has_format(),
    }
}

fn is_nearly_whole(number: f64) -> bool {
    const MAX_EXACT: f64 = ((1_u64 << 53) - 1) as f64;
    let whole = number.trunc();
    let is_near = number == whole || (whole > 0.0 && (number - whole) / (number + whole) < 1e-9);
    number.abs() <= MAX_EXACT && is_near
}

/// Go first converts the value to the enum entry's type, which truncates a fraction.
fn is_same(value: &Value, allowed: &Value) -> bool {
    match (value.as_f64(), allowed.as_i64()) {
        _ if value.is_null() => false,
        (Some(number), Some(whole)) if value.is_f64() => number as i64 == whole,
        _ => value == allowed,
    }
}

/// For an integer value, the server truncates `minimum`, `maximum` and `multipleOf`.
fn check_number(number: &Number, schema: &Schema, path: &FieldCursor, findings: &mut Findings) {
    let real = number.as_f64().unwrap_or_default();
    if let Some(range) = schema.range {
        let name = range.name();
        if let Some((keyword, limit)) = schema.bound_out_of_range() {
            return findings.error(path, format!("no number passes, as the {keyword} {limit} is not a valid {name}"));
        }
        if !range.contains(real) && (range != Range::Int64 || !number.is_i64()) {
            return findings.error(path, format!("{number} is not a valid {name}"));
        }
    }
    let compare = |Bound { limit, .. }: Bound| match number.as_i64() {
        Some(whole) if limit.abs() < i64::MAX as f64 => whole.cmp(&(limit as i64)),
        _ => real.total_cmp(&limit),
    };
    let lower = (schema.minimum, Ordering::Less, "at least", "above");
    let upper = (schema.maximum, Ordering::Greater, "at most", "below");
    for (bound, beyond, inclusive, exclusive) in [lower, upper] {
        let Some(bound) = bound else { continue };
        if compare(bound) == beyond || (bound.is_exclusive && compare(bound).is_eq()) {
            let relation = if bound.is_exclusive { exclusive } else { inclusive };
            findings.error(path, format!("must be {relation} {}, and is {number}", bound.limit));
        }
    }
    let Some(factor) = schema.multiple_of else { return };
    match number.as_i64() {
        _ if factor <= 0.0 => findings.error(path, "no number passes, as multipleOf is not positive"),
        Some(_) if factor < 1.0 => {
            findings.error(path, format!("the server refuses a whole number where multipleOf is {factor}"))
        }
        Some(whole) if whole % factor as i64 == 0 => {}
        None if is_nearly_whole(if factor < 1.0 { 1.0 / factor * real } else { real / factor }) => {}
        _ => findings.error(path, format!("must be a multiple of {factor}, and is {number}")),
    }
}

fn check_count(count: usize, limits: Count, noun: &str, path: &FieldCursor, findings: &mut Findings) {
    let count = count as i64;
    let cause = |relation, limit| {
        format!("must have {relation} {limit} {noun}{}, and has {count}", if limit == 1 { "" } else { "s" })
    };
    if let Some(max) = limits.max.filter(|max| count > *max) {
        findings.malformed(path, cause("at most", max));
    }
    if let Some(min) = limits.min.filter(|min| count < *min) {
        findings.error(path, cause("at least", min));
    }
}

fn check_text(value: &Value, text: &str, schema: &Schema, path: &FieldCursor, findings: &mut Findings) {
    let earlier_errors = findings.errors.len();
    if schema.length.is_limited() {
        check_count(text.chars().count(), schema.length, "character", path, findings);
    }
    if let Some(pattern) = schema.pattern.as_ref().filter(|_| findings.errors.len() == earlier_errors) {
        match pattern.regex() {
            Ok(regex) if regex.is_match(text) => {}
            Ok(_) => findings.error(path, format!("{} does not match {}", quoted(value), pattern.source())),
            Err(error) => findings.not_checked(path, format_args!("the pattern {}, as {error}", pattern.source())),
        }
    }
    let is_invalid_name = schema.name_format.is_some_and(|rule| !rule.accepts(text));
    if is_invalid_name || format::checker(&schema.format).is_some_and(|has_format| !has_format(text)) {
        findings.malformed(path, format!("does not have the format {}", schema.format));
    }
}

fn check_items(items: &[Value], old: Option<Old>, schema: &Schema, path: &FieldCursor, findings: &mut Findings) {
    check_count(items.len(), schema.item_count, "item", path, findings);
    if let Some(item_schema) = &schema.items {
        for ((index, item), old) in items.iter().enumerate().zip(Old::items(old, items)) {
            check(item, old, item_schema, &path.index(index), findings);
        }
    }
}

fn check_fields(fields: &Object, old: Option<Old>, schema: &Schema, path: &FieldCursor, findings: &mut Findings) {
    check_count(fields.len(), schema.property_count, "field", path, findings);
    for name in schema.required.iter().filter(|name| !fields.contains_key(*name)) {
        findings.missing(&path.field(name));
    }
    for (name, value) in fields {
        match schema.field(name) {
            Some(declared) => check(value, old.and_then(|old| old.field(name)), declared, &path.field(name), findings),
            None if schema.additional == Additional::Allowed(false) => findings.unknown(path, name, [].iter()),
            None => {}
        }
    }
}

fn check_branches(value: &Value, schema: &Schema, path: &FieldCursor, findings: &mut Findings) {
    for branch in &schema.all_of {
        check(value, None, branch, path, findings);
    }
    let not = schema.not.as_deref().map_or(&[][..], std::slice::from_ref);
    for (keyword, branches) in [("anyOf", schema.any_of.as_slice()), ("oneOf", &schema.one_of), ("not", not)] {
        if branches.is_empty() {
            continue;
        }
        let mut failures = Vec::new();
        let mut is_decided = true;
        for branch in branches {
            let mut inner = Findings::default();
            check(value, None, branch, &FieldCursor::Root, &mut inner);
            is_decided &= inner.notes.is_empty();
            let relocate = |note: Finding| Finding { path: path.path(), cause: note.to_string(), ..note };
            findings.notes.extend(inner.notes.into_iter().map(relocate));
            failures.extend(inner.errors.first().map(ToString::to_string));
        }
        let cause = match (keyword, branches.len() - failures.len()) {
            _ if !is_decided => continue,
            ("not", 1) => "fits the schema under `not`".to_owned(),
            ("anyOf" | "oneOf", 0) => format!("fits no branch of {keyword} ({})", failures.join("; ")),
            ("oneOf", fitting @ 2..) => format!("fits {fitting} branches of oneOf, and must fit one"),
            _ => continue,
        };
        findings.error(path, cause);
    }
}

/// The items of a `set` list, and the keys of a `map` list, must be unique.
pub fn check_unique(items: &[Value], schema: &Schema, path: &FieldCursor, findings: &mut Findings) {
    if schema.list_type == ListType::Atomic || items.len() < 2 {
        return;
    }
    let mut seen = HashMap::new();
    for (index, item) in items.iter().enumerate() {
        let identity: Vec<Option<&Value>> = match schema.list_type {
            ListType::Map => schema.list_keys.iter().map(|key| item.get(key)).collect(),
            _ => vec![Some(item)],
        };
        let first = *seen.entry(identity).or_insert(index);
        if first == index {
            continue;
        }
        let shared = match schema.list_type {
            ListType::Map => {
                Vec::from_iter(schema.list_keys.iter().map(|key| format!("{key} {}", quoted(&item[key])))).join(", ")
            }
            _ => quoted(item),
        };
        findings.error(&path.index(index), format!("is a duplicate of item {first}: {shared}"));
    }
}
