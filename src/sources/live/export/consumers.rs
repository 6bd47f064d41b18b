//! Publishes a workspace for each cluster that an endpoint shows a binding of.
//!
//! Consumers go by cluster name only: the path annotation on a binding is its tenant's to write.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::catalog::read::Key;
use crate::catalog::{Catalog, Surface, Workspace};
use crate::model::path::{Name, WILDCARD};
use crate::sources::live::sink::{Change, Sink};

struct Seen {
    endpoint: Name,
    binding: Name,
    list: u32,
}

#[derive(Default)]
struct State {
    surface: Option<Arc<Surface>>,
    by_cluster: HashMap<Name, Vec<Seen>>,
}

pub struct Consumers {
    catalog: Arc<Catalog>,
    state: Mutex<State>,
}

impl Consumers {
    pub fn new(catalog: Arc<Catalog>) -> Self {
        Self { catalog, state: Mutex::default() }
    }

    pub fn set_surface(&self, surface: Surface) {
        let mut state = self.state.lock();
        if state.surface.as_ref().is_some_and(|old| old.apis.digest == surface.apis.digest) {
            return;
        }
        state.surface = Some(surface.into());
        self.publish(&state, &WILDCARD.into());
        state.by_cluster.keys().for_each(|cluster| self.publish(&state, cluster));
    }

    fn publish(&self, state: &State, cluster: &Name) {
        let shard =
            state.by_cluster.get(cluster).and_then(|bindings| bindings.last()).map(|seen| seen.endpoint.clone());
        let surface = state.surface.clone().filter(|_| shard.is_some() || cluster == WILDCARD);
        self.catalog.publish(
            cluster,
            surface.map(|surface| Workspace { cluster: cluster.clone(), path: cluster.clone(), shard, surface }),
        );
    }

    fn change(&self, state: &mut State, cluster: &Name, change: impl FnOnce(&mut Vec<Seen>)) {
        let mut bindings = state.by_cluster.remove(cluster).unwrap_or_default();
        change(&mut bindings);
        if !bindings.is_empty() {
            state.by_cluster.insert(cluster.clone(), bindings);
        }
        self.publish(state, cluster);
    }
}

pub struct EndpointSink {
    consumers: Arc<Consumers>,
    endpoint: Name,
}

impl EndpointSink {
    pub fn new(consumers: Arc<Consumers>, endpoint: Name) -> Self {
        Self { consumers, endpoint }
    }
}

impl Sink for EndpointSink {
    fn apply(&self, list: u32, changes: Vec<(Key, Change)>) {
        let mut state = self.consumers.state.lock();
        for (Key { place, name, .. }, change) in changes {
            self.consumers.change(&mut state, &place, |bindings| {
                bindings.retain(|seen| (&seen.endpoint, &seen.binding) != (&self.endpoint, &name));
                if !matches!(change, Change::Removed) {
                    bindings.push(Seen { endpoint: self.endpoint.clone(), binding: name, list });
                }
            });
        }
    }

    fn sweep(&self, list: u32) {
        let mut state = self.consumers.state.lock();
        let is_gone = |seen: &Seen| seen.endpoint == self.endpoint && seen.list != list;
        let affected = state.by_cluster.iter().filter(|(_, bindings)| bindings.iter().any(is_gone));
        for cluster in affected.map(|(cluster, _)| cluster.clone()).collect::<Vec<_>>() {
            self.consumers.change(&mut state, &cluster, |bindings| bindings.retain(|seen| !is_gone(seen)));
        }
    }
}
