mod soundness;

use serde_json::{Value, json};

use super::resource;
use crate::model::api::Api;
use crate::model::definition::{DefinitionSpec, Form};
use crate::model::embedded::Release;
use crate::schema::validation::tests::{spec_with, yaml};

fn api_of(spec: &Value) -> Api {
    let json = spec.to_string();
    let spec: DefinitionSpec = serde_json::from_str(&json).unwrap();
    let details = Some(spec.details());
    let defined = spec.into_api(Form::Crd).unwrap();
    assert_eq!(defined.schema_error, None);
    Api { details, ..defined.api }
}

fn changes(old: &Value, new: &Value) -> String {
    let changes = resource::compare(Some(&api_of(old)), Some(&api_of(new)), Release::EMBEDDED);
    Vec::from_iter(changes.iter().map(|change| change.to_string().replace(" a.io/v1 B", ""))).join("\n")
}

/// Each line is an old schema, a new one, and the one change between them. `x-` is short for `x-kubernetes-`.
const SCHEMA_CHANGES: &str = "
type: integer | type: number | warning: spec: type changed from integer to number
type: object, properties: {a: {type: string}} | type: string | breaking: spec: type changed from object to string
type: string, enum: [a] | type: string, enum: [a, b] | warning: spec: the enum gained \"b\"
type: string, enum: [a, b] | type: string, enum: [a] | breaking: spec: the enum lost \"b\"
type: string, enum: [a] | type: string, enum: [a], pattern: ^a | safe: spec: the pattern ^a was added
type: string, pattern: '[0-9]' | type: string, pattern: '\\d' | safe: spec: the pattern changed from [0-9] to \\d
type: string, pattern: a | type: string, pattern: b | breaking: spec: the pattern changed from a to b
type: integer, minimum: 1 | type: integer, minimum: 0, exclusiveMinimum: true | safe: spec: minimum changed from 1 to 0 (exclusive)
type: number, maximum: 1 | type: number, maximum: 1, exclusiveMaximum: true | breaking: spec: maximum changed from 1 to 1 (exclusive)
type: integer, multipleOf: 4 | type: integer, multipleOf: 2 | safe: spec: multipleOf changed from 4 to 2
type: string | type: string, maxLength: 9 | breaking: spec: maxLength 9 was added
type: string | type: string, format: uuid | breaking: spec: the format uuid was added
type: string, nullable: true | type: string | breaking: spec: is no longer nullable, so a null is lost or refused
type: string, default: a | type: string, default: b | warning: spec: the default changed from \"a\" to \"b\"
type: integer, default: 1, x-validations: [rule: self==oldSelf] | type: integer, default: 2, x-validations: [rule: self==oldSelf] | breaking: spec: the default changed from 1 to 2, and a rule compares the field with the stored one
type: string, description: a | type: string, description: b | safe: spec: the description changed
type: object | type: object, required: [a], properties: {a: {type: string}} | breaking: spec.a: the field was added, and is required
type: object | type: object, required: [a], properties: {a: {type: string, default: b}} | safe: spec.a: the field was added, with the default \"b\"
type: object, required: [a], properties: {a: {type: object, properties: {b: {type: string}}}} | type: object | breaking: spec.a: the field was removed
type: object, required: [a], properties: {a: {type: string}} | type: object, properties: {a: {type: string}} | warning: spec.a: is no longer required
type: object, x-preserve-unknown-fields: true | type: object | breaking: spec: unknown fields were preserved, and are now pruned
type: object, x-preserve-unknown-fields: true | type: object, x-preserve-unknown-fields: true, properties: {a: {type: string}} | breaking: spec.a: the field was added, and constrains what was preserved
type: object, maxProperties: 1, properties: {a: {type: string}} | type: object, maxProperties: 1, properties: {a: {type: string, default: b}} | breaking: spec.a: the default \"b\" was added, and a limit on the number of fields depends on the field
type: array, items: {type: string} | type: array, items: {type: string}, x-list-type: set | breaking: spec: the list type changed from atomic to set
type: array, items: {type: string, minLength: 2} | type: array, items: {type: string} | safe: spec[*]: minLength 2 was removed
type: string, anyOf: [pattern: a] | type: string, anyOf: [pattern: a, pattern: b] | safe: spec: anyOf gained a branch
type: string, oneOf: [pattern: a] | type: string, oneOf: [pattern: a, pattern: b] | breaking: spec: oneOf gained a branch
type: integer, x-validations: [rule: self>1] | type: integer, x-validations: [rule: self>2] | breaking: spec: the rule changed from `self>1` to `self>2`
type: integer, x-validations: [rule: self>1] | type: integer, x-validations: [{rule: (self > 1), message: a}] | safe: spec: the message or reason of the rule `(self > 1)` changed
x-int-or-string: true | x-int-or-string: true, anyOf: [type: integer, type: string] | ";

#[test]
fn each_schema_change_is_reported_once_with_its_grade() {
    for case in SCHEMA_CHANGES.lines().skip(1) {
        let [old, new, expected] = Vec::from_iter(case.split(" | "))[..] else { panic!("{case}") };
        let [old, new] =
            [old, new].map(|side| spec_with(&yaml(&format!("{{{}}}", side.replace("x-", "x-kubernetes-")))));
        assert_eq!(changes(&old, &new), expected, "{case}");
    }
}

#[test]
fn each_resource_change_is_reported_once_with_its_grade() {
    let mut old = spec_with(&json!({"type": "object"}));
    old["names"]["shortNames"] = json!(["b"]);
    old["versions"][0]["subresources"] = json!({"status": {}});
    let second =
        json!({"name": "v1beta1", "served": true, "deprecated": false, "schema": old["versions"][0]["schema"]});
    old["versions"].as_array_mut().unwrap().push(second);
    for (pointer, value, expected) in [
        ("/scope", json!("Namespaced"), "breaking:: the scope changed from Cluster to Namespaced"),
        ("/names/kind", json!("C"), "breaking:: the kind changed from B to C"),
        ("/names/shortNames", json!([]), "breaking:: the short name b was removed"),
        ("/names/shortNames", json!(["c", "b"]), "safe:: the short name c was added"),
        ("/versions/0/subresources", json!({}), "breaking:: the status subresource was removed"),
        ("/versions/1/served", json!(false), "breaking:beta1 B: the version is no longer served"),
        ("/versions/1/deprecated", json!(true), "warning:beta1 B: the version is now deprecated"),
    ] {
        let mut new = old.clone();
        *new.pointer_mut(pointer).unwrap() = value;
        assert_eq!(changes(&old, &new).replace(" a.io/v1", ""), expected);
    }
}
