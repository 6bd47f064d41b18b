//! Works out which workspaces a change touches, and publishes those.

use std::sync::Arc;

use foldhash::HashSet;

use super::collect_routing;
use super::foundation::Foundations;
use super::naming::{self, Naming};
use super::object::{Body, Kind};
use super::offers::{BOUND_CRDS, Offers};
use super::problem::{Explanation, Problem};
use super::published::Catalog;
use super::resolve::Resolver;
use super::rules::Rules;
use super::table::{Changes, Entry, Table};
use super::view::View;
use super::workspace::WorkspaceApis;
use crate::model::builtins::Builtins;
use crate::model::interner::Interner;
use crate::model::path::{self, Name, ROOT};

pub struct Workspaces {
    rules: Rules,
    naming: Naming,
    offers: Offers,
    shared_apis: Interner<WorkspaceApis>,
    /// `None` until the first commit.
    foundations: Option<Foundations>,
}

impl Workspaces {
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            naming: Naming::default(),
            offers: Offers::default(),
            shared_apis: Interner::default(),
            foundations: None,
        }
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
        let mut dirty = match self.rules {
            Rules::Manifests => self.update_aliases(table, changes, links_changed, catalog),
            Rules::Kcp | Rules::Cluster => update_links(table, changes, catalog),
        };
        let view = View { rules: self.rules, catalog, table, naming: &self.naming };

        let providers_changed = changes.include(&[Kind::Schema, Kind::Export])
            || changes.cluster_paths.contains(BOUND_CRDS)
            || (links_changed && self.rules == Rules::Manifests);
        let outdated_offers = if providers_changed { self.offers.refresh(view) } else { HashSet::default() };
        let foundations = match &self.foundations {
            Some(old) if !providers_changed && !Foundations::depend_on(changes) => old.clone(),
            _ => Foundations::new(view, builtins),
        };
        if self.foundations.as_ref() != Some(&foundations) {
            dirty.extend(ids_where(view, |_| true));
            dirty.insert(ROOT);
        } else if !outdated_offers.is_empty() {
            dirty.extend(ids_where(view, |entry| match &entry.object.body {
                Body::Binding(binding) => outdated_offers.contains(&Offers::key(binding)),
                _ => false,
            }));
            dirty.insert(ROOT);
        }
        if links_changed || changes.kinds.iter().any(|kind| kind.affects_routing()) {
            collect_routing::publish(view);
        }

        let mut resolver =
            Resolver { view, foundations: &foundations, offers: &mut self.offers, shared_apis: &self.shared_apis };
        for id in dirty.iter().filter(|id| !path::is_system(id)) {
            // A path that has got a cluster name is no ID any more.
            let is_id = !id.contains(':') || catalog.identify(id) == id.as_str();
            let workspace = if is_id { resolver.resolve(id, report) } else { None };
            catalog.publish(id, workspace);
        }
        self.foundations = Some(foundations);
    }

    /// Returns the IDs of the workspaces to resolve again.
    fn update_aliases(
        &mut self,
        table: &Table,
        changes: &Changes,
        links_changed: bool,
        catalog: &Catalog,
    ) -> HashSet<Name> {
        let mut dirty = HashSet::default();
        if links_changed {
            self.naming.rebuild(table, catalog, &mut dirty);
        }
        for cluster_path in &changes.cluster_paths {
            dirty.insert(self.naming.update(cluster_path, table, catalog));
        }
        dirty
    }

    pub fn explain(&mut self, table: &Table, catalog: &Catalog, path: &str) -> Option<Explanation> {
        let view = View { rules: self.rules, catalog, table, naming: &self.naming };
        let foundations = self.foundations.as_ref()?;
        let mut resolver = Resolver { view, foundations, offers: &mut self.offers, shared_apis: &self.shared_apis };
        resolver.explain(&catalog.identify(path).into())
    }
}

/// A live server keeps everything but links under cluster names, so it has no aliases.
/// Returns the IDs of the workspaces to resolve again.
fn update_links(table: &Table, changes: &Changes, catalog: &Catalog) -> HashSet<Name> {
    let mut dirty = HashSet::default();
    for cluster_path in &changes.cluster_paths {
        if !cluster_path.contains(':') {
            dirty.insert(cluster_path.clone());
        } else if let Some(cluster) = naming::linked_cluster(table.entries(cluster_path), table) {
            catalog.links.insert(cluster_path.clone(), cluster.clone());
        } else {
            catalog.links.remove(cluster_path);
        }
    }
    dirty
}

/// The workspaces that have an entry which is `wanted`.
fn ids_where(view: View, wanted: impl Fn(&Entry) -> bool) -> impl Iterator<Item = Name> {
    let affected = view.table.cluster_paths().filter(move |(_, entries)| entries.iter().any(&wanted));
    affected.map(move |(cluster_path, _)| {
        let id = view.catalog.identify(cluster_path);
        view.table.shared_name(&id).cloned().unwrap_or_else(|| id.into())
    })
}
