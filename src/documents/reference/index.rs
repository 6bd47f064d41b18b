//! Each version of each kind, with what discovery says of it and whether it is deprecated.

use serde_json::{Value, json};

use crate::documents::filter::Filter;
use crate::documents::kinds::Kind;
use crate::model::api_set::ApiSet;
use crate::model::discovery::{ApiResource, api_version, version_rank};
use crate::model::embedded::KCP_APIS;
use crate::openapi::json::{Object, object};

/// Lists each version of each kind, sorted by group and kind, with the preferred version first.
pub fn index(set: &ApiSet, filter: &Filter) -> Object {
    let mut kinds = filter.select(set).unwrap_or_default();
    kinds.sort_by_cached_key(|kind| (kind.group_name(), kind.name, version_rank(kind.version)));
    object! {"kinds": Vec::from_iter(kinds.iter().filter_map(|kind| entry(set, kind)))}
}

/// Whether the kind belongs to neither Kubernetes nor kcp.
pub fn is_user_defined(kind: &Kind) -> bool {
    kind.custom.is_some() && !KCP_APIS.iter().any(|api| api.group == kind.group)
}

fn entry(set: &ApiSet, kind: &Kind) -> Option<Value> {
    let resources = resources(set, kind);
    let resource = resources.iter().find(|resource| resource.subresource().is_none())?;
    let subresource = |resource: &ApiResource| {
        let own = if resource.version.is_empty() { None } else { Some((&*resource.group, &*resource.version)) };
        let (group, version) = own.unwrap_or((kind.group, kind.version));
        Some(json!({
            "name": resource.subresource()?,
            "apiVersion": api_version(group, version),
            "kind": resource.kind,
            "verbs": resource.verbs,
        }))
    };
    let details = kind.custom_version().and_then(|(api, version)| api.version_details(version));
    let deprecated = details.filter(|details| details.is_deprecated);
    Some(json!({
        "group": kind.group_name(),
        "version": kind.version,
        "apiVersion": api_version(kind.group, kind.version),
        "name": kind.name,
        "plural": kind.plural,
        "shortNames": resource.short_names,
        "categories": resource.categories,
        "isNamespaced": resource.namespaced,
        "isCustom": kind.custom.is_some(),
        "isOwn": is_user_defined(kind),
        "verbs": resource.verbs,
        "subresources": Vec::from_iter(resources.iter().filter_map(subresource)),
        "deprecation": deprecated.map(|details| details.deprecation_warning.as_str().unwrap_or_default()),
    }))
}

/// Returns the kind's resource and its subresources.
fn resources(set: &ApiSet, kind: &Kind) -> Vec<ApiResource> {
    if let Some((api, version)) = kind.custom_version() {
        return api.resources(version);
    }
    let versions = set.builtins().group(kind.group).into_iter().flat_map(|group| &group.versions);
    let of_version = versions.filter(|known| known.version == kind.version).flat_map(|known| &known.resources);
    of_version.filter(|resource| resource.plural() == kind.plural).cloned().collect()
}
