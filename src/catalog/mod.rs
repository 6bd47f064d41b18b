//! Which workspaces there are, what APIs each has, and where its requests go.
//!
//! Sources put objects into a [`Store`], which works out what they change and publishes that in the
//! [`Catalog`]. Requests read only the catalog.

mod foundation;
mod naming;
pub mod object;
mod offers;
pub mod read;
mod resolve;
pub mod routing;
pub mod services;
mod store;
mod table;

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arc_swap::ArcSwap;
use dashmap::DashMap;
use foldhash::fast::RandomState;
pub use offers::Offer;
pub use resolve::{Explanation, Problem};
pub use store::{Rules, Store};
pub use table::{Entry, Origin};
use tokio::sync::watch;

use self::routing::{ExportId, Routing};
use crate::model::api_set::ApiSet;
use crate::model::path::{self, Name};

/// A snapshot: a change to the workspace replaces it whole.
#[derive(Debug)]
pub struct Workspace {
    /// The name that upstreams know it by. Where none is known, its path.
    pub cluster: Name,
    pub path: Name,
    pub shard: Option<Name>,
    pub surface: Arc<Surface>,
}

/// A workspace's APIs and where they came from, shared by all workspaces that agree on both.
#[derive(Debug)]
pub struct Surface {
    pub apis: ApiSet,
    /// In order of precedence.
    pub offers: Box<[Arc<Offer>]>,
}

impl Surface {
    /// The export that a resource is bound from.
    pub fn export_of(&self, group: &str, plural: &str) -> Option<&ExportId> {
        let api = self.apis.own.iter().find(|api| api.is(group, plural))?;
        self.offers.iter().find(|offer| offer.apis.contains(api)).map(|offer| &offer.export)
    }

    fn identity(&self) -> impl Iterator<Item = *const Offer> {
        self.offers.iter().map(Arc::as_ptr)
    }
}

impl PartialEq for Surface {
    fn eq(&self, other: &Self) -> bool {
        self.apis.digest == other.apis.digest && self.identity().eq(other.identity())
    }
}

impl Eq for Surface {}

impl Hash for Surface {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.apis.digest.hash(state);
        self.identity().for_each(|offer| offer.hash(state));
    }
}

#[derive(Default)]
pub struct Catalog {
    /// By ID: the cluster name or, for a workspace that has none, its nearest named ancestor's and the rest of its path.
    workspaces: DashMap<Name, Arc<Workspace>, RandomState>,
    /// From `<parent's ID>:<name>` to the child's cluster name.
    links: DashMap<Name, Name, RandomState>,
    routing: ArcSwap<Routing>,
    routing_changes: watch::Sender<()>,
}

impl Catalog {
    /// The workspace with this path or cluster name.
    pub fn workspace(&self, path: &str) -> Option<Arc<Workspace>> {
        let by_id = |id: &str| self.workspaces.get(id).map(|workspace| workspace.clone());
        by_id(path).or_else(|| by_id(&self.identify(path)))
    }

    /// Follows a path as kcp does: from a cluster name, one child at a time.
    pub fn identify<'a>(&self, path: &'a str) -> Cow<'a, str> {
        let Some((first, rest)) = path.split_once(':').filter(|_| !path::is_system(path)) else { return path.into() };
        let mut children = rest.split(':');
        let home = (first == "user").then(|| children.next().map(path::home_cluster)).flatten();
        let mut id = String::with_capacity(path.len() + 32);
        id.push_str(home.as_deref().unwrap_or(first));
        for child in children {
            id.extend([":", child]);
            if let Some(cluster) = self.links.get(id.as_str()) {
                id.replace_range(.., &cluster);
            }
        }
        id.into()
    }

    pub fn publish(&self, id: &Name, workspace: Option<Workspace>) {
        match workspace {
            Some(workspace) => _ = self.workspaces.insert(id.clone(), Arc::new(workspace)),
            None => _ = self.workspaces.remove(id),
        }
    }

    pub fn len(&self) -> usize {
        self.workspaces.len()
    }

    /// The first `limit` workspaces whose paths come after `after`, in order.
    pub fn page(&self, after: &str, limit: usize) -> Vec<Arc<Workspace>> {
        let mut page = std::collections::BTreeMap::new();
        for workspace in self.workspaces.iter().filter(|workspace| workspace.path.as_str() > after) {
            if page.len() < limit || page.last_key_value().is_some_and(|(last, _)| workspace.path < *last) {
                page.insert(workspace.path.clone(), workspace.clone());
            }
            if page.len() > limit {
                page.pop_last();
            }
        }
        page.into_values().collect()
    }

    pub fn routing(&self) -> arc_swap::Guard<Arc<Routing>> {
        self.routing.load()
    }

    pub fn set_routing(&self, routing: Routing) {
        self.routing.store(Arc::new(routing));
        self.routing_changes.send_replace(());
    }

    pub fn routing_changes(&self) -> watch::Receiver<()> {
        self.routing_changes.subscribe()
    }
}
