//! One case for each step. `tests/real` compares thousands more with a real API server.

use serde_json::{Value, json};

use super::*;

fn errors_of(schema: &str, object: &str) -> Vec<String> {
    let root = json!({"type": "object", "properties": yaml(schema)});
    let kind = CustomKind {
        schema: Some(Schema::read(&root, Release::EMBEDDED)),
        is_namespaced: true,
        has_status: true,
        keeps_unknown: false,
        scale: None,
    };
    let mut object = yaml(object);
    object.as_object_mut().unwrap().entry("metadata").or_insert(json!({"name": "a"}));
    let mut findings = Findings::default();
    kind.validate(&mut object, None, &mut findings);
    findings.errors.iter().map(Finding::to_string).collect()
}

/// The spec of a CRD whose objects have only `spec`, with this schema.
pub fn spec_with(field: &Value) -> Value {
    let root = json!({"type": "object", "properties": {"spec": field}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": root}});
    json!({"group": "a.io", "scope": "Cluster", "names": {"plural": "bs", "kind": "B"}, "versions": [version]})
}

/// The errors in a CRD with that spec.
pub fn definition_errors(field: &Value) -> Vec<String> {
    let at_field = "spec.versions[0].schema.openAPIV3Schema.properties.spec.";
    let mut crd = json!({"metadata": {"name": "bs.a.io"}, "spec": spec_with(field)});
    let mut findings = Findings::default();
    definition::check(&mut crd, Form::Crd, Release::EMBEDDED, &mut findings);
    Vec::from_iter(findings.errors.iter().map(|error| error.to_string().replace(at_field, "")))
}

pub fn yaml(text: &str) -> Value {
    crate::util::text::from_yaml(text).ok().unwrap()
}

fn assert_errors(found: &[String], expected: &[&str], case: &str) {
    let fits =
        found.len() == expected.len() && found.iter().zip(expected).all(|(found, start)| found.starts_with(start));
    assert!(fits, "{case}: {found:#?}");
}

#[test]
fn an_object_goes_through_the_steps_in_the_servers_order() {
    let choice = "spec: {type: object, properties: {a: {type: string}, b: {type: string}}, oneOf: [required: [a], required: [b]]}";
    let defaulted = "spec: {type: object, required: [a], properties: {a: {type: integer, default: 1}}, x-kubernetes-validations: [{rule: self.a < 5, messageExpression: '\"a is \" + string(self.a)', fieldPath: .a}]}";
    let status = "status: {type: object, required: [a], properties: {a: {type: integer}}}";
    let keyed = "spec: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [a], items: {type: object, properties: {a: {type: integer, default: 1}}}}";
    let embedded =
        "spec: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}";
    let failing = "spec: {type: object, properties: {a: {type: integer}}, x-kubernetes-validations: [rule: self.a > 0, rule: self == oldSelf]}";
    let named = "metadata: {type: object, properties: {name: {type: string, maxLength: 6}}}";
    for (schema, object, expected) in [
        (choice, "spec: {a: x, b: null}", &[][..]),
        (choice, "spec: {a: x, b: z}", &["spec: fits 2 branches of oneOf"]),
        (choice, "spec: {aa: x}", &["spec.aa: unknown field", "spec: fits no branch of oneOf"]),
        (defaulted, "spec: {a: null}", &[]),
        (defaulted, "spec: {a: 7}", &["spec.a: a is 7"]),
        (defaulted, "spec: {a: seven}", &["spec.a: must be of type integer, not string"]),
        (status, "status: {a: text}", &[]),
        (status, "status: {b: 1}", &["status.b: unknown field"]),
        (keyed, "spec: [{}, {a: 1}]", &["spec[1]: is a duplicate of item 0: a 1"]),
        (
            embedded,
            "spec: {kind: Pod, more: 1, metadata: {lables: {}}}",
            &["spec.apiVersion: is required", "spec.metadata.lables: unknown field; the nearest is \"labels\""],
        ),
        (failing, "spec: {}", &["spec: a rule cannot be evaluated, as `a` is not set"]),
        (named, "metadata: {generateName: a-}", &["metadata.name: must have at most 6 characters, and has 7"]),
        (
            named,
            "metadata: {labels: {a: 1, b/c/d: e}}",
            &[
                "metadata.labels.a: must be of type string",
                "metadata.labels[b/c/d]: its key",
                "metadata.name: is required",
            ],
        ),
    ] {
        assert_errors(&errors_of(schema, object), expected, object);
    }
}

#[test]
fn each_error_in_a_definition_names_its_field() {
    let not_compiled = "x-kubernetes-validations[0].rule: does not compile";
    for (field, expected) in [
        ("{type: array, items: {type: string, typo: 1}}", ""),
        ("{type: string, typo: 1}", "typo: unknown field"),
        ("{type: integer, default: x}", "default: must be of type integer"),
        ("{type: object, default: {b: 1}}", "default.b: unknown field"),
        ("{type: string, default: x, x-kubernetes-validations: [rule: self != 'x']}", "default: breaks the rule"),
        ("{type: string, pattern: 'a{1001}'}", "pattern: it is not a regular expression of Go"),
        ("{type: array, items: {type: object}, x-kubernetes-list-type: set}", "items: in a set"),
        ("{type: object, x-kubernetes-validations: [rule: has(self.b)]}", not_compiled),
        (
            "{type: array, items: {type: integer, x-kubernetes-validations: [rule: self == oldSelf]}, maxItems: 9}",
            "items.x-kubernetes-validations[0].rule: cannot use oldSelf",
        ),
        (
            "{type: object, properties: {b: {x-kubernetes-preserve-unknown-fields: true}}, x-kubernetes-validations: [rule: has(self.b)]}",
            not_compiled,
        ),
        ("{type: string, x-kubernetes-validations: [rule: duration(self) < duration('1d')]}", not_compiled),
        ("{type: string, anyOf: [description: a]}", "anyOf[0].description: is not allowed inside"),
    ] {
        let expected = Some(expected).filter(|error| !error.is_empty());
        assert_errors(&definition_errors(&yaml(field)), expected.as_slice(), field);
    }
}

#[test]
fn defaults_cannot_multiply_an_object_beyond_the_size_limit() {
    let too_large = "is larger than the limit of 8 MiB";
    let item = json!({"type": "object", "properties": {"a": {"type": "string", "default": "x".repeat(1 << 16)}}});
    let list = json!({"spec": {"type": "array", "items": item}}).to_string();
    for (count, expected) in [(127, &[][..]), (128, &[too_large])] {
        let object = json!({"spec": vec![json!({}); count]}).to_string();
        assert_errors(&errors_of(&list, &object), expected, "a default in each item");
    }

    // Each level has a hundred copies of the one below it, so the total does not fit in 64 bits.
    let nested = (0..12).fold(
        json!({"type": "string", "default": "x"}),
        |inner, _| json!({"type": "array", "default": vec![Value::Null; 100], "items": inner}),
    );
    assert_errors(&errors_of(&json!({"spec": nested}).to_string(), "{}"), &[too_large], "nested defaults");
    assert!(definition_errors(&nested)[0].starts_with(&format!("default: {too_large}")));
}

#[test]
fn the_size_with_defaults_is_that_of_the_defaulted_json() {
    let schema = Schema::read(
        &yaml(
            "properties: {a: {default: [{}, null], items: {default: {c: 1}, properties: {b: {default: 'é\"'}}}}, d: {}}",
        ),
        Release::EMBEDDED,
    );
    let mut value = json!({"d": [], "e": {"f": 1.5}});
    let predicted = schema.len_with_defaults(&value);
    assert!(custom::apply_defaults(&mut value, &schema, &mut Findings::default()));
    assert_eq!(predicted, value.to_string().len());
}
