//! Sources that list and watch a server with credentials of their own.

mod backoff;
mod builtins;
mod cluster;
mod connection;
mod export;
mod feed;
mod mirror;
pub mod services;
mod sink;

use std::sync::Arc;

use anyhow::bail;
pub use connection::{Connection, Credentials};
pub use export::ExportRef;
use http::StatusCode;
use serde_json::Value;

use self::backoff::Backoff;
use super::Source;
use super::health::Health;
use super::survey::{self, Failure};
use crate::model::target::Target;
use crate::openapi::json::elements;

pub struct Options {
    pub upstream: Option<Arc<Target>>,
    pub through_slices: bool,
    pub export: Option<ExportRef>,
}

/// Returns once the source has loaded. Waits for a server that is away, but fails at once if rights are missing.
pub async fn start(connection: Connection, options: Options, health: Arc<Health>) -> anyhow::Result<Source> {
    if let Some(reference) = options.export {
        return export::start(connection, reference, health).await;
    }
    let base = connection.at(connection.url().split_workspace().0);
    match patiently(&health, || is_kcp(&connection, &base)).await {
        Ok(true) => mirror::start(base, options, health).await,
        Ok(false) if options.through_slices => {
            bail!("--route endpoint-slice needs kcp, and {} is a plain cluster", connection.url())
        }
        Ok(false) => cluster::start(connection, options.upstream, health).await,
        Err(refusal) => bail!("{} refuses the kubeconfig's credentials: {refusal}", connection.url()),
    }
}

/// Only kcp has `/clusters/root`. A plain cluster may answer 403 or 404 there, but has `/apis` without kcp's groups.
async fn is_kcp(connection: &Connection, base: &Connection) -> Result<bool, Failure> {
    match survey::json::<Value>(base, "/clusters/root/apis/core.kcp.io/v1alpha1/shards").await {
        Ok(list) => return Ok(list["kind"] == "ShardList"),
        Err(failure) if !matches!(failure.status(), Some(StatusCode::FORBIDDEN | StatusCode::NOT_FOUND)) => {
            return Err(failure);
        }
        Err(_) => {}
    }
    let has_kcp_groups = |list: Value| elements(&list["groups"]).iter().any(|group| group["name"] == "apis.kcp.io");
    match survey::json(base, "/clusters/root/apis").await {
        Ok(list) => Ok(has_kcp_groups(list)),
        Err(_) => Ok(has_kcp_groups(survey::json(connection, "/apis").await?) && connection.url() != base.url()),
    }
}

/// Repeats a step of the start until the server answers it, or refuses it for good.
async fn patiently<T, F: Future<Output = Result<T, Failure>>>(
    health: &Health,
    step: impl Fn() -> F,
) -> Result<T, Failure> {
    const FEED: &str = "start";
    let mut backoff = Backoff::default();
    loop {
        match step().await {
            Err(failure)
                if failure
                    .status()
                    .is_none_or(|status| status.is_server_error() || status.is_redirection() || status == 429) =>
            {
                health.failed(FEED, failure);
                backoff.wait().await;
            }
            outcome => {
                health.forget(FEED);
                return outcome;
            }
        }
    }
}

/// Fails with `advice` unless the credentials may list `path`.
async fn require_list(connection: &Connection, path: &str, advice: &str, health: &Health) -> anyhow::Result<()> {
    let path = format!("{path}?limit=1");
    match patiently(health, || survey::body(connection, &path)).await {
        Ok(_) => Ok(()),
        Err(refusal) => bail!("cannot list {}{path}: {refusal}\n{advice}", connection.url()),
    }
}
