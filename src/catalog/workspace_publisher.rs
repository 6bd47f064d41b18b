//! Works out which workspaces a change touches, and publishes those.

use std::sync::Arc;

use foldhash::HashSet;

use super::bindings::BOUND_CRDS;
use super::exports::PublishedExport;
use super::lookup::{Aliases, ObjectLookup, linked_cluster};
use super::object::{Kind, SourceKind};
use super::published::Catalog;
use super::resolve::{Bases, Resolver};
use super::routing::ExportId;
use super::table::{Changes, Entry, Table};
use super::workspace::{Explanation, Problem, Workspace};
use super::{collect_routing, endpoint_sets};
use crate::model::builtins::Builtins;
use crate::model::path::{self, Name, ROOT};

pub struct WorkspacePublisher {
    source_kind: SourceKind,
    aliases: Aliases,
    resolver: Resolver,
    /// `None` until the first commit.
    bases: Option<Bases>,
    /// A Workspace whose Shard has been deleted.
    orphan: Option<Name>,
}

impl WorkspacePublisher {
    pub fn new(source_kind: SourceKind) -> Self {
        Self { source_kind, aliases: Aliases::default(), resolver: Resolver::default(), bases: None, orphan: None }
    }

    pub fn publish(
        &mut self,
        table: &Table,
        changes: &Changes,
        builtins: &Arc<Builtins>,
        catalog: &Catalog,
        report: &mut dyn FnMut(Problem),
    ) {
        let links_changed = changes.include(&[Kind::Workspace, Kind::PathAnnotation]);
        // The IDs of the workspaces to resolve again.
        let mut dirty = HashSet::default();
        if links_changed && self.source_kind == SourceKind::Manifests {
            self.aliases.rebuild(table, catalog, &mut dirty);
        }
        for cluster_path in &changes.cluster_paths {
            if self.source_kind == SourceKind::Manifests {
                dirty.insert(self.aliases.update(cluster_path, table, catalog));
            } else if !cluster_path.contains(':') {
                // A live server names workspaces only by cluster name, except in links, so it needs no aliases.
                dirty.insert(cluster_path.clone());
            } else if let Some(cluster) = linked_cluster(table.entries(cluster_path), table) {
                catalog.links.insert(cluster_path.clone(), cluster.clone());
            } else {
                catalog.links.remove(cluster_path);
            }
        }
        let lookup = ObjectLookup { source_kind: self.source_kind, catalog, table, aliases: &self.aliases };

        let providers_changed = changes.include(&[Kind::Schema, Kind::Export])
            || changes.cluster_paths.contains(BOUND_CRDS)
            || (links_changed && self.source_kind == SourceKind::Manifests);
        let outdated_exports =
            if providers_changed { self.resolver.bindings.refresh(lookup) } else { HashSet::default() };
        let bases = match &self.bases {
            Some(old) if !providers_changed && !Bases::depend_on(changes) => old.clone(),
            _ => Bases::new(lookup, builtins),
        };
        if self.bases.as_ref().map(Bases::digests) != Some(bases.digests()) {
            dirty.extend(all_ids(lookup));
            dirty.insert(ROOT);
        }
        for export in &outdated_exports {
            dirty.extend(catalog.exports.consumers(export));
        }
        let is_used = |link| self.source_kind == SourceKind::Manifests || catalog.routing().links.contains(link);
        let routing_changed = (links_changed && changes.cluster_paths.iter().any(is_used))
            || changes.kinds.iter().any(|kind| kind.affects_routing());
        if routing_changed {
            collect_routing::publish(lookup);
        }

        for id in dirty.iter().filter(|id| !path::is_system(id)) {
            // Once a path has a cluster name, that name is the workspace's ID.
            let is_id = !id.contains(':') || catalog.identify(id) == id.as_str();
            let resolved = if is_id { self.resolver.resolve(id, lookup, &bases) } else { None };
            let (workspace, resolution) = resolved.unzip();
            resolution.into_iter().flat_map(|resolution| resolution.problems).for_each(&mut *report);
            let exports = workspace.as_ref().map(|workspace| exports_of(id, workspace, lookup));
            catalog.publish(id, workspace);
            catalog.exports.publish(id, exports.unwrap_or_default());
        }
        self.bases = Some(bases);
        let may_have_orphan = self.orphan.is_some() || changes.feed_states || changes.include(&[Kind::Shard]);
        if may_have_orphan && self.source_kind == SourceKind::Kcp {
            let orphan = endpoint_sets::workspace_on_unknown_shard(lookup);
            if let Some(name) = orphan.as_ref().filter(|_| self.orphan.is_none()) {
                tracing::warn!("the Workspace {name} is on a shard that has no Shard object: restore or delete it");
            }
            self.orphan = orphan;
        }
        endpoint_sets::publish(lookup, routing_changed || may_have_orphan, self.orphan.is_some());
    }

    pub fn explain(&mut self, table: &Table, catalog: &Catalog, path: &str) -> Option<Explanation> {
        let lookup = ObjectLookup { source_kind: self.source_kind, catalog, table, aliases: &self.aliases };
        let id = catalog.identify(path).into();
        let (_, resolution) = self.resolver.resolve(&id, lookup, self.bases.as_ref()?)?;
        Some(resolution.into_explanation())
    }
}

fn exports_of(id: &Name, workspace: &Workspace, lookup: ObjectLookup) -> Vec<PublishedExport> {
    let publish = |entry: &Entry| {
        let export = entry.object.body.export().filter(|_| lookup.is_first_of_its_name(id, entry))?;
        let (revisions, missing_schemas) =
            export.revisions(|name| lookup.find(id, Kind::Schema, name)?.object.body.api());
        Some(PublishedExport {
            id: ExportId { workspace: id.clone(), name: entry.object.name.clone() },
            workspace_path: workspace.path.clone(),
            cluster: workspace.cluster.clone(),
            revisions,
            missing_schemas,
            claims: export.claims.clone(),
            base: workspace.apis.set.base.clone(),
            identity: export.identity.clone(),
            created: entry.created,
        })
    };
    lookup.entries(id).filter_map(publish).collect()
}

fn all_ids(lookup: ObjectLookup) -> impl Iterator<Item = Name> {
    lookup.table.cluster_paths().map(move |(cluster_path, _)| {
        let id = lookup.catalog.identify(cluster_path);
        lookup.table.shared_name(&id).cloned().unwrap_or_else(|| id.into())
    })
}
