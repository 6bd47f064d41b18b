//! The kinds that describe the cluster itself, and the finalizers of Kubernetes' older groups.

use super::field::Field;
use super::{resources, scheduling};
use crate::gocompat::names::NameRule;

const GROUPS_WITH_STRICT_FINALIZERS: [&str; 9] = [
    "",
    "apps",
    "autoscaling",
    "batch",
    "discovery.k8s.io",
    "networking.k8s.io",
    "rbac.authorization.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

pub fn finalizers(group: &str, kind: &str, finalizers: Field) {
    if GROUPS_WITH_STRICT_FINALIZERS.contains(&group) && !matches!(kind, "Event" | "Binding") {
        finalizers.each(finalizer);
    }
}

fn finalizer(name: Field) {
    let is_valid = |text: &str| text.contains('/') || name.is("foregroundDeletion kubernetes orphan");
    name.qualified_name().format(is_valid, "a name with a domain, such as example.com/cleanup");
}

pub fn namespace(namespace: Field) {
    // An update leaves them as they are.
    namespace.get("spec.finalizers").only_if(namespace.is_create()).each(finalizer);
}

pub fn node(node: Field) {
    for taint in node.get("spec.taints").unique_by("key effect").items() {
        taint.requires("key effect").get("key").qualified_name();
        taint.get("value").name(NameRule::LabelValue);
    }
    node.get("spec.podCIDR").nonzero().cidr();
    node.get("spec.podCIDRs").max_count(2).each(Field::cidr);
}

pub fn runtime_class(class: Field) {
    class.get("handler").required().dns_label();
    resources::of_container(class.get("overhead.podFixed"));
    class.get("scheduling.nodeSelector").labels();
    class.get("scheduling.tolerations").unique_by("key operator value effect").each(scheduling::toleration);
}

pub fn lease(lease: Field) {
    lease.get("spec.leaseDurationSeconds").at_least(1);
    lease.get("spec.leaseTransitions").at_least(0);
}

pub fn api_service(object: Field) {
    let spec = object.get("spec");
    let version = spec.get("version").required().name(NameRule::Identifier);
    let group = spec.get("group").required_if(!version.is("v1"), "unless the version is v1").nonzero().subdomain();
    let (name, expected) = (object.get("metadata.name"), format!("{}.{}", version.text(), group.text()));
    name.require(name.text() == expected, format_args!("must be the version and the group: {expected}"));
    spec.get("groupPriorityMinimum").required().within(1..=20_000);
    spec.get("versionPriority").required().within(1..=1000);
    let service = spec.get("service").requires("name namespace");
    service.get("port").port();
    let bundle = spec.get("caBundle").nonzero().forbidden_if(!service.is_set(), "without a service");
    spec.get("insecureSkipTLSVerify")
        .nonzero()
        .forbidden_if(!service.is_set() || bundle.is_set(), "with a caBundle, or without a service");
}
