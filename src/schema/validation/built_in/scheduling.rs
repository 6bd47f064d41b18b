//! Where a pod may run: selectors, affinities, tolerations and spread constraints.

use std::collections::HashSet;

use super::field::Field;
use crate::gocompat::names::NameRule;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub fn of_pod(spec: Field) {
    spec.get("nodeSelector").labels();
    spec.get("tolerations").each(toleration);
    spec.get("topologySpreadConstraints").unique_by("topologyKey whenUnsatisfiable").each(spread);
    spec.get("schedulingGates").unique_by("name").each(|gate| gate.get("name").required().qualified_name());
    let nodes = spec.get("affinity.nodeAffinity");
    nodes.get(REQUIRED).if_set(node_selector);
    nodes.get(PREFERRED).each(|preferred| node_term(weighted(preferred).get("preference")));
    for pods in spec.all("affinity.podAffinity affinity.podAntiAffinity") {
        pods.get(REQUIRED).each(pod_term);
        pods.get(PREFERRED).each(|preferred| pod_term(weighted(preferred).get("podAffinityTerm")));
    }
}

fn weighted(term: Field) -> Field {
    term.get("weight").required().within(1..=100);
    term
}

pub fn node_selector(selector: Field) {
    for term in selector.get("nodeSelectorTerms").required().each(node_term).items() {
        // The values of a preferred term are not checked.
        for expression in term.get("matchExpressions").only_if(term.is_create()).items() {
            expression.get("values").each(|value| value.name(NameRule::LabelValue));
        }
    }
}

fn node_term(term: Field) {
    for expression in term.get("matchExpressions").items() {
        expression.requires("key operator").get("key").qualified_name();
        let values = expression.operands();
        values.require(
            values.count() == 1 || !expression.get("operator").is("Gt Lt"),
            "must have one item with this operator",
        );
    }
    for expression in term.get("matchFields").items() {
        expression.get("key").required().one_of("metadata.name");
        expression.get("operator").required().one_of("In NotIn");
        expression.get("values").required().max_count(1).each(Field::subdomain);
    }
}

fn pod_term(term: Field) {
    term.all("labelSelector namespaceSelector").for_each(|selector| _ = selector.selector());
    term.get("namespaces").each(Field::dns_label);
    term.get("topologyKey").required().qualified_name();
    label_keys(term);
}

fn label_keys(holder: Field) {
    for keys in holder.all("matchLabelKeys mismatchLabelKeys") {
        keys.nonzero()
            .each(Field::qualified_name)
            .forbidden_if(!holder.get("labelSelector").is_set(), "without labelSelector");
    }
    let mismatched: HashSet<&str> = holder.get("mismatchLabelKeys").items().map(Field::text).collect();
    holder
        .get("matchLabelKeys")
        .each(|key| key.require(!mismatched.contains(key.text()), "is also in mismatchLabelKeys"));
}

fn spread(constraint: Field) {
    constraint.requires("maxSkew topologyKey whenUnsatisfiable").get("maxSkew").at_least(1);
    let is_soft = constraint.get("whenUnsatisfiable").is("ScheduleAnyway");
    constraint.get("minDomains").at_least(1).forbidden_if(is_soft, "with ScheduleAnyway");
    constraint.all("nodeAffinityPolicy nodeTaintsPolicy").for_each(|policy| _ = policy.not_empty());
    constraint.get("labelSelector").selector();
    label_keys(constraint);
}

pub fn toleration(toleration: Field) {
    let (operator, value) = (toleration.get("operator"), toleration.get("value").nonzero());
    let key = toleration.get("key").nonzero().qualified_name();
    operator.require(key.is_set() || operator.is("Exists"), "must be Exists if there is no key");
    value
        .forbidden_if(operator.is("Exists"), "with the operator Exists")
        .only_if(!operator.is("Gt Lt"))
        .name(NameRule::LabelValue);
    toleration
        .get("tolerationSeconds")
        .forbidden_if(!toleration.get("effect").is("NoExecute"), "unless the effect is NoExecute");
}
