//! Builds the smallest object that a kind's schema accepts. CEL rules are not evaluated, so one may reject it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::example_text;
use crate::documents::kinds::Kind;
use crate::gocompat::go::is_match;
use crate::model::api::qualified_name;
use crate::model::discovery::api_version;
use crate::openapi::json::{Object, ObjectExt, elements, members, text};
use crate::openapi::schema::{EMBEDDED, INT_OR_STRING, V3_PREFIX};
use crate::schema::structural::GoType;
use crate::util::text::from_yaml;

/// A schema can require a billion items, or require a field of its own type.
const MAX_VALUES: usize = 200;
const MAX_LAYERS: usize = 32;

/// Fixed examples for kinds whose servers require more than their schemas say.
static FIXED_EXAMPLES: LazyLock<Object> =
    LazyLock::new(|| from_yaml(include_str!("examples.yaml")).unwrap_or_default());

/// A rule that requires a list usually requires an item in it too.
static NOT_EMPTY: LazyLock<Value> = LazyLock::new(|| json!({"minItems": 1}));

pub fn of(kind: &Kind, schema: &Value, definitions: &Object) -> Object {
    let mut builder = ExampleBuilder { definitions, values_left: MAX_VALUES };
    let metadata = builder.layers(vec![schema]).first("properties").get("metadata").unwrap_or(&Value::Null);
    let name = builder.layers(vec![&metadata["properties"]["name"]]).text(0);

    let mut example = match FIXED_EXAMPLES.get(&qualified_name(kind.group, kind.plural)) {
        Some(Value::Object(written)) => written.clone(),
        _ => builder.object(&builder.layers(vec![schema]), &["spec"], 0),
    };
    example.set("apiVersion", api_version(kind.group, kind.version));
    example.set("kind", kind.name);
    if !example.at("metadata")["name"].is_string() {
        example.set("metadata", json!({"name": name}));
    }
    example
}

struct ExampleBuilder<'a> {
    definitions: &'a Object,
    values_left: usize,
}

impl<'a> ExampleBuilder<'a> {
    /// Expands `schemas` through references and `allOf`, and through the first branch of `oneOf` and `anyOf`.
    fn layers(&self, mut schemas: Vec<&'a Value>) -> Schemas<'a> {
        let mut position = 0;
        while position < schemas.len().min(MAX_LAYERS) {
            let schema = schemas[position];
            schemas.extend(referent(schema).and_then(|name| self.definitions.get(name)));
            schemas.extend(elements(&schema["allOf"]));
            schemas.extend(["oneOf", "anyOf"].iter().filter_map(|junctor| schema[junctor].get(0)));
            position += 1;
        }
        schemas.truncate(MAX_LAYERS);
        Schemas(schemas)
    }

    /// `variant` makes list items differ, because some lists reject duplicates.
    fn value(&mut self, schemas: Vec<&'a Value>, variant: usize) -> Value {
        self.values_left = self.values_left.saturating_sub(1);
        let layers = self.layers(schemas);
        if let Some(given) = layers.given(variant) {
            return given;
        }
        match layers.first("type").as_str() {
            Some("string") => layers.text(variant).into(),
            Some("integer" | "number") => layers.number(variant),
            Some("boolean") => (variant % 2 == 1).into(),
            Some("array") => self.list(&layers).into(),
            None if layers.first(INT_OR_STRING) == true => layers.number(variant),
            _ => self.object(&layers, &[], variant).into(),
        }
    }

    fn list(&mut self, layers: &Schemas<'a>) -> Vec<Value> {
        let mut items = Vec::new();
        while items.len() < layers.lower_bound("minItems") && self.values_left > 0 {
            items.push(self.value(layers.all("items").collect(), items.len()));
        }
        items
    }

    /// Fills in the required fields, and any field in `also` that the schema declares.
    fn object(&mut self, layers: &Schemas<'a>, also: &[&'a str], variant: usize) -> Object {
        let declared = layers.first("properties");
        let mut names: BTreeSet<&str> = layers.all("required").flat_map(elements).map(text).collect();
        names.extend(also.iter().filter(|name| declared.get(name).is_some()));
        let mut demanded = Vec::new();
        for rule in layers.all("x-kubernetes-validations").flat_map(elements) {
            let choices = required_alternatives(text(&rule["rule"]));
            if !choices.iter().any(|choice| names.contains(choice)) {
                names.extend(choices.first());
                demanded.extend(choices.first().copied());
            }
        }
        let fewest = layers.lower_bound("minProperties");
        for (name, _) in members(declared) {
            if names.len() < fewest {
                names.insert(name);
            }
        }
        let mut object = Object::new();
        for name in names {
            if self.values_left > 0 {
                let schemas = layers.all("properties").filter_map(|properties| properties.get(name));
                let not_empty = demanded.contains(&name).then_some(&*NOT_EMPTY);
                object.set(name, self.value(schemas.chain(not_empty).collect(), variant));
            }
        }
        for number in object.len()..fewest.min(self.values_left) {
            object.set(&format!("key{number}"), self.value(layers.all("additionalProperties").collect(), number));
        }
        if layers.first(EMBEDDED) == true {
            object.set("apiVersion", "v1");
            object.set("kind", "ConfigMap");
        }
        object
    }
}

fn referent(schema: &Value) -> Option<&str> {
    text(&schema["$ref"]).strip_prefix(V3_PREFIX)
}

/// Recognises common ways to require a field, such as `has(self.a) || has(self.b)` and `… ? has(self.a) : true`.
fn required_alternatives(rule: &str) -> Vec<&str> {
    static PRESENCE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"has\(self\.(\w+)\)").ok());
    let rule = rule.strip_suffix(": true").and_then(|rule| rule.split_once('?')).map_or(rule, |(_, demand)| demand);
    let is_a_demand = is_match!(rule, r"^[\s(\[]*has\(self\.\w+\)([\s)]*(\|\||!=|,|\?\s*1|$)| && size\([^?]*\|\| has)");
    let tests = PRESENCE.iter().filter(|_| is_a_demand).flat_map(|presence| presence.captures_iter(rule));
    tests.filter_map(|test| Some(test.get(1)?.as_str())).collect()
}

/// All the schemas that one value must satisfy.
struct Schemas<'a>(Vec<&'a Value>);

impl<'a> Schemas<'a> {
    fn all(&self, keyword: &'static str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter_map(move |schema| schema.get(keyword))
    }

    fn first(&self, keyword: &'static str) -> &'a Value {
        self.all(keyword).next().unwrap_or(&Value::Null)
    }

    fn lower_bound(&self, keyword: &'static str) -> usize {
        self.all(keyword).filter_map(Value::as_u64).max().unwrap_or(0).try_into().unwrap_or(usize::MAX)
    }

    /// Returns a short default or enum value, or the value that a Go type needs.
    fn given(&self, variant: usize) -> Option<Value> {
        let is_allowed = |value: &&Value| !value.is_null() && self.all("enum").all(|all| elements(all).contains(value));
        let default = self.all("default").filter(|_| variant == 0);
        let listed = elements(self.first("enum")).iter().take(MAX_VALUES).filter(is_allowed).skip(variant);
        let named = default.chain(listed).find(|value| value.to_string().len() <= example_text::MAX_TEXT_BYTES);
        let of_go = || match self.all("$ref").find_map(|name| GoType::of(text(name).strip_prefix(V3_PREFIX)?))? {
            GoType::Quantity => Some("1".into()),
            GoType::MicroTime => Some("2030-01-01T00:00:00.000000Z".into()),
            _ => None,
        };
        named.cloned().or_else(of_go)
    }

    fn text(&self, variant: usize) -> String {
        let longest = self.all("maxLength").filter_map(Value::as_u64).min().and_then(|most| most.try_into().ok());
        let length = self.lower_bound("minLength")..=longest.unwrap_or(usize::MAX);
        example_text::compose(text(self.first("format")), text(self.first("pattern")), length, variant)
    }

    /// Returns the multiple of `multipleOf` that is nearest to 1 within the bounds.
    fn number(&self, variant: usize) -> Value {
        let step = self.first("multipleOf").as_f64().filter(|step| *step > 0.0).unwrap_or(1.0);
        let lowest = self.all("minimum").filter_map(Value::as_f64).fold(f64::NEG_INFINITY, f64::max);
        let highest = self.all("maximum").filter_map(Value::as_f64).fold(f64::INFINITY, f64::min);
        let is_exclusive = |keyword| self.first(keyword) == true;
        let first =
            if is_exclusive("exclusiveMinimum") { (lowest / step).floor() + 1.0 } else { (lowest / step).ceil() };
        let last =
            if is_exclusive("exclusiveMaximum") { (highest / step).ceil() - 1.0 } else { (highest / step).floor() };
        let count = (first.max(1.0) + variant as f64).min(last);
        let number = if first <= last { count * step } else { lowest.midpoint(highest) };
        if number.fract() == 0.0 {
            return (number as i64).into();
        }
        // Rounds away floating-point noise, as in 3 * 0.1.
        format!("{number:.14e}").parse().unwrap_or(number).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compose(schema: &Value) -> Value {
        ExampleBuilder { definitions: &Object::new(), values_left: MAX_VALUES }.value(vec![schema], 0)
    }

    #[test]
    fn a_value_fits_its_schema() {
        let text = json!({"type": "string"});
        let two = json!({"a": text, "b": text});
        let demand = json!([{"rule": "has(self.b) || has(self.a)"}, {"rule": "!has(self.a) || has(self.b)"}]);
        for (schema, expected) in [
            (json!({"type": "integer", "minimum": 10, "exclusiveMinimum": true, "multipleOf": 5}), json!(15)),
            (json!({"type": "integer", "maximum": 0, "exclusiveMaximum": true}), json!(-1)),
            (json!({"type": "number", "minimum": 0.25, "multipleOf": 0.1}), json!(0.3)),
            (json!({"type": "number", "minimum": 0.25, "maximum": 0.75}), json!(0.5)),
            (json!({"type": "string", "enum": [null, "a", "b"], "allOf": [{"enum": ["b"]}]}), json!("b")),
            (json!({"type": "array", "minItems": 2, "items": text}), json!(["example", "example1"])),
            (json!({"properties": two, "oneOf": [{"required": ["b"]}, {"required": ["a"]}]}), json!({"b": "example"})),
            (json!({"properties": two, "x-kubernetes-validations": demand}), json!({"b": "example"})),
            (
                json!({"properties": two, "x-kubernetes-validations": [{"rule": "x ? has(self.a) : true"}]}),
                json!({"a": "example"}),
            ),
            (json!({"additionalProperties": text, "minProperties": 1}), json!({"key0": "example"})),
        ] {
            assert_eq!(compose(&schema), expected, "{schema}");
        }
    }

    #[test]
    fn a_schema_cannot_ask_for_a_large_example() {
        let many = |items| json!({"type": "array", "minItems": u64::MAX, "items": items});
        let schema = many(many(json!({"type": "string", "minLength": u64::MAX, "pattern": "^(a*)*$"})));
        assert!(compose(&schema).to_string().len() < MAX_VALUES * 2 * example_text::MAX_TEXT_BYTES);
    }

    #[test]
    fn the_fixed_examples_parse() {
        assert!(FIXED_EXAMPLES.at("deployments.apps")["spec"]["template"]["spec"]["containers"].is_array());
    }
}
