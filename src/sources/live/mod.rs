//! Sources that list and watch a server with credentials of their own.

mod builtins;
mod client;
mod cluster;
pub mod clusters;
mod credentials;
mod export;
mod feed;
mod mirror;
mod plugin;
pub mod services;
mod transport;

use std::sync::Arc;

use anyhow::{Context, bail};
use http::StatusCode;
use serde_json::Value;

pub use self::client::KubeClient;
use self::client::retry_transient;
pub use self::clusters::Contexts;
pub use self::credentials::Credentials;
pub use self::export::{ExportRef, split_providers_server};
use super::discovery::{ApiFilter, discover_once};
use super::health::Health;
use super::source::Source;
use crate::model::api_set::ApiSet;
use crate::model::target::Target;
use crate::net::fetch::{self, Failure};
use crate::net::tls::client::Trust;
use crate::openapi::json::elements;

pub struct Options {
    pub upstream: Option<Arc<Target>>,
    pub through_slices: bool,
    pub export: Option<ExportRef>,
    pub has_public_url: bool,
}

/// Returns once the source has loaded. Waits for a server that is down, but fails at once if rights are missing.
pub async fn start(
    client: KubeClient,
    options: Options,
    trust: Trust,
    health: &Arc<Health>,
) -> anyhow::Result<Box<dyn Source>> {
    let Options { upstream, through_slices, export, has_public_url } = options;
    if let Some(reference) = export {
        return export::start(client, reference, has_public_url, trust, health).await;
    }
    let base = client.at(client.url().split_workspace().0);
    match retry_transient(health, || is_kcp(&client, &base)).await {
        Ok(true) => mirror::start(base, upstream, through_slices, trust, health).await,
        Ok(false) if through_slices => {
            bail!("--route endpoint-slice needs kcp, and {} is a plain cluster", client.url())
        }
        Ok(false) if has_public_url => bail!("--public-url needs kcp, and {} is a plain cluster", client.url()),
        Ok(false) => cluster::start(client, upstream, trust, health).await,
        Err(refusal) => bail!("{} refuses the kubeconfig's credentials: {refusal}", client.url()),
    }
}

/// Only kcp has `/clusters/root`. A plain cluster may answer 403 or 404 there, but has `/apis` without kcp's groups.
async fn is_kcp(client: &KubeClient, base: &KubeClient) -> Result<bool, Failure> {
    match fetch::json::<Value>(base, "/clusters/root/apis/core.kcp.io/v1alpha1/shards").await {
        Ok(list) => return Ok(list["kind"] == "ShardList"),
        Err(failure) if !matches!(failure.status(), Some(StatusCode::FORBIDDEN | StatusCode::NOT_FOUND)) => {
            return Err(failure);
        }
        Err(_) => {}
    }
    let has_kcp_groups = |list: Value| elements(&list["groups"]).iter().any(|group| group["name"] == "apis.kcp.io");
    match fetch::json(base, "/clusters/root/apis").await {
        Ok(list) => Ok(has_kcp_groups(list)),
        Err(_) => Ok(has_kcp_groups(fetch::json(client, "/apis").await?) && client.url() != base.url()),
    }
}

/// Reads once the APIs that a server shows these credentials. Also returns the group versions that did not answer.
pub async fn snapshot(credentials: Credentials) -> anyhow::Result<(ApiSet, Vec<String>)> {
    const DOCUMENT_BYTES: u64 = 256 << 20;
    let server = KubeClient::open(credentials.short_lived(), None).await?.relayed();
    let discovered = discover_once(&server, ApiFilter::Available, DOCUMENT_BYTES).await;
    let discovered =
        discovered.with_context(|| format!("cannot read the discovery and OpenAPI of {}", server.url()))?;
    Ok((ApiSet::of(discovered.builtins, &discovered.apis), discovered.skipped))
}
