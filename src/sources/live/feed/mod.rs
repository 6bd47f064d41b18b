//! A *feed* lists and watches one resource into a store, for as long as its handle is kept.

mod definition;
mod list;
mod store_writer;
mod watch;

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use tokio::task::spawn_blocking;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::definition::{Feed, paths};
use self::list::{List, Paging};
use self::store_writer::StoreWriter;
use self::watch::Watch;
use super::retry::Backoff;
use crate::catalog::ListGeneration;
use crate::net::fetch::Failure;
use crate::sources::health::{FeedHealth, Health};
use crate::sources::shared_store::SharedStore;

/// If a list takes longer, the watch starts alongside it, while the server still has the first page's version.
const WATCH_START_DELAY: Duration = Duration::from_secs(20);
/// If a watch has lasted this long, compaction during its list did no harm, and the next list can use pages again.
const STABLE_WATCH_AGE: Duration = Duration::from_secs(60);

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
    let writer = Arc::new(StoreWriter::new(&feed.name, feed.kind, feed.reader.clone(), store, health));
    let listed = CancellationToken::new();
    let stop = CancellationToken::new();
    let handle =
        FeedHandle { listed: listed.clone(), health: writer.health.clone(), running: stop.clone().drop_guard() };
    let task = FeedTask { feed, writer, listed };
    tokio::spawn(async move {
        stop.run_until_cancelled(task.run()).await;
        task.writer.health.forget();
        spawn_blocking(move || task.writer.clear());
    });
    handle
}

struct FeedTask {
    feed: Feed,
    writer: Arc<StoreWriter>,
    listed: CancellationToken,
}

impl FeedTask {
    async fn run(&self) {
        let mut backoff = Backoff::default();
        let mut generation = ListGeneration::FIRST;
        let mut may_be_absent = self.feed.optional;
        let mut paging = Paging::InPages;
        loop {
            self.writer.start_list(generation);
            paging = match List::start(&self.feed, &self.writer, generation, paging).await {
                Ok(list) => {
                    may_be_absent = false;
                    self.follow(list, generation, &mut backoff).await
                }
                Err(failure) => {
                    match failure.status() {
                        Some(StatusCode::NOT_FOUND) if may_be_absent => self.report_listed(None).await,
                        Some(StatusCode::FORBIDDEN) if may_be_absent && self.feed.may_be_forbidden => {
                            self.report_listed(Some(failure)).await
                        }
                        _ => self.writer.report_failure(&failure).await,
                    }
                    backoff.wait().await;
                    Paging::InPages
                }
            };
            generation = generation.next();
        }
    }

    /// Finishes the list, and watches until a new list is needed. Returns the paging for that list.
    async fn follow(&self, mut list: List<'_>, generation: ListGeneration, backoff: &mut Backoff) -> Paging {
        let watch = Watch {
            feed: &self.feed,
            writer: &self.writer,
            generation,
            path: list.path,
            version: list.version.clone(),
        };
        let finished = CancellationToken::new();
        let listing = async {
            list.finish().await?;
            self.report_listed(None).await;
            finished.cancel();
            Ok::<_, Failure>(Instant::now())
        };
        let watching = async {
            let _ = tokio::time::timeout(WATCH_START_DELAY, finished.cancelled()).await;
            watch.until_expired(backoff).await;
            Ok(())
        };
        let was_stable = match tokio::try_join!(listing, watching) {
            Ok((finished_at, ())) => finished_at.elapsed() > STABLE_WATCH_AGE,
            Err(failure) => {
                self.writer.report_failure(&failure).await;
                backoff.wait().await;
                false
            }
        };
        if list.was_compacted && !was_stable { Paging::AllAtOnce } else { Paging::InPages }
    }

    async fn report_listed(&self, refusal: Option<Failure>) {
        self.writer.report_listed(refusal).await;
        self.listed.cancel();
    }
}
