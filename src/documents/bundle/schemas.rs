//! Rewrites the parts of a schema that generators and validators mishandle.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::names::pascal_case;
use crate::documents::bundle_options::OpenObjects;
use crate::documents::kinds::Kind;
use crate::gocompat::pattern::is_portable;
use crate::model::discovery::api_version;
use crate::openapi::json::{Object, ObjectExt, elements, into_object, members, object, text};
use crate::openapi::schema::{self, INT_OR_STRING, JUNCTORS, PRESERVE_UNKNOWN, RESOURCE_FIELDS};
use crate::schema::structural::{GoType, built_in};

/// The name of the schema that every int-or-string field refers to.
pub const INT_OR_STRING_NAME: &str = "IntOrString";

pub fn simplify_schema(root: &mut Object, is_built_in: bool, open: OpenObjects) {
    schema::walk(root, &mut |node| {
        let is_int_or_string = node.at(INT_OR_STRING) == true;
        if is_int_or_string && node.at("nullable") == true && !node.contains_key("enum") {
            return set_nullable_union(node, "integer");
        }
        let target = schema::referent(node).map(str::to_owned);
        let refers_to_int_or_string = target.as_ref().is_some_and(|name| name.ends_with(".intstr.IntOrString"));
        if is_int_or_string || refers_to_int_or_string {
            return refer_to(node, INT_OR_STRING_NAME);
        }
        if let Some(target) = target {
            return refer_to(node, &target);
        }
        flatten_junctors(node);
        simplify_enum(node);
        simplify_default(node, is_built_in);
        keep_unknown_fields(node, open);
        if node.at("format") == "duration" {
            node.remove("format");
        }
        if !is_portable(text(node.at("pattern"))) {
            let pattern = node.take("pattern");
            node.set("x-re2-pattern", pattern);
        }
        // OpenAPI allows `nullable` only beside a type, and a schema without a type accepts null anyway.
        if !node.contains_key("type") {
            node.remove("nullable");
        }
        node.remove("example");
    });
}

/// Keeps only the description and extensions beside the reference, because a default there makes validators fail.
fn refer_to(node: &mut Object, definition: &str) {
    node.retain(|keyword, _| keyword == "description" || (keyword.starts_with("x-") && keyword != INT_OR_STRING));
    if node.is_empty() {
        *node = into_object(schema::reference(definition));
    } else {
        node.set("allOf", [schema::reference(definition)]);
    }
}

/// In a structural schema, `allOf`, `anyOf` and `oneOf` only add constraints, but generators read them as unions.
fn flatten_junctors(node: &mut Object) {
    const SCALAR_CONSTRAINTS: [&str; 7] = ["enum", "pattern", "format", "minimum", "maximum", "minLength", "maxLength"];
    let is_union = |branches: &Value| elements(branches).iter().any(|branch| branch.get("type").is_some());
    if is_union(node.at("oneOf")) || is_union(node.at("anyOf")) {
        return;
    }
    for branch in elements(&node.take("allOf")) {
        if let (Some(Value::Array(values)), Some(also)) = (node.get_mut("enum"), branch["enum"].as_array()) {
            let also: HashSet<&Value> = also.iter().collect();
            values.retain(|value| also.contains(value));
        }
        for keyword in SCALAR_CONSTRAINTS {
            if let Some(value) = branch.get(keyword) {
                node.entry(keyword).or_insert_with(|| value.clone());
            }
        }
    }
    node.retain(|keyword, _| !JUNCTORS.contains(&keyword.as_str()));
}

fn simplify_enum(node: &mut Object) {
    let Value::Array(listed) = node.take("enum") else { return };
    // The server refuses a null that the enum lacks, and a client would send one for an unset field.
    node.remove("nullable");
    let mut seen = HashSet::new();
    let values: Vec<Value> =
        listed.iter().filter(|value| has_type(value, node) && seen.insert(*value)).cloned().collect();
    if values.is_empty() || node.at("type") == "boolean" {
        return;
    }
    let identifier = |value: &Value| pascal_case(text(value)).to_ascii_uppercase();
    let mut distinct = HashSet::new();
    if node.at("type") == "string" && !values.iter().all(|value| distinct.insert(identifier(value))) {
        let names = values.iter().enumerate().map(|(index, value)| format!("VALUE_{index}_{}", identifier(value)));
        node.set("x-enum-varnames", Value::from_iter(names.map(|name| name.trim_end_matches('_').to_owned())));
    }
    node.set("enum", values);
}

fn has_type(scalar: &Value, node: &Object) -> bool {
    match text(node.at("type")) {
        "string" => scalar.is_string(),
        "integer" => scalar.is_i64(),
        "number" => scalar.is_number(),
        "boolean" => scalar.is_boolean(),
        _ => false,
    }
}

/// Keeps a default only where it is a valid scalar that the server really applies.
fn simplify_default(node: &mut Object, is_built_in: bool) {
    let default = node.take("default");
    let is_go_zero = is_built_in && (default == "" || default == 0 || default == false);
    let is_allowed = node.get("enum").is_none_or(|values| elements(values).contains(&default));
    let is_parsed = default.is_string() && node.contains_key("format");
    if has_type(&default, node) && is_allowed && !is_go_zero && !is_parsed {
        node.set("default", default);
    }
}

/// A server may have a newer schema than the SDK. Without this, a generated model fails on a field that it does not
/// know, or drops it, and then a replace erases it.
fn keep_unknown_fields(node: &mut Object, open: OpenObjects) {
    let has_properties = node.contains_key("properties");
    if node.contains_key("additionalProperties") || (!has_properties && node.at("type") != "object") {
        return;
    }
    // Generators put unknown fields in a member of this name. A closed object gets no such member.
    let collides = members(node.at("properties")).any(|(field, _)| folded(field) == "additionalproperties");
    if !has_properties || node.at(PRESERVE_UNKNOWN) == true || (open == OpenObjects::All && !collides) {
        node.extend(object! {"type": "object", "additionalProperties": true});
    } else if collides {
        node.set("additionalProperties", false);
    }
}

/// oapi-codegen gives an open object the methods `Get` and `Set`, so its fields need other names in Go.
pub fn rename_fields_for_go(node: &mut Object) {
    if node.at("additionalProperties") != true {
        return;
    }
    let is_method = |field: &String| ["get", "set"].contains(&folded(field).as_str());
    if !members(node.at("properties")).any(|(field, _)| is_method(field)) {
        return;
    }
    let mut taken = HashSet::<String>::from_iter(members(node.at("properties")).map(|(field, _)| folded(field)));
    for (field, property) in schema::properties(node).filter(|(field, _)| is_method(field)) {
        let mut name = pascal_case(&folded(field)) + "Field";
        while !taken.insert(folded(&name)) {
            name.push_str("Field");
        }
        // OpenAPI ignores whatever is beside a reference.
        if property.contains_key("$ref") {
            *property = object! {"allOf": [property]};
        }
        property.set("x-go-name", name);
    }
}

/// Only for short names, because existing programs depend on the long form.
/// Makes `apiVersion` and `kind` constants: generators fill in the default, and the enum allows no other value.
pub fn make_kind_constant(root: &mut Object, kind: &Kind) {
    for (field, value) in [("apiVersion", api_version(kind.group, kind.version)), ("kind", kind.name.to_owned())] {
        let properties = root.entry("properties").or_insert_with(|| Object::new().into());
        let Some(properties) = properties.as_object_mut() else { return };
        properties.set(field, object! {"type": "string", "enum": [value], "default": value});
        // Both stay optional in a built-in kind: its list items lack them, and the server does not require them.
        if kind.custom.is_some() {
            schema::require(root, field);
        }
    }
}

/// If several fields would become the same class member, declares one and leaves the rest as additional properties.
pub fn drop_colliding_fields(root: &mut Object) {
    schema::walk(root, &mut |node| {
        let colliding = colliding_fields(node.at("properties"));
        if colliding.is_empty() {
            return;
        }
        if let Some(properties) = node.child("properties") {
            colliding.iter().for_each(|field| drop(properties.remove(field)));
        }
        let mut required = node.take_array("required");
        required.retain(|field| node.at("properties").get(text(field)).is_some());
        node.set_nonempty("required", required);
        let note =
            format!("{} Among its additional properties: {}.", text(node.at("description")), colliding.join(", "));
        node.set("description", note.trim_start());
        node.set("additionalProperties", true);
    });
}

/// Returns the fields to drop. In each colliding set, the one closest to camel case stays.
fn colliding_fields(properties: &Value) -> Vec<String> {
    let mut fields: Vec<&String> = members(properties).map(|(field, _)| field).collect();
    fields.sort_by_key(|field| {
        let is_resource_field = RESOURCE_FIELDS.contains(&field.as_str());
        let has_punctuation = field.contains(|letter: char| !letter.is_alphanumeric());
        (!is_resource_field, has_punctuation, field.starts_with(char::is_uppercase))
    });
    let mut declared = HashMap::new();
    fields.retain(|field| declared.entry(folded(field)).or_insert(*field) != field);
    fields.into_iter().cloned().collect()
}

/// Two fields with the same folded name may become the same class member.
fn folded(field: &str) -> String {
    field.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "")
}

/// The packages whose optional fields [`is_optional_but_written`] knows.
const KUBERNETES_PACKAGES: [&str; 4] =
    ["io.k8s.api.", "io.k8s.apimachinery.", "io.k8s.apiextensions-apiserver.", "io.k8s.kube-aggregator."];

/// Marks built-in fields as nullable where a server sends null, which its own documents do not mention.
///
/// Go writes null for an unset time or raw object, and for an unset list or pointer without `omitempty`.
/// Required fields never have `omitempty`. `tests/real/test_answers.py` checks the others against Go's types.
pub fn mark_nullable(name: &str, definition: &mut Object) {
    let type_name = name.rsplit('.').next().unwrap_or_default();
    let is_null_when_unset = matches!(GoType::of(name), Some(GoType::Time | GoType::MicroTime));
    if is_null_when_unset || ["RawExtension", "BoundObjectReference"].contains(&type_name) {
        definition.set("nullable", true);
    }
    let is_known = KUBERNETES_PACKAGES.iter().any(|package| name.starts_with(package));
    let required = elements(definition.at("required")).to_vec();
    for (field, property) in schema::properties(definition) {
        let is_collection = property.at("type") == "array" || property.at("additionalProperties").is_object();
        let is_nullable = match is_known {
            _ if field == "items" && type_name.ends_with("List") => false,
            false => is_collection,
            true if required.contains(&field.as_str().into()) && property.at("type") == "array" => {
                !built_in::is_required(name, field) && !is_refused_if_empty(type_name, field)
            }
            true => is_optional_but_written(type_name, field),
        };
        if is_nullable {
            allow_null(property);
        }
    }
}

fn allow_null(property: &mut Object) {
    match schema::referent(property).map(GoType::of) {
        Some(Some(GoType::Quantity)) => set_nullable_union(property, "number"),
        // OpenAPI ignores `nullable` beside a reference.
        Some(_) => {}
        None => property.set("nullable", true),
    }
}

/// Allows a string, a value of `other_type`, or null. OpenAPI 3.0 allows `nullable` only in a schema with a type.
fn set_nullable_union(node: &mut Object, other_type: &str) {
    node.retain(|keyword, _| keyword == "description");
    node.set("oneOf", Value::from([json!({"type": other_type}), json!({"type": "string", "nullable": true})]));
}

/// The server refuses these lists if they are empty, so no stored object has a null there.
fn is_refused_if_empty(type_name: &str, field: &str) -> bool {
    matches!(
        (type_name, field),
        (_, "monitors" | "nodeSelectorTerms" | "conversionReviewVersions")
            | ("Endpoint", "addresses")
            | ("NonResourcePolicyRule" | "ResourcePolicyRule" | "PolicyRulesWithSubjects", _)
            | ("PodFailurePolicyOnExitCodesRequirement" | "TopologySelectorLabelRequirement", "values")
            | ("SuccessPolicy", "rules")
    )
}

fn is_optional_but_written(type_name: &str, field: &str) -> bool {
    let fields: &[&str] = match type_name {
        "AllocatedDeviceStatus" => &["conditions"],
        "AzureFilePersistentVolumeSource" => &["secretNamespace"],
        "CapacityRequestPolicy" => &["default"],
        "ClusterRole" | "Role" => &["rules"],
        "ContainerImage" => &["names"],
        "CSINodeDriver" => &["topologyKeys"],
        "CustomResourceDefinitionStatus" => &["conditions", "storedVersions"],
        "DeviceClaim" => &["requests"],
        "EndpointSlice" => &["endpoints", "ports"],
        "GRPCAction" => &["service"],
        "HorizontalPodAutoscalerStatus" => &["currentMetrics"],
        "IngressClassParametersReference" => &["scope"],
        "LimitedPriorityLevelConfiguration" => &["nominalConcurrencyShares"],
        "ProjectedVolumeSource" => &["sources"],
        "ResourcePolicyRule" => &["namespaces"],
        "ResourceSliceSpec" => &["devices"],
        "TokenRequestSpec" => &["audiences", "expirationSeconds"],
        "TypedLocalObjectReference" | "TypedObjectReference" => &["apiGroup"],
        _ => &[],
    };
    fields.contains(&field)
}
