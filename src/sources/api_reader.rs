//! Reads each workspace when it is asked for, as the caller. Reading its index is also the access check.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderValue;
use moka::future::Cache;
use moka::ops::compute::Op;

use super::health::FeedHealth;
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
const RETRY_DELAYS: [u64; 4] = [50, 100, 200, 400];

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

pub struct ApiReader {
    surveyor: Surveyor,
    workspaces: Cache<String, Known>,
    /// When each caller was last let into each workspace.
    admissions: Cache<Digest, Instant>,
    health: FeedHealth,
}

impl ApiReader {
    pub fn new(cache_size: u64, health: FeedHealth) -> Self {
        let budget = cache_size.max(64 << 20);
        health.succeeded();
        Self {
            surveyor: Surveyor::new(budget / 2),
            workspaces: Cache::builder()
                .max_capacity(budget * 2)
                .weigher(|_, known: &Known| known.weight())
                .time_to_idle(Duration::from_secs(120))
                .build(),
            admissions: Cache::builder().max_capacity(100_000).time_to_live(GRACE).build(),
            health,
        }
    }

    /// The workspace, if this caller has only just read it. `caller` stands for it and their whole identity.
    pub async fn current(&self, name: &str, caller: Digest) -> Option<Arc<Workspace>> {
        self.admissions.get(&caller).await.filter(|admitted| admitted.elapsed() < FRESH)?;
        Some(self.workspaces.get(name).await?.workspace)
    }

    /// `server` sends the identity of `caller`.
    pub async fn read(&self, name: &str, caller: Digest, server: &impl Fetch) -> Result<Arc<Workspace>, Failure> {
        let admitted = self.admissions.get(&caller).await;
        let known = self.workspaces.get(name).await;
        let asked_at = Instant::now();
        let mut delays = RETRY_DELAYS.iter();
        let failure = loop {
            match (self.revalidate(name, known.as_ref(), server).await, delays.next()) {
                (Ok(workspace), _) => {
                    self.health.succeeded();
                    self.admissions.insert(caller, asked_at).await;
                    return Ok(workspace);
                }
                // kcp answers 500 while it takes in a new CRD, and redirects when a hash has just changed.
                (Err(failure), Some(delay))
                    if failure.status().is_some_and(|status| status == 500 || status.is_redirection()) =>
                {
                    tokio::time::sleep(Duration::from_millis(*delay)).await;
                }
                (Err(failure), _) => break failure,
            }
        };
        if failure.status().is_some_and(|status| status.is_client_error() && status != 429) {
            self.admissions.invalidate(&caller).await;
            return Err(failure);
        }
        if failure.status().is_none() {
            self.health.failed(&failure);
        }
        match known {
            Some(last_good)
                if admitted.is_some_and(|at| at.elapsed() < GRACE) || fetch::body(server, "/api").await.is_ok() =>
            {
                Ok(last_good.workspace)
            }
            _ => Err(failure),
        }
    }

    async fn revalidate(
        &self,
        name: &str,
        known: Option<&Known>,
        server: &impl Fetch,
    ) -> Result<Arc<Workspace>, Failure> {
        let usable = known.filter(|known| known.is_usable());
        let Some(index) = Index::fetch(server, usable.and_then(|known| known.etag.as_ref())).await? else {
            let unchanged = usable.ok_or_else(|| Failure::other("the index is missing"))?;
            return Ok(unchanged.workspace.clone());
        };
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
        let mut survey = self.surveyor.survey(server, &index, Extent::Everything).await?;
        if survey.ran_ahead {
            index = Index::fetch(server, None).await?.unwrap_or(index);
            survey = self.surveyor.survey(server, &index, Extent::Everything).await?;
        }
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
