//! Takes a store's built-in APIs and `/version` from its server, and again when they change.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use serde_json::Value;
use tokio::task::spawn_blocking;

use super::client::KubeClient;
use super::startup::until_answered;
use crate::fetch::{self, Failure};
use crate::model::builtins::Builtins;
use crate::model::digest::Digest;
use crate::sources::health::{FeedHealth, Health};
use crate::sources::shared_store::SharedStore;
use crate::sources::survey::{Extent, Index, Surveyor};

const POLL: Duration = Duration::from_secs(3);

struct BuiltinsPoller {
    client: KubeClient,
    surveyor: Surveyor,
    store: SharedStore,
    /// Aggregated servers come and go. Without them only an upgrade changes anything, and kcp is spared building its index.
    has_aggregation: bool,
}

#[derive(Clone)]
struct Snapshot {
    builtins: Arc<Builtins>,
    index: Digest,
}

/// Returns once the store has them.
pub async fn follow(
    client: KubeClient,
    store: SharedStore,
    has_aggregation: bool,
    health: &Arc<Health>,
) -> anyhow::Result<()> {
    let poller = BuiltinsPoller { client, surveyor: Surveyor::new(64 << 20), store, has_aggregation };
    let first = until_answered(health, || poller.refresh(None)).await;
    let first = first.with_context(|| format!("cannot read the discovery and OpenAPI of {}", poller.client.url()))?;
    tokio::spawn(poller.run(first, health.feed("built-in APIs")));
    Ok(())
}

impl BuiltinsPoller {
    async fn run(self, mut last: Snapshot, health: FeedHealth) {
        health.succeeded();
        loop {
            tokio::time::sleep(POLL).await;
            match self.refresh(Some(&last)).await {
                Ok(snapshot) => {
                    last = snapshot;
                    health.succeeded();
                }
                Err(failure) => health.failed(failure),
            }
        }
    }

    async fn refresh(&self, last: Option<&Snapshot>) -> Result<Snapshot, Failure> {
        let version: Value = fetch::json(&self.client, "/version").await?;
        let unchanged = last.filter(|last| last.builtins.version == version && is_whole(&last.builtins));
        if !self.has_aggregation
            && let Some(last) = unchanged
        {
            return Ok(last.clone());
        }
        let index = Index::fetch(&self.client, None).await?.unwrap_or_default();
        if let Some(last) = unchanged
            && last.index == index.digest
        {
            return Ok(last.clone());
        }
        let extent = Extent::BuiltIn { previous: last.map(|last| last.builtins.as_ref()) };
        let builtins = self.surveyor.survey(&self.client, &index, extent).await?.builtins;
        let store = self.store.clone();
        let published = builtins.clone();
        spawn_blocking(move || store.update(|store| store.set_builtins(published))).await.map_err(Failure::other)?;
        Ok(Snapshot { builtins, index: index.digest })
    }
}

fn is_whole(builtins: &Builtins) -> bool {
    !builtins.groups.iter().flat_map(|group| &group.versions).any(|version| version.stale)
}
