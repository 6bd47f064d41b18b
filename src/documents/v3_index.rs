//! Which v3 documents a workspace has, which custom resources each holds, and the digest of each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::api::{Api, Version};
use crate::model::api_set::ApiSet;
use crate::model::digest::Digest;
use crate::openapi::names::group_version_path;

/// One version of a custom resource.
#[derive(Clone)]
pub struct Member {
    pub api: Arc<Api>,
    pub position: usize,
}

impl Member {
    pub fn all_of(api: &Arc<Api>) -> impl Iterator<Item = Self> {
        (0..api.versions.len()).map(|position| Self { api: api.clone(), position })
    }

    pub fn version(&self) -> &Version {
        &self.api.versions[self.position]
    }

    pub fn is_deprecated(&self) -> bool {
        self.api.version_details(self.version()).is_some_and(|details| details.is_deprecated)
    }

    /// Covers the inputs of this version's unit in a bundle.
    pub fn digest(&self) -> Digest {
        let of_openapi = self.version().digest;
        if self.is_deprecated() { of_openapi.labelled(b"deprecated") } else { of_openapi }
    }
}

/// Returns the keys of the v3 index.
pub fn v3_keys(set: &ApiSet) -> BTreeSet<String> {
    v3_digests(set).into_keys().collect()
}

/// Returns [`v3_digest`] for each key of the index.
pub fn v3_digests(set: &ApiSet) -> BTreeMap<String, Digest> {
    let mut by_key: BTreeMap<String, Vec<Member>> =
        set.builtins().documents.keys().map(|key| (key.clone(), Vec::new())).collect();
    for member in set.apis().flat_map(Member::all_of) {
        by_key.entry(group_version_path(&member.api.group, &member.version().name)).or_default().push(member);
    }
    for api in set.apis() {
        by_key.entry(format!("apis/{}", api.group)).or_default();
    }
    let with_digest = |(key, members): (String, Vec<Member>)| {
        let digest = digest_with(set, &key, &by_plural(members))?;
        Some((key, digest))
    };
    by_key.into_iter().filter_map(with_digest).collect()
}

/// Returns the digest of the inputs of the v3 document `key`, if it exists.
pub fn v3_digest(set: &ApiSet, key: &str) -> Option<Digest> {
    digest_with(set, key, &v3_members(set, key))
}

fn digest_with(set: &ApiSet, key: &str, members: &[Member]) -> Option<Digest> {
    let mut parts = Vec::new();
    if let Some(built_in) = set.builtins().documents.get(key) {
        parts.push(built_in.digest);
    }
    if !members.is_empty() {
        parts.push(set.builtins().common_digest);
    }
    if parts.is_empty() {
        return custom_group(set, key).map(|_| set.builtins().digest.labelled(key.as_bytes()));
    }
    if key == "api/v1" {
        parts.extend(set.replacements().map(|api| api.digest));
    }
    parts.extend(members.iter().map(|member| member.version().digest));
    Some(Digest::combine(parts))
}

/// The group, if `key` is `apis/<group>` and the set has a document for that custom group.
pub fn custom_group<'a>(set: &ApiSet, key: &'a str) -> Option<&'a str> {
    let group = key.strip_prefix("apis/").filter(|group| set.builtins().has_group_documents && !group.is_empty())?;
    set.apis().any(|api| api.group == group && !api.versions.is_empty()).then_some(group)
}

/// Returns the custom resources in the v3 document `key`, sorted by plural.
pub fn v3_members(set: &ApiSet, key: &str) -> Vec<Member> {
    let Some((group, version)) = group_version_of(key) else { return Vec::new() };
    let member = |api: &Arc<Api>| Member::all_of(api).find(|member| member.version().name == version);
    by_plural(set.apis().filter(|api| api.group == group).filter_map(member).collect())
}

fn by_plural(mut members: Vec<Member>) -> Vec<Member> {
    members.sort_unstable_by(|a, b| a.api.names.plural.cmp(&b.api.names.plural));
    members
}

fn group_version_of(key: &str) -> Option<(&str, &str)> {
    if let Some(version) = key.strip_prefix("api/") {
        return Some(("", version));
    }
    key.strip_prefix("apis/")?.split_once('/').filter(|(group, _)| !group.is_empty())
}
