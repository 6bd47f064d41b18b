//! Takes a store's built-in APIs and `/version` from its server, and again when they change.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use serde_json::Value;

use super::connection::Connection;
use super::patiently;
use crate::model::builtins::Builtins;
use crate::model::digest::Digest;
use crate::sources::health::Health;
use crate::sources::survey::{self, Failure, Index, Scope, Surveyor};
use crate::sources::{ProblemLog, SharedStore};

const FEED: &str = "built-in APIs";
const POLL: Duration = Duration::from_secs(3);

struct Follower {
    connection: Connection,
    surveyor: Surveyor,
    store: SharedStore,
    /// Aggregated servers come and go. Without them only an upgrade changes anything, and kcp is spared building its index.
    has_aggregation: bool,
}

#[derive(Clone)]
struct Read {
    builtins: Arc<Builtins>,
    index: Digest,
}

/// Returns once the store has them.
pub async fn follow(
    connection: Connection,
    store: SharedStore,
    has_aggregation: bool,
    health: Arc<Health>,
) -> anyhow::Result<()> {
    let follower = Follower { connection, surveyor: Surveyor::new(64 << 20), store, has_aggregation };
    let first = patiently(&health, || follower.refresh(None)).await;
    let mut last =
        first.with_context(|| format!("cannot read the discovery and OpenAPI of {}", follower.connection.url()))?;
    tokio::spawn(async move {
        loop {
            health.succeeded(FEED);
            last = loop {
                tokio::time::sleep(POLL).await;
                match follower.refresh(Some(&last)).await {
                    Ok(read) => break read,
                    Err(failure) => health.failed(FEED, failure),
                }
            };
        }
    });
    Ok(())
}

impl Follower {
    async fn refresh(&self, last: Option<&Read>) -> Result<Read, Failure> {
        let version: Value = survey::json(&self.connection, "/version").await?;
        let is_whole = |builtins: &Builtins| {
            !builtins.groups.iter().flat_map(|group| &group.versions).any(|version| version.stale)
        };
        let unchanged = last.filter(|last| last.builtins.version == version && is_whole(&last.builtins));
        if let Some(last) = unchanged.filter(|_| !self.has_aggregation) {
            return Ok(last.clone());
        }
        let index = Index::fetch(&self.connection, None).await?.unwrap_or_default();
        if let Some(last) = unchanged.filter(|last| last.index == index.digest) {
            return Ok(last.clone());
        }
        let scope = Scope::BuiltIn { previous: last.map(|last| last.builtins.as_ref()) };
        let builtins = self.surveyor.survey(&self.connection, &index, scope).await?.builtins;
        let store = self.store.clone();
        let published = builtins.clone();
        let publish = move || {
            let mut store = store.lock();
            let mut log = ProblemLog::default();
            store.set_builtins(published);
            store.commit(&mut |problem| log.report(problem));
        };
        tokio::task::spawn_blocking(publish).await.map_err(Failure::other)?;
        Ok(Read { builtins, index: index.digest })
    }
}
