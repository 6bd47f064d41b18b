//! Checks that a schema uses only supported keywords, with values of the right type.

use std::sync::{Arc, LazyLock};

use serde_json::Value;

use super::go_type;
use crate::openapi::json::{elements, members, text};
use crate::openapi::normalise::UNSUPPORTED_KEYWORDS;
use crate::openapi::schema::{LIST_TYPE, MAP_TYPE, PRESERVE_UNKNOWN};
use crate::openapi::structural::is_empty;
use crate::schema::structural::{FieldCursor, Schema, Type};
use crate::schema::validation::{FindingKind, Findings, decode};

/// The server validates `/status` against that property's schema alone, so the root cannot constrain several fields.
pub fn check_root_with_status(root: &Value, path: &FieldCursor, findings: &mut Findings) {
    const SPANNING: &str = "allOf anyOf oneOf not enum default minProperties maxProperties x-kubernetes-map-type \
        x-kubernetes-embedded-resource x-kubernetes-int-or-string definitions dependencies patternProperties";
    let is_set = |keyword: &&str| match &root[*keyword] {
        Value::Array(values) => !values.is_empty(),
        value => !value.is_null() && *value != false,
    };
    for keyword in SPANNING.split(' ').filter(is_set) {
        findings.error(&path.field(keyword), "is not allowed at the root of a version with the status subresource");
    }
}

/// Without `is_strict`, an unknown keyword is only a note. The server ignores one below `items` and
/// `additionalProperties`, and kcp ignores one anywhere.
pub fn check(schema: &Value, is_strict: bool, path: &FieldCursor, findings: &mut Findings) {
    if !schema.is_object() && !schema.is_null() {
        return findings.wrong_type(path, "object", schema);
    }
    for (keyword, value) in members(schema) {
        if decode(keyword, value, is_strict, path, findings) && !value.is_null() {
            check_keyword(keyword, schema, is_strict, &path.field(keyword), findings);
        }
    }
}

/// Returns whether the keyword is known and its value has the right type.
fn decode(keyword: &str, value: &Value, is_strict: bool, path: &FieldCursor, findings: &mut Findings) -> bool {
    static KEYWORDS: LazyLock<Arc<Schema>> = LazyLock::new(|| go_type("JSONSchemaProps"));
    let mut inner = Findings::default();
    match KEYWORDS.properties.get(keyword) {
        Some(declared) => decode::check(value, declared, &path.field(keyword), &mut inner),
        None => inner.unknown(path, keyword, KEYWORDS.properties.keys()),
    }
    let is_decoded = inner.errors.is_empty();
    for mut error in inner.errors {
        if is_strict || error.kind != FindingKind::UnknownField {
            findings.errors.push(error);
        } else {
            error.cause = format!("the server ignores this {}", error.cause);
            findings.notes.push(error);
        }
    }
    is_decoded
}

fn check_keyword(keyword: &str, schema: &Value, is_strict: bool, path: &FieldCursor, findings: &mut Findings) {
    let value = &schema[keyword];

    let mut choose = |names: &[&str], needed_type: &str| {
        if findings.require_one_of(path, names, value) && !needed_type.is_empty() && schema["type"] != needed_type {
            findings.error(path, format!("needs `type: {needed_type}`"));
        }
    };
    match keyword {
        "type" if value != "" => choose(&Type::ALL.map(Type::name), ""),
        LIST_TYPE => choose(&["atomic", "set", "map"], "array"),
        MAP_TYPE => choose(&["atomic", "granular"], "object"),
        PRESERVE_UNKNOWN => findings.require(value == true, path, "must be true, or left out"),
        "uniqueItems" => findings.require(value == false, path, "cannot be true: use `x-kubernetes-list-type: set`"),
        "properties" => members(value).for_each(|(name, child)| check(child, is_strict, &path.field(name), findings)),
        "items" if value.is_object() => check(value, false, path, findings),
        "items" => findings.require(elements(value).is_empty(), path, "must be one schema, and not a list"),
        "additionalProperties" if !value.is_boolean() => check(value, false, path, findings),
        "not" => check(value, is_strict, path, findings),
        "allOf" | "anyOf" | "oneOf" => {
            for (index, branch) in elements(value).iter().enumerate() {
                check(branch, is_strict, &path.index(index), findings);
            }
        }
        "x-kubernetes-validations" => {
            for (index, rule) in elements(value).iter().enumerate() {
                let message = text(&rule["message"]);
                let is_blank = !message.is_empty() && message.trim().is_empty();
                findings.require(!is_blank, &path.index(index).field("message"), "cannot be blank");
                findings.require(rule["reason"] != "", &path.index(index).field("reason"), "cannot be empty");
            }
        }
        _ if UNSUPPORTED_KEYWORDS.contains(&keyword) => {
            let counts_when_empty = ["$ref", "dependencies", "additionalItems"].contains(&keyword);
            let is_unset = is_empty(value) && !counts_when_empty;
            findings.require(is_unset, path, "Kubernetes does not support this keyword");
        }
        _ => {}
    }
}
