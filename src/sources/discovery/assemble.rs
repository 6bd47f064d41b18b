//! Assembles built-ins from discovered group versions, and adds the documents that kcp leaves out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;
use serde_json::Value;

use crate::model::builtins::{Builtins, Published};
use crate::model::digest::Digest;
use crate::model::discovery::{Group, GroupVersion};
use crate::model::embedded::BUILTINS;
use crate::net::fetch::Failure;
use crate::openapi::json;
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
        Builtins::new(self.version, self.groups, self.documents, &BUILTINS.common)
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
