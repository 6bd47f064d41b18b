//! Follows one group version of a cluster, apart from all others: an aggregated server may change, hang or die unannounced.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::ETAG;
use http::{HeaderValue, StatusCode};
use serde::de::IgnoredAny;
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::fetch::{self, Failure, Fetch};
use crate::model::builtins::Published;
use crate::model::digest::Digest;
use crate::model::discovery::ApiResource;
use crate::openapi::names::group_version_path;
use crate::sources::live::client::KubeClient;
use crate::sources::survey;

const POLL: Duration = Duration::from_secs(1);
/// A server counts as stale after this silence, or twice its last answer's time if that is longer.
const PATIENCE: Duration = Duration::from_millis(2500);
const LONGEST_ANSWER: Duration = Duration::from_secs(20);
const DOCUMENT_RETRY: Duration = Duration::from_secs(5);

/// These change only with a restart. A group that is missing here is merely polled in vain.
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

/// What the rest of the cluster says of a group version. It is read again when this changes.
#[derive(Clone, PartialEq)]
pub struct Hint {
    /// Of `/version`.
    pub release: Digest,
    /// From the v3 index, if that lists it.
    pub hash: Option<String>,
    pub has_group_document: bool,
}

#[derive(Clone, Default, PartialEq)]
pub struct Served {
    pub resources: Vec<ApiResource>,
    pub document: Option<Published>,
    /// That of `apis/<group>`.
    pub group_document: Option<Published>,
    /// Its server does not answer, and the rest is as it last was.
    pub is_stale: bool,
}

impl Served {
    pub fn looks_custom(&self) -> bool {
        self.resources.first().is_some_and(survey::may_be_custom)
    }
}

#[derive(PartialEq)]
enum State {
    Unread,
    Gone,
    Served(Served),
}

/// Dropping it ends the following.
pub struct VersionFollower {
    hint: watch::Sender<Hint>,
    state: watch::Receiver<State>,
    _task: AbortOnDropHandle<()>,
}

impl VersionFollower {
    /// `news` is notified of each change.
    pub fn start(client: &KubeClient, group: &str, version: &str, hint: Hint, news: &Arc<Notify>) -> Self {
        let (hint, hints) = watch::channel(hint);
        let (reported, state) = watch::channel(State::Unread);
        let task = Task {
            client: client.clone(),
            group: group.to_owned(),
            key: group_version_path(group, version),
            is_aggregated: !is_kubernetes_group(group),
            reported,
            news: news.clone(),
            served: Served::default(),
            patience: PATIENCE,
            documents: Documents::Outdated,
        };
        Self { hint, state, _task: AbortOnDropHandle::new(tokio::spawn(task.run(hints))) }
    }

    pub fn hint(&self, hint: Hint) {
        if *self.hint.borrow() != hint {
            self.hint.send_replace(hint);
        }
    }

    pub async fn until_read(&self) {
        let _ = self.state.clone().wait_for(|state| *state != State::Unread).await;
    }

    pub fn served(&self) -> Option<Served> {
        match &*self.state.borrow() {
            State::Served(served) => Some(served.clone()),
            State::Unread | State::Gone => None,
        }
    }
}

enum Documents {
    Outdated,
    /// With an ETag, asking again is cheap.
    Current(Option<HeaderValue>),
    FailedAt(Instant),
}

struct Task {
    client: KubeClient,
    group: String,
    key: String,
    is_aggregated: bool,
    reported: watch::Sender<State>,
    news: Arc<Notify>,
    served: Served,
    patience: Duration,
    documents: Documents,
}

impl Task {
    async fn run(mut self, mut hints: watch::Receiver<Hint>) {
        loop {
            let hint = hints.borrow_and_update().clone();
            let is_settled = self.refresh(&hint).await && !self.is_aggregated;
            tokio::select! {
                Ok(()) = hints.changed() => self.documents = Documents::Outdated,
                () = tokio::time::sleep(POLL), if !is_settled => {}
                else => return,
            }
        }
    }

    /// Whether everything could be read.
    async fn refresh(&mut self, hint: &Hint) -> bool {
        let asked_at = Instant::now();
        let stale = Served { is_stale: true, ..self.served.clone() };
        let resources = match self.reporting_if_slow(&stale, survey::resources(&self.client, &self.key)).await {
            Ok(Some(resources)) => resources,
            Ok(None) => {
                self.report(State::Gone);
                return false;
            }
            Err(failure) => {
                if self.is_aggregated || failure.status() == Some(StatusCode::SERVICE_UNAVAILABLE) {
                    self.report(State::Served(stale));
                }
                return false;
            }
        };
        self.patience = PATIENCE.max(asked_at.elapsed() * 2);
        if resources != self.served.resources {
            let is_first = self.served.resources.is_empty();
            self.served.resources = resources;
            self.documents = Documents::Outdated;
            // It may be a CRD's whose coming or going the watch has yet to show.
            if is_first && self.served.looks_custom() {
                return false;
            }
        }
        let has_documents = self.refresh_documents(hint).await;
        if has_documents || self.is_aggregated {
            self.report(State::Served(self.served.clone()));
        }
        has_documents
    }

    /// Whether they are current.
    async fn refresh_documents(&mut self, hint: &Hint) -> bool {
        let etag = match &self.documents {
            Documents::Current(None) => return true,
            Documents::FailedAt(time) if time.elapsed() < DOCUMENT_RETRY => return false,
            Documents::Current(etag) => etag.clone(),
            Documents::Outdated | Documents::FailedAt(_) => None,
        };
        if hint.hash.is_none() {
            self.served.document = None;
            self.served.group_document = None;
            self.documents = Documents::Current(None);
            return true;
        }
        match self.reporting_if_slow(&self.served, read_document(&self.client, &self.key, etag.as_ref())).await {
            Ok(None) => return true,
            Ok(Some((document, etag))) => {
                self.served.document = Some(document);
                self.documents = Documents::Current(etag);
            }
            Err(failure) => {
                tracing::debug!("the OpenAPI of {} cannot be read: {failure}", self.key);
                self.documents = Documents::FailedAt(Instant::now());
                return false;
            }
        }
        if hint.has_group_document {
            let key = format!("apis/{}", self.group);
            match self.reporting_if_slow(&self.served, read_document(&self.client, &key, None)).await {
                Ok(Some((document, _))) => self.served.group_document = Some(document),
                _ => self.documents = Documents::FailedAt(Instant::now()),
            }
        }
        matches!(self.documents, Documents::Current(_))
    }

    /// An aggregated server that is slow holds nothing back: `meanwhile` is reported, and its answer is still taken.
    async fn reporting_if_slow<T>(
        &self,
        meanwhile: &Served,
        step: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let mut step = pin!(step);
        if !self.is_aggregated {
            return step.await;
        }
        if let Ok(outcome) = tokio::time::timeout(self.patience, step.as_mut()).await {
            return outcome;
        }
        self.report(State::Served(meanwhile.clone()));
        fetch::within(LONGEST_ANSWER, step).await
    }

    fn report(&self, state: State) {
        if *self.reported.borrow() != state {
            self.reported.send_replace(state);
            self.news.notify_one();
        }
    }
}

/// `None` if it still has `etag`. No hash is sent: the index's can be a minute behind the server's, which would redirect.
pub async fn read_document(
    client: &KubeClient,
    key: &str,
    etag: Option<&HeaderValue>,
) -> Result<Option<(Published, Option<HeaderValue>)>, Failure> {
    let path = format!("/openapi/v3/{key}");
    let answer = client.get(&path, etag).await?;
    if answer.status() == StatusCode::NOT_MODIFIED && etag.is_some() {
        return Ok(None);
    }
    let answer = fetch::successful(answer)?;
    fetch::parse::<IgnoredAny>(&path, answer.body())?;
    Ok(Some((Published::new(answer.body().to_vec()), answer.headers().get(ETAG).cloned())))
}
