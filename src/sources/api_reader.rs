//! Reads each workspace when it is asked for, as the caller. Reading its index is also the access check.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{HeaderValue, StatusCode};
use moka::future::Cache;
use moka::ops::compute::Op;

use super::contact::Contact;
use super::survey::{Extent, Index, Surveyor};
use crate::catalog::{Workspace, WorkspaceApis};
use crate::fetch::{self, Failure, Fetch};
use crate::model::api_set::ApiSet;
use crate::model::digest::Digest;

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
/// kcp redirects when a hash has just changed, so the index is read again.
const MOST_REDIRECTS: usize = 3;

pub struct ReadingRequest<'a> {
    pub name: &'a str,
    /// Stands for the workspace and the caller's whole identity.
    pub caller: Digest,
    /// The upstream's own answer would do as well, so a slow index is not worth waiting for.
    pub is_for_discovery: bool,
}

pub enum Reading {
    Current(Arc<Workspace>),
    /// The caller is let in, but the workspace's APIs cannot be read now.
    Troubled(Trouble, Option<Arc<Workspace>>),
}

#[derive(Clone)]
pub struct Trouble {
    pub cause: Arc<str>,
    /// It has no discovery either, and the caller is let in only because it has lately said so.
    pub is_upstream_away: bool,
}

impl Trouble {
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
    index_digest: Digest,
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

    /// Schemas are shared, so this overrates nearly every workspace; it is a bound for the worst case.
    fn weight(&self) -> u32 {
        let versions = self.workspace.apis.set.own.iter().flat_map(|api| &api.versions);
        let schemas = versions.filter_map(|version| version.schema.as_ref());
        schemas.fold(4096, |size, schema| size.saturating_add(schema.len() as u32))
    }
}

/// What one caller last heard of one workspace.
#[derive(Clone)]
struct Admission {
    /// When the upstream last let them in.
    at: Instant,
    /// Until then it is not asked again.
    fresh_until: Instant,
    trouble: Option<Trouble>,
}

pub struct ApiReader {
    surveyor: Surveyor,
    workspaces: Cache<String, Known>,
    admissions: Cache<Digest, Admission>,
    contact: Arc<Contact>,
}

impl ApiReader {
    pub(super) fn new(cache_size: u64, contact: Arc<Contact>) -> Self {
        let budget = cache_size.max(64 << 20);
        Self {
            surveyor: Surveyor::new(budget / 2),
            workspaces: Cache::builder()
                .max_capacity(budget * 2)
                .weigher(|_, known: &Known| known.weight())
                .time_to_idle(Duration::from_secs(120))
                .build(),
            admissions: Cache::builder().max_capacity(100_000).time_to_live(GRACE).build(),
            contact,
        }
    }

    /// As anybody last read it.
    pub(super) async fn last_good(&self, name: &str) -> Option<Arc<Workspace>> {
        Some(self.workspaces.get(name).await?.workspace)
    }

    /// What this caller has only just read.
    pub async fn recent(&self, request: &ReadingRequest<'_>) -> Option<Reading> {
        let admission = self.admissions.get(&request.caller).await;
        let admission = admission.filter(|admission| Instant::now() < admission.fresh_until)?;
        let workspace = self.last_good(request.name).await;
        match admission.trouble {
            None => workspace.map(Reading::Current),
            Some(trouble) => Some(Reading::Troubled(trouble, workspace)),
        }
    }

    /// Both servers send the caller's identity. `server` is at the workspace, and `upstream` outside any.
    pub async fn read(
        &self,
        request: &ReadingRequest<'_>,
        server: &impl Fetch,
        upstream: &impl Fetch,
    ) -> Result<Reading, Failure> {
        match self.read_or_fall_back(request, server).await {
            Err(failure) if !failure.is_transient() => {
                self.admissions.invalidate(&request.caller).await;
                Err(self.contact.explain(failure, upstream).await)
            }
            outcome => outcome,
        }
    }

    async fn read_or_fall_back(&self, request: &ReadingRequest<'_>, server: &impl Fetch) -> Result<Reading, Failure> {
        let asked_at = Instant::now();
        let known = self.workspaces.get(request.name).await;
        let admitted_at = self.admissions.get(&request.caller).await.map(|admission| admission.at);
        let grace_since = admitted_at.filter(|at| known.is_some() && at.elapsed() < GRACE);

        let patience = if grace_since.is_some() || request.is_for_discovery { PATIENCE } else { LONGEST_READING };
        let usable = known.as_ref().filter(|known| known.is_usable());
        let index = fetch::within(patience, Index::fetch(server, usable.and_then(|known| known.etag.as_ref()))).await;
        let outcome = match index {
            Ok(Some(index)) => {
                let remaining = LONGEST_READING.saturating_sub(asked_at.elapsed());
                fetch::within(remaining, self.revalidate(request.name, index, server)).await
            }
            Ok(None) => {
                usable.map(|known| known.workspace.clone()).ok_or_else(|| Failure::other("the index is missing"))
            }
            Err(failure) if failure.is_denied() => return Err(failure),
            Err(failure) => Err(failure),
        };
        let failure = match outcome {
            Ok(workspace) => {
                self.contact.read_workspace();
                let admission = Admission { at: asked_at, fresh_until: asked_at + FRESH, trouble: None };
                self.admissions.insert(request.caller, admission).await;
                return Ok(Reading::Current(workspace));
            }
            Err(failure) => failure,
        };
        let trouble = self.admit_without_index(request.caller, &failure, asked_at, grace_since, server).await?;
        Ok(Reading::Troubled(trouble, known.map(|known| known.workspace)))
    }

    /// Asks for `/api`, which kcp serves whatever is wrong with a workspace's CRDs.
    async fn admit_without_index(
        &self,
        caller: Digest,
        failure: &Failure,
        asked_at: Instant,
        grace_since: Option<Instant>,
        server: &impl Fetch,
    ) -> Result<Trouble, Failure> {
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
        let trouble = Trouble::new(failure, is_upstream_away);
        // What took long to find out is believed for as long, or every request would wait for it.
        let fresh_until = (Instant::now() + asked_at.elapsed().max(FRESH)).min(at + GRACE);
        self.admissions.insert(caller, Admission { at, fresh_until, trouble: Some(trouble.clone()) }).await;
        Ok(trouble)
    }

    async fn revalidate(&self, name: &str, index: Index, server: &impl Fetch) -> Result<Arc<Workspace>, Failure> {
        // Callers of one workspace take turns, so that it is read once for all of them.
        let outcome = self.workspaces.entry_by_ref(name).and_try_compute_with(|current| async move {
            if let Some(current) = current.map(|entry| entry.into_value())
                && current.is_usable()
                && current.index_digest == index.digest
            {
                return Ok(Op::Nop);
            }
            self.survey(name, index, server).await.map(Op::Put)
        });
        let entry = outcome.await?.into_entry().ok_or_else(|| Failure::other("the workspace could not be kept"))?;
        Ok(entry.into_value().workspace)
    }

    async fn survey(&self, name: &str, mut index: Index, server: &impl Fetch) -> Result<Known, Failure> {
        let mut attempts = 0;
        let survey = loop {
            match self.surveyor.survey(server, &index, Extent::Everything).await {
                Ok(survey) if survey.ran_ahead && attempts == 0 => {}
                Err(failure) if failure.is_redirect() && attempts < MOST_REDIRECTS => {}
                outcome => break outcome?,
            }
            index = Index::fetch(server, None).await?.unwrap_or(index);
            attempts += 1;
        };
        let set = ApiSet::of(survey.builtins, &survey.apis);
        let apis = Arc::new(WorkspaceApis { set, offers: Box::default() });
        let workspace = Arc::new(Workspace { cluster: name.into(), path: name.into(), shard: None, apis });
        Ok(Known {
            workspace,
            index_digest: index.digest,
            etag: index.etag,
            read_at: Instant::now(),
            is_provisional: survey.ran_ahead,
        })
    }
}
