//! Resolves each distinct binding to its APIs once. A fleet has millions of bindings, but few that differ.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::lookup::ObjectLookup;
use super::object::{Binding, Kind, SourceKind};
use super::routing::ExportId;
use super::workspace::{ResolvedBinding, Revision};
use crate::model::api::{Verbs, qualified_name};
use crate::model::embedded::{KCP_APIS, OPTIONAL_KCP_APIS};
use crate::model::path::ROOT;
use crate::util::weak_map::Interner;

/// Where kcp keeps the CRD of each bound schema, named by the schema's UID.
pub const BOUND_CRDS: &str = "system:bound-crds";

/// Root's exports whose APIs are embedded in specgate.
const CORE_EXPORTS: [&str; 5] =
    ["tenancy.kcp.io", "topology.kcp.io", "shards.core.kcp.io", "cache.kcp.io", "migration.kcp.io"];

#[derive(Default)]
pub struct BindingResolver {
    by_binding: HashMap<usize, (Arc<Binding>, Arc<ResolvedBinding>)>,
    interner: Interner<ResolvedBinding>,
    sweep_at: usize,
}

impl BindingResolver {
    /// Bindings are interned, so equal ones have the same address.
    fn key(binding: &Arc<Binding>) -> usize {
        Arc::as_ptr(binding).addr()
    }

    pub fn get(&mut self, binding: &Arc<Binding>, lookup: ObjectLookup) -> Arc<ResolvedBinding> {
        if self.by_binding.len() >= self.sweep_at {
            self.sweep();
        }
        let resolve = || (binding.clone(), self.interner.intern(resolve_binding(binding, lookup)));
        let (_, resolved) = self.by_binding.entry(Self::key(binding)).or_insert_with(resolve);
        resolved.clone()
    }

    /// Resolves every binding again, and returns the exports whose consumers' APIs have changed.
    pub fn refresh(&mut self, lookup: ObjectLookup) -> HashSet<ExportId> {
        self.sweep();
        let mut outdated = HashSet::default();
        for (binding, known) in self.by_binding.values_mut() {
            let current = resolve_binding(binding, lookup);
            if current != **known {
                outdated.insert(known.export.clone());
                *known = self.interner.intern(current);
            }
        }
        outdated
    }

    fn sweep(&mut self) {
        self.by_binding.retain(|_, (binding, _)| Arc::strong_count(binding) > 1);
        self.sweep_at = self.by_binding.len() * 2 + 64;
    }
}

fn resolve_binding(binding: &Binding, lookup: ObjectLookup) -> ResolvedBinding {
    // A manifest may hold a real status while its provider is known only by path.
    let recorded = binding
        .export_cluster
        .clone()
        .filter(|name| lookup.source_kind != SourceKind::Manifests || lookup.entries(name).next().is_some());
    let provider = recorded.unwrap_or_else(|| lookup.catalog.identify(&binding.export.workspace).into());
    let export_id = ExportId { workspace: provider.clone(), name: binding.export.name.clone() };
    let mut resolved = ResolvedBinding { export: export_id, ..ResolvedBinding::default() };
    let definition = |cluster_path, kind, name: &str| {
        lookup.find(cluster_path, kind, name).and_then(|entry| entry.object.body.api())
    };
    let wanted = format!("APIExport {:?} in {}", binding.export.name, binding.export.workspace);
    let is_core = lookup.source_kind == SourceKind::Manifests
        && provider == ROOT
        && CORE_EXPORTS.contains(&binding.export.name.as_str());

    let export =
        lookup.find(&provider, Kind::Export, &binding.export.name).and_then(|entry| entry.object.body.export());

    let optional = || OPTIONAL_KCP_APIS.iter().filter(|api| is_core && binding.export.name == api.group);
    for bound in &binding.bound {
        // kcp itself serves only what has a bound CRD.
        let by_name = || match lookup.source_kind {
            SourceKind::Manifests => definition(&provider, Kind::Schema, &bound.schema_name),
            SourceKind::Kcp | SourceKind::Cluster => None,
        };
        let name = qualified_name(&bound.group, &bound.plural);
        resolved.bound.push(name.clone());
        let embedded = || optional().find(|api| api.is(&bound.group, &bound.plural));
        match definition(BOUND_CRDS, Kind::Crd, &bound.schema_uid).or_else(by_name).or_else(embedded) {
            Some(api) => {
                let api = export.map_or(api.clone(), |export| export.as_served(&bound.schema_name, api));
                resolved.revisions.push(Revision { schema_name: bound.schema_name.clone(), api });
            }
            None if is_core && KCP_APIS.iter().any(|api| api.is(&bound.group, &bound.plural)) => {}
            None if is_core || lookup.source_kind != SourceKind::Manifests => {
                resolved.notes.push(format!("{name} is bound, but its definition is not there"))
            }
            None => resolved.problems.push(format!(
                "{name} is bound to APIResourceSchema {:?}, which is not beside {wanted}",
                bound.schema_name
            )),
        }
    }
    if binding.bound.is_empty() && lookup.source_kind == SourceKind::Manifests {
        match export {
            Some(export) => {
                let (revisions, missing) = export.revisions(|name| definition(&provider, Kind::Schema, name));
                resolved.revisions = revisions;
                for name in missing {
                    resolved.notes.push(format!("{wanted} names APIResourceSchema {name:?}, which is missing"));
                }
            }
            _ if is_core => {
                resolved.revisions =
                    optional().map(|api| Revision { schema_name: String::new(), api: api.clone() }).collect();
            }
            _ => resolved.problems.push(format!("there is no {wanted}")),
        }
    }
    if binding.bound.is_empty() && binding.refusal.is_none() && lookup.source_kind != SourceKind::Manifests {
        resolved.notes.push(format!("kcp has bound no resource of {wanted}"));
    }
    resolved.apis = resolved.revisions.iter().map(|revision| revision.api.clone()).collect();
    if binding.terminating {
        for api in resolved.apis.iter_mut().filter(|api| api.verbs == Verbs::All) {
            *api = api.with(|api| api.verbs = Verbs::Terminating);
        }
    }
    resolved
}
