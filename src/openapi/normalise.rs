//! Reduces an author's schema to the keywords that kube-apiserver would store.

use anyhow::anyhow;
use serde_json::{Value, json};

use super::field_path::FieldCursor;
use super::json::elements;
use super::schema::{
    BOUNDS, EMBEDDED, INT_OR_STRING, LIST_MAP_KEYS, LIST_TYPE, MAP_TYPE, PRESERVE_UNKNOWN, is_large_integer,
};
use super::structural::{PatternCheck, StructuralCheck};

pub const UNSUPPORTED_KEYWORDS: [&str; 7] =
    ["$ref", "id", "$schema", "definitions", "dependencies", "patternProperties", "additionalItems"];

fn error_at(path: &FieldCursor, cause: &str) -> anyhow::Error {
    match path {
        FieldCursor::Root => anyhow!("at its root: {cause}"),
        _ => anyhow!("at {}: {cause}", path.path()),
    }
}

/// Drops unknown keywords and empty values, and checks that the rest is structural.
pub fn normalise(schema: &mut Value, pattern_error: PatternCheck) -> anyhow::Result<()> {
    clean(schema, &FieldCursor::Root)?;
    let mut first_error = None;
    let report = &mut |path: &FieldCursor, cause: &str| {
        first_error.get_or_insert_with(|| error_at(path, cause));
    };
    StructuralCheck { is_strict: false, pattern_error, report }.run(schema, &FieldCursor::Root);
    first_error.map_or(Ok(()), Err)
}

fn clean(schema: &mut Value, path: &FieldCursor) -> anyhow::Result<()> {
    // Go reads a property with an empty YAML value as an empty schema.
    if schema.is_null() {
        *schema = json!({});
    }
    let schema = schema.as_object_mut().ok_or_else(|| error_at(path, "a schema must be a map"))?;
    let mut result = Ok(());
    schema.retain(|keyword, value| {
        if value.is_null() || result.is_err() {
            return false;
        }
        clean_keyword(keyword, value, &path.field(keyword)).unwrap_or_else(|error| {
            result = Err(error);
            false
        })
    });
    result
}

/// Checks one keyword's value, and returns whether to keep the keyword.
fn clean_keyword(keyword: &str, value: &mut Value, path: &FieldCursor) -> anyhow::Result<bool> {
    const TYPES: [&str; 7] = ["", "object", "array", "string", "integer", "number", "boolean"];
    let error = |cause: &str| error_at(path, cause);
    match (keyword, value) {
        ("type", Value::String(name)) if TYPES.contains(&name.as_str()) => Ok(!name.is_empty()),
        ("type", other) => Err(error(&format!("{other} is not one of {}", TYPES[1..].join(", ")))),
        ("pattern" | "description" | "title" | "format" | LIST_TYPE | MAP_TYPE, value) => {
            value.as_str().map(|text| !text.is_empty()).ok_or_else(|| error("must be a string"))
        }
        (
            "nullable" | "exclusiveMinimum" | "exclusiveMaximum" | "uniqueItems" | PRESERVE_UNKNOWN | EMBEDDED
            | INT_OR_STRING,
            value,
        ) => value.as_bool().ok_or_else(|| error("must be true or false")),
        // The explorer shows the author's digits. Publishing rounds them.
        (_, value) if BOUNDS.contains(&keyword) && is_large_integer(value) => Ok(true),
        (_, value) if BOUNDS.contains(&keyword) => {
            *value = value.as_f64().ok_or_else(|| error("must be a number"))?.into();
            Ok(true)
        }
        ("minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties", value) => {
            let whole = value.as_i64().or(value.as_f64().filter(|n| n.fract() == 0.0).map(|n| n as i64));
            *value = whole.ok_or_else(|| error("must be an integer"))?.into();
            Ok(true)
        }
        ("required" | LIST_MAP_KEYS, Value::Array(names))
            if names.iter().all(|name| name.is_string() || name.is_null()) =>
        {
            names.iter_mut().filter(|name| name.is_null()).for_each(|name| *name = "".into());
            Ok(!names.is_empty())
        }
        ("required" | LIST_MAP_KEYS, _) => Err(error("must be a list of strings")),
        ("enum", Value::Array(values)) => Ok(!values.is_empty()),
        ("x-kubernetes-validations", Value::Array(rules)) => {
            if !rules.iter().all(|rule| rule["rule"].is_string()) {
                return Err(error("each entry needs a `rule`"));
            }
            rules.iter_mut().for_each(clean_rule);
            Ok(!rules.is_empty())
        }
        ("allOf" | "anyOf" | "oneOf", Value::Array(branches)) => {
            for (index, branch) in branches.iter_mut().enumerate() {
                clean(branch, &path.index(index))?;
            }
            Ok(!branches.is_empty())
        }
        ("enum" | "x-kubernetes-validations" | "allOf" | "anyOf" | "oneOf", _) => Err(error("must be a list")),
        ("properties", Value::Object(properties)) => {
            for (name, property) in properties.iter_mut() {
                clean(property, &path.field(name))?;
            }
            Ok(!properties.is_empty())
        }
        ("properties", _) => Err(error("must be a map")),
        ("additionalProperties", Value::Bool(_)) | ("default" | "example", _) => Ok(true),
        ("externalDocs", value) => Ok(value.is_object()),
        // Go reads each of these as absent.
        ("items", value) if !value.is_object() && elements(value).is_empty() => Ok(false),
        ("id" | "$schema", value) if *value == "" => Ok(false),
        ("definitions" | "patternProperties", Value::Object(schemas)) if schemas.is_empty() => Ok(false),
        ("items" | "additionalProperties" | "not", schema) => clean(schema, path).map(|()| true),
        _ if UNSUPPORTED_KEYWORDS.contains(&keyword) => Err(error("Kubernetes does not support this keyword")),
        _ => Ok(false),
    }
}

fn clean_rule(rule: &mut Value) {
    const FIELDS: [&str; 6] = ["rule", "message", "messageExpression", "reason", "fieldPath", "optionalOldSelf"];
    if let Some(rule) = rule.as_object_mut() {
        rule.retain(|field, value| FIELDS.contains(&field.as_str()) && !value.is_null() && value != "");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gocompat::pattern;

    fn with_field(field: Value) -> anyhow::Result<Value> {
        let mut schema = json!({"type": "object", "properties": {"a": field}});
        normalise(&mut schema, pattern::syntax_error)?;
        Ok(schema["properties"]["a"].take())
    }

    #[test]
    fn each_error_has_its_path() {
        for (field, message) in [
            (json!({}), "at properties.a.type: is required"),
            (json!({"type": "array"}), "items: is required in an array"),
            (json!({"type": "array", "items": [{"type": "string"}]}), "at properties.a.items: a schema must be a map"),
            (json!({"type": "text"}), "\"text\" is not one of object"),
            (json!({"$ref": "#/x"}), "at properties.a.$ref: Kubernetes does not support"),
            (json!({"type": "object", "required": true}), "must be a list of strings"),
            (json!({"type": "string", "oneOf": [{"type": "string"}]}), "oneOf[0].type: is not allowed inside"),
            (json!({"type": "object", EMBEDDED: true}), "needs an object with properties"),
            (json!({"type": "string", "pattern": "^(?!x)"}), "not a regular expression of Go"),
            (json!({"type": "string", "pattern": "[a-"}), "not a regular expression of Go"),
        ] {
            let error = with_field(field).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }

    #[test]
    fn patterns_that_only_go_accepts_pass() {
        for pattern in [r"\Q(\E", r"[[]", r"{a}", r"\012", r"[\w-.]", r"a{,", r"^<([^[]*)]>]$"] {
            assert!(with_field(json!({"type": "string", "pattern": pattern})).is_ok(), "{pattern}");
        }
    }

    #[test]
    fn unknown_keywords_and_empty_values_are_dropped() {
        let field = json!({"type": "object", "x-mine": 1, "nullable": false, "properties": {}, "default": null});
        assert_eq!(with_field(field).unwrap(), json!({"type": "object"}));
    }
}
