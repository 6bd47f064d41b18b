//! One container: its ports, variables, mounts, probes and hooks.

use std::collections::{HashMap, HashSet};

use super::field::Field;
use super::{resources, security, volumes};
use crate::gocompat::go::is_match;
use crate::gocompat::names::NameRule;

const VARIABLE_FIELDS: &str = "metadata.name metadata.namespace metadata.uid spec.nodeName spec.serviceAccountName \
    status.hostIP status.hostIPs status.podIP status.podIPs";

/// What a container's rules need to know of its pod.
pub struct Pod<'a> {
    pub spec: Field<'a>,
    /// By name, whether the volume is a claim.
    pub volumes: HashMap<&'a str, bool>,
    pub resource_claims: HashSet<&'a str>,
}

pub fn container(container: Field, pod: &Pod) {
    common(container, pod);
    restart_policy(container);
    probes_and_hooks(container, pod);
}

pub fn init_container(container: Field, pod: &Pod) {
    common(container, pod);
    restart_policy(container);
    if container.get("restartPolicy").is("Always") {
        return probes_and_hooks(container, pod);
    }
    for field in container.all("lifecycle livenessProbe readinessProbe startupProbe") {
        field.forbidden_if(true, "in an init container, unless its restartPolicy is Always");
    }
}

fn common(container: Field, pod: &Pod) {
    container.requires("name image").get("name").dns_label();
    ports(container.get("ports"));
    container.get("env").each(variable);
    container.get("envFrom").each(variables_from);
    mounts(container, pod);
    resources::requirements(container.get("resources"));
    resources::claims(container.get("resources.claims").only_if(container.since(34)), &pod.resource_claims);
    for policy in container.get("resizePolicy").unique_by("resourceName").items() {
        policy.get("resourceName").required().one_of("cpu memory");
        let allowed =
            if pod.spec.get("restartPolicy").is("Never") { "NotRequired" } else { "NotRequired RestartContainer" };
        policy.get("restartPolicy").required().one_of(allowed);
    }
    security::of_container(container, pod.spec);
}

/// Before 1.35, all but `Always` in an init container needs a feature gate.
fn restart_policy(container: Field) {
    let policy = container.get("restartPolicy").one_of("Always Never OnFailure");
    let rules = container.get("restartPolicyRules").only_if(container.since(35)).nonzero().max_count(20);
    policy.required_if(rules.is_set(), "with restartPolicyRules");
    for rule in rules.items() {
        rule.requires("action exitCodes").get("action").one_of("Restart RestartAllContainers");
        rule.get("exitCodes").requires("operator").get("operator").one_of("In NotIn");
        rule.get("exitCodes.values").max_count(255);
    }
}

fn ports(ports: Field) {
    let mut names = HashSet::new();
    for port in ports.items() {
        let name = port.get("name").nonzero().port_name();
        name.require(!name.is_set() || names.insert(name.text()), "another port has the same name");
        port.get("containerPort").required().port();
        port.get("hostPort").nonzero().port();
    }
}

fn variable_name(name: Field) {
    let is_valid = |name: &str| name.bytes().all(|byte| (b' '..=b'~').contains(&byte) && byte != b'=');
    name.format(is_valid, "printable ASCII characters other than `=`");
}

fn variable(variable: Field) {
    variable_name(variable.get("name").required());
    let source =
        variable.get("valueFrom").forbidden_if(variable.get("value").nonzero().is_set(), "together with value");
    source.exactly_one_of("configMapKeyRef fieldRef resourceFieldRef secretKeyRef fileKeyRef").if_set(|source| {
        source.get("fieldRef").if_set(|reference| volumes::field_reference(reference, VARIABLE_FIELDS));
        source.get("resourceFieldRef").if_set(resources::field_reference);
        for reference in source.all("configMapKeyRef secretKeyRef") {
            reference.requires("name key").get("name").subdomain();
            reference.get("key").config_key();
        }
        source
            .get("fileKeyRef")
            .only_if(source.since(35))
            .requires("key path volumeName")
            .get("path")
            .no_parent_segment();
    });
}

fn variables_from(source: Field) {
    variable_name(source.exactly_one_of("configMapRef secretRef").get("prefix"));
    for reference in source.all("configMapRef secretRef") {
        // The server checks this name as it does a `generateName`.
        let is_valid = |name: &str| NameRule::Subdomain.accepts(&NameRule::Subdomain.complete_prefix(name));
        reference.requires("name").get("name").format(is_valid, NameRule::Subdomain.description());
    }
}

fn mounts(container: Field, pod: &Pod) {
    let (mounts, devices) = (container.get("volumeMounts"), container.get("volumeDevices"));
    let mut used = HashSet::new();
    for mount in mounts.unique_by("mountPath").items() {
        let name = mount.requires("name mountPath").get("name");
        name.require(pod.volumes.contains_key(name.text()), format_args!("the pod has no volume {:?}", name.text()));
        used.extend([("name", name.text()), ("path", mount.get("mountPath").text())]);
        let sub_path = mount.get("subPath").nonzero().relative_path();
        mount.get("subPathExpr").nonzero().relative_path().forbidden_if(sub_path.is_set(), "together with subPath");
        let propagation = mount.get("mountPropagation").not_empty();
        let is_allowed = !propagation.is("Bidirectional") || container.get("securityContext.privileged").is_true();
        propagation.require(is_allowed, "can be Bidirectional only in a privileged container");
        let recursive = mount.get("recursiveReadOnly").one_of("Disabled Enabled IfPossible");
        let is_allowed = mount.get("readOnly").is_true() && !propagation.is("Bidirectional HostToContainer");
        recursive.require(is_allowed || !recursive.is("Enabled IfPossible"), "needs readOnly, and no mountPropagation");
    }
    for device in devices.unique_by("name").unique_by("devicePath").items() {
        let (name, path) = (device.get("name").required(), device.get("devicePath").required().no_parent_segment());
        name.require(pod.volumes.get(name.text()) == Some(&true), "must name a volume of the pod that is a claim");
        name.require(!used.contains(&("name", name.text())), "is also in volumeMounts");
        path.require(!used.contains(&("path", path.text())), "is also in volumeMounts");
    }
}

fn probes_and_hooks(container: Field, pod: &Pod) {
    for probe in container.all("livenessProbe readinessProbe startupProbe").filter(|probe| probe.is_set()) {
        actions(probe.exactly_one_of("exec grpc httpGet tcpSocket"));
        for number in probe.all("initialDelaySeconds timeoutSeconds periodSeconds successThreshold failureThreshold") {
            number.at_least(0);
        }
        probe.get("terminationGracePeriodSeconds").at_least(1);
    }
    container.all("livenessProbe.successThreshold startupProbe.successThreshold").for_each(|it| _ = it.at_most(1));
    container.get("readinessProbe.terminationGracePeriodSeconds").forbidden_if(true, "in a readiness probe");
    for hook in container.all("lifecycle.postStart lifecycle.preStop").filter(|hook| hook.is_set()) {
        actions(hook.exactly_one_of("exec httpGet sleep tcpSocket"));
        let grace_period = pod.spec.get("terminationGracePeriodSeconds").integer().unwrap_or_default();
        let seconds = hook.get("sleep.seconds").at_least(0);
        let fits = seconds.integer().is_none_or(|seconds| seconds <= grace_period.max(0) || grace_period < 0);
        seconds
            .require(fits, format_args!("must be at most the pod's terminationGracePeriodSeconds of {grace_period}"));
    }
}

fn actions(holder: Field) {
    holder.get("exec").requires("command");
    holder.all("httpGet tcpSocket grpc").for_each(|action| _ = action.requires("port").get("port").port_or_name());
    for header in holder.get("httpGet.httpHeaders").items() {
        header.get("name").required().format(|name| is_match!(name, "^[-A-Za-z0-9]+$"), "letters, digits and hyphens");
    }
}
