//! Sorts each group version's resources into custom and built-in ones, and assembles a server's built-ins from those.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;
use serde::Deserialize;
use serde_json::Value;

use super::v3_documents::V3Content;
use crate::model::api::{Api, Verbs};
use crate::model::builtins::{Builtins, Published};
use crate::model::digest::Digest;
use crate::model::discovery::{ApiResource, Group, GroupVersion, names_of};
use crate::model::embedded::BUILTINS;
use crate::net::fetch::Failure;
use crate::openapi::json::{self, Object, ObjectExt, text};
use crate::openapi::names::group_version_path;
use crate::util::budget::Owner;
use crate::util::build_pool::BuildPool;
use crate::util::weak_map::WeakMap;

#[derive(Default)]
pub struct BuiltinParts {
    version: Value,
    groups: Vec<Group>,
    pub documents: BTreeMap<String, Published>,
}

impl BuiltinParts {
    pub fn new(version: Value) -> Self {
        Self { version, ..Self::default() }
    }

    /// Call this in the server's order. `follows_custom` counts only for a group's first version.
    pub fn add_version(&mut self, group: &str, version: GroupVersion, follows_custom: bool) {
        match self.groups.last_mut() {
            Some(last) if last.name == group => last.versions.push(version),
            _ => self.groups.push(Group { name: group.to_owned(), versions: vec![version], follows_custom }),
        }
    }

    pub fn digest(&self) -> Digest {
        let documents: Vec<_> = self.documents.iter().map(|(key, document)| (key, document.digest)).collect();
        Digest::of(&(&self.version, &self.groups, documents))
    }

    /// Adds embedded documents for those that kcp leaves out.
    fn into_builtins(mut self) -> Builtins {
        let keys_of = |group: &Group| {
            let versions = group.versions.iter().map(|version| group_version_path(&group.name, &version.version));
            versions.chain([format!("apis/{}", group.name)]).collect::<Vec<_>>()
        };
        let missing = self.groups.iter().flat_map(keys_of).filter(|key| !self.documents.contains_key(key));
        let borrowed: Vec<_> = missing.filter_map(|key| BUILTINS.documents.get_key_value(&key)).collect();
        if !borrowed.is_empty() {
            // The server's own shared types, such as ObjectMeta, replace the embedded ones, so there is one of each.
            let own = Builtins::merged(&self.documents).schemas;
            for (key, document) in borrowed {
                let (mut spec, rest) = document.parse();
                spec.schemas.extend(own.clone());
                spec.prune();
                self.documents.insert(key.clone(), Published::new(json::to_vec(&spec.into_document(rest))));
            }
        }
        self.documents.values_mut().for_each(add_missing_version);
        Builtins::new(self.version, self.groups, self.documents, &BUILTINS.common)
    }
}

/// OpenAPI requires `info.version`, and the documents of kcp's virtual workspaces lack it.
fn add_missing_version(document: &mut Published) {
    #[derive(Deserialize)]
    struct Head {
        info: Object,
    }
    if serde_json::from_slice(&document.json).is_ok_and(|head: Head| text(head.info.at("version")).is_empty()) {
        let (spec, mut rest) = document.parse();
        rest["info"]["version"] = "unversioned".into();
        *document = Published::new(json::to_vec(&spec.into_document(rest)));
    }
}

/// Builds equal built-ins once, for all workspaces or clusters that have them.
pub struct BuiltinsCache {
    in_use: WeakMap<Digest, Builtins>,
    /// Merges concurrent builds, and keeps the result for a while after its last workspace has gone.
    recent: Cache<Digest, Arc<Builtins>>,
    build_pool: Arc<BuildPool>,
}

impl BuiltinsCache {
    /// With `max_bytes` of 0, built-ins are kept only while they are in use.
    pub fn new(max_bytes: u64, build_pool: Arc<BuildPool>) -> Self {
        let recent = Cache::builder()
            .max_capacity(max_bytes)
            .weigher(|_, builtins: &Arc<Builtins>| (builtins.size() + (1 << 20)).try_into().unwrap_or(u32::MAX))
            .time_to_idle(Duration::from_secs(3600))
            .build();
        Self { in_use: WeakMap::default(), recent, build_pool }
    }

    pub async fn get_or_build(&self, parts: BuiltinParts, owner: Owner) -> Result<Arc<Builtins>, Failure> {
        let digest = parts.digest();
        if let Some(in_use) = self.in_use.get(&digest) {
            return Ok(in_use);
        }
        let build = self.build_pool.run(owner, || Arc::new(parts.into_builtins()));
        let built = self.recent.try_get_with(digest, build).await.map_err(Failure::other)?;
        Ok(self.in_use.get_or_insert_with(digest, || built))
    }
}

#[derive(Default)]
pub struct DiscoveredVersion {
    pub(super) group: String,
    /// Its key in the v3 index, such as `apis/apps/v1`.
    pub(super) key: String,
    pub(super) built_in: Option<GroupVersion>,
    /// The v3 document of its built-in resources.
    pub(super) published: Option<Published>,
    /// Its custom resources.
    pub(super) apis: Vec<Arc<Api>>,
    /// Discovery lists a custom resource that the v3 document lacks.
    pub(super) index_lags: bool,
    /// Its document's hash, if its discovery changes only when that does. This holds for built-in groups.
    pub(super) fixed_by_hash: Option<String>,
}

/// Kubernetes lists the verbs of a custom resource in an order that no other has.
fn is_custom(resource: &ApiResource) -> bool {
    resource.verbs == Verbs::All.names()
}

/// A CRD that is being deleted lists its verbs in sorted order, as built-in and aggregated resources also do.
pub fn may_be_custom(resource: &ApiResource) -> bool {
    is_custom(resource) || resource.verbs == Verbs::Terminating.names()
}

impl DiscoveredVersion {
    /// In bytes, counting shared values in full.
    pub fn size(&self) -> usize {
        const BYTES_PER_RESOURCE: usize = 512;
        let resources = self.built_in.as_ref().map_or(0, |version| version.resources.len()) + self.apis.len();
        let document = self.published.as_ref().map_or(0, |published| published.json.len());
        resources * BYTES_PER_RESOURCE + document + self.apis.iter().map(|api| api.size()).sum::<usize>()
    }

    pub(super) fn new(
        group: &str,
        version: &str,
        resources: &[ApiResource],
        document: Option<V3Content>,
        is_indexed: bool,
    ) -> Self {
        let (schemas, published) = match document {
            Some(V3Content::Custom(schemas)) => (Some(schemas), None),
            Some(V3Content::BuiltIn(published)) => (None, Some(published)),
            None => (None, None),
        };
        // kcp lists core-group schemas among the built-ins, and has no OpenAPI for them.
        let is_published = published.is_some();
        let has_custom_verbs = |resource: &ApiResource| match group {
            "" => may_be_custom(resource),
            _ => !is_published && is_custom(resource),
        };
        let has_schemas = schemas.is_some();
        let is_custom_here = |resource: &ApiResource| has_schemas || has_custom_verbs(resource);
        let top_level = resources.iter().filter(|resource| resource.subresource().is_none());
        let (custom, built_in): (Vec<_>, Vec<_>) = top_level.partition(|it| is_custom_here(it));

        let key = group_version_path(group, version);
        let mut discovered = Self { group: group.to_owned(), key, published, ..Self::default() };
        // Skip a resource that is not in the v3 index, as it is just being added or removed. Keep one whose document is
        // empty, because the server serves it.
        let lacks_document = group.is_empty() || (is_indexed && schemas.is_none());
        let schemas = schemas.unwrap_or_default();
        let names = names_of(resources);
        for resource in &custom {
            discovered.index_lags |= !group.is_empty() && !schemas.has(&resource.name);
            if !lacks_document && !schemas.has(&resource.name) {
                continue;
            }
            match schemas.api(group, version, resource, &names) {
                Ok(api) => discovered.apis.push(api.intern()),
                Err(cause) => tracing::warn!("the resource {:?} of {group:?} is left out: {cause}", resource.name),
            }
        }
        let [built_in_names, custom_names] =
            [&built_in, &custom].map(|list| list.iter().map(|it| it.name.as_str()).collect::<HashSet<_>>());
        let is_built_in = |resource: &&ApiResource| match resource.subresource() {
            Some(_) => built_in_names.contains(resource.plural()) || !custom_names.contains(resource.plural()),
            None => !is_custom_here(resource),
        };
        let resources: Vec<ApiResource> = resources.iter().filter(is_built_in).cloned().collect();
        if !resources.is_empty() {
            discovered.built_in = Some(GroupVersion { version: version.to_owned(), resources, stale: false });
        }
        discovered
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_without_a_version_gets_one_and_any_other_keeps_its_bytes() {
        let complete = r#"{"info": {"version": "1"}}"#;
        let mut documents = [r#"{"info": {"title": "kcp"}}"#, complete].map(Published::new);
        documents.iter_mut().for_each(add_missing_version);
        assert_eq!(documents[0].parse().1["info"], serde_json::json!({"title": "kcp", "version": "unversioned"}));
        assert_eq!(documents[1].json, complete);
    }
}
