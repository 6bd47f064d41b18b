//! In manifests, the endpoints are what the slices list, checked against what the bindings say.

use crate::catalog::endpoint_watch::{EndpointSet, Gap};
use crate::catalog::exports::Placement;
use crate::catalog::routing::{Endpoints, ExportId, Routing};

pub fn endpoint_set(routing: &Routing, export: &ExportId, placement: &Placement) -> EndpointSet {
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
    let is_described = |shard: &str| routing.shards.contains_key(shard);
    let mut described = shards.keys().flatten().filter(|shard| is_described(shard));
    if let Some(cause) = described.find_map(|shard| routing.endpoint(export, Some(shard)).err()) {
        return Some(cause.to_string());
    }
    let is_partitioned = !listed.slices.is_empty() && !listed.has_whole_slice;
    let are_all_placed = !shards.is_empty() && shards.keys().all(|shard| shard.as_deref().is_some_and(is_described));
    (is_partitioned && !are_all_placed).then(|| {
        format!("each APIExportEndpointSlice of APIExport {:?} has a Partition, so it lists only a part", export.name)
    })
}
