//! HorizontalPodAutoscalers, in both versions.

use super::field::Field;
use super::resources::{CONTAINER_RESOURCE, is_container_resource};

/// Each type of metric, and its field.
const SOURCES: [(&str, &str); 5] = [
    ("ContainerResource", "containerResource"),
    ("External", "external"),
    ("Object", "object"),
    ("Pods", "pods"),
    ("Resource", "resource"),
];

pub fn autoscaler(autoscaler: Field) {
    let spec = autoscaler.get("spec");
    // Scaling to zero needs a feature gate, and a metric that does not come from the pods. v1 keeps such metrics in an annotation.
    let has_outside_metric = spec.get("metrics").items().any(|metric| metric.get("type").is("External Object"))
        || autoscaler.get("metadata.annotations").key("autoscaling.alpha.kubernetes.io/metrics").is_set();
    let min = spec.get("minReplicas").at_least(if has_outside_metric { 0 } else { 1 });
    spec.get("maxReplicas").required().at_least(min.integer().unwrap_or(1).max(1));
    spec.get("scaleTargetRef").required().if_set(reference).only_if(spec.is_create()).if_set(target_version);
    spec.get("targetCPUUtilizationPercentage").at_least(1);
    spec.get("metrics").each(metric);
    for rules in spec.all("behavior.scaleUp behavior.scaleDown") {
        rules.get("stabilizationWindowSeconds").within(0..=3600);
        rules.get("selectPolicy").one_of("Disabled Max Min");
        rules.get("tolerance").only_if(rules.since(35)).nonnegative_quantity();
        for policy in rules.get("policies").not_empty().items() {
            policy.get("type").required().one_of("Percent Pods");
            policy.get("value").required().at_least(1);
            policy.get("periodSeconds").required().within(1..=1800);
        }
    }
}

/// An update is checked for this only if it changes the target.
pub fn target_version(target: Field) {
    let version = target.get("apiVersion");
    let has_group = version.text().split_once('/').is_some_and(|(group, _)| !group.is_empty());
    let is_valid = has_group || !target.since(34) || target.get("kind").is("ReplicationController");
    version.require(is_valid, "must have the target's group, as in apps/v1");
}

fn reference(reference: Field) {
    reference.all("kind name").for_each(|name| _ = name.required().path_segment());
    let version = reference.get("apiVersion").only_if(reference.since(34) && reference.is_create());
    version.format(|version| version.matches('/').count() < 2, "a group and a version");
}

fn metric(metric: Field) {
    let kind = metric.get("type").required().one_of("ContainerResource External Object Pods Resource");
    if !SOURCES.iter().any(|(name, _)| kind.is(name)) {
        return;
    }
    for (name, field) in SOURCES {
        metric
            .get(field)
            .required_only_if(kind.is(name), &format!("with the type {name}"))
            .if_set(|it| source(name, it));
    }
}

fn source(kind: &str, source: Field) {
    let target = source.get("target").required();
    target.requires("type").get("type").one_of("AverageValue Utilization Value");
    target.all("value averageValue").for_each(|amount| _ = amount.positive_quantity());
    target.get("averageUtilization").at_least(1);
    if kind.ends_with("Resource") {
        source.requires("name");
        target.exactly_one_of("averageUtilization averageValue");
    } else {
        source.get("metric.name").required().path_segment();
    }
    match kind {
        "ContainerResource" => {
            source.get("name").format(is_container_resource, CONTAINER_RESOURCE);
            source.get("container").required().dns_label();
        }
        "External" => _ = target.exactly_one_of("averageValue value"),
        "Object" => {
            reference(source.get("describedObject"));
            target.needs_any_of("averageValue value");
        }
        "Pods" => _ = target.requires("averageValue"),
        _ => {}
    }
}
