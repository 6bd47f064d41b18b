//! Looks up a store's objects by workspace.
//!
//! In manifests, one file can name a workspace by its path and the next by its cluster name. [`Aliases`] works out
//! which cluster paths are the same workspace.

use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::object::{Kind, ObjectData, SourceKind};
use super::published::Catalog;
use super::table::{Entry, Position, Table};
use crate::model::path::{self, Name};

#[derive(Clone, Copy)]
pub struct ObjectLookup<'a> {
    pub source_kind: SourceKind,
    pub catalog: &'a Catalog,
    pub table: &'a Table,
    pub aliases: &'a Aliases,
}

impl<'a> ObjectLookup<'a> {
    pub fn entries(self, id: &'a str) -> impl Iterator<Item = &'a Entry> {
        self.aliases.cluster_paths(id).flat_map(|cluster_path| self.table.entries(cluster_path))
    }

    /// Of several entries for one object, finds the first by file and line.
    pub fn find(self, id: &'a str, kind: Kind, name: &str) -> Option<&'a Entry> {
        let entries = self.aliases.cluster_paths(id).flat_map(|cluster_path| self.table.find(cluster_path, kind, name));
        entries.min_by_key(|entry| self.rank(entry))
    }

    pub fn is_first_of_its_name(self, id: &'a str, entry: &Entry) -> bool {
        self.find(id, entry.kind, &entry.object.name).is_some_and(|first| std::ptr::eq(first, entry))
    }

    pub fn rank(self, entry: &Entry) -> (&'a Path, Position) {
        (self.table.origin_name(entry.origin), entry.position)
    }
}

/// A workspace that some objects name by another cluster path than its ID.
#[derive(Clone, PartialEq)]
struct Aliased {
    path: Name,
    /// Sorted.
    cluster_paths: Box<[Name]>,
}

#[derive(Default)]
pub struct Aliases {
    aliased: HashMap<Name, Aliased>,
}

/// The cluster name that `entries` link their cluster path to. A Workspace wins over an annotation.
pub fn linked_cluster<'a>(entries: &'a [Entry], table: &Table) -> Option<&'a Name> {
    let links = entries.iter().filter_map(|entry| match &entry.object.body {
        ObjectData::Link { cluster: Some(cluster), .. } => Some((entry, cluster)),
        _ => None,
    });
    links
        .min_by_key(|(entry, _)| (entry.kind, table.origin_name(entry.origin), entry.position))
        .map(|(_, cluster)| cluster)
}

impl Aliases {
    /// The cluster paths whose objects belong to the workspace `id`.
    pub fn cluster_paths<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a str> {
        std::iter::once(id)
            .chain(self.aliased.get(id).into_iter().flat_map(|aliased| &aliased.cluster_paths).map(Name::as_str))
    }

    pub fn path(&self, id: &str) -> Option<&Name> {
        self.aliased.get(id).map(|aliased| &aliased.path)
    }

    /// Records that a cluster path was added, changed or removed, and returns its workspace's ID.
    pub fn update(&mut self, cluster_path: &Name, table: &Table, catalog: &Catalog) -> Name {
        let id = catalog.identify(cluster_path);
        if id == cluster_path.as_str() {
            return cluster_path.clone();
        }
        let id = table.shared_name(&id).cloned().unwrap_or_else(|| id.into());
        let known = self.aliased.remove(&id);
        let mut cluster_paths = known.as_ref().map(|known| known.cluster_paths.to_vec()).unwrap_or_default();
        cluster_paths.retain(|other| other != cluster_path);
        cluster_paths.extend(table.shared_name(cluster_path).cloned());
        cluster_paths.sort_unstable();
        if !cluster_paths.is_empty() {
            let path = known.map_or_else(|| cluster_path.clone(), |known| known.path);
            self.aliased.insert(id.clone(), Aliased { path, cluster_paths: cluster_paths.into() });
        }
        id
    }

    /// Recomputes all links and aliases, and adds the workspaces whose names have changed to `dirty`.
    pub fn rebuild(&mut self, table: &Table, catalog: &Catalog, dirty: &mut HashSet<Name>) {
        let rebuilt = Catalog::default();
        let mut linked: Vec<_> = table
            .cluster_paths()
            .filter_map(|(cluster_path, entries)| Some((cluster_path, linked_cluster(entries, table)?)))
            .collect();
        // A link's key has its parent's ID in it, so parents come first.
        linked.sort_by_cached_key(|(cluster_path, _)| (cluster_path.matches(':').count(), *cluster_path));
        let mut link_of: HashMap<Name, Name> = HashMap::default();
        for (cluster_path, cluster) in linked {
            let key = rebuilt.identify(cluster_path);
            if key.contains(':') && !cluster.contains(':') {
                let key = if key == cluster_path.as_str() { cluster_path.clone() } else { key.into() };
                let cluster = table.shared_name(cluster).unwrap_or(cluster);
                link_of.entry(cluster.clone()).or_insert_with(|| key.clone());
                rebuilt.links.insert(key, cluster.clone());
            }
        }

        let mut aliases = Aliases::default();
        for (cluster_path, _) in table.cluster_paths().filter(|(cluster_path, _)| cluster_path.contains(':')) {
            aliases.update(cluster_path, table, &rebuilt);
        }
        for (id, aliased) in &mut aliases.aliased {
            let path = full_path(id, &link_of);
            if path.contains(':') {
                aliased.path = table.shared_name(&path).cloned().unwrap_or_else(|| path.into());
            }
        }
        dirty.extend(self.not_in(&aliases));
        dirty.extend(aliases.not_in(self));
        *self = aliases;
        catalog.links.retain(|key, _| rebuilt.links.contains_key(key));
        for (key, cluster) in rebuilt.links {
            catalog.links.insert(key, cluster);
        }
    }

    /// The IDs and cluster paths of the workspaces whose aliases differ in `other`.
    fn not_in(&self, other: &Aliases) -> impl Iterator<Item = Name> {
        let differing = self.aliased.iter().filter(|(id, aliased)| other.aliased.get(*id) != Some(aliased));
        differing.flat_map(|(id, aliased)| std::iter::once(id).chain(&aliased.cluster_paths)).cloned()
    }
}

/// Replaces the cluster name at the start of `id` by its path, repeatedly, as far as the links go.
fn full_path(id: &str, link_of: &HashMap<Name, Name>) -> String {
    // Manifests can link workspaces in a cycle.
    const MAX_DEPTH: usize = 64;
    let mut path = id.to_owned();
    for _ in 0..MAX_DEPTH {
        let first = path.split(':').next().unwrap_or_default();
        if first == path::ROOT {
            break;
        }
        let Some(key) = link_of.get(first) else { break };
        path.replace_range(..first.len(), key);
    }
    path
}
