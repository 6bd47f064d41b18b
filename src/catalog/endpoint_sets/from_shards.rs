//! In a mirror, the endpoints are those of the shards that have a consumer. No slice is needed.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::catalog::endpoint_watch::{EndpointSet, Gap};
use crate::catalog::exports::{Placement, PublishedExport};
use crate::catalog::lookup::ObjectLookup;
use crate::catalog::object::{Kind, ObjectData};
use crate::catalog::routing::{ExportId, Routing};
use crate::catalog::table::FeedState;
use crate::model::path::Name;
use crate::model::target::Target;

/// The kinds that must be current to know whether a shard has a consumer.
const CONSUMER_KINDS: [Kind; 2] = [Kind::LogicalCluster, Kind::Binding];
/// The kinds that must be current to know that a workspace or an export does not exist.
const NAME_KINDS: [Kind; 4] = [Kind::LogicalCluster, Kind::Binding, Kind::Workspace, Kind::Export];

pub struct Shards<'a> {
    lookup: ObjectLookup<'a>,
    routing: &'a Routing,
    /// By shard. The feed of the Shard objects themselves is under `None`.
    feeds: BTreeMap<Option<&'a Name>, Vec<&'a FeedState>>,
    /// From [`workspace_on_unknown_shard`].
    has_orphan: bool,
    has_lost_workspaces: OnceCell<bool>,
}

impl<'a> Shards<'a> {
    pub fn new(lookup: ObjectLookup<'a>, routing: &'a Routing, has_orphan: bool) -> Self {
        let mut feeds: BTreeMap<_, Vec<_>> = routing.shards.keys().map(|name| (Some(name), Vec::new())).collect();
        feeds.insert(None, Vec::new());
        for feed in lookup.table.feeds() {
            feeds.entry(feed.shard.as_ref()).and_modify(|of_shard| of_shard.push(feed));
        }
        Self { lookup, routing, feeds, has_orphan, has_lost_workspaces: OnceCell::new() }
    }

    pub fn outage(&self) -> Option<String> {
        self.unknown_shards().or_else(|| self.names().find_map(|shard| self.not_current(shard, &NAME_KINDS)))
    }

    pub fn endpoint_set(&self, published: &PublishedExport, placement: &Placement) -> EndpointSet {
        let export = &published.id;
        let (mut urls, mut unbound) = (Vec::new(), Vec::new());
        for (name, bindings) in &placement.shards {
            let Some((name, shard)) = name.as_ref().and_then(|name| self.routing.shards.get_key_value(name)) else {
                continue;
            };
            let url = Arc::new(export.address_at(&shard.virtual_workspace_url));
            if self.not_current(name, &CONSUMER_KINDS).is_none() {
                let resources = published.revisions.iter().map(|revision| revision.api.qualified_name());
                let missing = resources.filter(|resource| !bindings.keys().any(|bound| bound.contains(resource)));
                unbound.extend(missing.map(|resource| (url.clone(), resource)));
            }
            urls.push(url);
        }
        let migration = placement.migrating.keys().next().cloned().map(Gap::Migration);
        let removed_shard = self.removed_shard(export, placement, &urls);
        // A feed that is failing says nothing about the number of shards, but these do.
        let has_other_shard = migration.is_some()
            || removed_shard.is_some()
            || self.has_orphan
            || self.routing.unreadable_shard.is_some();
        let unknown = || self.unknown_shards().or_else(|| self.unknown_consumers(placement)).or(removed_shard);
        let mut set = EndpointSet::new(urls, migration.or_else(|| unknown().map(Gap::Unknown)));
        set.unbound = unbound;
        set.is_single_shard = self.routing.shards.len() == 1 && !has_other_shard;
        set
    }

    fn names(&self) -> impl Iterator<Item = &'a Name> {
        self.feeds.keys().copied().flatten()
    }

    fn unknown_shards(&self) -> Option<String> {
        let failure = self.feeds.get(&None)?.iter().find_map(|feed| feed.failure.as_ref());
        let stale = failure.map(|failure| format!("the Shards cannot be read: {failure}"));
        let orphan =
            || self.has_orphan.then(|| "a Workspace is scheduled on a shard that has no Shard object".to_owned());
        stale.or_else(|| self.routing.unreadable_shard.clone()).or_else(orphan)
    }

    /// Checks only the shards with no known consumer, because the others get the request anyway.
    fn unknown_consumers(&self, placement: &Placement) -> Option<String> {
        let mut others = self.names().filter(|shard| !placement.shards.contains_key(&Some(Name::clone(shard))));
        others.find_map(|shard| self.not_current(shard, &CONSUMER_KINDS))
    }

    fn not_current(&self, shard: &'a Name, kinds: &[Kind]) -> Option<String> {
        let feeds = self.feeds.get(&Some(shard))?;
        let needed = || feeds.iter().filter(|feed| kinds.contains(&feed.kind));
        let are_all_started = kinds.iter().all(|kind| needed().any(|feed| feed.kind == *kind));
        if are_all_started && needed().all(|feed| feed.has_listed) {
            let failure = needed().find_map(|feed| feed.failure.as_ref())?;
            return Some(format!("shard {shard:?} cannot be read: {failure}"));
        }
        Some(match feeds.iter().find_map(|feed| feed.failure.as_ref()) {
            Some(failure) => format!("shard {shard:?} has not loaded: {failure}"),
            None => format!("shard {shard:?} has not loaded yet"),
        })
    }

    /// Detects a deleted Shard in a kcp whose Workspaces do not name their shard: its URL stays in the slice, and its
    /// Workspaces point to no known cluster. Both must hold, because a slice also lags when a Shard changes its URL.
    fn removed_shard(&self, export: &ExportId, placement: &Placement, urls: &[Arc<Target>]) -> Option<String> {
        if let Some(shard) = placement.shards.keys().flatten().find(|name| !self.routing.shards.contains_key(*name)) {
            return Some(format!("there are consumers on shard {shard:?}, which has no Shard object"));
        }
        let listed = self.routing.exports.get(export).filter(|listed| !listed.is_foreign)?;
        let unlisted = urls.iter().filter(|url| !listed.endpoints.iter().any(|endpoint| endpoint.url.is_under(url)));
        (listed.ignored > unlisted.count() && self.has_lost_workspaces()).then(|| {
            format!(
                "{} lists an endpoint that belongs to no Shard, and some workspaces are on no Shard",
                listed.origin()
            )
        })
    }

    fn has_lost_workspaces(&self) -> bool {
        let catalog = self.lookup.catalog;
        *self.has_lost_workspaces.get_or_init(|| catalog.links.iter().any(|link| !catalog.has_id(link.value())))
    }
}

/// A tenant can write a Workspace's shard annotation, so it counts only if no known shard has the cluster.
pub fn workspace_on_unknown_shard(lookup: ObjectLookup) -> Option<Name> {
    let routing = lookup.catalog.routing();
    let entries = lookup.table.cluster_paths().flat_map(|(_, entries)| entries);
    let mut orphans = entries.filter(|entry| match &entry.object.body {
        ObjectData::Link { cluster: Some(cluster), shard: Some(shard) } => {
            !routing.shards.contains_key(shard) && !lookup.catalog.has_id(cluster)
        }
        _ => false,
    });
    orphans.next().map(|entry| entry.object.name.clone())
}
