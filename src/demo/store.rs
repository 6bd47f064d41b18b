//! The objects of one endpoint, and their recent changes.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::sync::watch;

/// As JSON, for the objects and again for the changes.
pub const MAX_BYTES: usize = 4 << 20;

/// The resource, the cluster, the namespace and the name.
pub type Key = [String; 4];

#[derive(Default)]
pub struct Store(Mutex<State>);

impl Store {
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }
}

pub struct Change {
    pub version: u64,
    pub key: Key,
    pub before: Option<Arc<Value>>,
    pub after: Option<Arc<Value>>,
    bytes: usize,
}

pub struct State {
    objects: BTreeMap<Key, Arc<Value>>,
    object_bytes: usize,
    /// A watch reads from here at its own pace, so a slow client holds nothing more.
    changes: VecDeque<Change>,
    change_bytes: usize,
    version: watch::Sender<u64>,
}

impl Default for State {
    fn default() -> Self {
        // To a client, version 0 means any.
        let version = watch::Sender::new(1);
        Self { objects: BTreeMap::new(), object_bytes: 0, changes: VecDeque::new(), change_bytes: 0, version }
    }
}

fn size(object: Option<&Value>) -> usize {
    object.map_or(0, |object| object.to_string().len())
}

impl State {
    pub fn version(&self) -> u64 {
        *self.version.borrow()
    }

    pub fn subscribe(&self) -> watch::Receiver<u64> {
        self.version.subscribe()
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Value>> {
        self.objects.get(key).cloned()
    }

    pub fn has_room_for(&self, key: &Key, object: &Value) -> bool {
        self.object_bytes - size(self.get(key).as_deref()) + size(Some(object)) <= MAX_BYTES
    }

    /// Stores the object under a new version, or with `None` deletes it.
    pub fn put(&mut self, key: Key, mut object: Option<&mut Value>) {
        let version = self.version() + 1;
        if let Some(object) = &mut object {
            object["metadata"]["resourceVersion"] = version.to_string().into();
        }
        let after = object.map(|object| Arc::new(object.clone()));
        let before = match &after {
            Some(after) => self.objects.insert(key.clone(), after.clone()),
            None => self.objects.remove(&key),
        };
        let (removed, added) = (size(before.as_deref()), size(after.as_deref()));
        self.object_bytes = self.object_bytes - removed + added;
        self.change_bytes += removed + added;
        self.changes.push_back(Change { version, key, before, after, bytes: removed + added });
        while let Some(oldest) = self.changes.pop_front_if(|_| self.change_bytes > MAX_BYTES) {
            self.change_bytes -= oldest.bytes;
        }
        self.version.send_replace(version);
    }

    /// `None` if they are no longer kept, or if the version is from another run.
    pub fn changes_after(&self, version: u64) -> Option<impl DoubleEndedIterator<Item = &Change>> {
        let count = usize::try_from(self.version().checked_sub(version)?).ok()?;
        Some(self.changes.range(self.changes.len().checked_sub(count)?..))
    }

    pub fn objects_at(&self, version: u64) -> Option<BTreeMap<Key, Arc<Value>>> {
        let mut objects = self.objects.clone();
        for change in self.changes_after(version)?.rev() {
            match &change.before {
                Some(before) => objects.insert(change.key.clone(), before.clone()),
                None => objects.remove(&change.key),
            };
        }
        Some(objects)
    }
}
