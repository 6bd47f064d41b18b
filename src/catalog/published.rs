//! What a store has published. Requests read it without locking the store.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use arc_swap::ArcSwap;
use dashmap::DashMap;
use foldhash::fast::RandomState;
use tokio::sync::watch;

use super::endpoint_watch::EndpointSets;
use super::exports::{Exports, PublishedExport};
use super::routing::{ExportId, Routing};
use super::workspace::Workspace;
use crate::model::path::{self, Name};
use crate::model::services::ServiceDirectory;

#[derive(Default)]
pub struct Catalog {
    /// By ID. That is the cluster name or, if there is none, the nearest ancestor's followed by the rest of the path.
    workspaces: DashMap<Name, Arc<Workspace>, RandomState>,
    /// From `<parent's ID>:<name>` to the child's cluster name.
    pub(super) links: DashMap<Name, Name, RandomState>,
    routing: ArcSwap<Routing>,
    routing_changes: watch::Sender<()>,
    pub endpoint_sets: EndpointSets,
    pub exports: Exports,
    pub services: ServiceDirectory,
}

impl Catalog {
    /// The workspace with this path or cluster name.
    pub fn workspace(&self, path: &str) -> Option<Arc<Workspace>> {
        let by_id = |id: &str| self.workspaces.get(id).map(|workspace| workspace.clone());
        by_id(path).or_else(|| by_id(&self.identify(path)))
    }

    pub(super) fn has_id(&self, id: &str) -> bool {
        self.workspaces.contains_key(id)
    }

    /// `workspace` is a path or a cluster name. The export need not exist.
    pub fn export_id(&self, workspace: &str, name: &str) -> ExportId {
        ExportId { workspace: self.identify(workspace).into(), name: name.into() }
    }

    pub fn export(&self, workspace: &str, name: &str) -> Option<Arc<PublishedExport>> {
        self.exports.get(&self.export_id(workspace, name))
    }

    /// Resolves a path to its workspace's ID as kcp does: from a cluster name, one child at a time.
    pub fn identify<'a>(&self, path: &'a str) -> Cow<'a, str> {
        self.identify_through(path, |_| {})
    }

    /// Also calls `on_link` with the key of each link that it looks up, whether or not that link exists.
    pub(super) fn identify_through<'a>(&self, path: &'a str, mut on_link: impl FnMut(&str)) -> Cow<'a, str> {
        if path::is_system(path) {
            return path.into();
        }
        let Some((first, rest)) = path.split_once(':') else { return path.into() };
        let mut children = rest.split(':');
        let mut id = String::with_capacity(path.len() + 32);
        if first == "user"
            && let Some(user) = children.next()
        {
            id.push_str(&path::home_cluster(user));
        } else {
            id.push_str(first);
        }
        for child in children {
            id.extend([":", child]);
            on_link(&id);
            if let Some(cluster) = self.links.get(id.as_str()) {
                id.replace_range(.., &cluster);
            }
        }
        id.into()
    }

    pub(super) fn publish(&self, id: &Name, workspace: Option<Workspace>) {
        let new = workspace.map(Arc::new);
        let old = match &new {
            Some(workspace) => self.workspaces.insert(id.clone(), workspace.clone()),
            None => self.workspaces.remove(id).map(|(_, old)| old),
        };
        self.exports.update_consumer(id, old.as_deref(), new.as_deref());
    }

    pub fn len(&self) -> usize {
        self.workspaces.len()
    }

    /// The first `limit` workspaces whose paths come after `after`, in order.
    pub fn page(&self, after: &str, limit: usize) -> Vec<Arc<Workspace>> {
        let listed = self.workspaces.iter().filter(|workspace| !workspace.is_refused_consumer());
        first_by_path(listed, after, limit)
    }

    /// Like [`Self::page`], for the workspaces that bind `export`.
    pub fn page_of_consumers(&self, export: &ExportId, after: &str, limit: usize) -> Vec<Arc<Workspace>> {
        let ids = self.exports.consumers(export);
        first_by_path(ids.iter().filter_map(|id| self.workspaces.get(id)), after, limit)
    }

    pub fn routing(&self) -> arc_swap::Guard<Arc<Routing>> {
        self.routing.load()
    }

    pub(super) fn set_routing(&self, routing: Routing) {
        self.routing.store(routing.into());
        self.routing_changes.send_replace(());
    }

    pub fn routing_changes(&self) -> watch::Receiver<()> {
        self.routing_changes.subscribe()
    }
}

fn first_by_path(
    workspaces: impl Iterator<Item = impl Deref<Target = Arc<Workspace>>>,
    after: &str,
    limit: usize,
) -> Vec<Arc<Workspace>> {
    let mut page = BTreeMap::new();
    for workspace in workspaces.filter(|workspace| workspace.path.as_str() > after) {
        if page.len() < limit || page.last_key_value().is_some_and(|(last, _)| workspace.path < *last) {
            page.insert(workspace.path.clone(), Arc::clone(&workspace));
        }
        if page.len() > limit {
            page.pop_last();
        }
    }
    page.into_values().collect()
}
