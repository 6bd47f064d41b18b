//! Lists and watches one resource into a store, for as long as its handle is kept.

mod definition;
mod list;
pub mod paths;
mod sink;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use tokio::task::spawn_blocking;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::definition::Feed;
use self::sink::Sink;
use self::watch::Watch;
use super::backoff::Backoff;
use crate::catalog::ListGeneration;
use crate::sources::health::{FeedHealth, Health};
use crate::sources::shared_store::SharedStore;

/// Dropping it ends the feed and removes its objects.
pub struct FeedHandle {
    /// Cancelled once a whole list has been applied.
    listed: CancellationToken,
    health: FeedHealth,
    running: DropGuard,
}

impl FeedHandle {
    /// Lets the feed run for as long as the process does.
    pub fn keep(self) {
        self.running.disarm();
    }

    pub async fn listed(&self) {
        self.listed.cancelled().await;
    }

    pub fn stale_for(&self) -> Duration {
        self.health.stale_for()
    }
}

pub fn start(feed: Feed, store: &SharedStore, health: &Arc<Health>) -> FeedHandle {
    let sink = Arc::new(Sink::new(&feed, store));
    let health = health.feed(&feed.name);
    let listed = CancellationToken::new();
    let stop = CancellationToken::new();
    let handle = FeedHandle { listed: listed.clone(), health: health.clone(), running: stop.clone().drop_guard() };
    tokio::spawn(async move {
        stop.run_until_cancelled(run(&feed, &sink, &health, &listed)).await;
        health.forget();
        spawn_blocking(move || sink.clear());
    });
    handle
}

async fn run(feed: &Feed, sink: &Arc<Sink>, health: &FeedHealth, listed: &CancellationToken) {
    let mut backoff = Backoff::default();
    let mut generation = ListGeneration::FIRST;
    let mut may_be_absent = feed.optional;
    loop {
        match list::read(feed, sink, generation).await {
            Ok(cursor) => {
                may_be_absent = false;
                health.succeeded();
                listed.cancel();
                Watch { feed, sink, health, generation, cursor }.until_expired(&mut backoff).await;
            }
            Err(failure) if may_be_absent && failure.status() == Some(StatusCode::NOT_FOUND) => {
                health.succeeded();
                listed.cancel();
                backoff.wait().await;
            }
            Err(failure) => {
                health.failed(failure);
                backoff.wait().await;
            }
        }
        generation = generation.next();
    }
}
