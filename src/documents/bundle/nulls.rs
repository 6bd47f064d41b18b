//! Marks built-in fields as nullable where a server sends null, which its own documents do not mention.
//!
//! Go writes null for an unset time or raw object, and for an unset list or pointer without `omitempty`.
//! Required fields never have `omitempty`. `tests/real/test_answers.py` checks the others against Go's types.

use serde_json::{Value, json};

use crate::openapi::json::{Object, ObjectExt, elements};
use crate::openapi::schema;
use crate::schema::structural::{GoType, built_in};

/// The packages whose optional fields [`is_optional_but_written`] knows.
const KUBERNETES_PACKAGES: [&str; 4] =
    ["io.k8s.api.", "io.k8s.apimachinery.", "io.k8s.apiextensions-apiserver.", "io.k8s.kube-aggregator."];

pub fn mark(name: &str, definition: &mut Object) {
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
pub fn set_nullable_union(node: &mut Object, other_type: &str) {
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
