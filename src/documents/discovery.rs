//! Discovery documents, legacy and aggregated.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Value, json};

use crate::model::api_set::ApiSet;
use crate::model::discovery::{ApiResource, Group, GroupVersion, api_version, version_rank};
use crate::openapi::json::{Object, ObjectExt, object};
use crate::openapi::schema::gvk;

/// Returns the groups that `wanted` accepts, in aggregated discovery's order: built-in ones, then others by name.
fn groups(set: &ApiSet, wanted: impl Fn(&str) -> bool) -> Vec<Group> {
    let mut groups: Vec<Group> = set.builtins().groups.iter().filter(|group| wanted(&group.name)).cloned().collect();
    for version in groups.iter_mut().filter(|group| group.name.is_empty()).flat_map(|core| &mut core.versions) {
        version.resources.retain(|resource| !set.replacements().any(|api| api.is("", resource.plural())));
    }
    for (name, versions) in custom_resources(set, wanted) {
        // Only a built-in group can be in the list already.
        let position = set.builtins().group(name).and_then(|_| groups.iter().position(|group| group.name == name));
        let position = position.unwrap_or_else(|| {
            groups.push(Group { name: name.to_owned(), versions: Vec::new(), follows_custom: false });
            groups.len() - 1
        });
        add_versions(&mut groups[position], versions);
    }
    groups.sort_by_key(|group| group.follows_custom);
    groups
}

type ResourcesByVersion<'a> = BTreeMap<&'a str, Vec<ApiResource>>;

/// Returns the custom resources by group and version.
fn custom_resources(set: &ApiSet, wanted: impl Fn(&str) -> bool) -> BTreeMap<&str, ResourcesByVersion<'_>> {
    let mut groups: BTreeMap<&str, ResourcesByVersion> = BTreeMap::new();
    for api in set.apis().filter(|api| wanted(&api.group)) {
        for version in &api.versions {
            groups.entry(&api.group).or_default().entry(&version.name).or_default().extend(api.resources(version));
        }
    }
    groups
}

fn add_versions(group: &mut Group, mut custom: ResourcesByVersion) {
    let by_plural = |resources: &mut Vec<ApiResource>| resources.sort_by(|a, b| a.plural().cmp(b.plural()));
    for built_in in &mut group.versions {
        if let Some(more) = custom.remove(built_in.version.as_str()) {
            built_in.resources.extend(more);
            by_plural(&mut built_in.resources);
        }
    }
    for (version, mut resources) in custom {
        by_plural(&mut resources);
        group.versions.push(GroupVersion { version: version.to_owned(), resources, stale: false });
    }
    group.versions.sort_by_cached_key(|version| version_rank(&version.version));
}

pub fn core_versions(set: &ApiSet) -> Object {
    let core = groups(set, str::is_empty);
    let versions: Vec<_> = core.iter().flat_map(|group| &group.versions).map(|version| &version.version).collect();
    object! {"kind": "APIVersions", "versions": versions, "serverAddressByClientCIDRs": []}
}

pub fn group_list(set: &ApiSet) -> Object {
    let mut groups = groups(set, |name| !name.is_empty());
    // Unlike aggregated discovery, the legacy list sorts custom groups by preferred version before name.
    groups.sort_by_cached_key(|group| {
        let is_custom = set.builtins().group(&group.name).is_none();
        let preferred = group.versions.first().filter(|_| is_custom);
        (group.follows_custom, preferred.map(|preferred| format!("{}.{}", preferred.version, group.name)))
    });
    object! {"kind": "APIGroupList", "apiVersion": "v1", "groups": groups.iter().map(legacy_group).collect::<Vec<_>>()}
}

pub fn group(set: &ApiSet, name: &str) -> Object {
    let mut document = object! {"kind": "APIGroup", "apiVersion": "v1"};
    document.extend(groups(set, |group| group == name).iter().flat_map(legacy_group));
    document
}

fn legacy_group(group: &Group) -> Object {
    let entry = |known: &GroupVersion| json!({"groupVersion": api_version(&group.name, &known.version), "version": known.version});
    let versions: Vec<Value> = group.versions.iter().map(entry).collect();
    object! {"name": group.name, "preferredVersion": versions.first(), "versions": versions}
}

pub fn resource_list(set: &ApiSet, group: &str, version: &str) -> Object {
    let versions = groups(set, |name| name == group).into_iter().flat_map(|group| group.versions);
    let resources: Vec<ApiResource> =
        versions.filter(|known| known.version == version).flat_map(|known| known.resources).collect();
    let mut document =
        object! {"kind": "APIResourceList", "groupVersion": api_version(group, version), "resources": resources};
    if !group.is_empty() {
        document.set("apiVersion", "v1");
    }
    document
}

pub fn aggregated(set: &ApiSet, core: bool) -> Object {
    let custom: HashSet<(&str, &str)> = set.apis().map(|api| (api.group.as_str(), api.names.plural.as_str())).collect();
    let item = |group: &Group| {
        let version = |version: &GroupVersion| {
            let resources = aggregated_resources(&custom, &group.name, version);
            json!({"version": version.version, "resources": resources, "freshness": if version.stale { "Stale" } else { "Current" }})
        };
        let metadata = if core { json!({}) } else { json!({"name": group.name}) };
        json!({"metadata": metadata, "versions": group.versions.iter().map(version).collect::<Vec<_>>()})
    };
    let items: Vec<Value> = groups(set, |name| name.is_empty() == core).iter().map(item).collect();
    object! {"kind": "APIGroupDiscoveryList", "apiVersion": "apidiscovery.k8s.io/v2", "metadata": {}, "items": items}
}

/// `custom` has the group and plural of each custom resource.
fn aggregated_resources(custom: &HashSet<(&str, &str)>, group: &str, version: &GroupVersion) -> Vec<Object> {
    let mut parents: Vec<Cow<ApiResource>> = Vec::new();
    let mut children: HashMap<&str, Vec<&ApiResource>> = HashMap::new();
    let mut subresources: Vec<&ApiResource> = Vec::new();
    for resource in &version.resources {
        if resource.subresource().is_some() {
            subresources.push(resource);
        } else {
            parents.push(Cow::Borrowed(resource));
            children.insert(&resource.name, Vec::new());
        }
    }
    for subresource in subresources {
        // Metrics servers list `pods/<metric>` but not `pods`. Kubernetes makes up the missing parent.
        let add_parent = || {
            let name = subresource.plural().to_owned();
            let parent = ApiResource { name, namespaced: subresource.namespaced, ..ApiResource::default() };
            parents.push(Cow::Owned(parent));
            Vec::new()
        };
        children.entry(subresource.plural()).or_insert_with(add_parent).push(subresource);
    }
    let entry = |parent: &Cow<ApiResource>| {
        let subresources = children.get(parent.name.as_str()).map(Vec::as_slice).unwrap_or_default();
        aggregated_resource(custom.contains(&(group, &parent.name)), group, &version.version, parent, subresources)
    };
    parents.iter().map(entry).collect()
}

fn aggregated_resource(
    is_custom: bool,
    group: &str,
    version: &str,
    resource: &ApiResource,
    subresources: &[&ApiResource],
) -> Object {
    // For built-in resources, Kubernetes omits the group and version if they are those of the list.
    let response_kind = |entry: &ApiResource| {
        if is_custom && entry.version.is_empty() {
            gvk(group, version, &entry.kind)
        } else {
            gvk(&entry.group, &entry.version, &entry.kind)
        }
    };
    let subresource = |entry: &&ApiResource| json!({"subresource": entry.subresource(), "responseKind": response_kind(entry), "verbs": entry.verbs});
    let mut entry = object! {
        "resource": resource.name,
        "responseKind": response_kind(resource),
        "scope": if resource.namespaced { "Namespaced" } else { "Cluster" },
        "singularResource": resource.singular_name,
        "verbs": resource.verbs,
        "shortNames": resource.short_names,
        "categories": resource.categories,
        "subresources": subresources.iter().map(subresource).collect::<Vec<_>>(),
    };
    entry.retain(|_, value| value.as_array().is_none_or(|list| !list.is_empty()));
    // Go writes an empty list of verbs as null.
    entry.entry("verbs").or_insert(Value::Null);
    entry
}
