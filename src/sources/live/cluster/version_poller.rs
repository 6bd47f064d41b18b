//! Polls one group version of a cluster in a task of its own, because an aggregated server can change or hang at any
//! time.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderValue;
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::model::builtins::Published;
use crate::model::digest::Digest;
use crate::model::discovery::ApiResource;
use crate::net::fetch::{self, Failure};
use crate::openapi::names::group_version_path;
use crate::sources::discovery;
use crate::sources::live::client::KubeClient;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A server is marked stale if it takes longer than this, and longer than twice its last response time.
const MIN_STALE_TIMEOUT: Duration = Duration::from_millis(2500);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const DOCUMENT_RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// Kubernetes' own groups change only with a restart. One that this list lacks is just polled needlessly.
pub fn is_kubernetes_group(group: &str) -> bool {
    match group.strip_suffix(".k8s.io") {
        None => ["", "apps", "autoscaling", "batch", "policy"].contains(&group),
        Some(name) => [
            "admissionregistration",
            "apiextensions",
            "apiregistration",
            "authentication",
            "authorization",
            "certificates",
            "coordination",
            "discovery",
            "events",
            "flowcontrol.apiserver",
            "internal.apiserver",
            "networking",
            "node",
            "rbac.authorization",
            "resource",
            "scheduling",
            "storage",
            "storagemigration",
        ]
        .contains(&name),
    }
}

/// What `/version` and the v3 index say about a group version. A change makes the poller read it again.
#[derive(Clone, PartialEq)]
pub struct IndexState {
    /// The digest of `/version`.
    pub release: Digest,
    /// From the v3 index, if that lists it.
    pub hash: Option<String>,
    pub has_group_document: bool,
}

#[derive(Clone, Default, PartialEq)]
pub struct VersionApis {
    pub resources: Vec<ApiResource>,
    pub document: Option<Published>,
    /// The document of `apis/<group>`.
    pub group_document: Option<Published>,
    /// Its server does not answer, and the other fields are from its last response.
    pub is_stale: bool,
}

impl VersionApis {
    pub fn looks_custom(&self) -> bool {
        self.resources.first().is_some_and(discovery::may_be_custom)
    }
}

/// Both fields are `None` until the first poll.
#[derive(Default)]
struct PollResult {
    served: Option<VersionApis>,
    /// Why one of Kubernetes' own group versions could not be read completely.
    failure: Option<Failure>,
}

/// Dropping it stops the polling.
pub struct VersionPoller {
    index_state: watch::Sender<IndexState>,
    key: String,
    report: watch::Receiver<PollResult>,
    _task: AbortOnDropHandle<()>,
}

impl VersionPoller {
    /// `changed` is notified of each change.
    pub fn start(
        client: &KubeClient,
        group: &str,
        version: &str,
        index_state: IndexState,
        changed: &Arc<Notify>,
    ) -> Self {
        let (index_state, index_states) = watch::channel(index_state);
        let (reported, report) = watch::channel(PollResult::default());
        let key = group_version_path(group, version);
        let is_aggregated = !is_kubernetes_group(group);
        let task = PollTask {
            client: if is_aggregated { client.relayed() } else { client.clone() },
            group: group.to_owned(),
            key: key.clone(),
            is_aggregated,
            reported,
            changed: changed.clone(),
            served: VersionApis::default(),
            stale_timeout: MIN_STALE_TIMEOUT,
            documents: DocumentState::Outdated,
        };
        Self { index_state, key, report, _task: AbortOnDropHandle::new(tokio::spawn(task.run(index_states))) }
    }

    pub fn set_index_state(&self, index_state: IndexState) {
        if *self.index_state.borrow() != index_state {
            self.index_state.send_replace(index_state);
        }
    }

    pub fn is_indexed(&self) -> bool {
        self.index_state.borrow().hash.is_some()
    }

    pub async fn until_read(&self) {
        let _ = self.report.clone().wait_for(|report| report.served.is_some() || report.failure.is_some()).await;
    }

    pub fn served(&self) -> Option<VersionApis> {
        self.report.borrow().served.clone()
    }

    pub fn partial_failure(&self) -> Option<Failure> {
        let report = self.report.borrow();
        Some(Failure::Other(format!("{}: {}", self.key, report.failure.as_ref()?)))
    }

    /// A failure that must stop the start: a 401 or 403, no response, or any failure of the core group, which all other
    /// documents build on.
    pub fn startup_failure(&self) -> Option<Failure> {
        let failure = self.report.borrow().failure.clone()?;
        (failure.is_denial() || failure.status().is_none() || self.key == "api/v1").then_some(failure)
    }
}

enum DocumentState {
    Outdated,
    /// With an ETag, asking again is cheap.
    Current(Option<HeaderValue>),
    Failed(Instant, Failure),
}

struct PollTask {
    client: KubeClient,
    group: String,
    key: String,
    is_aggregated: bool,
    reported: watch::Sender<PollResult>,
    changed: Arc<Notify>,
    served: VersionApis,
    stale_timeout: Duration,
    documents: DocumentState,
}

impl PollTask {
    async fn run(mut self, mut index_states: watch::Receiver<IndexState>) {
        loop {
            let index_state = index_states.borrow_and_update().clone();
            let needs_polling = self.refresh(&index_state).await;
            tokio::select! {
                Ok(()) = index_states.changed() => self.documents = DocumentState::Outdated,
                () = tokio::time::sleep(POLL_INTERVAL), if needs_polling => {}
                else => return,
            }
        }
    }

    /// Returns whether to read again after the interval, and not only when the index changes.
    async fn refresh(&mut self, index_state: &IndexState) -> bool {
        let stale = VersionApis { is_stale: true, ..self.served.clone() };
        let resources = match self.read_resources(&stale).await {
            Ok(resources) => resources,
            Err(failure) => {
                // If Kubernetes itself does not respond, that says nothing about this version in particular.
                let is_stale = self.is_aggregated || failure.is_unavailable();
                self.report(is_stale.then_some(stale), Some(failure));
                return true;
            }
        };
        if resources != self.served.resources {
            let is_first = self.served.resources.is_empty();
            self.served.resources = resources;
            self.documents = DocumentState::Outdated;
            // It may belong to a CRD that the watch has not reported as added or removed yet.
            if is_first && self.served.looks_custom() {
                return true;
            }
        }
        let failure = self.refresh_documents(index_state).await.err();
        let needs_polling = self.is_aggregated || failure.is_some();
        self.report(Some(self.served.clone()), failure);
        needs_polling
    }

    async fn read_resources(&mut self, stale: &VersionApis) -> Result<Vec<ApiResource>, Failure> {
        let asked_at = Instant::now();
        let resources = self.reporting_if_slow(stale, discovery::resources(&self.client, &self.key)).await?;
        self.stale_timeout = MIN_STALE_TIMEOUT.max(asked_at.elapsed() * 2);
        resources.ok_or_else(|| Failure::other("it is listed, but its discovery is not found"))
    }

    async fn refresh_documents(&mut self, index_state: &IndexState) -> Result<(), Failure> {
        let etag = match &self.documents {
            DocumentState::Current(None) => return Ok(()),
            DocumentState::Failed(time, failure) if time.elapsed() < DOCUMENT_RETRY_INTERVAL => {
                return Err(failure.clone());
            }
            DocumentState::Current(etag) => etag.clone(),
            DocumentState::Outdated | DocumentState::Failed(..) => None,
        };
        let outcome = self.read_documents(index_state, etag).await;
        self.documents = match &outcome {
            Ok(etag) => DocumentState::Current(etag.clone()),
            Err(failure) => DocumentState::Failed(Instant::now(), failure.clone()),
        };
        outcome.map(drop)
    }

    /// Returns the ETag of the version's document.
    async fn read_documents(
        &mut self,
        index_state: &IndexState,
        known: Option<HeaderValue>,
    ) -> Result<Option<HeaderValue>, Failure> {
        if index_state.hash.is_none() {
            self.served.document = None;
            self.served.group_document = None;
            return Ok(None);
        }
        let request = discovery::read_document(&self.client, &self.key, known.as_ref());
        let Some((document, etag)) = self.reporting_if_slow(&self.served, request).await? else { return Ok(known) };
        self.served.document = Some(document);
        if index_state.has_group_document {
            let key = format!("apis/{}", self.group);
            let read = self.reporting_if_slow(&self.served, discovery::read_document(&self.client, &key, None)).await?;
            self.served.group_document = read.map(|(document, _)| document);
        }
        Ok(etag)
    }

    /// If an aggregated server is slow, reports `meanwhile` so that nothing waits for it, and then keeps waiting.
    async fn reporting_if_slow<T>(
        &self,
        meanwhile: &VersionApis,
        step: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let mut step = pin!(step);
        if !self.is_aggregated {
            return step.await;
        }
        if let Ok(outcome) = tokio::time::timeout(self.stale_timeout, step.as_mut()).await {
            return outcome;
        }
        self.report(Some(meanwhile.clone()), None);
        fetch::within(REQUEST_TIMEOUT, step).await
    }

    /// Without `served`, the last value stays. An aggregated server's failure is dropped: the cluster reports that.
    fn report(&self, served: Option<VersionApis>, failure: Option<Failure>) {
        let has_changed = served.is_some() && served != self.reported.borrow().served;
        self.reported.send_modify(|report| {
            report.served = served.or(report.served.take());
            report.failure = if self.is_aggregated { None } else { failure };
        });
        if has_changed {
            self.changed.notify_one();
        }
    }
}
