//! What kube-apiserver is known to insist on in a built-in kind.
//!
//! Its OpenAPI calls many fields required that have a default, or whose zero value passes, so that list cannot be used.

use crate::gocompat::names::NameRule;

/// Whether an object is refused without this field, which its definition calls required.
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

/// `None` for a kind that is a question to the server, and needs no name.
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
