//! Every object that a source has delivered, by the path or cluster name that it is kept under.

use std::path::Path;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::object::{Kind, Object};
use crate::model::path::Name;

/// A file or a watch that objects come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin(u32);

#[derive(Clone, Debug)]
pub struct Entry {
    pub kind: Kind,
    pub object: Arc<Object>,
    pub origin: Origin,
    /// The line in a file, or which list of a watch last showed the object.
    pub position: u32,
    pub created: u32,
}

impl Entry {
    fn key(&self) -> (Kind, &str) {
        (self.kind, &self.object.name)
    }

    fn says_the_same(&self, other: &Entry) -> bool {
        (self.kind, self.origin, self.created) == (other.kind, other.origin, other.created)
            && self.object == other.object
    }
}

/// What has changed since the last commit.
#[derive(Default)]
pub struct Changes {
    pub places: HashSet<Name>,
    pub kinds: HashSet<Kind>,
}

#[derive(Default)]
pub struct Table {
    /// Sorted by kind and name. Two origins can hold one object, so a key can repeat.
    places: HashMap<Name, Box<[Entry]>>,
    /// The few places that hold objects which affect routing.
    routing_places: HashSet<Name>,
    origins: Vec<Option<Arc<Path>>>,
    free_origins: Vec<Origin>,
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
    }

    pub fn origin_name(&self, origin: Origin) -> &Path {
        self.origins[origin.0 as usize].as_deref().unwrap_or(Path::new(""))
    }

    pub fn entries(&self, place: &str) -> &[Entry] {
        self.places.get(place).map_or(&[], AsRef::as_ref)
    }

    /// The entries of one object.
    pub fn find(&self, place: &str, kind: Kind, name: &str) -> &[Entry] {
        let entries = self.entries(place);
        let start = entries.partition_point(|entry| entry.key() < (kind, name));
        let length = entries[start..].iter().take_while(|entry| entry.key() == (kind, name)).count();
        &entries[start..start + length]
    }

    pub fn places(&self) -> impl Iterator<Item = (&Name, &[Entry])> {
        self.places.iter().map(|(place, entries)| (place, entries.as_ref()))
    }

    pub fn routing_places(&self) -> impl Iterator<Item = &Name> {
        self.routing_places.iter()
    }

    /// The table's own copy of a place's name, so that all who keep the name share one.
    pub fn shared_name(&self, place: &str) -> Option<&Name> {
        self.places.get_key_value(place).map(|(name, _)| name)
    }

    /// Puts `new` in the stead of those entries of `place` that are `outdated`, and notes what that changes.
    pub fn replace(&mut self, place: &Name, outdated: impl Fn(&Entry) -> bool, mut new: Vec<Entry>) {
        let (place, entries) = self.places.remove_entry(place).unwrap_or_else(|| (place.clone(), Box::default()));
        let mut entries = entries.into_vec();
        let old: Vec<Entry> = entries.extract_if(.., |entry| outdated(entry)).collect();
        new.sort_by(|a, b| a.key().cmp(&b.key()));
        for (these, those) in [(&old, &new), (&new, &old)] {
            for entry in these {
                let rivals = &those[those.partition_point(|other| other.key() < entry.key())..];
                let mut rivals = rivals.iter().take_while(|other| other.key() == entry.key());
                if !rivals.any(|other| other.says_the_same(entry)) {
                    self.changes.kinds.insert(entry.kind);
                    self.changes.places.insert(place.clone());
                }
            }
        }
        entries.reserve_exact(new.len());
        entries.append(&mut new);
        entries.sort_by(|a, b| a.key().cmp(&b.key()));
        match entries.last().is_some_and(|entry| entry.kind.affects_routing()) {
            true => self.routing_places.insert(place.clone()),
            false => self.routing_places.remove(&place),
        };
        if !entries.is_empty() {
            self.places.insert(place, entries.into());
        }
    }
}
