//! The exports that a store has published, and the workspaces that bind each.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use dashmap::DashMap;
use foldhash::HashSet;
use foldhash::fast::RandomState;
use parking_lot::{Mutex, RwLock};

use super::object::{Claim, Export};
use super::routing::ExportId;
use super::workspace::{ResolvedBinding, Revision, Workspace};
use crate::model::api::Api;
use crate::model::api_set::BaseApis;
use crate::model::path::{Name, WILDCARD};

/// A snapshot: a change to the export replaces it whole.
pub struct PublishedExport {
    pub id: ExportId,
    pub workspace_path: Name,
    /// The cluster name of its workspace.
    pub cluster: Name,
    pub revisions: Vec<Revision>,
    /// The schemas that it names but that do not exist.
    pub missing_schemas: Vec<String>,
    pub claims: Vec<Claim>,
    /// Where claims on built-ins and on kcp's own APIs are looked up.
    pub base: Arc<BaseApis>,
    pub identity: Option<String>,
    pub created: u32,
}

impl Export {
    /// Returns the schemas that `find` finds, and the names of the missing ones.
    pub(super) fn revisions<'a>(&self, find: impl Fn(&str) -> Option<&'a Arc<Api>>) -> (Vec<Revision>, Vec<String>) {
        let mut revisions = Vec::new();
        let mut missing = Vec::new();
        for name in &self.schemas {
            match find(name) {
                Some(api) => revisions.push(Revision { schema_name: name.clone(), api: self.as_served(name, api) }),
                None => missing.push(name.clone()),
            }
        }
        (revisions, missing)
    }
}

#[derive(Default)]
pub struct Exports {
    published: RwLock<Published>,
    /// The IDs of the workspaces that bind each export, even one that does not exist.
    consumers: DashMap<ExportId, HashSet<Name>, RandomState>,
    placements: DashMap<ExportId, Placement, RandomState>,
    /// The exports that were added, removed or placed differently since the last `take_changed`.
    changed: Mutex<HashSet<ExportId>>,
}

/// Where an export's consumers are.
#[derive(Clone, Default)]
pub(super) struct Placement {
    /// The number of bindings on each shard that has any, by what they have bound. `None` is an unknown shard.
    pub shards: BTreeMap<Option<Name>, BTreeMap<Vec<String>, usize>>,
    /// The number of bindings in each consumer that is migrating.
    pub migrating: BTreeMap<Name, usize>,
}

#[derive(Default)]
struct Published {
    by_id: BTreeMap<ExportId, Arc<PublishedExport>>,
    /// Each export that has an identity hash, after that hash.
    by_identity: BTreeSet<(String, ExportId)>,
}

impl Exports {
    pub fn get(&self, id: &ExportId) -> Option<Arc<PublishedExport>> {
        self.published.read().by_id.get(id).cloned()
    }

    /// The first `limit` that come after `after`, in the order of their IDs.
    pub fn page(&self, after: Option<&ExportId>, limit: usize) -> Vec<Arc<PublishedExport>> {
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        let published = self.published.read();
        published.by_id.range((start, Bound::Unbounded)).take(limit).map(|(_, export)| export.clone()).collect()
    }

    /// The resource that a claim refers to. A tenant can copy an identity into its own export, so the oldest wins.
    pub fn claimed(&self, claim: &Claim) -> Option<Arc<Api>> {
        let Published { by_id, by_identity } = &*self.published.read();
        let identity = claim.identity.as_ref()?;
        let sharing = by_identity.range((identity.clone(), ExportId::default())..).take_while(|it| it.0 == *identity);
        let offering = sharing.filter_map(|(_, id)| by_id.get(id)).filter_map(|export| {
            let revision = export.revisions.iter().find(|revision| revision.api.is(&claim.group, &claim.plural))?;
            Some((export, &revision.api))
        });
        offering.min_by_key(|(export, _)| (export.created, &export.id)).map(|(_, api)| api.clone())
    }

    pub fn consumers(&self, export: &ExportId) -> Vec<Name> {
        self.consumers.get(export).map(|ids| ids.iter().cloned().collect()).unwrap_or_default()
    }

    pub fn consumer_count(&self, export: &ExportId) -> usize {
        self.consumers.get(export).map_or(0, |ids| ids.len())
    }

    pub(super) fn placement(&self, export: &ExportId) -> Placement {
        self.placements.get(export).map(|placement| placement.clone()).unwrap_or_default()
    }

    pub(super) fn take_changed(&self) -> HashSet<ExportId> {
        std::mem::take(&mut self.changed.lock())
    }

    /// Replaces all exports of a workspace.
    pub(super) fn publish(&self, workspace: &Name, exports: Vec<PublishedExport>) {
        let Published { by_id, by_identity } = &mut *self.published.write();
        let first = ExportId { workspace: workspace.clone(), name: Name::new() };
        let old = by_id.range(first..).take_while(|(id, _)| id.workspace == *workspace);
        let old: Vec<ExportId> = old.map(|(id, _)| id.clone()).collect();
        self.changed.lock().extend(old.iter().chain(exports.iter().map(|export| &export.id)).cloned());
        for id in old {
            if let Some(identity) = by_id.remove(&id).and_then(|export| export.identity.clone()) {
                by_identity.remove(&(identity, id));
            }
        }
        for export in exports {
            by_identity.extend(export.identity.clone().map(|identity| (identity, export.id.clone())));
            by_id.insert(export.id.clone(), Arc::new(export));
        }
    }

    pub(super) fn update_consumer(&self, id: &Name, old: Option<&Workspace>, new: Option<&Workspace>) {
        self.update_placements(new, 1);
        self.update_placements(old, -1);
        for ResolvedBinding { export, .. } in bindings_of(new) {
            self.consumers.entry(export.clone()).or_default().insert(id.clone());
        }
        if old.is_none() {
            return;
        }
        let still_bound: HashSet<&ExportId> = bindings_of(new).map(|resolved| &resolved.export).collect();
        for export in bindings_of(old).map(|resolved| &resolved.export).filter(|it| !still_bound.contains(it)) {
            self.consumers.remove_if_mut(export, |_, ids| {
                ids.remove(id);
                ids.is_empty()
            });
        }
    }

    fn update_placements(&self, workspace: Option<&Workspace>, change: isize) {
        let Some(consumer) = workspace else { return };
        for ResolvedBinding { export, bound, .. } in bindings_of(workspace) {
            let mut placement = self.placements.entry(export.clone()).or_default();
            let has_changed = count(placement.shards.entry(consumer.shard.clone()).or_default(), bound, change)
                | (consumer.is_migrating && count(&mut placement.migrating, &consumer.cluster, change));
            placement.shards.retain(|_, bindings| !bindings.is_empty());
            drop(placement);
            if has_changed {
                self.placements.remove_if(export, |_, placement| placement.shards.is_empty());
                self.changed.lock().insert(export.clone());
            }
        }
    }
}

/// Returns whether the key was added or removed.
fn count<K: Ord + Clone>(counts: &mut BTreeMap<K, usize>, key: &K, change: isize) -> bool {
    let Some(count) = counts.get_mut(key) else { return counts.insert(key.clone(), 1).is_none() };
    *count = count.saturating_add_signed(change);
    *count == 0 && counts.remove(key).is_some()
}

fn bindings_of(workspace: Option<&Workspace>) -> impl Iterator<Item = &ResolvedBinding> {
    let consumer = workspace.filter(|workspace| workspace.cluster != WILDCARD && !workspace.is_refused_consumer());
    consumer.into_iter().flat_map(|workspace| &workspace.apis.bindings).map(Arc::as_ref)
}
