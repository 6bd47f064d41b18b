//! Probes each shard's `/readyz`, without credentials. The result is only reported, and never stops a request.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use http::HeaderMap;
use tokio::sync::watch;
use tokio::time::Instant;

use super::set::{Shard, ShardSet};
use crate::net::fetch::{Failure, Fetch};
use crate::net::proxy::{Proxy, Sender, UpstreamClient};
use crate::net::tls::client::Trust;

const PROBE_INTERVAL: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) async fn keep_probing(mut shards: watch::Receiver<Arc<ShardSet>>, trust: Trust, proxy: Proxy) {
    loop {
        let current = shards.borrow_and_update().clone();
        let next_round = Instant::now() + PROBE_INTERVAL;
        join_all(current.iter().map(|shard| probe(shard, &trust, &proxy))).await;
        if let Ok(Err(_closed)) = tokio::time::timeout_at(next_round, shards.changed()).await {
            return;
        }
    }
}

async fn probe(shard: &Shard, trust: &Trust, proxy: &Proxy) {
    let client = UpstreamClient {
        proxy,
        target: &shard.target,
        trust,
        root: "",
        headers: HeaderMap::new(),
        identified: false,
        sender: Sender::own(),
        timeout: PROBE_TIMEOUT,
    };
    // A server that refuses anonymous requests has still answered.
    let outcome = match client.get("/readyz", None).await {
        Ok(answer) if answer.status().is_server_error() => Err(Failure::Refused(answer.into())),
        answer => answer.map(drop),
    };
    shard.health.record(&shard.name, outcome.map_err(|failure| failure.to_string()));
}
