//! Reads a workspace's APIs on request, with the caller's credentials. Reading its v3 index is also the access check.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{HeaderValue, StatusCode};
use moka::future::Cache;
use moka::ops::compute::Op;
use serde_json::Value;

use super::upstream_health::UpstreamHealth;
use crate::catalog::{Workspace, WorkspaceApis};
use crate::model::api::Api;
use crate::model::api_set::ApiSet;
use crate::model::digest::Digest;
use crate::net::fetch::{self, Failure, Fetch};
use crate::sources::discovery::{ApiDiscovery, ApiFilter, DiscoveredVersion, DiscoveryRequest, Index};
use crate::util::build_pool::BuildPool;

/// How long a caller's index counts as current. It covers the burst of requests of one kubectl command.
const ACCESS_TTL: Duration = Duration::from_millis(400);
/// How long a caller keeps their access while the upstream does not answer.
const ACCESS_GRACE_PERIOD: Duration = Duration::from_secs(10);
/// Short names and categories can change without a change to the index.
const DISCOVERY_TTL: Duration = Duration::from_secs(15);
/// The timeout of one request when specgate has something else to serve.
const SHORT_TIMEOUT: Duration = Duration::from_secs(4);
/// `TOTAL_TIMEOUT` adds the access check that follows a failed read. client-go gives up after 32 seconds.
const READ_TIMEOUT: Duration = Duration::from_secs(20);
const TOTAL_TIMEOUT: Duration = Duration::from_secs(28);
const CACHE_TTL: Duration = Duration::from_secs(120);
/// kcp redirects when a hash has just changed, so the index is read again.
const MAX_REDIRECTS: usize = 3;
const LOGICAL_CLUSTER: &str = "/apis/core.kcp.io/v1alpha1/logicalclusters/cluster";

pub struct ApiRequest<'a> {
    pub name: &'a str,
    /// A digest of the workspace and the caller's whole identity.
    pub caller: Digest,
    /// The upstream can answer discovery itself, so a slow index is not worth waiting for.
    pub is_for_discovery: bool,
    /// The server is a shard, so its answers say nothing about the upstream's health.
    pub is_at_shard: bool,
}

pub enum ApiResult {
    Current(Arc<Workspace>),
    /// The caller has access, but the workspace's APIs cannot be read now. Has the last good ones, if any.
    Failed(ReadFailure, Option<Arc<Workspace>>),
}

#[derive(Clone)]
pub struct ReadFailure {
    pub cause: Arc<str>,
    /// The upstream does not answer `/api` either, and the caller's access comes from the cache.
    pub is_upstream_down: bool,
}

impl ReadFailure {
    fn new(failure: &Failure, is_upstream_down: bool) -> Self {
        let hint = match failure.status() {
            Some(StatusCode::INTERNAL_SERVER_ERROR) if !is_upstream_down => {
                ", as happens while a CRD is not Established or serves no version"
            }
            _ => "",
        };
        let cause = format!("the workspace's OpenAPI v3 cannot be read from the upstream{hint}: {failure}");
        Self { cause: cause.into(), is_upstream_down }
    }
}

#[derive(Clone)]
struct CachedWorkspace {
    workspace: Arc<Workspace>,
    versions: Arc<[Arc<DiscoveredVersion>]>,
    index_digest: Digest,
    /// Distinguishes it from an earlier or later workspace at the same path.
    cluster_id: Digest,
    etag: Option<HeaderValue>,
    read_at: Instant,
    /// A resource had no schema yet, so the workspace is read again soon.
    is_provisional: bool,
}

impl CachedWorkspace {
    fn is_usable(&self) -> bool {
        let lifetime = if self.is_provisional { ACCESS_TTL } else { DISCOVERY_TTL };
        self.read_at.elapsed() < lifetime
    }

    /// Its size, with shared values divided among their holders. Each new read weighs it again.
    fn weight(&self) -> u32 {
        const BASE_BYTES: usize = 2048;
        const BYTES_PER_API: usize = 1024;
        // One reference to each API is its `DiscoveredVersion`'s. The others are workspaces'.
        let share_of =
            |api: &Arc<Api>| (api.size() + BYTES_PER_API) / (Arc::strong_count(api) - 1).max(1) + size_of::<usize>();
        let set = &self.workspace.apis.set;
        let builtins = set.builtins().size() / Arc::strong_count(set.builtins());
        (BASE_BYTES + builtins + set.own.iter().map(share_of).sum::<usize>()).try_into().unwrap_or(u32::MAX)
    }
}

/// The upstream's last decision to let one caller into one workspace.
#[derive(Clone)]
struct CachedAccess {
    at: Instant,
    /// Until then the upstream is not asked again.
    expires_at: Instant,
    read_failure: Option<ReadFailure>,
    /// The read may have failed only because discovery uses the short timeout.
    was_short_timeout: bool,
    /// Identifies the workspace that the caller was let into, if that is known.
    cluster_id: Option<Digest>,
}

pub struct ApiReader {
    discovery: ApiDiscovery,
    workspaces: Cache<String, CachedWorkspace>,
    accesses: Cache<Digest, CachedAccess>,
    /// By workspace, why its last read failed. The status API shows this.
    failures: Cache<String, ReadFailure>,
    pub(super) upstream_health: Arc<UpstreamHealth>,
}

impl ApiReader {
    pub(super) fn new(cache_size: u64, build_pool: Arc<BuildPool>, upstream_health: Arc<UpstreamHealth>) -> Self {
        let budget = cache_size.max(64 << 20);
        Self {
            discovery: ApiDiscovery::new(budget / 4, build_pool),
            workspaces: Cache::builder()
                .max_capacity(budget * 2)
                .weigher(|_, cached: &CachedWorkspace| cached.weight())
                .time_to_idle(CACHE_TTL)
                .build(),
            accesses: Cache::builder().max_capacity(100_000).time_to_live(CACHE_TTL).build(),
            failures: Cache::builder().max_capacity(10_000).time_to_live(CACHE_TTL).build(),
            upstream_health,
        }
    }

    /// The last successful read by any caller, and the failure since then, if any.
    pub(super) async fn last_read(&self, name: &str) -> (Option<Arc<Workspace>>, Option<ReadFailure>) {
        (self.workspaces.get(name).await.map(|cached| cached.workspace), self.failures.get(name).await)
    }

    /// This caller's cached result, if it has not expired.
    pub async fn recent(&self, request: &ApiRequest<'_>) -> Option<ApiResult> {
        let access = self.accesses.get(&request.caller).await;
        let access = access.filter(|access| Instant::now() < access.expires_at)?;
        if access.was_short_timeout && !request.is_for_discovery {
            return None;
        }
        let cached = self.workspaces.get(request.name).await;
        let workspace =
            cached.filter(|cached| Some(cached.cluster_id) == access.cluster_id).map(|cached| cached.workspace);
        match access.read_failure {
            None => workspace.map(ApiResult::Current),
            Some(read_failure) => Some(ApiResult::Failed(read_failure, workspace)),
        }
    }

    /// Both clients must send the caller's identity. `server` is at the workspace, and `upstream` outside any.
    pub async fn read(
        &self,
        request: &ApiRequest<'_>,
        server: &impl Fetch,
        upstream: &impl Fetch,
    ) -> Result<ApiResult, Failure> {
        match self.read_or_fall_back(request, server).await {
            Err(failure) if !failure.is_transient() => {
                self.accesses.invalidate(&request.caller).await;
                Err(if request.is_at_shard { failure } else { self.upstream_health.explain(failure, upstream).await })
            }
            outcome => outcome,
        }
    }

    async fn read_or_fall_back(&self, request: &ApiRequest<'_>, server: &impl Fetch) -> Result<ApiResult, Failure> {
        let asked_at = Instant::now();
        let cached = self.workspaces.get(request.name).await;
        let access = self.accesses.get(&request.caller).await;
        let own =
            cached.as_ref().filter(|cached| access.as_ref().is_some_and(|it| it.cluster_id == Some(cached.cluster_id)));
        let grace_since =
            access.as_ref().map(|it| it.at).filter(|at| own.is_some() && at.elapsed() < ACCESS_GRACE_PERIOD);

        let timeout = if request.is_for_discovery { SHORT_TIMEOUT } else { READ_TIMEOUT };
        let usable = cached.as_ref().filter(|cached| cached.is_usable());
        let index = tokio::select! {
            index = fetch::within(timeout, Index::fetch(server, usable.and_then(|cached| cached.etag.as_ref()))) => index,
            no_answer = until_unresponsive(server), if grace_since.is_some() => Err(no_answer),
        };
        let outcome = match index {
            Ok(Some(index)) => {
                let remaining = READ_TIMEOUT.saturating_sub(asked_at.elapsed());
                fetch::within(remaining, self.revalidate(request.name, index, server)).await
            }
            Ok(None) => usable.cloned().ok_or_else(|| Failure::other("the index is missing")),
            Err(failure) if failure.status() == Some(StatusCode::FORBIDDEN) && request.is_for_discovery => {
                // The caller may be allowed only discovery, which gives no right to documents that others have read.
                self.accesses.invalidate(&request.caller).await;
                fetch::body(server, "/api").await?;
                return Ok(ApiResult::Failed(ReadFailure::new(&failure, false), None));
            }
            Err(failure) if failure.is_denial() => return Err(failure),
            Err(failure) => Err(failure),
        };
        let failure = match outcome {
            Ok(CachedWorkspace { workspace, cluster_id, .. }) => {
                if !request.is_at_shard {
                    self.upstream_health.record_workspace_read();
                }
                if self.failures.contains_key(request.name) {
                    self.failures.invalidate(request.name).await;
                }
                let access = CachedAccess {
                    at: asked_at,
                    expires_at: asked_at + ACCESS_TTL,
                    read_failure: None,
                    was_short_timeout: false,
                    cluster_id: Some(cluster_id),
                };
                self.accesses.insert(request.caller, access).await;
                return Ok(ApiResult::Current(workspace));
            }
            Err(failure) => failure,
        };
        let (at, is_upstream_down) = self.check_access(request, asked_at, grace_since, server).await?;
        let read_failure = ReadFailure::new(&failure, is_upstream_down);
        // Cache a slow result for as long as it took, or every request would wait that long.
        let expires_at = (Instant::now() + asked_at.elapsed().max(ACCESS_TTL)).min(at + ACCESS_GRACE_PERIOD);
        let was_short_timeout = request.is_for_discovery && !is_upstream_down && failure.status().is_none();
        // The last good documents may be those of a deleted workspace that had this path.
        let cluster_id = match (own, &cached) {
            (Some(own), _) => Some(own.cluster_id),
            (None, Some(_)) => read_cluster_id(request.name, server).await,
            (None, None) => None,
        };
        let last_good = cached.filter(|cached| Some(cached.cluster_id) == cluster_id);
        let access =
            CachedAccess { at, expires_at, read_failure: Some(read_failure.clone()), was_short_timeout, cluster_id };
        self.accesses.insert(request.caller, access).await;
        self.failures.insert(request.name.to_owned(), read_failure.clone()).await;
        Ok(ApiResult::Failed(read_failure, last_good.map(|cached| cached.workspace)))
    }

    /// Asks for `/api`, which kcp serves whatever is wrong with a workspace's CRDs. Returns when the caller was last
    /// let in, and whether the upstream is down.
    async fn check_access(
        &self,
        request: &ApiRequest<'_>,
        asked_at: Instant,
        grace_since: Option<Instant>,
        server: &impl Fetch,
    ) -> Result<(Instant, bool), Failure> {
        let checked_at = Instant::now();
        let timeout =
            if grace_since.is_some() { SHORT_TIMEOUT } else { TOTAL_TIMEOUT.saturating_sub(asked_at.elapsed()) };
        match fetch::within(timeout, fetch::body(server, "/api")).await {
            Ok(_) => Ok((checked_at, false)),
            Err(refusal) if !refusal.is_transient() => Err(refusal),
            Err(no_answer) => {
                if no_answer.status().is_none() && !request.is_at_shard {
                    self.upstream_health.health.failed(&no_answer);
                }
                Ok((grace_since.ok_or(no_answer)?, true))
            }
        }
    }

    async fn revalidate(&self, name: &str, index: Index, server: &impl Fetch) -> Result<CachedWorkspace, Failure> {
        // The cache runs one such update at a time for a workspace, so concurrent callers share one read.
        let outcome = self.workspaces.entry_by_ref(name).and_try_compute_with(|current| async move {
            let current = current.map(|entry| entry.into_value());
            if current.as_ref().is_some_and(|current| current.is_usable() && current.index_digest == index.digest) {
                return Ok(Op::Nop);
            }
            self.discover(name, index, current, server).await.map(Op::Put)
        });
        let entry = outcome.await?.into_entry().ok_or_else(|| Failure::other("the workspace could not be kept"))?;
        Ok(entry.into_value())
    }

    async fn discover(
        &self,
        name: &str,
        mut index: Index,
        last: Option<CachedWorkspace>,
        server: &impl Fetch,
    ) -> Result<CachedWorkspace, Failure> {
        let cluster_id = match &last {
            Some(last) if last.index_digest == index.digest => Some(last.cluster_id),
            _ => read_cluster_id(name, server).await,
        };
        let previous = &last.map(|last| last.versions).unwrap_or_default();
        let mut has_retried = false;
        let mut redirects = 0;
        let discovered = loop {
            let request = DiscoveryRequest { name, server, index: &index, filter: ApiFilter::All, previous };
            match self.discovery.discover(&request).await {
                Ok(discovered) if discovered.index_lags && !has_retried => has_retried = true,
                Err(failure) if failure.is_redirect() && redirects < MAX_REDIRECTS => redirects += 1,
                outcome => break outcome?,
            }
            index = Index::fetch(server, None).await?.unwrap_or(index);
        };
        let set = ApiSet::of(discovered.builtins, &discovered.apis);
        let apis = Arc::new(WorkspaceApis { set, bindings: Box::default() });
        let workspace = Arc::new(Workspace::named(name.into(), apis));
        Ok(CachedWorkspace {
            workspace,
            versions: discovered.versions.into(),
            index_digest: index.digest,
            // Whoever has read the same index has seen the same schemas.
            cluster_id: cluster_id.unwrap_or(index.digest),
            etag: index.etag,
            read_at: Instant::now(),
            is_provisional: discovered.index_lags,
        })
    }
}

/// A path can be reused by a new workspace, but a cluster name cannot. `None` if the caller may not read the name.
async fn read_cluster_id(name: &str, server: &impl Fetch) -> Option<Digest> {
    if !name.contains(':') {
        return Some(Digest::of(&name));
    }
    let cluster: Value = fetch::within(SHORT_TIMEOUT, fetch::json(server, LOGICAL_CLUSTER)).await.ok()?;
    let metadata = &cluster["metadata"];
    Some(Digest::of(&(metadata["annotations"]["kcp.io/cluster"].as_str()?, &metadata["uid"])))
}

/// Returns if the server does not answer `/api` either. If only its index is slow, this never returns.
async fn until_unresponsive(server: &impl Fetch) -> Failure {
    tokio::time::sleep(SHORT_TIMEOUT).await;
    match fetch::within(SHORT_TIMEOUT, fetch::body(server, "/api")).await {
        Ok(_) => std::future::pending().await,
        Err(failure) => failure,
    }
}
