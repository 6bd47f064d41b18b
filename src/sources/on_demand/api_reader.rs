//! Reads each workspace when it is asked for, as the caller. ApiResult its index is also the access check.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{HeaderValue, StatusCode};
use moka::future::Cache;
use moka::ops::compute::Op;
use serde_json::Value;

use super::upstream_health::Contact;
use crate::catalog::{Workspace, WorkspaceApis};
use crate::model::api::Api;
use crate::model::api_set::ApiSet;
use crate::model::digest::Digest;
use crate::net::fetch::{self, Failure, Fetch};
use crate::sources::discovery::{Examined, Extent, Index, Subject, Surveyor};
use crate::util::build_pool::BuildPool;

/// How long a caller's index counts as current. It covers the burst of requests of one kubectl command.
const FRESH: Duration = Duration::from_millis(400);
/// How long the upstream's leave counts while the upstream cannot be asked.
const GRACE: Duration = Duration::from_secs(10);
/// Short names and categories can change with no trace in the index.
const NAMES_FRESH: Duration = Duration::from_secs(15);
/// How long one answer is waited for when there is something else to serve.
const PATIENCE: Duration = Duration::from_secs(4);
/// For reading a workspace, and for that and the check after it. client-go gives up after 32 seconds.
const LONGEST_READING: Duration = Duration::from_secs(20);
const LONGEST_WAIT: Duration = Duration::from_secs(28);
const KEPT_FOR: Duration = Duration::from_secs(120);
/// kcp redirects when a hash has just changed, so the index is read again.
const MAX_REDIRECTS: usize = 3;
const LOGICAL_CLUSTER: &str = "/apis/core.kcp.io/v1alpha1/logicalclusters/cluster";

pub struct ApiRequest<'a> {
    pub name: &'a str,
    /// Stands for the workspace and the caller's whole identity.
    pub caller: Digest,
    /// The upstream's own answer would do as well, so a slow index is not worth waiting for.
    pub is_for_discovery: bool,
}

pub enum ApiResult {
    Current(Arc<Workspace>),
    /// The caller is let in, but the workspace's APIs cannot be read now.
    Failed(ReadFailure, Option<Arc<Workspace>>),
}

#[derive(Clone)]
pub struct ReadFailure {
    pub cause: Arc<str>,
    /// It has no discovery either, and the caller is let in only because it has lately said so.
    pub is_upstream_away: bool,
}

impl ReadFailure {
    fn new(failure: &Failure, is_upstream_away: bool) -> Self {
        let hint = match failure.status() {
            Some(StatusCode::INTERNAL_SERVER_ERROR) if !is_upstream_away => {
                ", as happens while a CRD is not Established or serves no version"
            }
            _ => "",
        };
        let cause = format!("the workspace's OpenAPI v3 cannot be read from the upstream{hint}: {failure}");
        Self { cause: cause.into(), is_upstream_away }
    }
}

#[derive(Clone)]
struct Known {
    workspace: Arc<Workspace>,
    examined: Arc<[Arc<Examined>]>,
    index_digest: Digest,
    /// Tells it from a workspace that had its path before, or has it later.
    owner: Digest,
    etag: Option<HeaderValue>,
    read_at: Instant,
    /// Had a resource without a schema, which may have got one since.
    is_provisional: bool,
}

impl Known {
    fn is_usable(&self) -> bool {
        let lifetime = if self.is_provisional { FRESH } else { NAMES_FRESH };
        self.read_at.elapsed() < lifetime
    }

    /// Its part of what it shares. That is weighed again whenever its discovery is read again.
    fn weight(&self) -> u32 {
        const OF_ITSELF: usize = 2048;
        const OF_AN_API: usize = 1024;
        // Besides the workspaces that have it, one thing holds each API: the finding that it came from.
        let part_of =
            |api: &Arc<Api>| (api.size() + OF_AN_API) / (Arc::strong_count(api) - 1).max(1) + size_of::<usize>();
        let set = &self.workspace.apis.set;
        let builtins = set.builtins().size() / Arc::strong_count(set.builtins());
        (OF_ITSELF + builtins + set.own.iter().map(part_of).sum::<usize>()).try_into().unwrap_or(u32::MAX)
    }
}

/// What one caller last heard of one workspace.
#[derive(Clone)]
struct Admission {
    /// When the upstream last let them in.
    at: Instant,
    /// Until then it is not asked again.
    fresh_until: Instant,
    trouble: Option<ReadFailure>,
    /// The trouble may be only that a request for discovery did not wait long.
    was_impatient: bool,
    /// That of the workspace which the upstream let them into, if it is known.
    owner: Option<Digest>,
}

pub struct ApiReader {
    surveyor: Surveyor,
    workspaces: Cache<String, Known>,
    admissions: Cache<Digest, Admission>,
    /// Of the workspaces whose last reading failed, for the status API.
    troubles: Cache<String, ReadFailure>,
    contact: Arc<Contact>,
}

impl ApiReader {
    pub(super) fn new(cache_size: u64, build_pool: Arc<BuildPool>, contact: Arc<Contact>) -> Self {
        let budget = cache_size.max(64 << 20);
        Self {
            surveyor: Surveyor::new(budget / 4, build_pool),
            workspaces: Cache::builder()
                .max_capacity(budget * 2)
                .weigher(|_, known: &Known| known.weight())
                .time_to_idle(KEPT_FOR)
                .build(),
            admissions: Cache::builder().max_capacity(100_000).time_to_live(KEPT_FOR).build(),
            troubles: Cache::builder().max_capacity(10_000).time_to_live(KEPT_FOR).build(),
            contact,
        }
    }

    pub(super) async fn last_trouble(&self, name: &str) -> Option<ReadFailure> {
        self.troubles.get(name).await
    }

    /// As anybody last read it.
    pub(super) async fn last_good(&self, name: &str) -> Option<Arc<Workspace>> {
        Some(self.workspaces.get(name).await?.workspace)
    }

    /// What this caller has only just read.
    pub async fn recent(&self, request: &ApiRequest<'_>) -> Option<ApiResult> {
        let admission = self.admissions.get(&request.caller).await;
        let admission = admission.filter(|admission| Instant::now() < admission.fresh_until)?;
        if admission.was_impatient && !request.is_for_discovery {
            return None;
        }
        let known = self.workspaces.get(request.name).await;
        let workspace = known.filter(|known| Some(known.owner) == admission.owner).map(|known| known.workspace);
        match admission.trouble {
            None => workspace.map(ApiResult::Current),
            Some(trouble) => Some(ApiResult::Failed(trouble, workspace)),
        }
    }

    /// Both servers send the caller's identity. `server` is at the workspace, and `upstream` outside any.
    pub async fn read(
        &self,
        request: &ApiRequest<'_>,
        server: &impl Fetch,
        upstream: &impl Fetch,
    ) -> Result<ApiResult, Failure> {
        match self.read_or_fall_back(request, server).await {
            Err(failure) if !failure.is_transient() => {
                self.admissions.invalidate(&request.caller).await;
                Err(self.contact.explain(failure, upstream).await)
            }
            outcome => outcome,
        }
    }

    async fn read_or_fall_back(&self, request: &ApiRequest<'_>, server: &impl Fetch) -> Result<ApiResult, Failure> {
        let asked_at = Instant::now();
        let known = self.workspaces.get(request.name).await;
        let admission = self.admissions.get(&request.caller).await;
        let own = known.as_ref().filter(|known| admission.as_ref().is_some_and(|it| it.owner == Some(known.owner)));
        let grace_since = admission.as_ref().map(|it| it.at).filter(|at| own.is_some() && at.elapsed() < GRACE);

        let patience = if request.is_for_discovery { PATIENCE } else { LONGEST_READING };
        let usable = known.as_ref().filter(|known| known.is_usable());
        let index = tokio::select! {
            index = fetch::within(patience, Index::fetch(server, usable.and_then(|known| known.etag.as_ref()))) => index,
            silence = until_silent(server), if grace_since.is_some() => Err(silence),
        };
        let outcome = match index {
            Ok(Some(index)) => {
                let remaining = LONGEST_READING.saturating_sub(asked_at.elapsed());
                fetch::within(remaining, self.revalidate(request.name, index, server)).await
            }
            Ok(None) => usable.cloned().ok_or_else(|| Failure::other("the index is missing")),
            Err(failure) if failure.status() == Some(StatusCode::FORBIDDEN) && request.is_for_discovery => {
                // They may be let read discovery alone. That is no admission to what others have read.
                self.admissions.invalidate(&request.caller).await;
                fetch::body(server, "/api").await?;
                return Ok(ApiResult::Failed(ReadFailure::new(&failure, false), None));
            }
            Err(failure) if failure.is_denial() => return Err(failure),
            Err(failure) => Err(failure),
        };
        let failure = match outcome {
            Ok(Known { workspace, owner, .. }) => {
                self.contact.read_workspace();
                if self.troubles.contains_key(request.name) {
                    self.troubles.invalidate(request.name).await;
                }
                let admission = Admission {
                    at: asked_at,
                    fresh_until: asked_at + FRESH,
                    trouble: None,
                    was_impatient: false,
                    owner: Some(owner),
                };
                self.admissions.insert(request.caller, admission).await;
                return Ok(ApiResult::Current(workspace));
            }
            Err(failure) => failure,
        };
        let (trouble, mut admission) =
            self.admit_without_index(request, &failure, asked_at, grace_since, server).await?;
        // The last good documents may be those of a deleted workspace that had this path.
        admission.owner = match (own, &known) {
            (Some(own), _) => Some(own.owner),
            (None, Some(_)) => owner_of(request.name, server).await,
            (None, None) => None,
        };
        let last_good = known.filter(|known| Some(known.owner) == admission.owner);
        self.admissions.insert(request.caller, admission).await;
        self.troubles.insert(request.name.to_owned(), trouble.clone()).await;
        Ok(ApiResult::Failed(trouble, last_good.map(|known| known.workspace)))
    }

    /// Asks for `/api`, which kcp serves whatever is wrong with a workspace's CRDs.
    async fn admit_without_index(
        &self,
        request: &ApiRequest<'_>,
        failure: &Failure,
        asked_at: Instant,
        grace_since: Option<Instant>,
        server: &impl Fetch,
    ) -> Result<(ReadFailure, Admission), Failure> {
        let checked_at = Instant::now();
        let patience = if grace_since.is_some() { PATIENCE } else { LONGEST_WAIT.saturating_sub(asked_at.elapsed()) };
        let (at, is_upstream_away) = match fetch::within(patience, fetch::body(server, "/api")).await {
            Ok(_) => (checked_at, false),
            Err(refusal) if !refusal.is_transient() => return Err(refusal),
            Err(silence) => {
                if silence.status().is_none() {
                    self.contact.failed(&silence);
                }
                (grace_since.ok_or(silence)?, true)
            }
        };
        let trouble = ReadFailure::new(failure, is_upstream_away);
        // What took long to find out is believed for as long, or every request would wait for it.
        let fresh_until = (Instant::now() + asked_at.elapsed().max(FRESH)).min(at + GRACE);
        let was_impatient = request.is_for_discovery && !is_upstream_away && failure.status().is_none();
        Ok((trouble.clone(), Admission { at, fresh_until, trouble: Some(trouble), was_impatient, owner: None }))
    }

    async fn revalidate(&self, name: &str, index: Index, server: &impl Fetch) -> Result<Known, Failure> {
        // Callers of one workspace take turns, so that it is read once for all of them.
        let outcome = self.workspaces.entry_by_ref(name).and_try_compute_with(|current| async move {
            let current = current.map(|entry| entry.into_value());
            if current.as_ref().is_some_and(|current| current.is_usable() && current.index_digest == index.digest) {
                return Ok(Op::Nop);
            }
            self.survey(name, index, current, server).await.map(Op::Put)
        });
        let entry = outcome.await?.into_entry().ok_or_else(|| Failure::other("the workspace could not be kept"))?;
        Ok(entry.into_value())
    }

    async fn survey(
        &self,
        name: &str,
        mut index: Index,
        last: Option<Known>,
        server: &impl Fetch,
    ) -> Result<Known, Failure> {
        let owner = match &last {
            Some(last) if last.index_digest == index.digest => Some(last.owner),
            _ => owner_of(name, server).await,
        };
        let previous = &last.map(|last| last.examined).unwrap_or_default();
        let mut has_run_ahead = false;
        let mut redirects = 0;
        let survey = loop {
            let subject = Subject { name, server, index: &index, extent: Extent::Everything, previous };
            match self.surveyor.survey(&subject).await {
                Ok(survey) if survey.ran_ahead && !has_run_ahead => has_run_ahead = true,
                Err(failure) if failure.is_redirect() && redirects < MAX_REDIRECTS => redirects += 1,
                outcome => break outcome?,
            }
            index = Index::fetch(server, None).await?.unwrap_or(index);
        };
        let set = ApiSet::of(survey.builtins, &survey.apis);
        let apis = Arc::new(WorkspaceApis { set, offers: Box::default() });
        let workspace = Arc::new(Workspace::named(name.into(), apis));
        Ok(Known {
            workspace,
            examined: survey.examined.into(),
            index_digest: index.digest,
            // Whoever has read the same index has seen the same schemas.
            owner: owner.unwrap_or(index.digest),
            etag: index.etag,
            read_at: Instant::now(),
            is_provisional: survey.ran_ahead,
        })
    }
}

/// A path can be given to a new workspace, but a cluster name cannot. `None` if the caller may not learn the name.
async fn owner_of(name: &str, server: &impl Fetch) -> Option<Digest> {
    if !name.contains(':') {
        return Some(Digest::of(&name));
    }
    let cluster: Value = fetch::within(PATIENCE, fetch::json(server, LOGICAL_CLUSTER)).await.ok()?;
    let metadata = &cluster["metadata"];
    Some(Digest::of(&(metadata["annotations"]["kcp.io/cluster"].as_str()?, &metadata["uid"])))
}

/// Tells a server that hangs from one whose index is only slow, for which it never ends.
async fn until_silent(server: &impl Fetch) -> Failure {
    tokio::time::sleep(PATIENCE).await;
    match fetch::within(PATIENCE, fetch::body(server, "/api")).await {
        Ok(_) => std::future::pending().await,
        Err(failure) => failure,
    }
}
