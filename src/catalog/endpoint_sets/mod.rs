//! Works out which endpoints together serve all of an export's consumers, or why that is not known.
//!
//! A controller treats an object that is missing from a list as deleted, so `*` is answered only from a set with no
//! gap. Sets are computed at the end of a commit, so a request never sees a half-updated one.

mod from_shards;
mod from_slice;

use self::from_shards::Shards;
pub(super) use self::from_shards::workspace_on_unknown_shard;
pub(super) use self::from_slice::ProviderSlice;
pub use self::from_slice::SliceRef;
use super::endpoint_watch::{EndpointSet, Gap};
use super::exports::Placement;
use super::lookup::ObjectLookup;
use super::object::SourceKind;
use super::routing::{Endpoints, ExportId, Routing};

/// For a store of whole workspaces. Unless `affects_all`, it updates only the exports whose consumers have moved.
pub(super) fn publish(lookup: ObjectLookup, affects_all: bool, has_orphan: bool) {
    let catalog = lookup.catalog;
    let routing = catalog.routing();
    let mut exports = catalog.exports.take_changed();
    // Whether these have lost a shard depends on every Workspace.
    exports.extend(routing.with_ignored_endpoints.iter().cloned());
    if affects_all {
        exports.extend(catalog.exports.page(None, usize::MAX).iter().map(|export| export.id.clone()));
    } else if exports.is_empty() {
        return;
    }
    let shards = (lookup.source_kind == SourceKind::Kcp).then(|| Shards::new(lookup, &routing, has_orphan));
    catalog.endpoint_sets.set_outage(shards.as_ref().and_then(Shards::outage));
    for export in exports {
        let Some(published) = catalog.exports.get(&export) else {
            catalog.endpoint_sets.remove(&export);
            continue;
        };
        let placement = catalog.exports.placement(&export);
        let set = match &shards {
            Some(shards) => shards.endpoint_set(&published, &placement),
            None => from_manifests(&routing, &export, &placement),
        };
        catalog.endpoint_sets.set(export, set);
    }
}

/// In manifests, the endpoints are those that the slices list, checked against the shards that have bindings.
fn from_manifests(routing: &Routing, export: &ExportId, placement: &Placement) -> EndpointSet {
    let none = Endpoints::default();
    let listed = routing.exports.get(export).unwrap_or(&none);
    let gap = listed.invalid_slice.clone().or_else(|| missing_part(routing, export, listed, placement));
    EndpointSet::new(listed.endpoints.iter().map(|endpoint| endpoint.url.clone()), gap.map(Gap::Unknown))
}

fn missing_part(routing: &Routing, export: &ExportId, listed: &Endpoints, placement: &Placement) -> Option<String> {
    let shards = &placement.shards;
    if listed.slices.is_empty() && listed.endpoints.is_empty() && !shards.is_empty() {
        return Some(format!("APIExport {:?} has consumers, but has no APIExportEndpointSlice", export.name));
    }
    let has_shard_object = |shard: &str| routing.shards.contains_key(shard);
    let mut known_shards = shards.keys().flatten().filter(|shard| has_shard_object(shard));
    if let Some(cause) = known_shards.find_map(|shard| routing.endpoint(export, Some(shard)).err()) {
        return Some(cause.to_string());
    }
    let is_partitioned = !listed.slices.is_empty() && !listed.has_unpartitioned_slice;
    let are_all_placed =
        !shards.is_empty() && shards.keys().all(|shard| shard.as_deref().is_some_and(has_shard_object));
    (is_partitioned && !are_all_placed).then(|| {
        format!("each APIExportEndpointSlice of APIExport {:?} has a Partition, so it lists only a part", export.name)
    })
}
