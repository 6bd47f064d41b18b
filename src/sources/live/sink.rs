//! Where a feed puts what it reads.

use std::path::Path;
use std::sync::Arc;

use crate::catalog::object::Object;
use crate::catalog::read::Key;
use crate::catalog::{Entry, Origin};
use crate::sources::{ProblemLog, SharedStore};

pub enum Change {
    Set {
        object: Arc<Object>,
        created: u32,
    },
    Removed,
    /// It is there but cannot be read, so its last good version stays.
    Unreadable,
}

/// Called off the async threads. `list` counts the feed's lists.
pub trait Sink: Send + Sync + 'static {
    fn apply(&self, list: u32, changes: Vec<(Key, Change)>);
    /// List number `list` is complete: whatever it did not show is gone.
    fn sweep(&self, list: u32);
}

pub struct StoreSink {
    store: SharedStore,
    origin: Origin,
}

impl StoreSink {
    pub fn new(store: &SharedStore, name: &str) -> Self {
        Self { store: store.clone(), origin: store.lock().add_origin(Path::new(name).into()) }
    }
}

impl Sink for StoreSink {
    fn apply(&self, list: u32, changes: Vec<(Key, Change)>) {
        let mut store = self.store.lock();
        let mut log = ProblemLog::default();
        for (key, change) in changes {
            let entry = match change {
                Change::Set { object, created } => {
                    Some(Entry { kind: key.kind, object, origin: self.origin, position: list, created })
                }
                Change::Removed => None,
                Change::Unreadable => store.get(self.origin, &key).map(|old| Entry { position: list, ..old.clone() }),
            };
            store.set(self.origin, &key, entry);
        }
        store.commit(&mut |problem| log.report(problem));
    }

    fn sweep(&self, list: u32) {
        let mut store = self.store.lock();
        let mut log = ProblemLog::default();
        store.sweep(self.origin, list);
        store.commit(&mut |problem| log.report(problem));
    }
}
