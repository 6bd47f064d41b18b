//! Walking schemas and following the references between them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::json::{Object, ObjectExt, elements, text};

pub const V3_PREFIX: &str = "#/components/schemas/";
pub const GVK: &str = "x-kubernetes-group-version-kind";
pub const PRESERVE_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
pub const EMBEDDED: &str = "x-kubernetes-embedded-resource";
pub const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
pub const LIST_TYPE: &str = "x-kubernetes-list-type";
pub const LIST_MAP_KEYS: &str = "x-kubernetes-list-map-keys";
pub const MAP_TYPE: &str = "x-kubernetes-map-type";
pub const PATCH_STRATEGY: &str = "x-kubernetes-patch-strategy";
pub const PATCH_MERGE_KEY: &str = "x-kubernetes-patch-merge-key";
pub const SELECTABLE_FIELDS: &str = "x-kubernetes-selectable-fields";
pub const JUNCTORS: [&str; 4] = ["allOf", "anyOf", "oneOf", "not"];
/// The keywords whose numbers Kubernetes stores as doubles.
pub const BOUNDS: [&str; 3] = ["minimum", "maximum", "multipleOf"];
/// Every resource has these fields, whether or not its schema declares them.
pub const RESOURCE_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];
pub const SCALE: &str = "io.k8s.api.autoscaling.v1.Scale";

/// The definition name of one of apimachinery's `meta/v1` types.
pub fn meta(name: &str) -> String {
    format!("io.k8s.apimachinery.pkg.apis.meta.v1.{name}")
}

pub fn reference(definition: &str) -> Value {
    json!({"$ref": format!("{V3_PREFIX}{definition}")})
}

/// The definition that a schema refers to, bare or wrapped in a lone `allOf`.
pub fn referent(schema: &Object) -> Option<&str> {
    let target = match elements(schema.at("allOf")) {
        [only] => &only["$ref"],
        _ => schema.at("$ref"),
    };
    text(target).strip_prefix(V3_PREFIX)
}

/// Whether this is an integer that a double may not hold exactly.
pub fn is_large_integer(value: &Value) -> bool {
    value.as_i64().is_some_and(|integer| integer.unsigned_abs() > 1 << f64::MANTISSA_DIGITS)
}

pub fn gvk(group: &str, version: &str, kind: &str) -> Value {
    json!({"group": group, "version": version, "kind": kind})
}

/// Visits a schema, then each schema inside it. It does not descend into data such as `default` and `enum`.
pub fn walk(schema: &mut Object, visit: &mut impl FnMut(&mut Object)) {
    visit(schema);
    for_each_child(schema, &mut |child| walk(child, visit));
}

pub fn for_each_child(schema: &mut Object, visit: &mut impl FnMut(&mut Object)) {
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(properties)) => objects(properties.values_mut()).for_each(&mut *visit),
            ("allOf" | "anyOf" | "oneOf", Value::Array(branches)) => objects(branches).for_each(&mut *visit),
            ("items" | "additionalProperties" | "not", Value::Object(child)) => visit(child),
            _ => {}
        }
    }
}

/// Keeps the values that are objects.
pub fn objects<'a>(values: impl IntoIterator<Item = &'a mut Value>) -> impl Iterator<Item = &'a mut Object> {
    values.into_iter().filter_map(Value::as_object_mut)
}

/// Returns the name and the schema of each property.
pub fn properties(schema: &mut Object) -> impl Iterator<Item = (&String, &mut Object)> {
    let properties = schema.child("properties").into_iter().flatten();
    properties.filter_map(|(name, property)| Some((name, property.as_object_mut()?)))
}

/// Adds `field` to the end of `required`, unless it is listed already.
pub fn require(schema: &mut Object, field: &str) {
    let mut required = schema.take_array("required");
    if !required.contains(&field.into()) {
        required.push(field.into());
    }
    schema.set("required", required);
}

/// The names of the definitions that `roots` lead to, directly or not.
pub fn reachable<'a>(roots: impl IntoIterator<Item = &'a Value>, definitions: &'a Object) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let mut pending: Vec<&Value> = roots.into_iter().collect();
    while let Some(value) = pending.pop() {
        if let Some(name) = text(&value["$ref"]).strip_prefix(V3_PREFIX)
            && let Some(definition) = definitions.get(name)
            && found.insert(name.to_owned())
        {
            pending.push(definition);
        }
        match value {
            Value::Object(members) => pending.extend(members.values()),
            Value::Array(elements) => pending.extend(elements),
            _ => {}
        }
    }
    found
}

/// A copy of the definitions that `roots` lead to.
pub fn closure(roots: &[Value], definitions: &Object) -> Object {
    reachable(roots, definitions).iter().map(|name| (name.clone(), definitions.at(name).clone())).collect()
}
