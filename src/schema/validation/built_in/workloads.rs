//! The kinds that keep pods running.

use serde::Deserialize;

use super::field::Field;
use super::{pods, volumes};
use crate::model::selector::{Labels, Selector};

pub fn deployment(deployment: Field) {
    replica_set(deployment);
    let spec = deployment.get("spec");
    spec.get("revisionHistoryLimit").at_least(0);
    let (deadline, ready) =
        (spec.get("progressDeadlineSeconds"), spec.get("minReadySeconds").integer().unwrap_or_default());
    deadline.require(
        deadline.integer().is_none_or(|seconds| seconds > ready),
        format_args!("must be above minReadySeconds, which is {ready}"),
    );
    let rolling = spec
        .get("strategy.rollingUpdate")
        .forbidden_if(spec.get("strategy.type").is("Recreate"), "with the type Recreate");
    rolling.get("maxUnavailable").count_or_percentage_up_to_100();
    rolling.get("maxSurge").count_or_percentage();
    let can_progress = rolling.all("maxUnavailable maxSurge").any(|max| max.number_or_percentage() != Some(0));
    rolling.get("maxUnavailable").require(can_progress, "cannot be 0 if maxSurge is 0");
}

pub fn replica_set(set: Field) {
    let spec = set.get("spec");
    pods::template(spec.get("template"));
    selected_pods(spec);
}

pub fn replication_controller(controller: Field) {
    let spec = controller.get("spec");
    let selector = spec.get("selector");
    selector.require(selector.count() > 0, "is required, unless the template has labels");
    let labels = spec.get("template").required().if_set(pods::template).get("metadata.labels");
    let is_selected = selector.entries().all(|(key, value)| labels.key(key).value == value.value);
    labels.require(is_selected, "do not match the selector");
    running_pods(spec);
}

pub fn daemon_set(set: Field) {
    replica_set(set);
    let spec = set.get("spec");
    spec.get("revisionHistoryLimit").at_least(0);
    let is_rolling = !spec.get("updateStrategy.type").is("OnDelete");
    spec.get("updateStrategy.rollingUpdate").only_if(is_rolling).if_set(|rolling| {
        let limits = rolling.all("maxUnavailable maxSurge").map(Field::count_or_percentage_up_to_100);
        let in_use = limits.filter(|max| max.number_or_percentage() != Some(0)).count();
        rolling.require(
            in_use == 1,
            "one of maxUnavailable and maxSurge must be 0, and the other not. They default to 1 and 0",
        );
    });
}

pub fn stateful_set(set: Field) {
    let spec = set.get("spec");
    let claims = spec.get("volumeClaimTemplates");
    // The server has checked these parts only since 1.34, and lets an older object keep them.
    if set.since(34) && set.is_create() {
        claims.each(|claim| volumes::claim_spec(claim.get("spec")));
    }
    spec.get("serviceName").only_if(set.is_create()).nonzero().dns_label();
    if set.since(34) {
        let names = claims.items().map(|claim| claim.get("metadata.name").required().dns_label().text());
        pods::template_with_claims(spec.get("template"), &Vec::from_iter(names));
    }
    spec.get("template.metadata").template_metadata();
    selected_pods(spec);
    spec.get("ordinals.start").at_least(0);
    let strategy = spec.get("updateStrategy");
    let rolling =
        strategy.get("rollingUpdate").forbidden_if(strategy.get("type").is("OnDelete"), "with the type OnDelete");
    rolling.get("partition").at_least(0);
    let unavailable = rolling.get("maxUnavailable").only_if(set.since(37)).count_or_percentage_up_to_100();
    unavailable.require(unavailable.number_or_percentage() != Some(0), "cannot be 0");
    for policy in spec.get("persistentVolumeClaimRetentionPolicy").all("whenDeleted whenScaled") {
        policy.nonzero().one_of("Delete Retain");
    }
}

pub fn controller_revision(revision: Field) {
    revision.get("revision").at_least(0);
    let data = revision.get("data").required();
    data.require(data.value.is_object(), "must be an object");
}

fn selected_pods(spec: Field) {
    let selector = spec.get("selector").required().selector();
    let has_terms = selector.all("matchLabels matchExpressions").any(|terms| terms.count() > 0);
    selector.require(has_terms, "must have matchLabels or matchExpressions");
    selects_template(spec);
    running_pods(spec);
}

pub fn selects_template(spec: Field) {
    let labels = spec.get("template.metadata.labels");
    let given = Option::<Labels>::deserialize(labels.value).map(Option::unwrap_or_default);
    if let (Ok(selector), Ok(given)) = (Selector::deserialize(spec.get("selector").value), given) {
        labels.require(selector.matches(&given), "do not match the selector");
    }
}

fn running_pods(spec: Field) {
    spec.all("replicas minReadySeconds").for_each(|number| _ = number.at_least(0));
    spec.get("template.spec.restartPolicy").one_of("Always");
    spec.get("template.spec.activeDeadlineSeconds").forbidden_if(true, "for pods that are to keep running");
}
