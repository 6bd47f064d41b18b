//! Corrects k8s-openapi's schemas to match those that Kubernetes 1.34 publishes.
//!
//! The tables omit a type's package, because names are unique among the types that kcp serves. Other types are in
//! [`workloads`].

use serde_json::{Value, json};

use super::releases::Release;
use super::workloads;
use crate::openapi::json::{Object, ObjectExt, into_object};
use crate::openapi::schema::{self, LIST_MAP_KEYS, LIST_TYPE, MAP_TYPE, PATCH_MERGE_KEY, PATCH_STRATEGY};

/// Types that server-side apply replaces whole.
const ATOMIC_TYPES: [&str; 12] = [
    "LabelSelector",
    "LocalObjectReference",
    "MatchResources",
    "NamedRuleWithOperations",
    "ObjectReference",
    "OwnerReference",
    "ParamKind",
    "ParamRef",
    "RoleRef",
    "ScopeSelector",
    "Subject",
    "Variable",
];

pub fn apply(schemas: &mut Object) {
    for (name, schema) in schemas {
        let Some(schema) = schema.as_object_mut() else { continue };
        let type_name = name.rsplit('.').next().unwrap_or_default();
        let is_workload = workloads::has(name);
        if is_workload {
            workloads::correct_type(type_name, schema);
        } else {
            correct_type(type_name, schema);
            correct_required(name, schema);
        }
        for (field, property) in schema::properties(schema) {
            correct_field(type_name, field, property, is_workload);
        }
        schema::walk(schema, &mut |node| {
            // OpenAPI v3 ignores keywords beside a `$ref`.
            if node.len() > 1
                && let Some(target) = node.remove("$ref")
            {
                node.set("allOf", [json!({"$ref": target})]);
            }
        });
    }
}

/// The values that enums have gained since 1.34, with the minor version that added each. Some need a feature gate.
const LATER_VALUES: [(u32, &str, &str, &str); 5] = [
    (35, "core.v1.Toleration", "operator", "Gt"),
    (35, "core.v1.Toleration", "operator", "Lt"),
    (35, "resource.v1.DeviceTaint", "effect", "None"),
    (35, "resource.v1.DeviceToleration", "effect", "None"),
    (37, "apps.v1.StatefulSetUpdateStrategy", "type", "Recreate"),
];

pub fn add_later_values(schemas: &mut Object, release: Release) {
    for (_, owner, field, value) in LATER_VALUES.into_iter().filter(|(minor, ..)| release.is_at_least(*minor)) {
        let pointer = format!("/properties/{field}/enum");
        let values = schemas.get_mut(&format!("io.k8s.api.{owner}")).and_then(|schema| schema.pointer_mut(&pointer));
        if let Some(Value::Array(values)) = values {
            values.push(value.into());
            values.sort_by(|a, b| a.as_str().cmp(&b.as_str()));
        }
    }
}

fn correct_type(name: &str, schema: &mut Object) {
    let only = |schema: &mut Object, shape: Value| {
        schema.retain(|keyword, _| keyword == "description");
        schema.extend(into_object(shape));
    };
    match name {
        "Quantity" => only(schema, json!({"oneOf": [{"type": "string"}, {"type": "number"}]})),
        "IntOrString" => {
            only(schema, json!({"format": "int-or-string", "oneOf": [{"type": "integer"}, {"type": "string"}]}))
        }
        "JSON" | "JSONSchemaPropsOrArray" | "JSONSchemaPropsOrBool" | "JSONSchemaPropsOrStringArray" => {
            only(schema, json!({}))
        }
        _ if ATOMIC_TYPES.contains(&name) => schema.set(MAP_TYPE, "atomic"),
        _ => {}
    }
}

/// k8s-openapi sorts `required`, adds `metadata` everywhere, and follows Go's client in two types.
fn correct_required(name: &str, schema: &mut Object) {
    let mut required = schema.take_array("required");
    required.retain(|field| field != "metadata");
    let as_published: &[&str] = match name.rsplit('.').next().unwrap_or_default() {
        "APIResource" => &["name", "singularName", "namespaced", "kind", "verbs"],
        "APIVersions" => &["versions", "serverAddressByClientCIDRs"],
        "Condition" => &["type", "status", "lastTransitionTime", "reason", "message"],
        "CustomResourceColumnDefinition" => &["name", "type", "jsonPath"],
        "CustomResourceDefinitionNames" => &["plural", "kind"],
        "Event" if name.contains(".core.") => &["metadata", "involvedObject"],
        "Event" => &["eventTime"],
        "LocalObjectReference" => return,
        "MatchCondition" | "Variable" => &["name", "expression"],
        "MutatingWebhook" | "ValidatingWebhook" => &["name", "clientConfig", "sideEffects", "admissionReviewVersions"],
        "ScopedResourceSelectorRequirement" => &["scopeName", "operator"],
        "ServiceReference" => &["namespace", "name"],
        "SubjectRulesReviewStatus" => &["resourceRules", "nonResourceRules", "incomplete"],
        "TokenRequestStatus" => &["token", "expirationTimestamp"],
        "WatchEvent" => &["type", "object"],
        "Info" => &[
            "major",
            "minor",
            "gitVersion",
            "gitCommit",
            "gitTreeState",
            "buildDate",
            "goVersion",
            "compiler",
            "platform",
        ],
        other if other.ends_with("Condition") => &["type", "status"],
        _ => return schema.set_nonempty("required", required),
    };
    schema.set("required", as_published);
}

fn correct_field(owner: &str, field: &str, property: &mut Object, is_workload: bool) {
    let is_list = property.at("type") == "array";
    let (values, (list_type, keys, strategy)) = if is_workload {
        let values = workloads::allowed_values(owner, field).map(|values| Value::from_iter(values.split(' ')));
        (values, workloads::merging(owner, field, is_list))
    } else {
        (allowed_values(owner, field).map(Value::from), merging(owner, field, is_list))
    };
    if let Some(values) = values {
        let holder = if is_list { property.child("items") } else { Some(&mut *property) };
        if let Some(holder) = holder {
            holder.set("enum", values);
        }
    }
    let map_type = if is_workload { workloads::map_type(owner, field) } else { "" };
    let merge_key = keys.split(' ').next().filter(|_| !strategy.is_empty()).unwrap_or_default();
    let extensions =
        [(LIST_TYPE, list_type), (PATCH_STRATEGY, strategy), (PATCH_MERGE_KEY, merge_key), (MAP_TYPE, map_type)];
    for (name, value) in extensions.into_iter().filter(|(_, value)| !value.is_empty()) {
        property.set(name, value);
    }
    if list_type == "map" {
        property.set(LIST_MAP_KEYS, Value::from_iter(keys.split(' ')));
    }
}

/// Returns the list type, the keys of a map list, and the patch strategy. An empty one is not published.
fn merging(owner: &str, field: &str, is_list: bool) -> (&'static str, &'static str, &'static str) {
    match (owner, field) {
        ("ObjectMeta", "finalizers") => ("set", "", "merge"),
        ("ObjectMeta", "ownerReferences") => ("map", "uid", "merge"),
        ("NamespaceStatus", "conditions") => ("map", "type", "merge"),
        ("JSONSchemaProps", "x-kubernetes-validations") => ("map", "rule", "merge"),
        (_, "webhooks" | "matchConditions" | "variables" | "secrets") => ("map", "name", "merge"),
        (_, "conditions") => ("map", "type", ""),
        (_, "validationActions") => ("set", "", ""),
        ("APIResource", "verbs") => ("", "", ""),
        ("Status", "details") | ("CertificateSigningRequestSpec", "request") | (_, "certificate") => ("atomic", "", ""),
        _ if is_list => ("atomic", "", ""),
        _ => ("", "", ""),
    }
}

fn allowed_values(owner: &str, field: &str) -> Option<&'static [&'static str]> {
    Some(match (owner, field) {
        (_, "matchPolicy") => &["Equivalent", "Exact"],
        (_, "failurePolicy") => &["Fail", "Ignore"],
        (_, "sideEffects") => &["None", "NoneOnDryRun", "Some", "Unknown"],
        (_, "operations") => &["*", "CONNECT", "CREATE", "DELETE", "UPDATE"],
        (_, "validationActions") => &["Audit", "Deny", "Warn"],
        ("NamespaceStatus", "phase") => &["Active", "Terminating"],
        ("ScopedResourceSelectorRequirement", "operator") => &["DoesNotExist", "Exists", "In", "NotIn"],
        ("ValidationRule", "reason") => {
            &["FieldValueDuplicate", "FieldValueForbidden", "FieldValueInvalid", "FieldValueRequired"]
        }
        (_, "scopes" | "scopeName") => &[
            "BestEffort",
            "CrossNamespacePodAffinity",
            "NotBestEffort",
            "NotTerminating",
            "PriorityClass",
            "Terminating",
            "VolumeAttributesClass",
        ],
        (_, "usages") => &[
            "any",
            "cert sign",
            "client auth",
            "code signing",
            "content commitment",
            "crl sign",
            "data encipherment",
            "decipher only",
            "digital signature",
            "email protection",
            "encipher only",
            "ipsec end system",
            "ipsec tunnel",
            "ipsec user",
            "key agreement",
            "key encipherment",
            "microsoft sgc",
            "netscape sgc",
            "ocsp signing",
            "s/mime",
            "server auth",
            "signing",
            "timestamping",
        ],
        _ => return None,
    })
}
