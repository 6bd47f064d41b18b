//! Reads a server's APIs from what it publishes: the v3 index, v3 documents and discovery.
//!
//! [`ApiDiscovery`] reads a whole workspace at once. Discovery has no hash, so it is always fetched, but workspaces
//! with equal discovery and documents share the result. A plain cluster polls each group version separately, and so
//! uses the requests and [`BuiltinParts`] directly.

mod assemble;
mod requests;
mod v3_documents;

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

pub use self::assemble::{BuiltinParts, BuiltinsCache, DiscoveredVersion, may_be_custom};
pub use self::requests::{Index, RootDocuments, group_versions, read_document, resources};
use self::v3_documents::{Link, V3Content, V3Documents};
use crate::model::api::Api;
use crate::model::builtins::Builtins;
use crate::model::digest::Digest;
use crate::model::discovery::{ApiResource, names_of};
use crate::model::embedded::BUILTINS;
use crate::net::fetch::{self, Failure, Fetch};
use crate::openapi::names::group_version_path;
use crate::util::budget::Owner;
use crate::util::build_pool::BuildPool;
use crate::util::weak_map::WeakMap;

const CONCURRENT_REQUESTS: usize = 8;
/// The limit on all schemas and documents of one workspace.
const MAX_WORKSPACE_BYTES: usize = 256 << 20;

/// Which of a server's APIs to read.
#[derive(Clone, Copy, PartialEq)]
pub enum ApiFilter {
    All,
    /// Skips the group versions that fail, such as those of an aggregated server that is down.
    Available,
    /// Skips custom resources, for a source that has their definitions.
    BuiltIn,
}

pub struct DiscoveryRequest<'a, F> {
    pub name: &'a str,
    pub server: &'a F,
    pub index: &'a Index,
    pub filter: ApiFilter,
    /// The result of this workspace's last discovery.
    pub previous: &'a [Arc<DiscoveredVersion>],
}

impl<F> DiscoveryRequest<'_, F> {
    fn link<'a>(&'a self, key: &'a str) -> Option<Link<'a>> {
        Some(Link { workspace: self.name, key, hash: self.index.hashes.get(key)? })
    }
}

pub struct DiscoveredApis {
    pub builtins: Arc<Builtins>,
    pub apis: Vec<Arc<Api>>,
    /// As long as these are held, their documents are not fetched or parsed again.
    pub versions: Vec<Arc<DiscoveredVersion>>,
    /// Discovery lists a resource that the index lacks, so the index may have been slightly out of date.
    pub index_lags: bool,
    /// The group versions that failed, if the filter allows skipping them.
    pub skipped: Vec<String>,
}

pub struct ApiDiscovery {
    documents: V3Documents,
    /// By the cache key of a version's document and the digest of its discovery.
    versions: WeakMap<(Option<Digest>, Digest), DiscoveredVersion>,
    builtins: BuiltinsCache,
    build_pool: Arc<BuildPool>,
}

impl ApiDiscovery {
    pub fn new(document_bytes: u64, build_pool: Arc<BuildPool>) -> Self {
        Self {
            documents: V3Documents::new(document_bytes, build_pool.clone()),
            versions: WeakMap::default(),
            builtins: BuiltinsCache::new(document_bytes / 2, build_pool.clone()),
            build_pool,
        }
    }

    pub async fn discover(&self, request: &DiscoveryRequest<'_, impl Fetch>) -> Result<DiscoveredApis, Failure> {
        let server = request.server;
        let (version, listed) = tokio::try_join!(fetch::json(server, "/version"), group_versions(server))?;
        let (versions, skipped) = self.discover_versions(request, listed).await?;
        let mut parts = BuiltinParts::new(version);
        for DiscoveredVersion { group, key, published, built_in, .. } in versions.iter().map(Arc::as_ref) {
            parts.documents.extend(published.clone().map(|published| (key.clone(), published)));
            if let Some(version) = built_in {
                parts.add_version(group, version.clone(), false);
            }
        }
        let mut size = 0;
        for key in request.index.hashes.keys().filter(|key| is_root_document(key)) {
            if let Some((V3Content::BuiltIn(published), _)) = self.document(request, key).await? {
                add_within_limit(&mut size, published.json.len())?;
                parts.documents.insert(key.clone(), published);
            }
        }
        Ok(DiscoveredApis {
            builtins: self.builtins.get_or_build(parts, Owner::of(request.name)).await?,
            apis: versions.iter().flat_map(|discovered| &discovered.apis).cloned().collect(),
            index_lags: versions.iter().any(|discovered| discovered.index_lags),
            skipped,
            versions,
        })
    }

    /// Also returns the keys of the versions that failed and were skipped.
    async fn discover_versions(
        &self,
        request: &DiscoveryRequest<'_, impl Fetch>,
        listed: Vec<(String, String)>,
    ) -> Result<(Vec<Arc<DiscoveredVersion>>, Vec<String>), Failure> {
        let mut unchanged: HashMap<_, _> = request.previous.iter().map(|it| (it.key.as_str(), it)).collect();
        unchanged.retain(|key, it| {
            it.fixed_by_hash.is_some() && it.fixed_by_hash.as_ref() == request.index.hashes.get(*key)
        });
        let unchanged = &unchanged;
        let discover = |(group, version): (String, String)| async move {
            let key = group_version_path(&group, &version);
            let is_skippable = request.filter == ApiFilter::BuiltIn && BUILTINS.group(&group).is_none();
            let outcome = match unchanged.get(key.as_str()) {
                Some(discovered) => Ok(Some(Arc::clone(discovered))),
                None => self.discover_version(request, group, version, is_skippable).await,
            };
            match outcome {
                // kcp asks a virtual resource's endpoint for its discovery, and fails when that does.
                Err(it) if it.is_unavailable() && (is_skippable || request.filter == ApiFilter::Available) => {
                    Ok((None, Some(key)))
                }
                outcome => outcome.map(|discovered| (discovered, None)),
            }
        };
        let mut pending = stream::iter(listed).map(discover).buffered(CONCURRENT_REQUESTS);
        let (mut all, mut skipped, mut size) = (Vec::new(), Vec::new(), 0);
        while let Some((discovered, skipped_key)) = pending.try_next().await? {
            add_within_limit(&mut size, discovered.as_ref().map_or(0, |discovered| discovered.size()))?;
            all.extend(discovered);
            skipped.extend(skipped_key);
        }
        Ok((all, skipped))
    }

    /// `None` if it has gone, or is custom and `is_skippable`.
    async fn discover_version(
        &self,
        request: &DiscoveryRequest<'_, impl Fetch>,
        group: String,
        version: String,
        is_skippable: bool,
    ) -> Result<Option<Arc<DiscoveredVersion>>, Failure> {
        let key = group_version_path(&group, &version);
        let Some(resources) = resources(request.server, &key).await? else { return Ok(None) };
        if is_skippable && resources.iter().any(may_be_custom) {
            return Ok(None);
        }
        let link = request.link(&key);
        let discovery = discovery_digest(&key, &resources);
        let in_use = match &link {
            Some(link) => link.cache_keys().find_map(|document| self.versions.get(&(Some(document), discovery))),
            None => self.versions.get(&(None, discovery)),
        };
        if in_use.is_some() {
            return Ok(in_use);
        }

        let (document, document_key) = self.document(request, &key).await?.unzip();
        let (document_key, is_indexed) = (document_key.flatten(), link.is_some());
        let is_fixed = !group.is_empty() && matches!(document, Some(V3Content::BuiltIn(_)));
        let fixed_by_hash = link.filter(|link| is_fixed && !link.hash.is_empty()).map(|link| link.hash.to_owned());
        let sort = move || DiscoveredVersion::new(&group, &version, &resources, document, is_indexed);
        let sorted = self.build_pool.run(Owner::of(request.name), sort).await.map_err(Failure::other)?;
        let discovered = Arc::new(DiscoveredVersion { fixed_by_hash, ..sorted });
        // It cannot be shared if a change to its document would go unnoticed.
        if is_indexed && document_key.is_none() {
            return Ok(Some(discovered));
        }
        Ok(Some(self.versions.get_or_insert_with((document_key, discovery), || discovered)))
    }

    /// `None` if the server has none.
    async fn document(
        &self,
        request: &DiscoveryRequest<'_, impl Fetch>,
        key: &str,
    ) -> Result<Option<(V3Content, Option<Digest>)>, Failure> {
        let Some(link) = request.link(key) else { return Ok(None) };
        self.documents.get(&link, request.server).await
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
        let request = DiscoveryRequest { name: "", server, index: &index, filter: ApiFilter::All, previous: &[] };
        let mut apis = Vec::new();
        for (group, version) in group_versions(server).await? {
            if !wanted.iter().any(|(claimed, _)| *claimed == group) {
                continue;
            }
            let key = group_version_path(&group, &version);
            let resources = resources(server, &key).await?.unwrap_or_default();
            let schemas = match self.document(&request, &key).await? {
                Some((V3Content::Custom(schemas), _)) => schemas,
                _ => Arc::default(),
            };
            let names = names_of(&resources);
            let claimed = resources.iter().filter(|resource| wanted.contains(&(group.clone(), resource.name.clone())));
            apis.extend(
                claimed.filter_map(|resource| schemas.api(&group, &version, resource, &names).ok()).map(Api::intern),
            );
        }
        Ok(apis)
    }
}

/// Reads a server once, with no cache that outlives the call.
pub async fn discover_once(
    server: &impl Fetch,
    filter: ApiFilter,
    cache_bytes: u64,
) -> Result<DiscoveredApis, Failure> {
    let index = Index::fetch(server, None).await?.unwrap_or_default();
    let request = DiscoveryRequest { name: "", server, index: &index, filter, previous: &[] };
    ApiDiscovery::new(cache_bytes, BuildPool::new()).discover(&request).await
}

fn add_within_limit(size: &mut usize, more: usize) -> Result<(), Failure> {
    *size += more;
    if *size > MAX_WORKSPACE_BYTES {
        let limit = MAX_WORKSPACE_BYTES >> 20;
        return Err(Failure::Other(format!("its schemas are larger than the limit of {limit} MiB")));
    }
    Ok(())
}

/// Servers list custom resources in any order, and the order affects no document, so they are sorted.
fn discovery_digest(key: &str, resources: &[ApiResource]) -> Digest {
    let mut resources = Vec::from_iter(resources);
    if !key.starts_with("api/")
        && resources.iter().all(|resource| resource.subresource().is_some() || may_be_custom(resource))
    {
        resources.sort_by_key(|resource| &resource.name);
    }
    Digest::of(&(key, resources))
}

/// Whether the key is that of `/version`, `/apis/<group>` or the like, rather than a group version's.
fn is_root_document(key: &str) -> bool {
    !matches!(key.split('/').collect::<Vec<_>>().as_slice(), ["api", _] | ["apis", _, _])
}
