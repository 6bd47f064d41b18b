//! Collects the endpoints of exports, the shards and the services from a store's objects.

use std::sync::Arc;

use super::lookup::ObjectLookup;
use super::object::{Endpoint, Kind, ObjectData, Slice, SourceKind};
use super::routing::{Endpoints, ExportId, Routing};
use super::table::Entry;
use crate::model::path::Name;
use crate::model::services::Services;

#[derive(Default)]
struct Collected {
    routing: Routing,
    services: Services,
    /// Slices outside their export's workspace. Any tenant can write one, so it counts only if the provider has none,
    /// and only if it has no shard selectors.
    from_foreign_slices: Routing,
    from_status: Vec<(ExportId, Vec<Endpoint>)>,
}

pub fn publish(lookup: ObjectLookup) {
    let mut collected = Collected::default();
    let mut cluster_paths: Vec<&Name> = lookup.table.routing_paths().collect();
    cluster_paths.sort_unstable();
    for cluster_path in cluster_paths {
        let id: Name = lookup.catalog.identify(cluster_path).into();
        for entry in lookup.table.entries(cluster_path) {
            if entry.kind.affects_routing() && lookup.is_first_of_its_name(&id, entry) {
                collected.add(lookup, &id, entry);
            }
        }
    }
    collected.add_exports_without_slices();
    collected.routing.drop_repeated_endpoints();
    if lookup.source_kind == SourceKind::Kcp {
        collected.routing.retain_shard_urls();
    }
    lookup.catalog.services.store(Arc::new(collected.services));
    lookup.catalog.set_routing(collected.routing);
}

impl Collected {
    fn add(&mut self, lookup: ObjectLookup, id: &Name, entry: &Entry) {
        let name = entry.object.name.clone();
        match &entry.object.body {
            ObjectData::Export(export) => {
                self.from_status.push((ExportId { workspace: id.clone(), name }, export.endpoints.clone()))
            }
            ObjectData::Slice(slice) => self.add_slice(lookup, id, name, slice),
            ObjectData::Shard(shard) => {
                self.routing.shards.entry(name).or_insert_with(|| shard.clone());
            }
            ObjectData::Excluded(cause) if entry.kind == Kind::Shard => {
                self.routing.unreadable_shard = Some(format!("Shard {name:?} is left out, as {cause}"));
            }
            ObjectData::Service(ports) => self.services.entry(&name).ports = ports.to_vec(),
            ObjectData::Addresses(addresses) => {
                let service = self.services.entry(&addresses.service);
                let backends =
                    if entry.kind == Kind::Endpoints { &mut service.from_endpoints } else { &mut service.from_slices };
                backends.get_or_insert_default().extend_from_slice(&addresses.backends);
            }
            _ => {}
        }
    }

    fn add_slice(&mut self, lookup: ObjectLookup, id: &Name, name: Name, slice: &Slice) {
        let workspace = lookup.catalog.identify(&slice.export.workspace).into();
        let export = ExportId { workspace, name: slice.export.name.clone() };
        if lookup.source_kind == SourceKind::Manifests || export.workspace == *id {
            self.routing.add_slice(export, name, slice);
        } else if slice.endpoints.iter().all(|endpoint| endpoint.shards.is_none()) {
            self.from_foreign_slices.add_slice(export, name, slice);
        }
    }

    fn add_exports_without_slices(&mut self) {
        for (export, from_status) in self.from_status.drain(..) {
            let endpoints = match self.from_foreign_slices.exports.remove(&export) {
                Some(foreign) if from_status.is_empty() => Endpoints { is_foreign: true, ..foreign },
                _ => Endpoints { endpoints: from_status, ..Endpoints::default() },
            };
            self.routing.exports.entry(export).or_insert(endpoints);
        }
    }
}
