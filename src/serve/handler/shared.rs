//! What all worker threads share.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use regex::Regex;
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use super::address::PathConfig;
use super::streams::Streams;
use crate::documents::Documents;
use crate::model::status::Status;
use crate::net::proxy::{Balancer, Proxy};
use crate::serve::auth::Policy;
use crate::serve::limits::Limits;
use crate::sources::health::Health;
use crate::sources::shards::Shards;
use crate::sources::{ExportApis, Source};
use crate::util::build_pool::BuildPool;
use crate::util::metrics::Metrics;

/// How long a request waits for the source's first load.
const LOAD_TIMEOUT: Duration = Duration::from_secs(10);

pub struct HandlerConfig {
    pub paths: PathConfig,
    pub upstream_timeout: Duration,
    pub stall_timeout: Duration,
    pub max_body_size: u64,
    pub access_log: bool,
    pub cors_origins: Vec<Regex>,
}

pub struct Shared {
    pub config: HandlerConfig,
    /// Set when the source has loaded.
    pub source: SetOnce<Box<dyn Source>>,
    /// With `--public-url`, set just before the source.
    pub shards: OnceLock<Arc<Shards>>,
    pub policy: Policy,
    pub documents: Documents,
    pub export_apis: ExportApis,
    pub balancer: Arc<Balancer>,
    pub streams: Streams,
    pub limits: Limits,
    pub build_pool: Arc<BuildPool>,
    pub health: Arc<Health>,
    pub metrics: Metrics,
    /// Cancelled when shutdown starts, which makes `/readyz` fail.
    pub stopping: CancellationToken,
}

impl Shared {
    /// The proxy's connections run on the current runtime.
    pub fn new_proxy(&self) -> Proxy {
        Proxy::new(self.balancer.clone(), self.metrics.upstream_retries.clone(), self.limits.descriptors.clone())
    }

    pub fn loaded_source(&self) -> Result<&dyn Source, Status> {
        let loading = || Status::unavailable("specgate is still loading its source").retry_soon();
        self.source.get().map(Box::as_ref).ok_or_else(loading)
    }

    pub(super) async fn wait_for_source(&self) -> Result<&dyn Source, Status> {
        if !self.source.initialized() {
            let _ = Box::pin(tokio::time::timeout(LOAD_TIMEOUT, self.source.wait())).await;
        }
        self.loaded_source()
    }

    pub fn readiness(&self) -> Result<(), Status> {
        if self.stopping.is_cancelled() {
            return Err(Status::unavailable("specgate is stopping"));
        }
        self.loaded_source()?.readiness()
    }

    /// 0 while the source is loading, or if it cannot list its workspaces.
    pub fn workspace_count(&self) -> usize {
        self.source.get().and_then(|source| source.workspace_count()).unwrap_or(0)
    }
}
