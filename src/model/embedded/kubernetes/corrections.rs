//! Closes the gaps between k8s-openapi's schemas and those that Kubernetes 1.34 publishes.
//!
//! Types are named without their package, which is unambiguous among those that kcp serves. The others are in
//! [`workloads`].

use serde_json::{Value, json};

use super::workloads;
use crate::openapi::json::{Object, ObjectExt, elements};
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
        let is_of_workloads = workloads::has(name);
        if is_of_workloads {
            workloads::correct_type(type_name, schema);
        } else {
            correct_type(type_name, schema);
            correct_required(name, schema);
        }
        for (field, property) in schema.child("properties").into_iter().flatten() {
            match property.as_object_mut() {
                Some(property) if is_of_workloads => workloads::correct_field(type_name, field, property),
                Some(property) => correct_field(type_name, field, property),
                None => {}
            }
        }
        schema::walk(schema, &mut |node| {
            // In v3 a reference can have nothing beside it.
            if node.len() > 1
                && let Some(target) = node.remove("$ref")
            {
                node.set("allOf", [json!({"$ref": target})]);
            }
        });
    }
}

fn correct_type(name: &str, schema: &mut Object) {
    let only = |schema: &mut Object, shape: Value| {
        schema.retain(|keyword, _| keyword == "description");
        schema.extend(crate::openapi::json::into_object(shape));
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

/// k8s-openapi sorts these, requires `metadata` everywhere, and follows Go's client in two types.
fn correct_required(name: &str, schema: &mut Object) {
    let mut required = elements(&schema.take("required")).to_vec();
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
        _ if required.is_empty() => return,
        _ => return schema.set("required", required),
    };
    schema.set("required", as_published);
}

fn correct_field(owner: &str, field: &str, property: &mut Object) {
    let is_list = property.at("type") == "array";
    if let Some(values) = allowed_values(owner, field) {
        let holder = if is_list { property.child("items") } else { Some(&mut *property) };
        if let Some(holder) = holder {
            holder.set("enum", values);
        }
    }
    // The list type, the key of a map, and whether a strategic merge patch merges the list.
    let (list_type, key, merged) = match (owner, field) {
        ("ObjectMeta", "finalizers") => ("set", "", true),
        ("ObjectMeta", "ownerReferences") => ("map", "uid", true),
        ("NamespaceStatus", "conditions") => ("map", "type", true),
        ("JSONSchemaProps", "x-kubernetes-validations") => ("map", "rule", true),
        (_, "webhooks" | "matchConditions" | "variables" | "secrets") => ("map", "name", true),
        (_, "conditions") => ("map", "type", false),
        (_, "validationActions") => ("set", "", false),
        ("APIResource", "verbs") => return,
        ("Status", "details") | ("CertificateSigningRequestSpec", "request") | (_, "certificate") => {
            ("atomic", "", false)
        }
        _ if is_list => ("atomic", "", false),
        _ => return,
    };
    property.set(LIST_TYPE, list_type);
    if merged {
        property.set(PATCH_STRATEGY, "merge");
    }
    if !key.is_empty() {
        property.set(LIST_MAP_KEYS, [key]);
    }
    if merged && !key.is_empty() {
        property.set(PATCH_MERGE_KEY, key);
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
