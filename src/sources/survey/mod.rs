//! Learns a workspace's APIs from what its server publishes: the v3 index, v3 documents and discovery.

mod assemble;
mod discovery;
mod finding;
mod index;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use futures_util::{StreamExt, TryStreamExt, stream};
use moka::future::Cache;
use moka::ops::compute::Op;
use tokio::task::spawn_blocking;

pub use self::assemble::Parts;
pub use self::discovery::{group_versions, resources};
pub use self::finding::may_be_custom;
use self::finding::{Finding, V3Content};
pub use self::index::Index;
use crate::embedded::BUILTINS;
use crate::fetch::{self, Failure, Fetch};
use crate::model::api::Api;
use crate::model::builtins::{Builtins, Published};
use crate::model::digest::Digest;
use crate::model::discovery::{ApiResource, Group};
use crate::model::recover::Shapes;
use crate::openapi::names::group_version_path;

const CONCURRENT_REQUESTS: usize = 8;

/// Which of a server's APIs are surveyed.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Everything,
    /// Custom resources are known from their definitions.
    BuiltIn,
}

pub struct Survey {
    pub builtins: Arc<Builtins>,
    pub apis: Vec<Arc<Api>>,
    /// Discovery names a resource that the index did not cover, so the index may have been a moment too old.
    pub ran_ahead: bool,
}

/// Remembers documents by the hash in the index, which is the same in every workspace and on every shard.
pub struct Surveyor {
    documents: Cache<String, V3Content>,
    /// Discovery that is no tenant's own: that of built-in group versions.
    resources: Cache<String, Arc<Vec<ApiResource>>>,
    builtins: Cache<Digest, Arc<Builtins>>,
}

impl Surveyor {
    pub fn new(document_bytes: u64) -> Self {
        let size_of = |_: &String, document: &V3Content| match document {
            V3Content::BuiltIn(published) => published.json.len(),
            V3Content::Custom(shapes) => shapes.size() + 512,
        };
        let idle = Duration::from_secs(3600);
        Self {
            documents: Cache::builder()
                .max_capacity(document_bytes)
                .time_to_idle(idle)
                .weigher(move |key, document| size_of(key, document).try_into().unwrap_or(u32::MAX))
                .build(),
            resources: Cache::builder().max_capacity(4096).time_to_live(Duration::from_secs(300)).build(),
            builtins: Cache::builder().max_capacity(8).time_to_idle(idle).build(),
        }
    }

    pub async fn survey(&self, server: &impl Fetch, index: &Index, extent: Extent) -> Result<Survey, Failure> {
        let (version, listed) = tokio::try_join!(fetch::json(server, "/version"), discovery::group_versions(server))?;
        let examine = |(group, version): (String, String)| async move {
            let finding = match self.examine(server, index, extent, &group, &version).await {
                // kcp asks a virtual resource's endpoint for its discovery, and fails when that does.
                Err(failure)
                    if extent == Extent::BuiltIn && failure.is_unavailable() && BUILTINS.group(&group).is_none() =>
                {
                    Finding::default()
                }
                finding => finding?,
            };
            Ok((group, version, finding))
        };
        let findings: Vec<_> = stream::iter(listed).map(examine).buffered(CONCURRENT_REQUESTS).try_collect().await?;

        let mut parts = Parts { version, groups: Vec::new(), documents: BTreeMap::new() };
        let mut apis = Vec::new();
        let mut ran_ahead = false;
        for (group, version, finding) in findings {
            apis.extend(finding.apis);
            ran_ahead |= finding.ran_ahead;
            if let Some(published) = finding.published {
                parts.documents.insert(group_version_path(&group, &version), published);
            }
            match (finding.built_in, parts.groups.last_mut()) {
                (Some(version), Some(last)) if last.name == group => last.versions.push(version),
                (Some(version), _) => {
                    parts.groups.push(Group { name: group, versions: vec![version], follows_custom: false })
                }
                (None, _) => {}
            }
        }
        for key in index.hashes.keys().filter(|key| is_route_root(key)) {
            if let Some(V3Content::BuiltIn(published)) = self.document(server, index, key).await? {
                parts.documents.insert(key.clone(), published);
            }
        }
        let digest = parts.digest();
        let builtins =
            self.builtins.try_get_with(digest, async { spawn_blocking(|| Arc::new(parts.into_builtins())).await });
        Ok(Survey { builtins: builtins.await.map_err(Failure::other)?, apis, ran_ahead })
    }

    async fn examine(
        &self,
        server: &impl Fetch,
        index: &Index,
        extent: Extent,
        group: &str,
        version: &str,
    ) -> Result<Finding, Failure> {
        let key = group_version_path(group, version);
        let shared_key = match index.hashes.get(&key) {
            Some(hash) if !group.is_empty() => Some(format!("{key}?{hash}")),
            _ => None,
        };
        let known = match &shared_key {
            Some(shared_key) => self.resources.get(shared_key).await,
            None => None,
        };
        let is_new = known.is_none();
        let resources = match known {
            Some(resources) => resources,
            None => match discovery::resources(server, &key).await? {
                Some(resources) => Arc::new(resources),
                None => return Ok(Finding::default()),
            },
        };
        let is_skipped =
            extent == Extent::BuiltIn && BUILTINS.group(group).is_none() && resources.iter().any(may_be_custom);
        let document = if is_skipped { None } else { self.document(server, index, &key).await? };
        let is_shared = is_skipped || matches!(document, Some(V3Content::BuiltIn(_)));
        if is_new
            && is_shared
            && let Some(shared_key) = shared_key
        {
            self.resources.insert(shared_key, resources.clone()).await;
        }
        if is_skipped {
            return Ok(Finding::default());
        }

        Ok(Finding::new(group, version, &resources, document, index.hashes.contains_key(&key)))
    }

    /// `None` if the server has none.
    async fn document(&self, server: &impl Fetch, index: &Index, key: &str) -> Result<Option<V3Content>, Failure> {
        let Some(hash) = index.hashes.get(key) else { return Ok(None) };
        let path = format!("/openapi/v3/{key}?hash={hash}");
        if !hash.is_empty()
            && let Some(known) = self.documents.get(&path).await
        {
            return Ok(Some(known));
        }
        // Callers who miss the same hash take turns, so it is fetched once, and nobody gets another's refusal.
        let path = &path;
        let outcome = self.documents.entry(path.clone()).and_try_compute_with(|known| async move {
            if known.is_some() && !hash.is_empty() {
                return Ok(Op::Nop);
            }
            let body = fetch::body(server, path).await?;
            if body.is_empty() {
                return Ok(Op::Nop);
            }
            let parsed = spawn_blocking(move || parse(body)).await.map_err(Failure::other)?;
            parsed.map(Op::Put).map_err(|error| Failure::Other(format!("{path} is no OpenAPI document: {error}")))
        });
        Ok(outcome.await?.into_entry().map(|entry| entry.into_value()))
    }

    /// Only the `wanted` resources, given as group and plural. Those that have no document get no schema.
    pub async fn custom_apis(
        &self,
        server: &impl Fetch,
        wanted: &[(String, String)],
    ) -> Result<Vec<Arc<Api>>, Failure> {
        // Before 0.28, an export's endpoint has no v3 at all if one of its resources has two versions.
        let index = match Index::fetch(server, None).await {
            Ok(Some(index)) => index,
            Err(failure) if !failure.is_unavailable() => return Err(failure),
            _ => Index::default(),
        };
        let mut apis = Vec::new();
        for (group, version) in discovery::group_versions(server).await? {
            if !wanted.iter().any(|(claimed, _)| *claimed == group) {
                continue;
            }
            let key = group_version_path(&group, &version);
            let resources = discovery::resources(server, &key).await?.unwrap_or_default();
            let shapes = match self.document(server, &index, &key).await? {
                Some(V3Content::Custom(shapes)) => shapes,
                _ => Arc::default(),
            };
            let claimed = resources.iter().filter(|resource| wanted.contains(&(group.clone(), resource.name.clone())));
            apis.extend(
                claimed.filter_map(|resource| shapes.api(&group, &version, resource, &resources).ok()).map(Api::intern),
            );
        }
        Ok(apis)
    }
}

/// The documents of `/version`, `/apis/<group>` and the like, which no group version names.
fn is_route_root(key: &str) -> bool {
    !matches!(key.split('/').collect::<Vec<_>>().as_slice(), ["api", _] | ["apis", _, _])
}

fn parse(body: Bytes) -> serde_json::Result<V3Content> {
    Ok(match Shapes::read(&body)? {
        Some(shapes) => V3Content::Custom(Arc::new(shapes)),
        None => V3Content::BuiltIn(Published::new(body.to_vec())),
    })
}
