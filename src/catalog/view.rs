//! The objects of a store, by workspace.

use std::path::Path;

use super::naming::Naming;
use super::object::Kind;
use super::published::Catalog;
use super::source_kind::SourceKind;
use super::table::{Entry, Position, Table};

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub source_kind: SourceKind,
    pub catalog: &'a Catalog,
    pub table: &'a Table,
    pub naming: &'a Naming,
}

impl<'a> View<'a> {
    pub fn entries(self, id: &'a str) -> impl Iterator<Item = &'a Entry> {
        self.naming.cluster_paths(id).flat_map(|cluster_path| self.table.entries(cluster_path))
    }

    /// Of several entries for one object, the first by file and line counts.
    pub fn find(self, id: &'a str, kind: Kind, name: &str) -> Option<&'a Entry> {
        let entries = self.naming.cluster_paths(id).flat_map(|cluster_path| self.table.find(cluster_path, kind, name));
        entries.min_by_key(|entry| self.rank(entry))
    }

    pub fn is_first_of_its_name(self, id: &'a str, entry: &Entry) -> bool {
        self.find(id, entry.kind, &entry.object.name).is_some_and(|first| std::ptr::eq(first, entry))
    }

    pub fn rank(self, entry: &Entry) -> (&'a Path, Position) {
        (self.table.origin_name(entry.origin), entry.position)
    }
}
