//! A Pod, and the pod template of every workload.

use std::collections::HashSet;

use super::containers::{self, Pod};
use super::field::{Field, no_repeats};
use super::{resources, scheduling, security, volumes};
use crate::gocompat::go::is_match;

pub fn pod(pod: Field) {
    let spec = pod.get("spec");
    common(pod, &[]);
    host_names(spec);
    for container in all_containers(spec) {
        container.get("image").format(|image| image.trim() == image, "a name with no spaces around it");
    }
    spec.get("volumes").only_if(pod.since(35)).each(|volume| volume.get("image").requires("reference"));
    if pod.is_create() {
        spec.get("ephemeralContainers").nonzero().forbidden_if(true, "in a new Pod");
        spec.get("nodeName").nonzero().forbidden_if(spec.get("schedulingGates").count() > 0, "with schedulingGates");
    }
}

pub fn template(template: Field) {
    template_with_claims(template, &[]);
    host_names(template.get("spec"));
}

/// For a StatefulSet, whose controller sets the host names and adds a volume for each of `claims`.
pub fn template_with_claims<'a>(template: Field<'a>, claims: &[&'a str]) {
    template.get("metadata").template_metadata();
    template.get("spec.ephemeralContainers").nonzero().forbidden_if(true, "in a template");
    common(template, claims);
}

fn all_containers(spec: Field) -> impl Iterator<Item = Field> {
    spec.all("containers initContainers").flat_map(Field::items)
}

fn common<'a>(holder: Field<'a>, claims: &[&'a str]) {
    let spec = holder.get("spec");
    let mut pod =
        Pod { spec, volumes: claims.iter().map(|name| (*name, true)).collect(), resource_claims: HashSet::new() };
    let own_volumes =
        Vec::from_iter(spec.get("volumes").items().filter(|it| !pod.volumes.contains_key(it.get("name").text())));
    no_repeats(own_volumes.iter().copied(), "name");
    for volume in own_volumes {
        volumes::volume(volume);
        pod.volumes.insert(volume.get("name").text(), volume.all("persistentVolumeClaim ephemeral").any(Field::is_set));
    }
    for claim in spec.get("resourceClaims").only_if(spec.since(34)).unique_by("name").items() {
        pod.resource_claims.insert(claim.get("name").required().dns_label().text());
        claim.exactly_one_of("resourceClaimName resourceClaimTemplateName");
        claim.all("resourceClaimName resourceClaimTemplateName").for_each(|name| _ = name.subdomain());
    }

    spec.get("containers").required().each(|container| containers::container(container, &pod));
    spec.get("initContainers").each(|container| containers::init_container(container, &pod));
    no_repeats(all_containers(spec), "name");
    host_ports(spec);
    spec.get("resources").only_if(spec.since(34)).if_set(|_| resources::of_pod(spec));
    resources::of_container(spec.get("overhead"));

    spec.all("serviceAccountName nodeName priorityClassName").for_each(|name| _ = name.nonzero().subdomain());
    spec.get("runtimeClassName").subdomain();
    spec.get("preemptionPolicy").not_empty();
    spec.get("activeDeadlineSeconds").within(1..=i32::MAX.into());
    spec.get("readinessGates").each(|gate| gate.get("conditionType").required().qualified_name());
    dns(spec);
    scheduling::of_pod(spec);
    security::of_pod(spec);
    annotations(holder.get("metadata.annotations"), spec);
}

fn host_names(spec: Field) {
    spec.all("hostname subdomain").for_each(|name| _ = name.nonzero().dns_label());
    let name = spec.get("hostnameOverride").only_if(spec.since(35)).max_len(64).subdomain();
    name.forbidden_if(
        spec.all("hostNetwork setHostnameAsFQDN").any(Field::is_true),
        "with hostNetwork or setHostnameAsFQDN",
    );
}

fn host_ports(spec: Field) {
    fn published(container: Field) -> impl Iterator<Item = Field> {
        container.get("ports").items().filter(|port| port.get("hostPort").nonzero().is_set())
    }
    let ports = || spec.get("containers").items().flat_map(published);
    no_repeats(ports(), "hostPort protocol hostIP");
    // Init containers run one at a time.
    spec.get("initContainers").each(|container| no_repeats(published(container), "hostPort protocol hostIP"));
    for port in ports().filter(|_| spec.get("hostNetwork").is_true()) {
        let host = port.get("hostPort");
        host.require(host.value == port.get("containerPort").value, "must equal containerPort with hostNetwork");
    }
}

fn dns(spec: Field) {
    let config = spec.get("dnsConfig");
    config
        .get("nameservers")
        .required_if(spec.get("dnsPolicy").is("None"), "if dnsPolicy is None")
        .max_count(3)
        .each(Field::ip);
    let is_domain =
        |name: &str| name.len() <= 254 && is_match!(name, r"^(\.|(_?[a-z0-9]([-_a-z0-9]*[a-z0-9])?(\.|$))+)$");
    let searches = config.get("searches").max_count(32).each(|name| name.format(is_domain, "a lower-case domain name"));
    let len: usize = searches.items().map(|name| name.text().len() + 1).sum();
    searches.require(len <= 2049, "must have at most 2048 characters in all");
    config.get("options").each(|option| option.requires("name"));
    for alias in spec.get("hostAliases").items() {
        alias.get("ip").required().ip();
        alias.get("hostnames").each(Field::subdomain);
    }
}

fn annotations(annotations: Field, spec: Field) {
    let is_cost = |cost: &str| cost.parse::<i32>().is_ok() && (cost == "0" || !cost.starts_with(['+', '0']));
    annotations.key("controller.kubernetes.io/pod-deletion-cost").format(is_cost, "an integer of 32 bits");
    spec.get("nodeName").required_if(annotations.key("kubernetes.io/config.mirror").is_set(), "in a mirror Pod");
    let all = spec.all("containers initContainers ephemeralContainers").flat_map(Field::items);
    let names: HashSet<&str> = all.map(|container| container.get("name").text()).collect();
    security::annotations(annotations, |name| names.contains(name));
}
