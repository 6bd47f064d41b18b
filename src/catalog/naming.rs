//! In manifests one workspace can be named by its path in one file and by its cluster name in the
//! next. This works out which places are one workspace.

use foldhash::{HashMap, HashSet};

use super::Catalog;
use super::object::Body;
use super::table::{Entry, Table};
use crate::model::path::{self, Name};

/// A workspace that objects name otherwise than by its ID.
#[derive(Clone, PartialEq)]
struct Aliased {
    path: Name,
    /// Sorted.
    places: Box<[Name]>,
}

#[derive(Default)]
pub struct Naming {
    aliased: HashMap<Name, Aliased>,
}

/// The cluster name that a place's entries give it. A Workspace outranks an annotation.
pub fn linked_cluster<'a>(entries: &'a [Entry], table: &Table) -> Option<&'a Name> {
    let links = entries.iter().filter_map(|entry| match &entry.object.body {
        Body::Link { cluster: Some(cluster), .. } => Some((entry, cluster)),
        _ => None,
    });
    links
        .min_by_key(|(entry, _)| (entry.kind, table.origin_name(entry.origin), entry.position))
        .map(|(_, cluster)| cluster)
}

impl Naming {
    /// The places whose objects belong to the workspace `id`.
    pub fn places<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a str> {
        std::iter::once(id)
            .chain(self.aliased.get(id).into_iter().flat_map(|aliased| &aliased.places).map(Name::as_str))
    }

    pub fn path(&self, id: &str) -> Option<&Name> {
        self.aliased.get(id).map(|aliased| &aliased.path)
    }

    /// Takes note of a place that has come, changed or gone, and returns its workspace's ID.
    pub fn update(&mut self, place: &Name, table: &Table, catalog: &Catalog) -> Name {
        let id = catalog.identify(place);
        if id == place.as_str() {
            return place.clone();
        }
        let id = table.shared_name(&id).cloned().unwrap_or_else(|| id.into());
        let known = self.aliased.remove(&id);
        let mut places = known.as_ref().map(|known| known.places.to_vec()).unwrap_or_default();
        places.retain(|other| other != place);
        places.extend(table.shared_name(place).cloned());
        places.sort_unstable();
        if !places.is_empty() {
            let path = known.map_or_else(|| place.clone(), |known| known.path);
            self.aliased.insert(id.clone(), Aliased { path, places: places.into() });
        }
        id
    }

    /// Works out all links and aliases anew, and adds the IDs whose places or paths that changes to `dirty`.
    pub fn rebuild(&mut self, table: &Table, catalog: &Catalog, dirty: &mut HashSet<Name>) {
        let fresh = Catalog::default();
        let mut linked: Vec<_> =
            table.places().filter_map(|(place, entries)| Some((place, linked_cluster(entries, table)?))).collect();
        // A link's key has its parent's ID in it, so parents come first.
        linked.sort_by_cached_key(|(place, _)| (place.matches(':').count(), *place));
        let mut link_of: HashMap<Name, Name> = HashMap::default();
        for (place, cluster) in linked {
            let key = fresh.identify(place);
            if key.contains(':') && !cluster.contains(':') {
                let key = if key == place.as_str() { place.clone() } else { key.into() };
                let cluster = table.shared_name(cluster).unwrap_or(cluster);
                link_of.entry(cluster.clone()).or_insert_with(|| key.clone());
                fresh.links.insert(key, cluster.clone());
            }
        }

        let mut naming = Naming::default();
        for (place, _) in table.places().filter(|(place, _)| place.contains(':')) {
            naming.update(place, table, &fresh);
        }
        for (id, aliased) in &mut naming.aliased {
            let path = full_path(id, &link_of);
            if path.contains(':') {
                aliased.path = table.shared_name(&path).cloned().unwrap_or_else(|| path.into());
            }
        }
        for (these, those) in [(&*self, &naming), (&naming, &*self)] {
            for (id, aliased) in these.aliased.iter().filter(|(id, aliased)| those.aliased.get(*id) != Some(aliased)) {
                dirty.extend(std::iter::once(id).chain(&aliased.places).cloned());
            }
        }
        *self = naming;
        catalog.links.retain(|key, _| fresh.links.contains_key(key));
        fresh.links.into_iter().for_each(|(key, cluster)| _ = catalog.links.insert(key, cluster));
    }
}

/// Replaces the cluster name at the start of `id` by its path, for as long as it has one.
fn full_path(id: &str, link_of: &HashMap<Name, Name>) -> String {
    // Links can be made to run in a circle.
    const DEEPEST: usize = 64;
    let mut path = id.to_owned();
    for _ in 0..DEEPEST {
        let first = path.split(':').next().unwrap_or_default();
        let Some(key) = link_of.get(first).filter(|_| first != path::ROOT) else { break };
        path.replace_range(..first.len(), key);
    }
    path
}
