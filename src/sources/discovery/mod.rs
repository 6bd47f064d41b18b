//! Surveys one workspace, with as few requests and as little work as what others have shown allows.
//!
//! Discovery has no hash, so it is always the workspace's own. What is made of equal discovery and equal documents is shared.

mod assemble;
mod group_version;
mod requests;
mod root_documents;
mod v3_documents;

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

pub use self::assemble::{BuiltinsCache, Parts};
pub use self::group_version::{Examined, may_be_custom};
pub use self::requests::{Index, group_versions, read_document, resources};
pub use self::root_documents::RouteRoots;
use self::v3_documents::{Link, Reach, V3Content, V3Documents};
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
/// Of all schemas and documents of one workspace, in bytes.
const MAX_WORKSPACE_BYTES: usize = 256 << 20;

/// Which of a server's APIs are surveyed.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Everything,
    /// All but the group versions that fail, as those of an aggregated server that is down do.
    Available,
    /// Custom resources are known from their definitions.
    BuiltIn,
}

pub struct Subject<'a, F> {
    pub name: &'a str,
    pub server: &'a F,
    pub index: &'a Index,
    pub extent: Extent,
    /// From this workspace's last survey.
    pub previous: &'a [Arc<Examined>],
}

impl<F> Subject<'_, F> {
    fn link<'a>(&'a self, key: &'a str) -> Option<Link<'a>> {
        Some(Link { workspace: self.name, key, hash: self.index.hashes.get(key)? })
    }
}

pub struct Survey {
    pub builtins: Arc<Builtins>,
    pub apis: Vec<Arc<Api>>,
    /// While they are held, no survey fetches or reads their documents again.
    pub examined: Vec<Arc<Examined>>,
    /// Discovery names a resource that the index did not cover, so the index may have been a moment too old.
    pub ran_ahead: bool,
    /// The group versions that have failed, where the extent allows for that.
    pub left_out: Vec<String>,
}

pub struct Surveyor {
    documents: V3Documents,
    /// By the identities of a document and of discovery.
    examined: WeakMap<(Option<Digest>, Digest), Examined>,
    builtins: BuiltinsCache,
    build_pool: Arc<BuildPool>,
}

impl Surveyor {
    pub fn new(document_bytes: u64, build_pool: Arc<BuildPool>) -> Self {
        Self {
            documents: V3Documents::new(document_bytes, build_pool.clone()),
            examined: WeakMap::default(),
            builtins: BuiltinsCache::new(document_bytes / 2, build_pool.clone()),
            build_pool,
        }
    }

    pub async fn survey(&self, subject: &Subject<'_, impl Fetch>) -> Result<Survey, Failure> {
        let server = subject.server;
        let (version, listed) = tokio::try_join!(fetch::json(server, "/version"), group_versions(server))?;
        let left_out = Mutex::default();
        let examined = self.examine_all(subject, listed, &left_out).await?;
        let mut parts = Parts::new(version);
        for examined in &examined {
            examined.add_built_in_to(&mut parts);
        }
        let mut size = 0;
        for key in subject.index.hashes.keys().filter(|key| is_route_root(key)) {
            if let Some((V3Content::BuiltIn(published), _)) = self.document(subject, key).await? {
                add_within_limit(&mut size, published.json.len())?;
                parts.documents.insert(key.clone(), published);
            }
        }
        Ok(Survey {
            builtins: self.builtins.get_or_build(parts, Owner::of(subject.name)).await?,
            apis: examined.iter().flat_map(|examined| &examined.apis).cloned().collect(),
            ran_ahead: examined.iter().any(|examined| examined.ran_ahead),
            left_out: left_out.into_inner(),
            examined,
        })
    }

    async fn examine_all(
        &self,
        subject: &Subject<'_, impl Fetch>,
        listed: Vec<(String, String)>,
        left_out: &Mutex<Vec<String>>,
    ) -> Result<Vec<Arc<Examined>>, Failure> {
        let is_unchanged = |examined: &&Arc<Examined>| {
            examined.fixed_by_hash.is_some()
                && examined.fixed_by_hash.as_ref() == subject.index.hashes.get(&examined.key)
        };
        let unchanged: &HashMap<&str, &Arc<Examined>> =
            &subject.previous.iter().filter(is_unchanged).map(|examined| (examined.key.as_str(), examined)).collect();
        let examine = |(group, version): (String, String)| async move {
            let key = group_version_path(&group, &version);
            if let Some(examined) = unchanged.get(key.as_str()) {
                return Ok(Some(Arc::clone(examined)));
            }
            let is_skippable = subject.extent == Extent::BuiltIn && BUILTINS.group(&group).is_none();
            match self.examine(subject, group, version, is_skippable).await {
                // kcp asks a virtual resource's endpoint for its discovery, and fails when that does.
                Err(failure) if (is_skippable || subject.extent == Extent::Available) && failure.is_unavailable() => {
                    left_out.lock().push(key);
                    Ok(None)
                }
                outcome => outcome,
            }
        };
        let mut coming = stream::iter(listed).map(examine).buffered(CONCURRENT_REQUESTS);
        let mut all = Vec::new();
        let mut size = 0;
        while let Some(examined) = coming.try_next().await? {
            add_within_limit(&mut size, examined.as_ref().map_or(0, |examined| examined.size()))?;
            all.extend(examined);
        }
        Ok(all)
    }

    /// `None` if it has gone, or is custom and `is_skippable`.
    async fn examine(
        &self,
        subject: &Subject<'_, impl Fetch>,
        group: String,
        version: String,
        is_skippable: bool,
    ) -> Result<Option<Arc<Examined>>, Failure> {
        let key = group_version_path(&group, &version);
        let Some(resources) = resources(subject.server, &key).await? else { return Ok(None) };
        if is_skippable && resources.iter().any(may_be_custom) {
            return Ok(None);
        }
        let link = subject.link(&key);
        let discovery = discovery_digest(&key, &resources);
        let identity = |reach| match &link {
            Some(link) => Some((Some(link.identity(reach)?), discovery)),
            None => Some((None, discovery)),
        };
        let held = |reach| self.examined.get(&identity(reach)?);
        if let Some(examined) = held(Reach::Everybody).or_else(|| held(Reach::OwnWorkspace)) {
            return Ok(Some(examined));
        }

        let (document, reach) = self.document(subject, &key).await?.unzip();
        let is_indexed = link.is_some();
        let identity = if is_indexed { reach.and_then(identity) } else { identity(Reach::Everybody) };
        let is_fixed = !group.is_empty() && matches!(document, Some(V3Content::BuiltIn(_)));
        let fixed_by_hash = link.filter(|link| is_fixed && !link.hash.is_empty()).map(|link| link.hash.to_owned());
        let examine = move || {
            Arc::new(Examined { fixed_by_hash, ..Examined::new(&group, &version, &resources, document, is_indexed) })
        };
        let examined = self.build_pool.run(Owner::of(subject.name), examine).await.map_err(Failure::other)?;
        Ok(Some(match identity {
            Some(identity) => self.examined.get_or_insert_with(identity, || examined),
            None => examined,
        }))
    }

    /// `None` if the server has none.
    async fn document(
        &self,
        subject: &Subject<'_, impl Fetch>,
        key: &str,
    ) -> Result<Option<(V3Content, Reach)>, Failure> {
        let Some(link) = subject.link(key) else { return Ok(None) };
        self.documents.get(&link, subject.server).await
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
        let subject = Subject { name: "", server, index: &index, extent: Extent::Everything, previous: &[] };
        let mut apis = Vec::new();
        for (group, version) in group_versions(server).await? {
            if !wanted.iter().any(|(claimed, _)| *claimed == group) {
                continue;
            }
            let key = group_version_path(&group, &version);
            let resources = resources(server, &key).await?.unwrap_or_default();
            let shapes = match self.document(&subject, &key).await? {
                Some((V3Content::Custom(shapes), _)) => shapes,
                _ => Arc::default(),
            };
            let names = names_of(&resources);
            let claimed = resources.iter().filter(|resource| wanted.contains(&(group.clone(), resource.name.clone())));
            apis.extend(
                claimed.filter_map(|resource| shapes.api(&group, &version, resource, &names).ok()).map(Api::intern),
            );
        }
        Ok(apis)
    }
}

/// Keeps nothing for a later survey.
pub async fn survey_once(server: &impl Fetch, extent: Extent, document_bytes: u64) -> Result<Survey, Failure> {
    let index = Index::fetch(server, None).await?.unwrap_or_default();
    let subject = Subject { name: "", server, index: &index, extent, previous: &[] };
    Surveyor::new(document_bytes, BuildPool::new()).survey(&subject).await
}

fn add_within_limit(size: &mut usize, more: usize) -> Result<(), Failure> {
    *size += more;
    if *size > MAX_WORKSPACE_BYTES {
        return Err(Failure::Other(format!(
            "its schemas are larger than the limit of {} MiB",
            MAX_WORKSPACE_BYTES >> 20
        )));
    }
    Ok(())
}

/// Custom resources come in any order, which then shows nowhere.
fn discovery_digest(key: &str, resources: &[ApiResource]) -> Digest {
    let mut resources = Vec::from_iter(resources);
    if !key.starts_with("api/")
        && resources.iter().all(|resource| resource.subresource().is_some() || may_be_custom(resource))
    {
        resources.sort_by_key(|resource| &resource.name);
    }
    Digest::of(&(key, resources))
}

/// The documents of `/version`, `/apis/<group>` and the like, which no group version names.
fn is_route_root(key: &str) -> bool {
    !matches!(key.split('/').collect::<Vec<_>>().as_slice(), ["api", _] | ["apis", _, _])
}
