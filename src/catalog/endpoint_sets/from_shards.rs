//! In a mirror, the endpoints are those of the shards that have a consumer. No slice is needed.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::catalog::endpoint_watch::{EndpointSet, Gap};
use crate::catalog::exports::Placement;
use crate::catalog::object::Kind;
use crate::catalog::routing::{ExportId, Routing};
use crate::catalog::table::FeedState;
use crate::catalog::view::View;
use crate::model::path::Name;
use crate::model::target::Target;

/// What tells whether a shard has a consumer.
const CONSUMER_KINDS: [Kind; 2] = [Kind::LogicalCluster, Kind::Binding];
/// What tells whether a name is a workspace's or an export's.
const NAME_KINDS: [Kind; 4] = [Kind::LogicalCluster, Kind::Binding, Kind::Workspace, Kind::Export];

pub struct Shards<'a> {
    view: View<'a>,
    routing: &'a Routing,
    /// By shard. The feed of the Shard objects themselves is under `None`.
    feeds: BTreeMap<Option<&'a Name>, Vec<&'a FeedState>>,
    has_lost_workspaces: OnceCell<bool>,
}

impl<'a> Shards<'a> {
    pub fn new(view: View<'a>, routing: &'a Routing) -> Self {
        let mut feeds: BTreeMap<_, Vec<_>> = routing.shards.keys().map(|name| (Some(name), Vec::new())).collect();
        feeds.insert(None, Vec::new());
        for feed in view.table.feeds() {
            feeds.entry(feed.shard.as_ref()).and_modify(|of_shard| of_shard.push(feed));
        }
        Self { view, routing, feeds, has_lost_workspaces: OnceCell::new() }
    }

    pub fn outage(&self) -> Option<String> {
        self.unknown_shards().or_else(|| self.names().find_map(|shard| self.not_current(shard, &NAME_KINDS)))
    }

    pub fn endpoint_set(&self, export: &ExportId, placement: &Placement) -> EndpointSet {
        let with_consumers = placement.shards.keys().flatten().filter_map(|name| self.routing.shards.get(name));
        let urls: Vec<Arc<Target>> =
            with_consumers.map(|shard| export.address_at(&shard.virtual_workspace_url).into()).collect();
        let migration = placement.migrating.keys().next().cloned().map(Gap::Migration);
        let unknown = || {
            self.unknown_shards()
                .or_else(|| self.unknown_consumers(placement))
                .or_else(|| self.removed_shard(export, placement, &urls))
        };
        let gap = migration.or_else(|| unknown().map(Gap::Unknown));
        EndpointSet { is_single_shard: self.routing.shards.len() == 1, ..EndpointSet::new(urls, gap) }
    }

    fn names(&self) -> impl Iterator<Item = &'a Name> {
        self.feeds.keys().copied().flatten()
    }

    fn unknown_shards(&self) -> Option<String> {
        let failure = self.feeds.get(&None)?.iter().find_map(|feed| feed.failure.as_ref());
        let stale = failure.map(|failure| format!("the Shards cannot be read: {failure}"));
        stale.or_else(|| self.routing.unreadable_shard.clone())
    }

    /// A shard that is known to have a consumer is asked anyway, and answers for all of its own.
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

    /// A Shard can be deleted while it has consumers. Its URL then stays in the slice, and its Workspaces stay too.
    /// Either alone proves nothing: a slice lags behind a Shard's new URL, and a Workspace behind its cluster's end.
    fn removed_shard(&self, export: &ExportId, placement: &Placement, urls: &[Arc<Target>]) -> Option<String> {
        if let Some(shard) = placement.shards.keys().flatten().find(|name| !self.routing.shards.contains_key(*name)) {
            return Some(format!("there are consumers on shard {shard:?}, which has no Shard object"));
        }
        let listed = self.routing.exports.get(export).filter(|listed| !listed.is_from_others)?;
        let unlisted = urls.iter().filter(|url| !listed.endpoints.iter().any(|endpoint| endpoint.url.is_under(url)));
        (listed.ignored > unlisted.count() && self.has_lost_workspaces()).then(|| {
            format!("{} lists an endpoint that is no Shard's, and some workspaces are on no Shard", listed.origin())
        })
    }

    fn has_lost_workspaces(&self) -> bool {
        let catalog = self.view.catalog;
        *self.has_lost_workspaces.get_or_init(|| catalog.links.iter().any(|link| !catalog.has_id(link.value())))
    }
}
