//! Corrections for the types that Kubernetes serves and kcp does not.

use crate::openapi::json::{Object, ObjectExt};
use crate::openapi::schema::MAP_TYPE;

/// The core types that kcp serves too.
const SHARED_CORE: &str = "ConfigMap Event EventSeries EventSource LocalObjectReference Namespace NamespaceCondition \
    NamespaceSpec NamespaceStatus ObjectReference ResourceQuota ResourceQuotaSpec ResourceQuotaStatus ScopeSelector \
    ScopedResourceSelectorRequirement Secret ServiceAccount";
const PACKAGES: &str = "apps batch discovery flowcontrol networking node policy resource scheduling storage";
const ATOMIC_TYPES: &str = "ConfigMapKeySelector CrossVersionObjectReference EndpointAddress EndpointPort \
    FileKeySelector NodeSelector NodeSelectorTerm ObjectFieldSelector ResourceFieldSelector SecretKeySelector \
    SecretReference ServiceBackendPort TopologySelectorTerm TypedLocalObjectReference";

fn contains_word(words: &str, word: &str) -> bool {
    words.split(' ').any(|listed| listed == word)
}

pub fn has(definition: &str) -> bool {
    match Vec::from_iter(definition.split('.'))[..] {
        ["io", "k8s", "api", "core", _, name] => !contains_word(SHARED_CORE, name),
        ["io", "k8s", "api", "autoscaling", _, name] => !name.starts_with("Scale"),
        ["io", "k8s", "api", package, ..] => contains_word(PACKAGES, package),
        _ => definition.starts_with("io.k8s.kube-aggregator."),
    }
}

pub fn correct_type(name: &str, schema: &mut Object) {
    if contains_word(ATOMIC_TYPES, name) {
        schema.set(MAP_TYPE, "atomic");
    }
    let mut required = schema.take_array("required");
    // k8s-openapi requires `metadata` everywhere and, like Go's client, `name` in each reference.
    let is_reference = name.starts_with("ConfigMap") || name.starts_with("Secret");
    required.retain(|field| {
        field != "metadata" && !(is_reference && field == "name" && name != "ConfigMapNodeConfigSource")
    });
    schema.set_nonempty("required", required);
}

pub fn map_type(owner: &str, field: &str) -> &'static str {
    match (owner, field) {
        ("PodSpec" | "Scheduling", "nodeSelector") | ("ReplicationControllerSpec" | "ServiceSpec", "selector") => {
            "atomic"
        }
        (_, "allocatedResourceStatuses" | "claimRef") => "granular",
        _ => "",
    }
}

/// Returns the list type, the keys of a map list, and the patch strategy. An empty one is not published.
pub fn merging(owner: &str, field: &str, is_list: bool) -> (&'static str, &'static str, &'static str) {
    let merged = |keys| ("map", keys, "merge");
    match (owner, field) {
        ("DeploymentSpec", "strategy") => ("", "", "retainKeys"),
        ("PodDisruptionBudgetSpec", "selector") => ("", "", "replace"),
        _ if !is_list => ("", "", ""),
        ("JobStatus", "conditions") => ("atomic", "type", "merge"),
        ("AllocatedDeviceStatus", "conditions") => ("map", "type", ""),
        (_, "conditions") | ("NodeStatus", "addresses") => merged("type"),
        (_, "env" | "allocatedResourcesStatus" | "imagePullSecrets" | "schedulingGates" | "drivers") => merged("name"),
        ("PodSpec", "containers" | "initContainers" | "ephemeralContainers") => merged("name"),
        ("PodSpec", "resourceClaims" | "volumes") | (_, "resourceClaimStatuses") => ("map", "name", "merge,retainKeys"),
        ("Container" | "EphemeralContainer", "ports") => merged("containerPort protocol"),
        ("ServiceSpec", "ports") => merged("port protocol"),
        (_, "volumeDevices") => merged("devicePath"),
        (_, "volumeMounts") => merged("mountPath"),
        (_, "hostAliases" | "podIPs") => merged("ip"),
        (_, "topologySpreadConstraints") => merged("topologyKey whenUnsatisfiable"),
        (_, "reservedFor") => merged("uid"),
        (_, "hostIPs") => ("atomic", "ip", "merge"),
        (_, "podCIDRs") => ("set", "", "merge"),
        ("ResourceRequirements", "claims") => ("map", "name", ""),
        ("ResourceStatus", "resources") => ("map", "resourceID", ""),
        ("ResourceClaimStatus", "devices") => ("map", "driver device pool shareID", ""),
        ("NonResourcePolicyRule" | "ResourcePolicyRule" | "UncountedTerminatedPods", _)
        | ("PodFailurePolicyOnExitCodesRequirement" | "ContainerRestartRuleOnExitCodes", "values")
        | ("Endpoint", "addresses")
        | (_, "volumeLifecycleModes") => ("set", "", ""),
        _ => ("atomic", "", ""),
    }
}

/// Returns space-separated values. Status-only enums and the list of signals are left out.
pub fn allowed_values(owner: &str, field: &str) -> Option<&'static str> {
    Some(match (owner, field) {
        ("DaemonSetUpdateStrategy" | "StatefulSetUpdateStrategy", "type") => "OnDelete RollingUpdate",
        ("DeploymentStrategy", "type") => "Recreate RollingUpdate",
        ("AppArmorProfile" | "SeccompProfile", "type") => "Localhost RuntimeDefault Unconfined",
        ("HostPathVolumeSource", "type") => {
            " BlockDevice CharDevice Directory DirectoryOrCreate File FileOrCreate Socket"
        }
        ("ServiceSpec", "type") => "ClusterIP ExternalName LoadBalancer NodePort",
        ("PodFailurePolicyOnExitCodesRequirement", "operator") => "In NotIn",
        ("NodeSelectorRequirement", "operator") => "DoesNotExist Exists Gt In Lt NotIn",
        ("Toleration" | "DeviceToleration", "operator") => "Equal Exists",
        ("Taint" | "Toleration", "effect") => "NoExecute NoSchedule PreferNoSchedule",
        ("DeviceTaint" | "DeviceToleration", "effect") => "NoExecute NoSchedule",
        ("PodFailurePolicyRule", "action") => "Count FailIndex FailJob Ignore",
        ("AzureDiskVolumeSource", "kind") => "Dedicated Managed Shared",
        ("PodSpec", "restartPolicy") => "Always Never OnFailure",
        ("HTTPGetAction", "scheme") => "HTTP HTTPS",
        (_, "podManagementPolicy") => "OrderedReady Parallel",
        (_, "concurrencyPolicy") => "Allow Forbid Replace",
        (_, "completionMode") => "Indexed NonIndexed",
        (_, "podReplacementPolicy") => "Failed TerminatingOrFailed",
        (_, "cachingMode") => "None ReadOnly ReadWrite",
        (_, "imagePullPolicy" | "pullPolicy") => "Always IfNotPresent Never",
        (_, "terminationMessagePolicy") => "FallbackToLogsOnError File",
        (_, "protocol") => "SCTP TCP UDP",
        (_, "accessModes") => "ReadOnlyMany ReadWriteMany ReadWriteOnce ReadWriteOncePod",
        (_, "volumeMode") => "Block Filesystem",
        (_, "persistentVolumeReclaimPolicy" | "reclaimPolicy") => "Delete Recycle Retain",
        (_, "fsGroupChangePolicy") => "Always OnRootMismatch",
        (_, "supplementalGroupsPolicy") => "Merge Strict",
        (_, "dnsPolicy") => "ClusterFirst ClusterFirstWithHostNet Default None",
        (_, "preemptionPolicy") => "Never PreemptLowerPriority",
        (_, "procMount") => "Default Unmasked",
        (_, "externalTrafficPolicy" | "internalTrafficPolicy") => "Cluster Local",
        (_, "ipFamilies") => " IPv4 IPv6",
        (_, "ipFamilyPolicy") => "PreferDualStack RequireDualStack SingleStack",
        (_, "sessionAffinity") => "ClientIP None",
        (_, "nodeAffinityPolicy" | "nodeTaintsPolicy") => "Honor Ignore",
        (_, "whenUnsatisfiable") => "DoNotSchedule ScheduleAnyway",
        (_, "mountPropagation") => "Bidirectional HostToContainer None",
        (_, "addressType") => "FQDN IPv4 IPv6",
        (_, "pathType") => "Exact ImplementationSpecific Prefix",
        (_, "policyTypes") => "Egress Ingress",
        (_, "unhealthyPodEvictionPolicy") => "AlwaysAllow IfHealthyBudget",
        (_, "volumeBindingMode") => "Immediate WaitForFirstConsumer",
        _ => return None,
    })
}
