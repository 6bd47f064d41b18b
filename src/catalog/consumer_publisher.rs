//! Publishes one export: a workspace for each logical cluster that binds it, and `*` for all of them.
//!
//! Consumers are known only by cluster name, because a tenant can write any path annotation on its binding.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::endpoint_sets::{ProviderSlice, SliceRef};
use super::export_apis::without_scale;
use super::exports::PublishedExport;
use super::object::{Endpoint, Export, Kind, ObjectData};
use super::published::Catalog;
use super::routing::{Endpoints, ExportId, Routing};
use super::table::{Changes, Entry, Table};
use super::workspace::{Explanation, Problem, ResolvedBinding, Revision, Workspace, WorkspaceApis};
use crate::model::api::Api;
use crate::model::api_set::ApiSet;
use crate::model::builtins::Builtins;
use crate::model::path::{Name, WILDCARD};
use crate::model::target::Target;

#[derive(Default)]
pub(super) struct ConsumerPublisher {
    export: ExportId,
    workspace_path: Name,
    revisions: Vec<Revision>,
    /// The API set that all consumers share. `None` until the first commit.
    set: Option<ApiSet>,
    apis_by_key: HashMap<ConsumerKey, Arc<WorkspaceApis>>,
    slice: ProviderSlice,
    /// The consumers that appear at two endpoints.
    migrating: BTreeSet<Name>,
    /// The consumers with a binding that kcp has refused, wholly or in part.
    refused: BTreeSet<Name>,
}

/// Consumers with equal keys have the same APIs.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct ConsumerKey {
    endpoint: Option<Arc<Target>>,
    is_refused: bool,
}

impl ConsumerPublisher {
    pub fn new(export: ExportId, workspace_path: Name, slice: SliceRef) -> Self {
        Self { export, workspace_path, slice: ProviderSlice::new(slice), ..Self::default() }
    }

    pub fn publish(&mut self, table: &Table, changes: &Changes, builtins: &Arc<Builtins>, catalog: &Catalog) {
        let set = match &self.set {
            Some(old) if !changes.server_apis && !changes.include(&[Kind::Export, Kind::Schema]) => old.clone(),
            _ => ApiSet::of(builtins.clone(), &[self.exported_apis(table), table.endpoint_apis.clone()].concat()),
        };

        let mut dirty: HashSet<Name> = changes.cluster_paths.clone();
        let (revisions, missing_schemas) = self.revisions(table);
        if changes.include(&[Kind::Export, Kind::Schema]) {
            let published = self.export(table).map(|_| PublishedExport {
                id: self.export.clone(),
                workspace_path: self.workspace_path.clone(),
                cluster: self.export.workspace.clone(),
                revisions: revisions.clone(),
                missing_schemas,
                // This source reads claimed resources from the endpoints.
                claims: Vec::new(),
                base: set.base.clone(),
                identity: None,
                created: 0,
            });
            catalog.exports.publish(&self.export.workspace, Vec::from_iter(published));
        }
        if self.set.as_ref().is_none_or(|old| old.digest != set.digest) || revisions != self.revisions {
            self.revisions = revisions;
            self.apis_by_key.clear();
            dirty.extend(table.cluster_paths().map(|(cluster, _)| cluster.clone()));
            catalog.publish(&WILDCARD.into(), Some(self.workspace(WILDCARD.into(), ConsumerKey::default(), &set)));
        }
        for cluster in dirty {
            let consumer = consumer_key(table, &cluster).map(|key| self.workspace(cluster.clone(), key, &set));
            catalog.publish(&cluster, consumer);
        }
        self.set = Some(set);
        self.publish_endpoints(table, changes, catalog);
    }

    fn publish_endpoints(&mut self, table: &Table, changes: &Changes, catalog: &Catalog) {
        for cluster in &changes.cluster_paths {
            let entries = table.entries(cluster);
            let is_refused = entries.iter().any(|entry| !entry.object.body.may_bind(|_| false));
            set_membership(&mut self.migrating, cluster, is_at_several_endpoints(entries));
            set_membership(&mut self.refused, cluster, is_refused);
        }
        let mut set = self.slice.endpoint_set(table, self.export(table), &self.migrating);
        if !self.refused.is_empty() {
            set.unbound = ProviderSlice::unbound(table, &set.urls, &self.revisions);
        }
        if set.urls != catalog.endpoint_sets.get(&self.export).urls {
            let endpoints = set.urls.iter().map(|url| Endpoint { url: url.clone(), shards: None }).collect();
            let mut routing = Routing::default();
            routing.exports.insert(self.export.clone(), Endpoints { endpoints, ..Endpoints::default() });
            catalog.set_routing(routing);
            self.apis_by_key.clear();
        }
        catalog.endpoint_sets.set_outage(ProviderSlice::outage(table, &set));
        catalog.endpoint_sets.set(self.export.clone(), set);
    }

    pub fn explain(&self, table: &Table, cluster: &str) -> Explanation {
        let mut explanation = Explanation { only_source: Some("the export"), ..Explanation::default() };
        let mut report = |location: &str, message: String| explanation.problems.push(Problem::new(location, message));
        let export = &self.export.name;
        if self.export(table).is_none() {
            report("APIExports", format!("there is no APIExport {export:?}"));
        }
        let (_, missing_schemas) = self.revisions(table);
        for name in missing_schemas {
            report("APIExports", format!("APIExport {export:?} names APIResourceSchema {name:?}, which is missing"));
        }
        let entries = table.entries(cluster);
        for entry in entries {
            if let Some(reason) = entry.object.body.exclusion_reason() {
                report(&table.locate(entry), format!("APIBinding {:?} in {cluster}: {reason}", entry.object.name));
            }
        }
        if !entries.is_empty() {
            explanation.unbound = self.exported_apis(table);
            explanation.unbound.retain(|api| {
                !entries.iter().any(|entry| entry.object.body.may_bind(|bound| api.is(&bound.group, &bound.plural)))
            });
        }
        explanation
    }

    fn workspace(&mut self, cluster: Name, key: ConsumerKey, set: &ApiSet) -> Workspace {
        let apis = self.apis_by_key.entry(key.clone()).or_insert_with(|| {
            let apis = if key.is_refused { Vec::new() } else { set.own.to_vec() };
            let (export, revisions) = (self.export.clone(), self.revisions.clone());
            let resolved =
                ResolvedBinding { export, endpoint: key.endpoint, apis, revisions, ..ResolvedBinding::default() };
            Arc::new(WorkspaceApis { set: set.clone(), bindings: [resolved.into()].into() })
        });
        Workspace::named(cluster, apis.clone())
    }

    fn export<'a>(&self, table: &'a Table) -> Option<&'a Export> {
        table.of_provider(Kind::Export, &self.export.name)?.export()
    }

    fn revisions(&self, table: &Table) -> (Vec<Revision>, Vec<String>) {
        let find = |name: &str| table.of_provider(Kind::Schema, name)?.api();
        self.export(table).map(|export| export.revisions(find)).unwrap_or_default()
    }

    fn exported_apis(&self, table: &Table) -> Vec<Arc<Api>> {
        let (revisions, _) = self.revisions(table);
        revisions.iter().map(|revision| without_scale(&revision.api)).collect()
    }
}

/// `None` if the cluster has no binding. The endpoint is that of its newest binding.
fn consumer_key(table: &Table, cluster: &str) -> Option<ConsumerKey> {
    let entries = table.entries(cluster);
    let ObjectData::Consumer { endpoint, .. } = &entries.iter().max_by_key(|entry| entry.created)?.object.body else {
        return None;
    };
    let is_refused = !entries.iter().any(|entry| entry.object.body.may_bind(|_| true));
    Some(ConsumerKey { endpoint: Some(endpoint.clone()), is_refused })
}

fn is_at_several_endpoints(entries: &[Entry]) -> bool {
    let mut endpoints = entries.iter().filter_map(|entry| entry.object.body.endpoint());
    endpoints.next().is_some_and(|first| endpoints.any(|other| other != first))
}

fn set_membership(clusters: &mut BTreeSet<Name>, cluster: &Name, is_member: bool) {
    if is_member {
        clusters.insert(cluster.clone());
    } else {
        clusters.remove(cluster);
    }
}
