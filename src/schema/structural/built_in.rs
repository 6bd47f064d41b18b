//! The schemas of built-in kinds, and the fields and names that kube-apiserver is known to require in them.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::{Additional, GoType, Schema};
use crate::gocompat::names::NameRule;
use crate::model::embedded::Release;
use crate::openapi::json::{Object, ObjectExt};
use crate::openapi::schema::referent;

/// Deep enough for any real type. The limit keeps a server's document from overflowing the stack.
const MAX_DEPTH: usize = 64;

/// The schema of the Go type `name`, with its references resolved.
pub fn resolve(definitions: &Object, name: &str) -> Arc<Schema> {
    Resolver { definitions, read: HashMap::new(), depth: 0 }.get(name)
}

struct Resolver<'a> {
    definitions: &'a Object,
    read: HashMap<String, Arc<Schema>>,
    depth: usize,
}

impl Resolver<'_> {
    /// Where a type contains itself, the inner schema accepts anything.
    fn get(&mut self, name: &str) -> Arc<Schema> {
        if let Some(known) = self.read.get(name) {
            return known.clone();
        }
        self.read.insert(name.to_owned(), Arc::default());
        let mut schema = self.read_node(self.definitions.at(name));
        schema.go_type = GoType::of(name);
        schema.go_name = name.strip_prefix("io.k8s.api.").unwrap_or_default().to_owned();
        // This struct has no fields, so its schema looks like that of a free-form object.
        if name.ends_with(".CustomResourceSubresourceStatus") {
            schema.additional = Additional::Allowed(false);
        }
        schema.required.retain(|field| is_required(name, field));
        let schema = Arc::new(schema);
        self.read.insert(name.to_owned(), schema.clone());
        schema
    }

    fn read_node(&mut self, json: &Value) -> Schema {
        if self.depth == MAX_DEPTH {
            return Schema::default();
        }
        self.depth += 1;
        let schema =
            Schema::read_with(json, Release::EMBEDDED, &mut |child| match child.as_object().and_then(referent) {
                Some(name) => self.get(name),
                None => Arc::new(self.read_node(child)),
            });
        self.depth -= 1;
        schema
    }
}

/// Whether the server really requires a field. OpenAPI also lists fields whose default or zero value is valid.
pub fn is_required(definition: &str, field: &str) -> bool {
    let Some((package, type_name)) = definition.rsplit_once('.') else { return false };
    let fields: &[&str] = match type_name {
        _ if !package.starts_with("io.k8s.") => &[],
        "Container" | "EnvVar" | "Volume" | "IngressServiceBackend" => &["name"],
        "ContainerPort" => &["containerPort"],
        "VolumeMount" => &["name", "mountPath"],
        "PodSpec" => &["containers"],
        "ConfigMapKeySelector" | "SecretKeySelector" => &["key"],
        "ObjectFieldSelector" => &["fieldPath"],
        "KeyToPath" => &["key", "path"],
        "HostPathVolumeSource" => &["path"],
        "PersistentVolumeClaimVolumeSource" => &["claimName"],
        "ServicePort" | "HTTPGetAction" | "TCPSocketAction" => &["port"],
        "DeploymentSpec" | "DaemonSetSpec" | "StatefulSetSpec" | "ReplicaSetSpec" => &["selector", "template"],
        "JobSpec" => &["template"],
        "CronJobSpec" => &["schedule", "jobTemplate"],
        "HorizontalPodAutoscalerSpec" => &["scaleTargetRef", "maxReplicas"],
        "HTTPIngressRuleValue" => &["paths"],
        "HTTPIngressPath" => &["pathType", "backend"],
        "StorageClass" => &["provisioner"],
        "RoleBinding" | "ClusterRoleBinding" => &["roleRef"],
        "RoleRef" => &["kind", "name"],
        "Subject" if package.contains(".rbac.") => &["kind", "name"],
        "PolicyRule" => &["verbs"],
        "MutatingWebhook" | "ValidatingWebhook" => &["name", "clientConfig", "sideEffects", "admissionReviewVersions"],
        "CertificateSigningRequest" | "CustomResourceDefinition" => &["spec"],
        "CertificateSigningRequestSpec" => &["request", "signerName"],
        "CustomResourceDefinitionSpec" => &["group", "names", "scope", "versions"],
        _ => &[],
    };
    fields.contains(&field)
}

/// Returns `None` for kinds such as TokenReview, which are not stored and need no name.
pub fn name_rule(group: &str, kind: &str) -> Option<NameRule> {
    Some(match (group, kind) {
        ("authentication.k8s.io" | "authorization.k8s.io", _) => return None,
        ("", "Namespace" | "Service") | ("apps", "StatefulSet") => NameRule::Label,
        ("", "Event" | "Binding" | "ComponentStatus") => NameRule::PathSegment,
        ("" | "apps" | "batch" | "autoscaling", _)
        | ("admissionregistration.k8s.io" | "apiextensions.k8s.io" | "discovery.k8s.io" | "events.k8s.io", _)
        | ("flowcontrol.apiserver.k8s.io" | "node.k8s.io" | "resource.k8s.io" | "scheduling.k8s.io", _)
        | ("coordination.k8s.io", "Lease")
        | ("networking.k8s.io", "Ingress" | "IngressClass" | "NetworkPolicy" | "ServiceCIDR")
        | (
            "storage.k8s.io",
            "StorageClass" | "VolumeAttributesClass" | "VolumeAttachment" | "CSINode" | "CSIStorageCapacity",
        ) => NameRule::Subdomain,
        _ => NameRule::PathSegment,
    })
}
