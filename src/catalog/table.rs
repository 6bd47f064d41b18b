//! Every object that a source has delivered, by cluster path.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::object::{Kind, Object, ObjectData};
use crate::model::api::Api;
use crate::model::path::Name;
use crate::model::target::Target;

/// The cluster path of the export, its schemas and its slice in a store of one export. No consumer can have this name.
pub const PROVIDER: Name = arcstr::literal!(".");
/// Inserting a few entries moves memory, which is much faster than the comparisons of a sort.
const MAX_INSERTED_SINGLY: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub cluster_path: Name,
    pub kind: Kind,
    pub name: Name,
}

/// Where in its origin an object was seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Position {
    File(Line),
    /// The latest list of a feed that had the object.
    Watch(ListGeneration),
}

/// Counted from 1. This and [`ListGeneration`] are packed, which saves 8 bytes in each of millions of entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(Rust, packed)]
pub struct Line(pub u32);

/// Counts the lists of one feed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(Rust, packed)]
pub struct ListGeneration(u32);

impl ListGeneration {
    pub const FIRST: Self = Self(0);

    pub fn next(self) -> Self {
        Self(self.0.wrapping_add(1))
    }
}

/// A file or a feed that objects come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin(u32);

/// Whether a feed's objects are complete and current.
#[derive(Clone, Debug, PartialEq)]
pub struct FeedState {
    pub kind: Kind,
    /// The shard, or the export's endpoint, that it reads from.
    pub shard: Option<Name>,
    pub endpoint: Option<Arc<Target>>,
    pub has_listed: bool,
    /// Why its last request failed, if it did.
    pub failure: Option<String>,
}

impl FeedState {
    pub fn is_current(&self) -> bool {
        self.has_listed && self.failure.is_none()
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub kind: Kind,
    pub object: Arc<Object>,
    pub origin: Origin,
    pub position: Position,
    pub created: u32,
}

impl Entry {
    fn key(&self) -> (Kind, &str) {
        (self.kind, &self.object.name)
    }

    fn has_same_content(&self, other: &Entry) -> bool {
        self.kind == other.kind
            && self.origin == other.origin
            && self.created == other.created
            && self.object == other.object
    }
}

/// What has changed since the last commit.
#[derive(Default)]
pub struct Changes {
    pub cluster_paths: HashSet<Name>,
    pub kinds: HashSet<Kind>,
    /// The APIs that are read from a server rather than from objects, such as the built-ins.
    pub server_apis: bool,
    pub feed_states: bool,
}

impl Changes {
    pub fn include(&self, kinds: &[Kind]) -> bool {
        kinds.iter().any(|kind| self.kinds.contains(kind))
    }
}

#[derive(Default)]
pub struct Table {
    /// Sorted by kind and name. Two origins can hold one object, so a key can repeat.
    cluster_paths: HashMap<Name, Box<[Entry]>>,
    /// The few cluster paths that hold objects which affect routing.
    pub routing_paths: HashSet<Name>,
    origins: Vec<Option<Arc<Path>>>,
    free_origins: Vec<Origin>,
    feeds: BTreeMap<Origin, FeedState>,
    /// What an export's endpoints serve besides the export's own resources and the built-ins.
    pub endpoint_apis: Vec<Arc<Api>>,
    pub changes: Changes,
}

impl Table {
    pub fn add_origin(&mut self, name: Arc<Path>) -> Origin {
        let origin = self.free_origins.pop().unwrap_or_else(|| {
            self.origins.push(None);
            Origin(self.origins.len() as u32 - 1)
        });
        self.origins[origin.0 as usize] = Some(name);
        origin
    }

    /// The origin must have no entries left.
    pub fn remove_origin(&mut self, origin: Origin) {
        self.origins[origin.0 as usize] = None;
        self.free_origins.push(origin);
        self.changes.feed_states |= self.feeds.remove(&origin).is_some();
    }

    pub fn set_feed_state(&mut self, origin: Origin, state: FeedState) {
        self.feeds.insert(origin, state);
        self.changes.feed_states = true;
    }

    pub fn feeds(&self) -> impl Iterator<Item = &FeedState> {
        self.feeds.values()
    }

    pub fn origin_name(&self, origin: Origin) -> &Path {
        self.origins[origin.0 as usize].as_deref().unwrap_or(Path::new(""))
    }

    /// `<file>:<line>`, or the name of the watch.
    pub fn locate(&self, entry: &Entry) -> String {
        let origin = self.origin_name(entry.origin).display();
        match entry.position {
            Position::File(Line(line)) => format!("{origin}:{line}"),
            Position::Watch(_) => origin.to_string(),
        }
    }

    pub fn entries(&self, cluster_path: &str) -> &[Entry] {
        self.cluster_paths.get(cluster_path).map_or(&[], AsRef::as_ref)
    }

    /// The entries of one object.
    pub fn find(&self, cluster_path: &str, kind: Kind, name: &str) -> &[Entry] {
        with_key(self.entries(cluster_path), (kind, name))
    }

    /// In a store of one export, one of the provider's objects.
    pub fn of_provider(&self, kind: Kind, name: &str) -> Option<&ObjectData> {
        Some(&self.find(&PROVIDER, kind, name).first()?.object.body)
    }

    pub fn cluster_paths(&self) -> impl Iterator<Item = (&Name, &[Entry])> {
        self.cluster_paths.iter().map(|(cluster_path, entries)| (cluster_path, entries.as_ref()))
    }

    /// The table's own copy of a cluster path. Cloning that saves an allocation for each holder.
    pub fn shared_name(&self, cluster_path: &str) -> Option<&Name> {
        self.cluster_paths.get_key_value(cluster_path).map(|(name, _)| name)
    }

    /// Replaces the `outdated` entries of `cluster_path` by `new`, and records the changes. With `only`, it looks at no
    /// entry with another kind and name, because a provider's workspace can have thousands.
    pub fn replace(
        &mut self,
        cluster_path: &Name,
        only: Option<&Key>,
        outdated: impl Fn(&Entry) -> bool,
        mut new: Vec<Entry>,
    ) {
        let (cluster_path, entries) =
            self.cluster_paths.remove_entry(cluster_path).unwrap_or_else(|| (cluster_path.clone(), Box::default()));
        let mut entries = entries.into_vec();
        let range = only.map_or(0..entries.len(), |key| range_of(&entries, (key.kind, &key.name)));
        let old: Vec<Entry> = entries.extract_if(range, |entry| outdated(entry)).collect();
        new.sort_by(|a, b| a.key().cmp(&b.key()));
        let removed = old.iter().filter(|entry| !has_equal(&new, entry));
        let added = new.iter().filter(|entry| !has_equal(&old, entry));
        for entry in removed.chain(added) {
            self.changes.kinds.insert(entry.kind);
            self.changes.cluster_paths.insert(cluster_path.clone());
        }
        entries.reserve_exact(new.len());
        if new.len() <= MAX_INSERTED_SINGLY {
            for entry in new {
                entries.insert(range_of(&entries, entry.key()).end, entry);
            }
        } else {
            entries.append(&mut new);
            entries.sort_by(|a, b| a.key().cmp(&b.key()));
        }
        if entries.last().is_some_and(|entry| entry.kind.affects_routing()) {
            self.routing_paths.insert(cluster_path.clone());
        } else {
            self.routing_paths.remove(&cluster_path);
        }
        if !entries.is_empty() {
            self.cluster_paths.insert(cluster_path, entries.into());
        }
    }
}

fn with_key<'a>(sorted: &'a [Entry], key: (Kind, &str)) -> &'a [Entry] {
    &sorted[range_of(sorted, key)]
}

fn range_of(sorted: &[Entry], key: (Kind, &str)) -> Range<usize> {
    let start = sorted.partition_point(|entry| entry.key() < key);
    let length = sorted[start..].iter().take_while(|entry| entry.key() == key).count();
    start..start + length
}

fn has_equal(sorted: &[Entry], entry: &Entry) -> bool {
    with_key(sorted, entry.key()).iter().any(|other| other.has_same_content(entry))
}
