//! The names and amounts of resources such as `cpu`, in containers, quotas and limit ranges.

use std::collections::HashSet;

use serde_json::Value;

use super::field::Field;
use crate::gocompat::go;
use crate::gocompat::names::NameRule;

pub const OF_CONTAINERS: &str = "cpu memory ephemeral-storage";
const OBJECT_COUNTS: &str = "pods resourcequotas services replicationcontrollers secrets configmaps \
    persistentvolumeclaims services.nodeports services.loadbalancers";
const HUGE_PAGES: &str = "hugepages-";

fn is_listed(name: &str, names: &str) -> bool {
    names.split_whitespace().any(|listed| listed == name)
}

fn is_native(name: &str) -> bool {
    !name.contains('/') || name.contains("kubernetes.io/")
}

/// Such as `nvidia.com/gpu`.
fn is_extended(name: &str) -> bool {
    !is_native(name) && !name.starts_with("requests.") && NameRule::Qualified.accepts(&format!("requests.{name}"))
}

/// Whether a request may be below its limit.
pub fn can_overcommit(name: &str) -> bool {
    is_native(name) && !name.starts_with(HUGE_PAGES)
}

fn is_compute(name: &str) -> bool {
    is_listed(name, OF_CONTAINERS) || name.starts_with(HUGE_PAGES)
}

pub fn is_standard_in_quota(name: &str) -> bool {
    match name.split_once('.') {
        Some(("requests", rest)) => is_compute(rest) || rest == "storage",
        Some(("limits", rest)) => is_listed(rest, OF_CONTAINERS),
        _ => is_compute(name) || is_listed(name, OBJECT_COUNTS),
    }
}

pub const CONTAINER_RESOURCE: &str = "cpu, memory, ephemeral-storage, hugepages-<size> or a name with a domain";

pub fn is_container_resource(name: &str) -> bool {
    let is_known = if name.contains('/') { is_native(name) || is_extended(name) } else { is_compute(name) };
    is_known && NameRule::Qualified.accepts(name)
}

pub fn is_quota_resource(name: &str) -> bool {
    (name.contains('/') || is_standard_in_quota(name)) && NameRule::Qualified.accepts(name)
}

/// Checks each amount of a map of resources.
pub fn amounts(list: Field) {
    for (name, amount) in list.entries() {
        let is_whole = amount.millis().is_none_or(|millis| millis % 1000 == 0);
        let is_counted = is_listed(name, OBJECT_COUNTS) || is_extended(name);
        amount.nonnegative_quantity().require(is_whole || !is_counted, "must be a whole number");
    }
}

pub fn of_container(list: Field) {
    amounts(list.keys(is_container_resource, CONTAINER_RESOURCE));
    for (name, amount) in list.entries() {
        let Some(page) = name.strip_prefix(HUGE_PAGES) else { continue };
        let page = go::quantity_millis(&Value::from(page)).filter(|page| *page > 0 && page % 1000 == 0);
        let is_multiple = page.is_some_and(|page| amount.millis().is_none_or(|millis| millis % page == 0));
        amount.require(is_multiple, "must be a multiple of the page size in its name");
    }
}

/// `resources` of a container or a pod.
pub fn requirements(resources: Field) {
    let (limits, requests) = (resources.get("limits"), resources.get("requests"));
    of_container(limits);
    // A Pod's requests default to its limits, and one error for both is enough.
    let is_copy = requests.value == limits.value;
    of_container(requests.only_if(!is_copy));
    for (name, request) in requests.entries() {
        let limit = limits.key(name);
        let (Some(asked), Some(most)) = (request.millis(), limit.millis()) else {
            limit.required_if(!can_overcommit(name), "for this resource, if it has a request");
            continue;
        };
        request.require(asked == most || can_overcommit(name), "must equal the limit, for this resource");
        request.require(asked <= most, format_args!("must be at most the limit of {}", limit.value));
    }
    let names = || limits.entries().chain(requests.entries()).map(|(name, _)| name);
    let has_huge_pages = names().any(|name| name.starts_with(HUGE_PAGES));
    let has_compute = names().any(|name| is_listed(name, "cpu memory"));
    resources.require(has_compute || !has_huge_pages, "must have cpu or memory beside huge pages");
}

/// A container's `resources.claims`. `of_pod` has the names in the pod's `resourceClaims`.
pub fn claims(claims: Field, of_pod: &HashSet<&str>) {
    for claim in claims.unique_by("name request").items() {
        let name = claim.get("name").required();
        name.require(of_pod.contains(name.text()), "is not one of the pod's resourceClaims");
        claim.get("request").nonzero().dns_label();
    }
}

/// `resources` of a pod, which hold for its containers together.
pub fn of_pod(spec: Field) {
    let resources = spec.get("resources");
    resources.forbidden_if(spec.get("os.name").is("windows"), "for Windows");
    resources.get("claims").nonzero().forbidden_if(true, "for a whole pod");
    let is_allowed = |name: &str| is_listed(name, "cpu memory") || name.starts_with(HUGE_PAGES);
    resources.all("limits requests").for_each(|list| _ = list.keys(is_allowed, "cpu, memory or hugepages-<size>"));
    requirements(resources);
    // A pod has few valid names. The limit keeps the work linear if it has many others.
    for (name, request) in resources.get("requests").entries().take(8) {
        let asked = spec.get("containers").items().filter_map(|it| it.get("resources.requests").key(name).millis());
        let fits = request.millis().is_none_or(|own| own >= asked.fold(0, i128::saturating_add));
        request.require(fits, "must be at least the sum of the containers' requests");
    }
    for container in spec.get("containers").items() {
        for (name, limit) in container.get("resources.limits").entries() {
            let most = resources.get("limits").key(name).millis();
            limit.require(most.is_none() || limit.millis() <= most, "must be at most the pod's limit");
        }
    }
}

/// A `resourceFieldRef`, in a variable or a volume.
pub fn field_reference(reference: Field) {
    let resource = reference.get("resource").required();
    let name =
        resource.text().split_once('.').filter(|(list, _)| is_listed(list, "limits requests")).map(|(_, name)| name);
    resource.format(|_| name.is_some_and(is_compute), "`limits.` or `requests.`, and then a resource such as `cpu`");
    let divisor = reference.get("divisor");
    let units = if name == Some("cpu") { "1m 1" } else { "1 1k 1M 1G 1T 1P 1E 1Ki 1Mi 1Gi 1Ti 1Pi 1Ei" };
    let is_unit =
        |millis| millis == 0 || units.split(' ').any(|unit| go::quantity_millis(&unit.into()) == Some(millis));
    divisor.require(divisor.millis().is_none_or(is_unit), format_args!("must be one of {}", units.replace(' ', ", ")));
}
