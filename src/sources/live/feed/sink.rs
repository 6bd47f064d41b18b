//! Reads a feed's objects, and puts them into its store. All of this blocks, so it runs off the async threads.

use std::path::Path;
use std::sync::Arc;

use super::definition::Feed;
use crate::catalog::object::{Kind, Object};
use crate::catalog::read::{Envelope, Reader};
use crate::catalog::{Entry, Key, ListGeneration, Origin, Position};
use crate::sources::shared_store::SharedStore;

pub struct Change {
    key: Key,
    state: State,
}

enum State {
    Present {
        object: Arc<Object>,
        created: u32,
    },
    Removed,
    /// It is there but cannot be read, so its last good version stays.
    Unreadable,
}

pub struct Sink {
    feed_name: String,
    kind: Kind,
    reader: Reader,
    store: SharedStore,
    origin: Origin,
}

impl Sink {
    pub fn new(feed: &Feed, store: &SharedStore) -> Self {
        let origin = store.lock().add_origin(Path::new(&feed.name).into());
        Self {
            feed_name: feed.name.clone(),
            kind: feed.kind,
            reader: feed.reader.clone(),
            store: store.clone(),
            origin,
        }
    }

    /// The object's resource version, and what it changes. An object that cannot be read costs only itself.
    pub fn read(&self, json: &str, is_deleted: bool) -> (Option<String>, Option<Change>) {
        let envelope = Envelope::of(json);
        let version = envelope.as_ref().ok().and_then(Envelope::resource_version);
        let reading = match envelope.and_then(|envelope| self.reader.read_envelope(self.kind, &envelope, json)) {
            Ok(reading) => reading,
            Err(cause) => {
                tracing::warn!("{}: an object is left out: {cause:?}", self.feed_name);
                return (version, None);
            }
        };
        let key = reading.key;
        let state = match reading.object {
            _ if is_deleted => State::Removed,
            Ok(None) => State::Removed,
            Ok(Some(object)) => State::Present { object, created: reading.created },
            Err(cause) => {
                tracing::warn!("{}: {:?} in {} cannot be read: {cause:?}", self.feed_name, key.name, key.cluster_path);
                State::Unreadable
            }
        };
        (version, Some(Change { key, state }))
    }

    pub fn apply(&self, generation: ListGeneration, changes: Vec<Change>) {
        let origin = self.origin;
        let position = Position::Watch(generation);
        self.store.update(|store| {
            for Change { key, state } in changes {
                let entry = match state {
                    State::Present { object, created } => {
                        Some(Entry { kind: key.kind, object, origin, position, created })
                    }
                    State::Removed => None,
                    State::Unreadable => {
                        let last_good = store.find(&key).iter().find(|entry| entry.origin == origin);
                        last_good.map(|entry| Entry { position, ..entry.clone() })
                    }
                };
                store.set(origin, &key, entry);
            }
        });
    }

    /// The list `generation` is complete: whatever it did not show is gone.
    pub fn sweep(&self, generation: ListGeneration) {
        self.store.update(|store| store.sweep(self.origin, generation));
    }

    pub fn clear(&self) {
        self.store.update(|store| store.clear(self.origin));
    }
}
