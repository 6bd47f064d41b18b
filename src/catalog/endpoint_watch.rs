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

/// How long a watch stays open during a gap that may close by itself, as when a shard restarts.
const GAP_GRACE_PERIOD: Duration = Duration::from_secs(3);

#[derive(Debug, Default, PartialEq)]
pub struct EndpointSet {
    /// Sorted and without duplicates, so that all replicas agree on the order.
    pub urls: Vec<Arc<Target>>,
    /// Pairs of an endpoint and a resource that none of its consumers has bound. kcp answers 404 for such a pair.
    pub unbound: Vec<(Arc<Target>, String)>,
    pub gap: Option<Gap>,
    /// kcp has one shard, so every resource version is from the same etcd.
    pub is_single_shard: bool,
    /// The first two endpoints that the export has had since this process started.
    seen: Vec<Arc<Target>>,
}

/// Why a list across the endpoints could miss or repeat objects.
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

    /// The endpoints that can have objects of a resource, given by its qualified name.
    fn urls_for(&self, resource: &str) -> Vec<Arc<Target>> {
        let is_unbound =
            |url: &Arc<Target>| self.unbound.iter().any(|unbound| unbound.0 == *url && unbound.1 == resource);
        self.urls.iter().filter(|url| !is_unbound(url)).cloned().collect()
    }

    /// If the export has ever had several endpoints, a plain resource version may be from another shard's etcd.
    pub fn has_had_several(&self) -> bool {
        self.seen.len() > 1
    }
}

#[derive(Default)]
pub struct EndpointSets {
    by_export: DashMap<ExportId, watch::Sender<Arc<EndpointSet>>, RandomState>,
    outage: ArcSwapOption<String>,
}

/// A snapshot of an export's endpoints, which can also wait for the next change.
pub struct EndpointWatch {
    pub set: Arc<EndpointSet>,
    /// The endpoints that serve `resource`.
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

    /// Why the catalog may lack some workspaces or exports.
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
    /// Returns when a watch of these endpoints must end: with the gap, or with `None` if the endpoints have changed.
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
