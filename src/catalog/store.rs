//! Takes in objects, and republishes only the workspaces that they change.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::consumer_publisher::ConsumerPublisher;
use super::endpoint_sets::SliceRef;
use super::object::{Kind, SourceKind};
use super::published::Catalog;
use super::routing::ExportId;
use super::table::{Entry, FeedState, Key, ListGeneration, Origin, Position, Table};
use super::workspace::{Explanation, Problem};
use super::workspace_publisher::WorkspacePublisher;
use crate::model::api::Api;
use crate::model::builtins::Builtins;
use crate::model::embedded::BUILTINS;
use crate::model::path::Name;
use crate::util::text;

pub struct Store {
    catalog: Arc<Catalog>,
    table: Table,
    builtins: Arc<Builtins>,
    publisher: Publisher,
}

/// What the store publishes for its objects.
enum Publisher {
    Workspaces(Box<WorkspacePublisher>),
    Consumers(Box<ConsumerPublisher>),
}

impl Store {
    /// A store of whole workspaces.
    pub fn new(source_kind: SourceKind) -> Self {
        Self::with_publisher(Publisher::Workspaces(WorkspacePublisher::new(source_kind).into()))
    }

    /// A store of one export, whose workspaces are the consumers that its endpoints list.
    pub fn for_export(export: ExportId, workspace_path: Name, slice: SliceRef) -> Self {
        Self::with_publisher(Publisher::Consumers(ConsumerPublisher::new(export, workspace_path, slice).into()))
    }

    fn with_publisher(publisher: Publisher) -> Self {
        Self { catalog: Arc::default(), table: Table::default(), builtins: BUILTINS.clone(), publisher }
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    pub fn set_builtins(&mut self, builtins: Arc<Builtins>) {
        self.table.changes.server_apis |= builtins.digest != self.builtins.digest;
        self.builtins = builtins;
    }

    pub fn set_endpoint_apis(&mut self, apis: Vec<Arc<Api>>) {
        self.table.changes.server_apis |= apis != self.table.endpoint_apis;
        self.table.endpoint_apis = apis;
    }

    pub fn add_origin(&mut self, name: Arc<Path>) -> Origin {
        self.table.add_origin(name)
    }

    pub fn set_feed_state(&mut self, origin: Origin, state: FeedState) {
        self.table.set_feed_state(origin, state);
    }

    /// `cluster_paths` must include every one under which the origin has entries.
    pub fn remove_origin(&mut self, origin: Origin, cluster_paths: &[Name]) {
        for cluster_path in cluster_paths {
            self.table.replace(cluster_path, None, |entry| entry.origin == origin, Vec::new());
        }
        self.table.remove_origin(origin);
    }

    /// Replaces the entries of `origin`, except for the old ones that `keep` accepts. `cluster_paths` are where it had
    /// entries before, and the result is where it has entries now.
    pub fn replace_origin(
        &mut self,
        origin: Origin,
        cluster_paths: &[Name],
        entries: Vec<(Name, Entry)>,
        keep: impl Fn(&Name, &Entry) -> bool,
    ) -> Box<[Name]> {
        let mut by_path: HashMap<Name, Vec<Entry>> =
            cluster_paths.iter().map(|path| (path.clone(), Vec::new())).collect();
        for (cluster_path, entry) in entries {
            by_path.entry(cluster_path).or_default().push(entry);
        }
        let mut occupied = Vec::new();
        for (cluster_path, new) in by_path {
            let renewed: HashSet<(Kind, Name)> =
                new.iter().map(|entry| (entry.kind, entry.object.name.clone())).collect();
            let is_renewed = |entry: &Entry| renewed.contains(&(entry.kind, entry.object.name.clone()));
            let is_outdated =
                |entry: &Entry| entry.origin == origin && (is_renewed(entry) || !keep(&cluster_path, entry));
            self.table.replace(&cluster_path, None, is_outdated, new);
            if self.table.entries(&cluster_path).iter().any(|entry| entry.origin == origin) {
                occupied.extend(self.table.shared_name(&cluster_path).cloned());
            }
        }
        occupied.into()
    }

    /// Sets or removes one object of a feed.
    pub fn set(&mut self, origin: Origin, key: &Key, entry: Option<Entry>) {
        self.table.replace(&key.cluster_path, Some(key), |old| old.origin == origin, Vec::from_iter(entry));
    }

    /// Removes the objects of a feed that were not in its list `generation`.
    pub fn sweep(&mut self, origin: Origin, generation: ListGeneration) {
        self.remove_where(|entry| entry.origin == origin && entry.position != Position::Watch(generation));
    }

    /// Removes a feed with all its objects.
    pub fn clear(&mut self, origin: Origin) {
        self.remove_where(|entry| entry.origin == origin);
        self.table.remove_origin(origin);
    }

    fn remove_where(&mut self, is_gone: impl Fn(&Entry) -> bool) {
        let affected = self.table.cluster_paths().filter(|(_, entries)| entries.iter().any(&is_gone));
        let affected: Vec<Name> = affected.map(|(cluster_path, _)| cluster_path.clone()).collect();
        for cluster_path in &affected {
            self.table.replace(cluster_path, None, &is_gone, Vec::new());
        }
    }

    /// The APIs of the objects under one cluster path, even those that conflict.
    pub fn defined_apis(&self, cluster_path: &str) -> Vec<Arc<Api>> {
        self.table.entries(cluster_path).iter().filter_map(|entry| entry.object.body.api()).cloned().collect()
    }

    /// The APIResourceSchemas under one cluster path. Exported ones come first, then by descending name.
    pub fn schemas_by_preference(&self, cluster_path: &str) -> Vec<Arc<Api>> {
        let entries = self.table.entries(cluster_path);
        let exports = entries.iter().filter_map(|entry| entry.object.body.export());
        let exported: HashSet<&str> = exports.flat_map(|export| &export.schemas).map(|name| name.as_str()).collect();
        let mut schemas: Vec<&Entry> = entries.iter().filter(|entry| entry.kind == Kind::Schema).collect();
        schemas.sort_by_cached_key(|entry| {
            let name = entry.object.name.as_str();
            Reverse((exported.contains(name), text::with_numbers_in_order(name)))
        });
        schemas.into_iter().filter_map(|entry| entry.object.body.api()).cloned().collect()
    }

    /// An entry for each origin that has the object.
    pub fn find(&self, key: &Key) -> &[Entry] {
        self.table.find(&key.cluster_path, key.kind, &key.name)
    }

    /// Publishes all changes since the last commit, and reports the problems of the workspaces that they touch.
    pub fn commit(&mut self, report: &mut dyn FnMut(Problem)) {
        let Self { catalog, table, builtins, publisher } = self;
        let changes = std::mem::take(&mut table.changes);
        match publisher {
            Publisher::Workspaces(workspaces) => workspaces.publish(table, &changes, builtins, catalog, report),
            Publisher::Consumers(consumers) => consumers.publish(table, &changes, builtins, catalog),
        }
    }

    /// Where each API of a workspace came from, and why any was left out.
    pub fn explain(&mut self, path: &str) -> Explanation {
        let mut explanation = match &mut self.publisher {
            Publisher::Workspaces(workspaces) => {
                workspaces.explain(&self.table, &self.catalog, path).unwrap_or_default()
            }
            Publisher::Consumers(consumers) => consumers.explain(&self.table, path),
        };
        for group in &self.builtins.groups {
            for version in group.versions.iter().filter(|version| version.stale) {
                let message = format!("APIService \"{}.{}\": its server does not answer", version.version, group.name);
                explanation.problems.push(Problem::new("discovery", message));
            }
        }
        explanation
    }
}
