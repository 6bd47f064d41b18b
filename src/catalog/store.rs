//! Takes in objects, and publishes the workspaces and routes that they change, and only those.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashSet;

use super::foundation::Foundations;
use super::naming::{self, Naming};
use super::object::{Body, Kind};
use super::offers::Offers;
use super::read::Key;
use super::resolve::{Explanation, Problem, Resolver};
use super::table::{Entry, Origin, Table};
use super::{Catalog, Surface, routing};
use crate::model::builtins::Builtins;
use crate::model::interner::Interner;
use crate::model::path::{self, Name, ROOT};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rules {
    /// Objects need no status, and specgate decides what kcp's controllers would.
    Manifests,
    /// Only what kcp has recorded in statuses counts.
    Kcp,
    /// A plain cluster, which is the workspace `root`.
    Cluster,
}

pub struct Store {
    catalog: Arc<Catalog>,
    rules: Rules,
    builtins: Arc<Builtins>,
    table: Table,
    naming: Naming,
    offers: Offers,
    surfaces: Interner<Surface>,
    /// `None` when they must be worked out anew.
    foundations: Option<Foundations>,
}

/// The objects of a store, by workspace.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub rules: Rules,
    pub catalog: &'a Catalog,
    pub table: &'a Table,
    pub naming: &'a Naming,
}

impl<'a> View<'a> {
    pub fn entries(self, id: &'a str) -> impl Iterator<Item = &'a Entry> {
        self.naming.places(id).flat_map(|place| self.table.entries(place))
    }

    /// Of several entries for one object, the first by file and line counts.
    pub fn find(self, id: &'a str, kind: Kind, name: &str) -> Option<&'a Entry> {
        let entries = self.naming.places(id).flat_map(|place| self.table.find(place, kind, name));
        entries.min_by_key(|entry| self.rank(entry))
    }

    pub fn rank(self, entry: &Entry) -> (&'a Path, u32) {
        (self.table.origin_name(entry.origin), entry.position)
    }

    pub fn locate(self, entry: &Entry) -> String {
        let (origin, line) = self.rank(entry);
        if self.rules == Rules::Manifests {
            format!("{}:{line}", origin.display())
        } else {
            origin.display().to_string()
        }
    }
}

impl Store {
    pub fn new(catalog: Arc<Catalog>, rules: Rules, builtins: Arc<Builtins>) -> Self {
        let (table, naming, offers, surfaces) = Default::default();
        Self { catalog, rules, builtins, table, naming, offers, surfaces, foundations: None }
    }

    pub fn set_builtins(&mut self, builtins: Arc<Builtins>) {
        if builtins.digest != self.builtins.digest {
            self.builtins = builtins;
            self.foundations = None;
        }
    }

    pub fn add_origin(&mut self, name: Arc<Path>) -> Origin {
        self.table.add_origin(name)
    }

    /// `places` are all where the origin has entries.
    pub fn remove_origin(&mut self, origin: Origin, places: &[Name]) {
        places.iter().for_each(|place| self.table.replace(place, |entry| entry.origin == origin, Vec::new()));
        self.table.remove_origin(origin);
    }

    /// Makes `entries` all that `origin` has, but for those of its old entries that `keep` accepts.
    /// `places` are where it had entries, and the result is where it has some now.
    pub fn replace_origin(
        &mut self,
        origin: Origin,
        places: &[Name],
        entries: Vec<(Name, Entry)>,
        keep: impl Fn(&Name, &Entry) -> bool,
    ) -> Box<[Name]> {
        let mut by_place: foldhash::HashMap<Name, Vec<Entry>> =
            places.iter().map(|place| (place.clone(), Vec::new())).collect();
        entries.into_iter().for_each(|(place, entry)| by_place.entry(place).or_default().push(entry));
        let mut occupied = Vec::new();
        for (place, new) in by_place {
            let renewed: HashSet<(Kind, Name)> =
                new.iter().map(|entry| (entry.kind, entry.object.name.clone())).collect();
            let is_renewed = |entry: &Entry| renewed.contains(&(entry.kind, entry.object.name.clone()));
            self.table.replace(
                &place,
                |entry| entry.origin == origin && (is_renewed(entry) || !keep(&place, entry)),
                new,
            );
            if self.table.entries(&place).iter().any(|entry| entry.origin == origin) {
                occupied.extend(self.table.shared_name(&place).cloned());
            }
        }
        occupied.into()
    }

    /// Sets or removes one object of a watch.
    pub fn set(&mut self, origin: Origin, key: &Key, entry: Option<Entry>) {
        let is_it = |old: &Entry| old.origin == origin && old.kind == key.kind && old.object.name == key.name;
        self.table.replace(&key.place, is_it, Vec::from_iter(entry));
    }

    /// Removes the objects of a watch that its list number `list` did not show.
    pub fn sweep(&mut self, origin: Origin, list: u32) {
        let is_gone = |entry: &Entry| entry.origin == origin && entry.position != list;
        let affected = self.table.places().filter(|(_, entries)| entries.iter().any(is_gone));
        let affected: Vec<Name> = affected.map(|(place, _)| place.clone()).collect();
        affected.iter().for_each(|place| self.table.replace(place, is_gone, Vec::new()));
    }

    pub fn get(&self, origin: Origin, key: &Key) -> Option<&Entry> {
        self.table.find(&key.place, key.kind, &key.name).iter().find(|entry| entry.origin == origin)
    }

    /// Publishes all changes since the last commit, and reports the problems of the workspaces that they touch.
    pub fn commit(&mut self, report: &mut dyn FnMut(Problem)) {
        let changes = std::mem::take(&mut self.table.changes);
        let changed = |kinds: &[Kind]| kinds.iter().any(|kind| changes.kinds.contains(kind));
        let links_changed = changed(&[Kind::Workspace, Kind::PathAnnotation]);
        let mut dirty = self.update_names(&changes.places, links_changed);
        let view = View { rules: self.rules, catalog: &self.catalog, table: &self.table, naming: &self.naming };

        let providers_changed = changed(&[Kind::Schema, Kind::Export])
            || changes.places.contains(super::offers::BOUND_CRDS)
            || (links_changed && self.rules == Rules::Manifests);
        let outdated = if providers_changed { self.offers.refresh(view) } else { HashSet::default() };
        let old = self.foundations.take();
        let foundations = match &old {
            Some(old) if !providers_changed && !Foundations::depend_on(&changes) => old.clone(),
            _ => Foundations::new(view, &self.builtins),
        };
        let everything = old.is_none_or(|old| old != foundations);
        if everything || !outdated.is_empty() {
            let is_outdated = |entry: &Entry| matches!(&entry.object.body, Body::Binding(binding) if outdated.contains(&Offers::key(binding)));
            let affected = self.table.places().filter(|(_, entries)| everything || entries.iter().any(is_outdated));
            dirty.extend(affected.map(|(place, _)| self.id_of(place)).chain([ROOT]));
        }
        if links_changed || changes.kinds.iter().any(|kind| kind.affects_routing()) {
            self.catalog.set_routing(routing::build(view));
        }

        let mut resolver =
            Resolver { view, foundations: &foundations, offers: &mut self.offers, surfaces: &self.surfaces };
        for id in dirty.iter().filter(|id| !path::is_system(id)) {
            // A path that has got a cluster name is no ID any more.
            let is_id = !id.contains(':') || self.catalog.identify(id) == id.as_str();
            self.catalog.publish(id, if is_id { resolver.resolve(id, report) } else { None });
        }
        self.foundations = Some(foundations);
    }

    /// Brings links and aliases up to date, and returns the IDs of the workspaces to resolve again.
    fn update_names(&mut self, places: &HashSet<Name>, links_changed: bool) -> HashSet<Name> {
        if self.rules == Rules::Manifests {
            let mut dirty = HashSet::default();
            if links_changed {
                self.naming.rebuild(&self.table, &self.catalog, &mut dirty);
            }
            dirty.extend(places.iter().map(|place| self.naming.update(place, &self.table, &self.catalog)));
            return dirty;
        }
        // A live server keeps everything under cluster names, so its links need no rewriting.
        for place in places.iter().filter(|place| place.contains(':')) {
            match naming::linked_cluster(self.table.entries(place), &self.table) {
                Some(cluster) => _ = self.catalog.links.insert(place.clone(), cluster.clone()),
                None => _ = self.catalog.links.remove(place),
            }
        }
        places.iter().filter(|place| !place.contains(':')).cloned().collect()
    }

    fn id_of(&self, place: &Name) -> Name {
        let id = self.catalog.identify(place);
        self.table.shared_name(&id).cloned().unwrap_or_else(|| id.into())
    }

    /// Where each API of a workspace came from, and why any was left out.
    pub fn explain(&mut self, path: &str) -> Option<Explanation> {
        let view = View { rules: self.rules, catalog: &self.catalog, table: &self.table, naming: &self.naming };
        let foundations = self.foundations.as_ref()?;
        let mut resolver = Resolver { view, foundations, offers: &mut self.offers, surfaces: &self.surfaces };
        resolver.explain(&self.catalog.identify(path).into())
    }
}
