//! Each export's current set of endpoints, for requests to read and for watches to wait on.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use dashmap::DashMap;
use foldhash::fast::RandomState;
use tokio::sync::watch;

use super::routing::ExportId;
use crate::model::path::Name;
use crate::model::target::Target;

/// How long an open watch outlasts a gap that may close by itself, such as a shard's restart.
const GAP_GRACE_PERIOD: Duration = Duration::from_secs(3);

#[derive(Debug, Default, PartialEq)]
pub struct EndpointSet {
    /// Each once, in an order that every replica agrees on.
    pub urls: Vec<Arc<Target>>,
    /// An endpoint, and a resource that none of its consumers has bound. kcp answers 404 for that there.
    pub unbound: Vec<(Arc<Target>, String)>,
    pub gap: Option<Gap>,
    /// kcp has one shard, so every resource version is from the same etcd.
    pub is_single_shard: bool,
    /// The first two endpoints that this process has seen the export at.
    seen: Vec<Arc<Target>>,
}

/// Why the endpoints may not have each object exactly once.
#[derive(Clone, Debug, PartialEq)]
pub enum Gap {
    /// There may be consumers at other endpoints.
    Unknown(String),
    /// This consumer is on two shards.
    Migration(Name),
}

impl fmt::Display for Gap {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unknown(cause) => write!(formatter, "not all of the export's endpoints are known: {cause}"),
            Self::Migration(cluster) => write!(formatter, "the consumer {cluster} is migrating, and is on two shards"),
        }
    }
}

impl EndpointSet {
    pub(super) fn new(urls: impl IntoIterator<Item = Arc<Target>>, gap: Option<Gap>) -> Self {
        let mut urls = Vec::from_iter(urls);
        urls.sort_by_cached_key(ToString::to_string);
        urls.dedup();
        Self { urls, gap, ..Self::default() }
    }

    /// Those that can have objects of a resource, given by its qualified name.
    fn urls_for(&self, resource: &str) -> Vec<Arc<Target>> {
        let is_unbound =
            |url: &Arc<Target>| self.unbound.iter().any(|unbound| unbound.0 == *url && unbound.1 == resource);
        self.urls.iter().filter(|url| !is_unbound(url)).cloned().collect()
    }

    /// If so, an unmarked resource version may be from another etcd.
    pub fn has_had_several(&self) -> bool {
        self.seen.len() > 1
    }
}

#[derive(Default)]
pub struct EndpointSets {
    by_export: DashMap<ExportId, watch::Sender<Arc<EndpointSet>>, RandomState>,
    outage: ArcSwapOption<String>,
}

/// An export's endpoints at one moment, and the means to wait for a change.
pub struct EndpointWatch {
    pub set: Arc<EndpointSet>,
    /// Those for `resource`.
    pub urls: Vec<Arc<Target>>,
    resource: String,
    changes: watch::Receiver<Arc<EndpointSet>>,
}

impl EndpointSets {
    /// `None` if there is no such export.
    pub fn watch(&self, export: &ExportId, resource: String) -> Option<EndpointWatch> {
        let mut changes = self.by_export.get(export)?.subscribe();
        let set = changes.borrow_and_update().clone();
        Some(EndpointWatch { urls: set.urls_for(&resource), set, resource, changes })
    }

    pub fn get(&self, export: &ExportId) -> Arc<EndpointSet> {
        self.by_export.get(export).map(|sender| sender.borrow().clone()).unwrap_or_default()
    }

    /// Why a workspace or an export that is not in the catalog may exist anyway.
    pub fn outage(&self) -> Option<Arc<String>> {
        self.outage.load_full()
    }

    pub(super) fn set_outage(&self, cause: Option<String>) {
        self.outage.store(cause.map(Arc::new));
    }

    pub(super) fn remove(&self, export: &ExportId) {
        self.by_export.remove(export);
    }

    pub(super) fn set(&self, export: ExportId, mut new: EndpointSet) {
        new.seen = self.get(&export).seen.clone();
        for url in &new.urls {
            if new.seen.len() < 2 && !new.seen.contains(url) {
                new.seen.push(url.clone());
            }
        }
        let new = Arc::new(new);
        let sender = self.by_export.entry(export).or_insert_with(|| watch::Sender::new(new.clone()));
        if *sender.borrow() != new {
            sender.send_replace(new);
        }
    }
}

impl EndpointWatch {
    /// Ends when a watch of these endpoints has to: with `None` if there are other endpoints now.
    pub async fn outdated(mut self) -> Option<Gap> {
        while self.changes.changed().await.is_ok() {
            let has_others = |set: &EndpointSet| set.urls_for(&self.resource) != self.urls;
            let is_resolved = |set: &Arc<EndpointSet>| !matches!(set.gap, Some(Gap::Unknown(_))) || has_others(set);
            let _ = tokio::time::timeout(GAP_GRACE_PERIOD, self.changes.wait_for(is_resolved)).await;
            let latest = self.changes.borrow_and_update();
            if latest.gap.is_some() || has_others(&latest) {
                return latest.gap.clone();
            }
        }
        None
    }
}
