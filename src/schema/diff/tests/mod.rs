mod soundness;

use serde_json::{Value, json};

use super::resource;
use crate::model::api::Api;
use crate::model::definition::{DefinitionSpec, Form};
use crate::model::embedded::Release;
use crate::schema::structural::Schema;
use crate::schema::validation::tests::{spec_with, yaml};

fn api_of(spec: &Value) -> Api {
    let json = spec.to_string();
    let spec: DefinitionSpec = serde_json::from_str(&json).unwrap();
    let details = Some(spec.details(Form::Crd));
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
type: integer, minimum: 3 | type: integer, minimum: 3, x-validations: [rule: self>2] | safe: spec: the rule `self>2` was added
type: integer, minimum: 2 | type: integer, minimum: 2, x-validations: [rule: self>2] | breaking: spec: the rule `self>2` was added
type: object, properties: {a: {type: string, enum: [p]}} | type: object, properties: {a: {type: string, enum: [p]}}, x-validations: [rule: self.a!='q'] | breaking: spec: the rule `self.a!='q'` was added
type: object, required: [a], properties: {a: {type: string, enum: [p]}} | type: object, required: [a], properties: {a: {type: string, enum: [p]}}, x-validations: [rule: self.a!='q'] | safe: spec: the rule `self.a!='q'` was added
type: string, x-validations: [rule: self>'a'] | type: string, x-validations: [rule: self==''||self>'a'] | safe: spec: the rule changed from `self>'a'` to `self==''||self>'a'`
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

#[test]
fn a_field_that_the_storage_version_lacks_is_lost() {
    let mut old = spec_with(&yaml("{type: object, properties: {a: {type: string}}}"));
    let mut other = spec_with(&json!({"type": "object"}))["versions"][0].take();
    (other["name"], other["storage"]) = ("v2".into(), false.into());
    old["versions"].as_array_mut().unwrap().push(other);
    for is_served in [true, false] {
        old["versions"][1]["served"] = is_served.into();
        let mut new = old.clone();
        (new["versions"][0]["storage"], new["versions"][1]["storage"]) = (false.into(), true.into());
        assert!(changes(&old, &new).contains("breaking: spec.a: is lost"), "{}", changes(&old, &new));
        new["conversion"] = json!({"strategy": "Webhook"});
        assert!(!changes(&old, &new).contains("breaking"));
    }
}

#[test]
fn a_long_default_is_shown_where_it_differs() {
    let text = |word: &str| format!("{0}{word}{0}", "-".repeat(500));
    let [old, new] = ["Idle", "Queued"].map(|word| spec_with(&json!({"type": "string", "default": text(word)})));
    let line = changes(&old, &new);
    assert!(line.contains("-Idle-") && line.contains("-Queued-") && line.len() < 300, "{line}");
}

#[test]
fn a_bound_that_the_release_refuses_is_breaking() {
    let with_maximum =
        |maximum: i64| api_of(&spec_with(&json!({"type": "integer", "format": "int32", "maximum": maximum})));
    for (release, is_breaking) in [("1.34", false), ("1.36", true)] {
        let changes = resource::compare(Some(&with_maximum(9)), Some(&with_maximum(1 << 32)), release.parse().unwrap());
        assert_eq!(changes.iter().any(|change| change.grade == super::Grade::Breaking), is_breaking, "{changes:?}");
    }
}

#[test]
fn free_form_fields_are_lost_if_the_storage_version_gives_them_a_type() {
    let (free, typed) = ("x-kubernetes-preserve-unknown-fields: true", "type: object, properties: {x: {type: string}}");
    for (served, stored, is_lost) in [
        (format!("type: object, {free}"), format!("type: object, {free}, properties: {{a: {{{typed}}}}}"), true),
        (format!("type: object, {free}"), format!("{typed}, {free}"), false),
        (free.to_owned(), format!("type: array, items: {{{typed}}}"), true),
        (format!("type: object, {free}"), format!("type: object, additionalProperties: {{{typed}}}"), true),
        ("type: object, additionalProperties: true".to_owned(), typed.to_owned(), true),
        (
            format!("type: object, properties: {{a: {{{typed}}}}}"),
            "type: object, additionalProperties: true".to_owned(),
            true,
        ),
        (typed.to_owned(), "type: object, additionalProperties: true".to_owned(), false),
    ] {
        let [served_schema, stored_schema] =
            [&served, &stored].map(|it| Schema::read(&yaml(&format!("{{{it}}}")), Release::EMBEDDED));
        assert_eq!(
            !super::storage::dropped_fields(&served_schema, &stored_schema).is_empty(),
            is_lost,
            "{served} | {stored}"
        );
    }
}
