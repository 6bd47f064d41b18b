//! Collects the endpoints of exports, the shards and the services from a store's objects.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::lookup::ObjectLookup;
use super::object::{Kind, ObjectData, Shard, Slice, SourceKind};
use super::routing::{Endpoints, ExportId, Routing};
use crate::model::path::Name;
use crate::model::services::Services;
use crate::model::target::Target;

pub fn publish(lookup: ObjectLookup) {
    let mut routing = Routing::default();
    let mut services = Services::default();
    // Any tenant can write a slice outside the export's workspace. So such a slice counts only if the provider has
    // none, and only if it has no shard selectors.
    let mut from_foreign_slices: HashMap<ExportId, Endpoints> = HashMap::default();
    let mut from_statuses = Vec::new();
    let mut links = HashSet::default();
    let mut identify = |path| Name::from(lookup.catalog.identify_through(path, |link| links.extend([link.into()])));
    let mut cluster_paths = Vec::from_iter(&lookup.table.routing_paths);
    cluster_paths.sort_unstable();
    for cluster_path in cluster_paths {
        let id = identify(cluster_path);
        let entries = lookup.table.entries(cluster_path).iter();
        for entry in entries.filter(|entry| entry.kind.affects_routing() && lookup.is_first_of_its_name(&id, entry)) {
            let name = entry.object.name.clone();
            match &entry.object.body {
                ObjectData::Export(export) => from_statuses.push((ExportId { workspace: id.clone(), name }, export)),
                ObjectData::Slice(slice) => {
                    let export = ExportId {
                        workspace: identify(&slice.export.workspace),
                        name: slice.export.name.as_str().into(),
                    };
                    if lookup.source_kind == SourceKind::Manifests || export.workspace == id {
                        add_slice(routing.exports.entry(export).or_default(), name, slice);
                    } else if slice.endpoints.iter().all(|endpoint| endpoint.shards.is_none()) {
                        add_slice(from_foreign_slices.entry(export).or_default(), name, slice);
                    }
                }
                ObjectData::Shard(shard) => {
                    routing.shards.entry(name).or_insert_with(|| shard.clone());
                }
                ObjectData::Excluded(cause) if entry.kind == Kind::Shard => {
                    routing.unreadable_shard = Some(format!("Shard {name:?} is left out, as {cause}"));
                }
                ObjectData::Service(ports) => services.entry(&name).ports = ports.to_vec(),
                ObjectData::Addresses(addresses) => {
                    let service = services.entry(&addresses.service);
                    let is_slice = entry.kind == Kind::EndpointSlice;
                    let backends = if is_slice { &mut service.from_slices } else { &mut service.from_endpoints };
                    backends.get_or_insert_default().extend_from_slice(&addresses.backends);
                }
                _ => {}
            }
        }
    }
    for (id, export) in from_statuses {
        let fallback = match from_foreign_slices.remove(&id) {
            Some(foreign) if export.endpoints.is_empty() => Endpoints { is_foreign: true, ..foreign },
            _ => Endpoints { endpoints: export.endpoints.clone(), ..Endpoints::default() },
        };
        routing.exports.entry(id).or_insert(fallback);
    }
    routing.links = links;
    drop_unusable_endpoints(&mut routing, lookup.source_kind);
    lookup.catalog.services.store(Arc::new(services));
    lookup.catalog.set_routing(routing);
}

fn add_slice(known: &mut Endpoints, name: Name, slice: &Slice) {
    if let Some(failure) = &slice.failure {
        known.invalid_slice = Some(format!("APIExportEndpointSlice {name:?} is not valid: {failure}"));
    }
    known.has_unpartitioned_slice |= slice.partition.is_none();
    known.slices.push(name);
    known.endpoints.extend_from_slice(&slice.endpoints);
}

/// Drops repeats, and in kcp the URLs that belong to no Shard. There any tenant can write a slice or an export's status,
/// and callers' tokens are sent to the URLs in them.
fn drop_unusable_endpoints(routing: &mut Routing, source_kind: SourceKind) {
    for (id, export) in &mut routing.exports {
        let mut seen = HashSet::default();
        export.endpoints.retain(|endpoint| seen.insert(endpoint.clone()));
        if source_kind == SourceKind::Kcp {
            export.endpoints.retain(|endpoint| routing.shards.values().any(|shard| is_served_by(&endpoint.url, shard)));
            export.ignored = seen.len() - export.endpoints.len();
            if export.ignored > 0 {
                routing.with_ignored_endpoints.push(id.clone());
            }
        }
    }
}

/// Excludes paths below `/clusters/`: a shard may use one URL for everything, and there it forwards requests to mounts.
fn is_served_by(url: &Target, shard: &Shard) -> bool {
    let base = &shard.virtual_workspace_url;
    let is_plain = |segment: &str| !["clusters", ".", ".."].contains(&segment) && !segment.contains('%');
    url.is_under(base) && url.prefix[base.prefix.len()..].split('/').all(is_plain)
}
