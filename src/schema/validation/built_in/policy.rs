//! Disruption budgets, quotas, limit ranges and priorities.

use std::collections::BTreeSet;

use super::field::Field;
use super::resources;

pub fn disruption_budget(budget: Field) {
    let spec = budget.get("spec").at_most_one_of("minAvailable maxUnavailable");
    spec.all("minAvailable maxUnavailable").for_each(|limit| _ = limit.count_or_percentage_up_to_100());
    spec.get("selector").selector();
    spec.get("unhealthyPodEvictionPolicy").not_empty();
}

pub fn resource_quota(quota: Field) {
    let spec = quota.get("spec");
    let hard =
        spec.get("hard").keys(resources::is_quota_resource, "a resource such as requests.cpu or pods, or have a `/`");
    resources::amounts(hard);
    let expressions = spec.get("scopeSelector.matchExpressions");
    for expression in expressions.items() {
        let takes_values =
            expression.requires("scopeName operator").get("scopeName").is("PriorityClass VolumeAttributesClass");
        expression.get("operator").only_if(!takes_values).one_of("Exists");
        expression.operands();
    }
    scopes(spec.get("scopes").items(), hard);
    scopes(expressions.items().map(|expression| expression.get("scopeName")), hard);
}

fn scopes<'a>(scopes: impl Iterator<Item = Field<'a>>, hard: Field) {
    let mut seen = BTreeSet::new();
    // There are seven scopes, and the limit keeps the work linear.
    for scope in scopes.take(16) {
        let name = scope.required().text();
        let opposite = name.strip_prefix("Not").map_or(format!("Not{name}"), str::to_owned);
        scope.require(!seen.contains(opposite.as_str()), format_args!("cannot be combined with {opposite}"));
        seen.insert(name);
        let allowed = match name {
            "BestEffort" => "pods",
            "VolumeAttributesClass" => "persistentvolumeclaims requests.storage",
            _ => "pods cpu memory limits.cpu limits.memory requests.cpu requests.memory",
        };
        for (resource, _) in hard.entries().filter(|(resource, _)| resources::is_standard_in_quota(resource)) {
            scope.require(allowed.split(' ').any(|it| it == resource), format_args!("does not apply to {resource}"));
        }
    }
}

pub fn limit_range(range: Field) {
    for limit in range.get("spec.limits").unique_by("type").items() {
        let kind = limit.get("type").required().qualified_name();
        kind.only_if(!kind.text().contains('/')).one_of("Container PersistentVolumeClaim Pod");
        for list in limit.all("min max default defaultRequest maxLimitRequestRatio") {
            if kind.is("Container Pod") {
                list.keys(resources::is_container_resource, resources::CONTAINER_RESOURCE);
            } else {
                list.keys(|name| name == "storage" || resources::is_quota_resource(name), "a resource such as storage");
            }
        }
        for defaults in limit.all("default defaultRequest").filter(|defaults| defaults.count() > 0) {
            defaults.forbidden_if(kind.is("Pod"), "for the type Pod");
        }
        let has_storage = limit.all("min.storage max.storage").any(Field::is_set);
        limit.require(has_storage || !kind.is("PersistentVolumeClaim"), "must have a min or a max of storage");
        limit_amounts(limit);
    }
}

fn limit_amounts(limit: Field) {
    const RISING: [&str; 4] = ["min", "defaultRequest", "default", "max"];
    for (position, lower) in RISING.into_iter().enumerate() {
        for (name, amount) in limit.get(lower).entries() {
            for upper in &RISING[position + 1..] {
                let most = limit.get(upper).key(name).millis();
                amount.require(most.is_none() || amount.millis() <= most, format_args!("must be at most the {upper}"));
            }
        }
    }
    for (name, request) in limit.get("defaultRequest").entries().filter(|(name, _)| !resources::can_overcommit(name)) {
        let default = limit.get("default").key(name).millis();
        request.require(default.is_none() || request.millis() == default, "must equal the default, for this resource");
    }
    for (name, field) in limit.get("maxLimitRequestRatio").entries() {
        let Some(ratio) = field.millis().map(|millis| millis as f64 / 1000.0) else { continue };
        let [min, max] = ["min", "max"].map(|bound| limit.get(bound).key(name).millis());
        let is_too_large = min.zip(max).is_some_and(|(min, max)| ratio > max as f64 / min as f64);
        field.require(ratio >= 1.0 && !is_too_large, "must be from 1 to the max divided by the min");
    }
}

pub fn priority_class(class: Field) {
    let name = class.get("metadata.name");
    class.get("preemptionPolicy").not_empty();
    if !name.is("system-node-critical system-cluster-critical") {
        name.require(!name.text().starts_with("system-"), "cannot start with `system-`");
        class.get("value").at_most(1_000_000_000);
    }
}
