//! The provider's few objects, by kind and name.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::catalog::object::{Kind, Object};
use crate::catalog::read::Key;
use crate::model::path::Name;
use crate::sources::live::sink::{Change, Sink};

/// Each object with the number of the list that last showed it.
type ByName = HashMap<(Kind, Name), (Arc<Object>, u32)>;

#[derive(Clone)]
pub struct Objects {
    by_name: Arc<Mutex<ByName>>,
    changed: Arc<Notify>,
}

impl Objects {
    pub fn new(changed: Arc<Notify>) -> Self {
        Self { by_name: Arc::default(), changed }
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<Arc<Object>> {
        self.by_name.lock().get(&(kind, name.into())).map(|(object, _)| object.clone())
    }

    pub fn sink(&self, kind: Kind) -> impl Sink {
        (self.clone(), kind)
    }
}

impl Sink for (Objects, Kind) {
    fn apply(&self, list: u32, changes: Vec<(Key, Change)>) {
        let mut by_name = self.0.by_name.lock();
        for (Key { kind, name, .. }, change) in changes {
            match change {
                Change::Set { object, .. } => _ = by_name.insert((kind, name), (object, list)),
                Change::Removed => _ = by_name.remove(&(kind, name)),
                Change::Unreadable => _ = by_name.entry((kind, name)).and_modify(|(_, seen)| *seen = list),
            }
            self.0.changed.notify_one();
        }
    }

    fn sweep(&self, list: u32) {
        self.0.by_name.lock().retain(|(kind, _), (_, seen)| *kind != self.1 || *seen == list);
        self.0.changed.notify_one();
    }
}
