//! Which URL serves an export's resources for the workspaces of each shard.

use std::sync::Arc;

use foldhash::HashMap;

use super::Rules;
use super::object::{Body, Endpoint, Shard};
use super::services::Services;
use super::store::View;
use crate::model::path::Name;
use crate::model::target::Target;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ExportId {
    /// The ID of the provider's workspace.
    pub workspace: Name,
    pub name: Name,
}

#[derive(Clone, Debug, Default)]
pub struct Endpoints {
    /// The names of the slices that they come from. With none, they come from the export's status.
    pub slices: Vec<Name>,
    pub endpoints: Vec<Endpoint>,
}

#[derive(Default)]
pub struct Routing {
    pub exports: HashMap<ExportId, Endpoints>,
    pub shards: HashMap<Name, Arc<Shard>>,
    pub services: Services,
}

pub(super) fn build(view: View) -> Routing {
    let mut routing = Routing::default();
    // On a live server, any tenant can make a slice for another's export and write its status. So such a
    // slice counts only where the provider has none, and only by the rule that keeps it to a shard's own URL.
    let mut foreign = Routing::default();
    let mut from_status = Vec::new();
    let mut places: Vec<&Name> = view.table.routing_places().collect();
    places.sort_unstable();
    for place in places {
        let id: Name = view.catalog.identify(place).into();
        let counts = |entry: &&_| {
            let super::Entry { kind, object, .. } = *entry;
            kind.affects_routing()
                && view.find(&id, *kind, &object.name).is_some_and(|first| std::ptr::eq(first, *entry))
        };
        for entry in view.table.entries(place).iter().filter(counts) {
            let name = entry.object.name.clone();
            match &entry.object.body {
                Body::Export(export) => {
                    from_status.push((ExportId { workspace: id.clone(), name }, export.endpoints.clone()))
                }
                Body::Slice(slice) => {
                    let workspace = view.catalog.identify(&slice.export.workspace).into();
                    let export = ExportId { workspace, name: slice.export.name.clone() };
                    if view.rules == Rules::Manifests || export.workspace == id {
                        routing.add_slice(export, name, &slice.endpoints);
                    } else if slice.endpoints.iter().all(|endpoint| endpoint.shards.is_none()) {
                        foreign.add_slice(export, name, &slice.endpoints);
                    }
                }
                Body::Shard(shard) => _ = routing.shards.entry(name).or_insert_with(|| shard.clone()),
                body => routing.services.add(entry.kind, &name, body),
            }
        }
    }
    for (export, endpoints) in from_status {
        let borrowed = foreign.exports.remove(&export).filter(|_| endpoints.is_empty());
        routing.exports.entry(export).or_insert(borrowed.unwrap_or(Endpoints { slices: Vec::new(), endpoints }));
    }
    routing
}

impl Routing {
    fn add_slice(&mut self, export: ExportId, slice: Name, endpoints: &[Endpoint]) {
        let known = self.exports.entry(export).or_default();
        known.slices.push(slice);
        for endpoint in endpoints {
            if !known.endpoints.contains(endpoint) {
                known.endpoints.push(endpoint.clone());
            }
        }
    }

    /// The one URL that serves `export` on `shard`, or why there is none. URLs are shards, not replicas.
    pub fn endpoint(&self, export: &ExportId, shard: Option<&str>) -> Result<Arc<Target>, String> {
        let (slices, all) =
            self.exports.get(export).map_or((&[][..], &[][..]), |known| (&known.slices, &known.endpoints));
        let candidates = match shard.and_then(|name| self.shards.get(name)) {
            Some(shard) => serving(all, shard),
            None => all.iter().collect(),
        };
        if let [only] = candidates.as_slice() {
            return Ok(only.url.clone());
        }
        let urls = |endpoints: &[&Endpoint]| {
            endpoints.iter().map(|endpoint| endpoint.url.to_string()).collect::<Vec<_>>().join(", ")
        };
        let cause = match (candidates.is_empty(), shard) {
            _ if all.is_empty() => "has no endpoint".to_owned(),
            (true, Some(shard)) => format!("has no endpoint for shard {shard:?} among {}", urls(&Vec::from_iter(all))),
            (_, Some(shard)) if self.shards.contains_key(shard) => {
                format!("has several endpoints for shard {shard:?}: {}", urls(&candidates))
            }
            (_, Some(shard)) => {
                format!("has several endpoints, and no Shard {shard:?} to choose by: {}", urls(&candidates))
            }
            (_, None) => {
                format!("has several endpoints, and the request is for no particular shard: {}", urls(&candidates))
            }
        };
        let source = match slices {
            [] => "it has no APIExportEndpointSlice, so status.virtualWorkspaces counts".to_owned(),
            _ => format!(
                "APIExportEndpointSlice {}",
                slices.iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ")
            ),
        };
        Err(format!("APIExport {:?} in {} ({source}) {cause}", export.name, export.workspace))
    }
}

/// kcp's rule: by the most specific selector if any endpoint has one, else by the shard's URL.
fn serving<'a>(endpoints: &'a [Endpoint], shard: &Shard) -> Vec<&'a Endpoint> {
    if endpoints.iter().all(|endpoint| endpoint.shards.is_none()) {
        return endpoints.iter().filter(|endpoint| endpoint.url.is_under(&shard.virtual_workspace_url)).collect();
    }
    let fit = |endpoint: &Endpoint| {
        endpoint
            .shards
            .as_ref()
            .filter(|selector| selector.matches(&shard.labels))
            .map(|selector| selector.requirements())
    };
    let best = endpoints.iter().filter_map(fit).max();
    endpoints.iter().filter(|endpoint| best.is_some() && fit(endpoint) == best).collect()
}
