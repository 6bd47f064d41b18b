//! Tracks whether the upstream answers and whether it is kcp, without credentials.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http::StatusCode;
use serde_json::Value;

use crate::model::status::Status;
use crate::net::fetch::{self, BufferedResponse, Failure, Fetch};
use crate::openapi::json::elements;
use crate::sources::health::FeedHealth;

const PROBE_INTERVAL: Duration = Duration::from_secs(5);
const PROBE_INTERVAL_AT_START: Duration = Duration::from_millis(250);
/// How long readiness may wait for the check of whether the upstream is kcp.
const DETECTION_TIMEOUT: Duration = Duration::from_secs(2);
const NOT_KCP: &str =
    "--upstream is a plain Kubernetes cluster, which has no workspaces: give its --kubeconfig instead";

pub struct UpstreamHealth {
    pub health: FeedHealth,
    has_answered: AtomicBool,
    is_kcp: AtomicBool,
    is_plain_cluster: AtomicBool,
}

impl UpstreamHealth {
    pub fn new(health: FeedHealth) -> Self {
        Self { health, has_answered: false.into(), is_kcp: false.into(), is_plain_cluster: false.into() }
    }

    /// Stays ready after the first answer, because other replicas can do no better while the upstream is down.
    pub fn readiness(&self) -> Result<(), Status> {
        if self.has_answered.load(Relaxed) {
            return Ok(());
        }
        let cause = self.health.cause().unwrap_or_else(|| "it is being asked".into());
        Err(Status::unavailable(format!("the upstream has not answered yet: {cause}")))
    }

    pub fn record_workspace_read(&self) {
        self.is_kcp.store(true, Relaxed);
        self.is_plain_cluster.store(false, Relaxed);
        self.answered();
    }

    fn answered(&self) {
        if self.is_plain_cluster.load(Relaxed) {
            self.health.failed(NOT_KCP);
        } else {
            self.health.succeeded();
        }
        self.has_answered.store(true, Relaxed);
    }

    /// Replaces `failure` by advice if the upstream is a plain cluster. `upstream` must be outside any workspace.
    pub async fn explain(&self, failure: Failure, upstream: &impl Fetch) -> Failure {
        let may_be_unknown_path = matches!(failure.status(), Some(StatusCode::FORBIDDEN | StatusCode::NOT_FOUND));
        if !may_be_unknown_path || self.is_kcp.load(Relaxed) {
            return failure;
        }
        if !self.is_plain_cluster.load(Relaxed) && !has_aggregation(upstream).await {
            return failure;
        }
        self.is_plain_cluster.store(true, Relaxed);
        self.answered();
        Failure::other(NOT_KCP)
    }

    /// `upstream` sends no credentials, so a 401 or 403 counts as an answer.
    pub async fn keep_probing(&self, upstream: &impl Fetch) {
        loop {
            match upstream.get("/readyz", None).await {
                Ok(answer) if asks_for_tls(&answer) => {
                    self.health.failed("the upstream speaks TLS, so its URL needs https://")
                }
                Ok(answer) if answer.status().is_server_error() => {
                    self.health.failed(Failure::Refused(answer.into()));
                    self.has_answered.store(true, Relaxed);
                }
                Ok(_) => {
                    if !self.has_answered.load(Relaxed) {
                        let is_plain = tokio::time::timeout(DETECTION_TIMEOUT, lacks_root_workspace(upstream)).await;
                        self.is_plain_cluster.fetch_or(is_plain == Ok(true), Relaxed);
                    }
                    self.answered();
                }
                Err(failure) => self.health.failed(failure),
            }
            let interval = if self.has_answered.load(Relaxed) { PROBE_INTERVAL } else { PROBE_INTERVAL_AT_START };
            tokio::time::sleep(interval).await;
        }
    }
}

/// Go and nginx answer plain HTTP on a TLS port with a 400, and only its text gives the reason.
fn asks_for_tls(answer: &BufferedResponse) -> bool {
    answer.status() == StatusCode::BAD_REQUEST && String::from_utf8_lossy(answer.body()).contains("HTTPS")
}

/// kcp has no aggregation layer.
async fn has_aggregation(upstream: &impl Fetch) -> bool {
    let Ok(list) = fetch::json::<Value>(upstream, "/apis").await else { return false };
    elements(&list["groups"]).iter().any(|group| group["name"] == "apiregistration.k8s.io")
}

/// A plain cluster serves `/version` anonymously, but nothing below `/clusters/root`, where kcp serves `livez`.
async fn lacks_root_workspace(upstream: &impl Fetch) -> bool {
    let Ok(version) = fetch::json::<Value>(upstream, "/version").await else { return false };
    if version["gitVersion"].as_str().is_none_or(|name| name.contains("kcp")) {
        return false;
    }
    for path in ["/clusters/root/version", "/clusters/root/livez"] {
        let answer = upstream.get(path, None).await;
        if !answer.is_ok_and(|answer| answer.status().is_client_error()) {
            return false;
        }
    }
    true
}
