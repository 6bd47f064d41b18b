//! Which v3 documents a workspace has, and which custom resources each holds.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::model::api::{Api, Version};
use crate::model::api_set::ApiSet;
use crate::openapi::names::group_version_path;

/// The keys of the v3 index.
pub fn v3_keys(set: &ApiSet) -> BTreeSet<String> {
    let mut keys: BTreeSet<String> = set.builtins().documents.keys().cloned().collect();
    for api in set.apis() {
        keys.extend(api.versions.iter().map(|version| group_version_path(&api.group, &version.name)));
    }
    keys
}

/// The custom resources in the v3 document `key`, by plural.
pub fn v3_members<'a>(set: &'a ApiSet, key: &str) -> Vec<(&'a Arc<Api>, &'a Version)> {
    let Some((group, version)) = group_version_of(key) else { return Vec::new() };
    let in_group = set.apis().filter(|api| api.group == group);
    let mut members: Vec<_> = in_group.filter_map(|api| Some((api, api.version(version)?))).collect();
    members.sort_unstable_by_key(|(api, _)| &api.names.plural);
    members
}

fn group_version_of(key: &str) -> Option<(&str, &str)> {
    if let Some(version) = key.strip_prefix("api/") {
        return Some(("", version));
    }
    key.strip_prefix("apis/")?.split_once('/').filter(|(group, _)| !group.is_empty())
}
