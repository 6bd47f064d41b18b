//! Reads an author's schema as kube-apiserver does: known keywords only, and structural.

use regex_syntax::ast::{self, ErrorKind};
use serde_json::{Value, json};

use super::json::{Object, ObjectExt, elements, members, text};
use super::schema::{EMBEDDED, INT_OR_STRING, JUNCTORS, LIST_MAP_KEYS, LIST_TYPE, MAP_TYPE, PRESERVE_UNKNOWN};

/// Why a schema cannot be published, and where in it.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", if path.is_empty() { "at its root".to_owned() } else { format!("at {path}") })]
pub struct Flaw {
    path: String,
    cause: String,
}

impl Flaw {
    fn within(mut self, step: &str) -> Self {
        self.path = if self.path.is_empty() { step.to_owned() } else { format!("{step}.{}", self.path) };
        self
    }
}

fn flaw<T>(cause: impl Into<String>) -> Result<T, Flaw> {
    Err(Flaw { path: String::new(), cause: cause.into() })
}

fn require(holds: bool, cause: &str) -> Result<(), Flaw> {
    if holds { Ok(()) } else { flaw(cause) }
}

/// Reduces `schema` to what kube-apiserver would store of it, and checks that it is structural.
pub fn normalise(schema: &mut Value) -> Result<(), Flaw> {
    clean(schema)?;
    require(schema["type"].is_null() || schema["type"] == "object", "`type` must be `object`")?;
    let metadata = members(&schema["properties"]["metadata"]["properties"]);
    let only_names = metadata.into_iter().all(|(field, _)| field == "name" || field == "generateName");
    require(only_names, "of `metadata`, only `name` and `generateName` may be constrained")?;
    check_resource(schema)?;
    check_node(schema)?;
    // Kubernetes looks for undeclared fields only in the root's junctors.
    for_each_branch(schema, |branch| check_declared(branch, schema))
}

fn clean(schema: &mut Value) -> Result<(), Flaw> {
    // A property with nothing after its colon is an empty schema to Go.
    if schema.is_null() {
        *schema = json!({});
    }
    let Some(schema) = schema.as_object_mut() else { return flaw("a schema must be a map") };
    let mut outcome = Ok(());
    schema.retain(|keyword, value| {
        if value.is_null() || outcome.is_err() {
            return false;
        }
        clean_keyword(keyword, value).unwrap_or_else(|flaw| {
            outcome = Err(flaw.within(keyword));
            false
        })
    });
    outcome
}

/// Checks one keyword's value, and tells whether the keyword is kept.
fn clean_keyword(keyword: &str, value: &mut Value) -> Result<bool, Flaw> {
    const TYPES: [&str; 7] = ["", "object", "array", "string", "integer", "number", "boolean"];
    match (keyword, value) {
        ("type", Value::String(name)) if TYPES.contains(&name.as_str()) => Ok(!name.is_empty()),
        ("type", other) => flaw(format!("{other} is not one of {}", TYPES[1..].join(", "))),
        ("pattern", Value::String(pattern)) => check_pattern(pattern).map(|()| !pattern.is_empty()),
        ("pattern" | "description" | "title" | "format" | LIST_TYPE | MAP_TYPE, value) => {
            value.as_str().map_or_else(|| flaw("must be a string"), |text| Ok(!text.is_empty()))
        }
        (
            "nullable" | "exclusiveMinimum" | "exclusiveMaximum" | "uniqueItems" | PRESERVE_UNKNOWN | EMBEDDED
            | INT_OR_STRING,
            value,
        ) => value.as_bool().map_or_else(|| flaw("must be true or false"), Ok),
        ("minimum" | "maximum" | "multipleOf", value) => {
            *value = value.as_f64().map_or_else(|| flaw("must be a number"), Ok)?.into();
            Ok(true)
        }
        ("minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties", value) => {
            let whole = value.as_i64().or(value.as_f64().filter(|n| n.fract() == 0.0).map(|n| n as i64));
            *value = whole.map_or_else(|| flaw("must be an integer"), Ok)?.into();
            Ok(true)
        }
        ("required" | LIST_MAP_KEYS, Value::Array(names))
            if names.iter().all(|name| name.is_string() || name.is_null()) =>
        {
            names.iter_mut().filter(|name| name.is_null()).for_each(|name| *name = "".into());
            Ok(!names.is_empty())
        }
        ("required" | LIST_MAP_KEYS, _) => flaw("must be a list of strings"),
        ("enum", Value::Array(values)) => Ok(!values.is_empty()),
        ("x-kubernetes-validations", Value::Array(rules)) => {
            rules.iter_mut().try_for_each(clean_rule).map(|()| !rules.is_empty())
        }
        ("allOf" | "anyOf" | "oneOf", Value::Array(branches)) => {
            for (index, branch) in branches.iter_mut().enumerate() {
                clean(branch).map_err(|flaw| flaw.within(&index.to_string()))?;
            }
            Ok(!branches.is_empty())
        }
        ("enum" | "x-kubernetes-validations" | "allOf" | "anyOf" | "oneOf", _) => flaw("must be a list"),
        ("properties", Value::Object(properties)) => {
            for (name, property) in properties.iter_mut() {
                clean(property).map_err(|flaw| flaw.within(name))?;
            }
            Ok(!properties.is_empty())
        }
        ("properties", _) => flaw("must be a map"),
        ("additionalProperties", Value::Bool(_)) | ("default" | "example", _) => Ok(true),
        ("externalDocs", value) => Ok(value.is_object()),
        // Go reads each of these as nothing.
        ("items", value) if !value.is_object() && elements(value).is_empty() => Ok(false),
        ("id" | "$schema", value) if *value == "" => Ok(false),
        ("definitions" | "patternProperties", Value::Object(schemas)) if schemas.is_empty() => Ok(false),
        ("items" | "additionalProperties" | "not", schema) => clean(schema).map(|()| true),
        ("$ref" | "id" | "$schema" | "definitions" | "dependencies" | "patternProperties" | "additionalItems", _) => {
            flaw("Kubernetes does not support this keyword")
        }
        _ => Ok(false),
    }
}

fn clean_rule(rule: &mut Value) -> Result<(), Flaw> {
    const FIELDS: [&str; 6] = ["rule", "message", "messageExpression", "reason", "fieldPath", "optionalOldSelf"];
    require(rule["rule"].is_string(), "each entry needs a `rule`")?;
    if let Some(rule) = rule.as_object_mut() {
        rule.retain(|field, value| FIELDS.contains(&field.as_str()) && !value.is_null() && value != "");
    }
    Ok(())
}

/// Rust's syntax is not quite Go's, so only the faults that both refuse count.
fn check_pattern(pattern: &str) -> Result<(), Flaw> {
    let Err(error) = ast::parse::Parser::new().parse(pattern) else { return Ok(()) };
    let rest = pattern.get(error.span().start.offset..).unwrap_or_default();
    let refused_by_go = match error.kind() {
        ErrorKind::UnsupportedLookAround | ErrorKind::GroupUnclosed | ErrorKind::GroupUnopened => true,
        ErrorKind::ClassRangeInvalid | ErrorKind::RepetitionCountInvalid => true,
        ErrorKind::RepetitionMissing => !rest.starts_with('{'),
        ErrorKind::ClassUnclosed => !rest.contains(']'),
        ErrorKind::UnsupportedBackreference => {
            !rest.starts_with("\\0") && !rest.as_bytes().get(2).is_some_and(u8::is_ascii_digit)
        }
        _ => false,
    };
    require(!refused_by_go || pattern.contains("\\Q"), &format!("not a regular expression of Go: {}", error.kind()))
}

fn check_resource(schema: &Value) -> Result<(), Flaw> {
    require(schema["additionalProperties"].is_null(), "a resource cannot have `additionalProperties`")?;
    for (field, expected) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        let declared = &schema["properties"][field];
        require(declared.is_null() || declared["type"] == expected, &format!("`{field}` must have type `{expected}`"))?;
    }
    Ok(())
}

fn check_node(schema: &Value) -> Result<(), Flaw> {
    let open = schema[PRESERVE_UNKNOWN] == true;
    let int_or_string = schema[INT_OR_STRING] == true;
    require(schema["type"].is_string() || open || int_or_string, "`type` is missing")?;
    require(schema["type"] != "array" || schema["items"].is_object(), "an array needs `items`")?;
    require(!(open && int_or_string), "an int-or-string cannot preserve unknown fields")?;
    if schema[EMBEDDED] == true {
        let described = schema["type"] == "object" && (open || schema["properties"].is_object());
        require(described, "an embedded resource must be an object with properties or preserved fields")?;
        check_resource(schema)?;
    }
    for (name, property) in members(&schema["properties"]) {
        check_node(property).map_err(|flaw| flaw.within(name).within("properties"))?;
    }
    for keyword in ["items", "additionalProperties"].into_iter().filter(|keyword| schema[keyword].is_object()) {
        check_node(&schema[keyword]).map_err(|flaw| flaw.within(keyword))?;
    }
    for_each_branch(schema, check_branch)
}

pub fn int_or_string_branches() -> Value {
    json!([{"type": "integer"}, {"type": "string"}])
}

/// Whether the schema already spells out the two types of an int-or-string.
pub fn spells_int_or_string(schema: &Object) -> bool {
    let branches = int_or_string_branches();
    *schema.at("anyOf") == branches || schema.at("allOf")[0]["anyOf"] == branches
}

fn for_each_branch(schema: &Value, check: impl Fn(&Value) -> Result<(), Flaw>) -> Result<(), Flaw> {
    for junctor in JUNCTORS {
        let branches = match &schema[junctor] {
            Value::Null => continue,
            branch @ Value::Object(_) => std::slice::from_ref(branch),
            branches if junctor == "anyOf" && *branches == int_or_string_branches() => continue,
            branches => elements(branches),
        };
        branches.iter().try_for_each(&check).map_err(|flaw| flaw.within(junctor))?;
    }
    Ok(())
}

fn check_branch(branch: &Value) -> Result<(), Flaw> {
    const SHAPING: [&str; 6] = ["type", "default", "title", "description", "nullable", "additionalProperties"];
    let shaping = |keyword: &str| SHAPING.contains(&keyword) || keyword.starts_with("x-kubernetes-");
    if let Some((keyword, _)) = members(branch).find(|(keyword, value)| shaping(keyword) && **value != false) {
        return flaw(format!("`{keyword}` cannot stand inside allOf, anyOf, oneOf or not"));
    }
    members(&branch["properties"])
        .try_for_each(|(name, child)| check_branch(child).map_err(|flaw| flaw.within(name)))?;
    branch.get("items").map_or(Ok(()), check_branch)?;
    for_each_branch(branch, check_branch)
}

fn check_declared(branch: &Value, outside: &Value) -> Result<(), Flaw> {
    for (name, child) in members(&branch["properties"]) {
        let declared = outside["properties"].get(name).or(outside.get("additionalProperties"));
        let Some(declared) = declared else { return flaw(format!("`{name}` must also be declared outside it")) };
        check_declared(child, declared).map_err(|flaw| flaw.within(name))?;
    }
    if let Some(items) = branch.get("items") {
        require(text(&outside["type"]) == "array", "`items` must also be declared outside it")?;
        check_declared(items, &outside["items"])?;
    }
    for_each_branch(branch, |inner| check_declared(inner, outside))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_field(field: Value) -> Result<Value, String> {
        let mut schema = json!({"type": "object", "properties": {"a": field}});
        normalise(&mut schema).map_err(|flaw| flaw.to_string())?;
        Ok(schema["properties"]["a"].take())
    }

    #[test]
    fn each_flaw_is_named_with_its_place() {
        for (field, message) in [
            (json!({}), "at properties.a: `type` is missing"),
            (json!({"type": "array"}), "an array needs `items`"),
            (json!({"type": "array", "items": [{"type": "string"}]}), "at properties.a.items: a schema must be a map"),
            (json!({"type": "text"}), "\"text\" is not one of object"),
            (json!({"$ref": "#/x"}), "at properties.a.$ref: Kubernetes does not support"),
            (json!({"type": "object", "required": true}), "must be a list of strings"),
            (json!({"type": "string", "oneOf": [{"type": "string"}]}), "`type` cannot stand inside"),
            (json!({"type": "object", EMBEDDED: true}), "an embedded resource must be"),
            (json!({"type": "string", "pattern": "^(?!x)"}), "not a regular expression of Go"),
            (json!({"type": "string", "pattern": "[a-"}), "not a regular expression of Go"),
        ] {
            let error = with_field(field).unwrap_err();
            assert!(error.contains(message), "{error}");
        }
    }

    #[test]
    fn patterns_that_only_go_accepts_pass() {
        for pattern in [r"\Q(\E", r"[[]", r"{a}", r"\012", r"[\w-.]", r"a{,"] {
            assert!(with_field(json!({"type": "string", "pattern": pattern})).is_ok(), "{pattern}");
        }
    }

    #[test]
    fn unknown_keywords_and_empty_values_are_dropped() {
        let field = json!({"type": "object", "x-mine": 1, "nullable": false, "properties": {}, "default": null});
        assert_eq!(with_field(field), Ok(json!({"type": "object"})));
    }
}
