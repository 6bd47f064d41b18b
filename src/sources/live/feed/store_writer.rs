//! Writes a feed's objects and state to its store. The functions that are not async block, so they run off the async
//! threads.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::Mutex;

use crate::catalog::object::{Kind, Object, ObjectData};
use crate::catalog::read::{Envelope, ParsedObject, Reader};
use crate::catalog::{Entry, FeedState, Key, ListGeneration, Origin, Position, Store};
use crate::net::fetch::Failure;
use crate::sources::health::{FeedHealth, Health};
use crate::sources::shared_store::SharedStore;

#[derive(Clone, Copy, PartialEq)]
pub enum Via {
    List,
    Watch,
}

/// One list and its watch.
struct ListCycle {
    generation: ListGeneration,
    /// The keys that the watch has reported while the list is incomplete. A page may have older versions of them.
    watched: Option<HashSet<Key>>,
}

pub struct StoreWriter {
    /// A blocking task cannot be cancelled, so changes that arrive for an earlier cycle are dropped.
    cycle: Mutex<Option<ListCycle>>,
    /// `None` after [`Self::clear`].
    state: Mutex<Option<FeedState>>,
    pub health: FeedHealth,
    feed_name: String,
    kind: Kind,
    reader: Reader,
    store: SharedStore,
    origin: Origin,
}

impl StoreWriter {
    pub fn new(feed_name: &str, kind: Kind, reader: Reader, store: &SharedStore, health: &Arc<Health>) -> Self {
        let (shard, endpoint) = (reader.shard.clone(), reader.endpoint.clone());
        let state = FeedState { kind, shard, endpoint, has_listed: false, failure: None };
        let mut locked = store.lock();
        let origin = locked.add_origin(Path::new(feed_name).into());
        locked.set_feed_state(origin, state.clone());
        Self {
            cycle: Mutex::new(None),
            state: Mutex::new(Some(state)),
            health: health.feed(feed_name),
            feed_name: feed_name.into(),
            kind,
            reader,
            store: store.clone(),
            origin,
        }
    }

    pub async fn report_failure(self: &Arc<Self>, failure: &Failure) {
        self.set_state(false, Some(failure)).await;
        self.health.failed(failure);
    }

    /// Records in the store whether the feed's objects are complete and current.
    pub async fn set_state(self: &Arc<Self>, has_just_listed: bool, failure: Option<&Failure>) {
        let (writer, failure) = (self.clone(), failure.map(ToString::to_string));
        let update = move || {
            let mut state = writer.state.lock();
            let Some(state) = state.as_mut() else { return };
            let new = FeedState { has_listed: state.has_listed || has_just_listed, failure, ..state.clone() };
            if new != *state {
                *state = new.clone();
                writer.store.update(|store| store.set_feed_state(writer.origin, new));
            }
        };
        let _ = tokio::task::spawn_blocking(update).await;
    }

    /// Returns the object's resource version and its new state. An unreadable object does not affect any other.
    pub fn read(&self, json: &str, is_deleted: bool) -> (Option<String>, Option<ParsedObject>) {
        let envelope = Envelope::of(json);
        let version = envelope.as_ref().ok().and_then(Envelope::resource_version);
        let mut parsed = match envelope.and_then(|envelope| self.reader.read_envelope(self.kind, &envelope, json)) {
            Ok(parsed) => parsed,
            Err(cause) => {
                tracing::warn!("{}: an object is left out: {:?}", self.feed_name, cause.to_string());
                return (version, None);
            }
        };
        if is_deleted {
            parsed.object = Ok(None);
        } else if let Err(cause) = &parsed.object {
            let Key { name, cluster_path, .. } = &parsed.key;
            tracing::warn!("{}: {name:?} in {cluster_path} cannot be read: {:?}", self.feed_name, cause.to_string());
        }
        (version, Some(parsed))
    }

    pub fn start_list(&self, generation: ListGeneration) {
        *self.cycle.lock() = Some(ListCycle { generation, watched: Some(HashSet::default()) });
    }

    pub fn apply(&self, generation: ListGeneration, via: Via, mut changes: Vec<ParsedObject>) {
        let mut cycle = self.cycle.lock();
        let Some(cycle) = cycle.as_mut().filter(|cycle| cycle.generation == generation) else { return };
        match (&mut cycle.watched, via) {
            (Some(watched), Via::List) => changes.retain(|change| !watched.contains(&change.key)),
            (Some(watched), Via::Watch) => watched.extend(changes.iter().map(|change| change.key.clone())),
            (None, _) => {}
        }
        self.store.update(|store| {
            for change in changes {
                let entry = self.entry(&change, generation, store);
                store.set(self.origin, &change.key, entry);
            }
        });
    }

    /// An object that cannot be parsed keeps its last good version.
    fn entry(&self, change: &ParsedObject, generation: ListGeneration, store: &Store) -> Option<Entry> {
        let (key, origin, position) = (&change.key, self.origin, Position::Watch(generation));
        // The last good version of one export's slice could lack an endpoint.
        let must_be_current = key.kind == Kind::Slice && self.reader.is_one_workspace;
        let object = match &change.object {
            Ok(object) => object.clone()?,
            Err(cause) => match store.find(key).iter().find(|old| old.origin == origin) {
                Some(last_good) if !must_be_current => return Some(Entry { position, ..last_good.clone() }),
                _ if must_be_current || matches!(key.kind, Kind::Crd | Kind::Binding | Kind::Shard) => {
                    let body = ObjectData::Excluded(format!("specgate cannot read it: {cause}").into());
                    Arc::new(Object { name: key.name.clone(), body })
                }
                _ => return None,
            },
        };
        Some(Entry { kind: key.kind, object, origin, position, created: change.created })
    }

    /// Removes the objects that were not in the list.
    pub fn finish_list(&self, generation: ListGeneration) {
        let mut cycle = self.cycle.lock();
        let Some(cycle) = cycle.as_mut().filter(|cycle| cycle.generation == generation) else { return };
        cycle.watched = None;
        if generation != ListGeneration::FIRST {
            self.store.update(|store| store.sweep(self.origin, generation));
        }
    }

    /// Removes the feed and its objects from the store. Later changes are ignored.
    pub fn clear(&self) {
        *self.cycle.lock() = None;
        *self.state.lock() = None;
        self.store.update(|store| store.clear(self.origin));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::catalog::SourceKind;

    const FIRST: ListGeneration = ListGeneration::FIRST;

    fn writer() -> StoreWriter {
        let store = SharedStore::new(Store::new(SourceKind::Kcp));
        StoreWriter::new("test", Kind::LogicalCluster, Reader::new(SourceKind::Kcp), &store, &Arc::default())
    }

    fn apply(writer: &StoreWriter, generation: ListGeneration, via: Via, cluster: &str, is_deleted: bool) {
        let json = json!({"metadata": {"annotations": {"kcp.io/cluster": cluster}}}).to_string();
        writer.apply(generation, via, Vec::from_iter(writer.read(&json, is_deleted).1));
    }

    fn clusters(writer: &StoreWriter) -> Vec<String> {
        writer.store.catalog().page("", 10).iter().map(|workspace| workspace.cluster.to_string()).collect()
    }

    #[test]
    fn a_page_of_an_earlier_list_changes_nothing() {
        let writer = writer();
        writer.start_list(FIRST.next());
        apply(&writer, FIRST.next(), Via::List, "current", false);
        apply(&writer, FIRST, Via::List, "outdated", false);
        assert_eq!(clusters(&writer), ["current"]);
        writer.clear();
        apply(&writer, FIRST.next(), Via::List, "late", false);
        assert!(clusters(&writer).is_empty());
    }

    #[test]
    fn watch_events_override_the_pages_of_an_unfinished_list() {
        let writer = writer();
        writer.start_list(FIRST.next());
        apply(&writer, FIRST.next(), Via::Watch, "deleted", true);
        apply(&writer, FIRST.next(), Via::Watch, "added", false);
        apply(&writer, FIRST.next(), Via::List, "deleted", false);
        apply(&writer, FIRST.next(), Via::List, "listed", false);
        writer.finish_list(FIRST.next());
        assert_eq!(clusters(&writer), ["added", "listed"]);
    }
}
