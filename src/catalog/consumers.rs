//! Publishes one export: a workspace for each cluster that an endpoint shows a binding of, and `*` for all.
//!
//! Consumers go by cluster name only: the path annotation on a binding is its tenant's to write.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::foundation::api_of;
use super::object::{Body, Export, Kind};
use super::published::Catalog;
use super::routing::{Endpoints, ExportId, Routing};
use super::table::{Changes, Table};
use super::workspace::{Offer, Workspace, WorkspaceApis};
use crate::model::api::Api;
use crate::model::api_set::ApiSet;
use crate::model::builtins::Builtins;
use crate::model::path::{Name, WILDCARD};
use crate::model::target::Target;

/// What the export, its schemas and its slice are kept under. No consumer can have this name.
pub const PROVIDER: Name = arcstr::literal!(".");

pub(super) struct Consumers {
    export: ExportId,
    /// What every consumer has. `None` until the first commit.
    set: Option<ApiSet>,
    by_endpoint: HashMap<Option<Arc<Target>>, Arc<WorkspaceApis>>,
}

impl Consumers {
    pub fn new(export: ExportId) -> Self {
        Self { export, set: None, by_endpoint: HashMap::default() }
    }

    pub fn publish(
        &mut self,
        table: &Table,
        changes: &Changes,
        builtins: &Arc<Builtins>,
        endpoint_apis: &[Arc<Api>],
        catalog: &Catalog,
    ) {
        if changes.include(&[Kind::Export, Kind::Slice]) {
            catalog.set_routing(self.routing(table));
            self.by_endpoint.clear();
        }
        let set = match &self.set {
            Some(old) if !changes.server_apis && !changes.include(&[Kind::Export, Kind::Schema]) => old.clone(),
            _ => ApiSet::of(builtins.clone(), &[&self.exported_apis(table), endpoint_apis].concat()),
        };

        let mut dirty: HashSet<Name> = changes.cluster_paths.clone();
        if self.set.as_ref().is_none_or(|old| old.digest != set.digest) {
            self.by_endpoint.clear();
            dirty.extend(table.cluster_paths().map(|(cluster, _)| cluster.clone()));
            catalog.publish(&WILDCARD.into(), Some(self.workspace(WILDCARD.into(), None, &set)));
        }
        for cluster in dirty {
            let consumer =
                endpoint_of(table, &cluster).map(|endpoint| self.workspace(cluster.clone(), Some(endpoint), &set));
            catalog.publish(&cluster, consumer);
        }
        self.set = Some(set);
    }

    fn workspace(&mut self, cluster: Name, endpoint: Option<Arc<Target>>, set: &ApiSet) -> Workspace {
        let apis = self.by_endpoint.entry(endpoint.clone()).or_insert_with(|| {
            let offer = Offer { endpoint, apis: set.own.to_vec(), ..Offer::empty(self.export.clone()) };
            Arc::new(WorkspaceApis { set: set.clone(), offers: [offer.into()].into() })
        });
        Workspace { path: cluster.clone(), cluster, shard: None, apis: apis.clone() }
    }

    fn export<'a>(&self, table: &'a Table) -> Option<&'a Export> {
        match &table.find(&PROVIDER, Kind::Export, &self.export.name).first()?.object.body {
            Body::Export(export) => Some(export),
            _ => None,
        }
    }

    fn exported_apis(&self, table: &Table) -> Vec<Arc<Api>> {
        let Some(export) = self.export(table) else { return Vec::new() };
        let schemas = export.schemas.iter().filter_map(|name| table.find(&PROVIDER, Kind::Schema, name).first());
        schemas.filter_map(|schema| api_of(&schema.object.body)).map(without_scale).collect()
    }

    /// The slice's endpoints if there is a slice, else those of the export's status.
    fn routing(&self, table: &Table) -> Routing {
        let from_slice = table.entries(&PROVIDER).iter().find_map(|entry| match &entry.object.body {
            Body::Slice(slice) => {
                Some(Endpoints { slices: vec![entry.object.name.clone()], endpoints: slice.endpoints.clone() })
            }
            _ => None,
        });
        let endpoints = from_slice.unwrap_or_else(|| {
            let from_status = self.export(table).map(|export| export.endpoints.clone());
            Endpoints { slices: Vec::new(), endpoints: from_status.unwrap_or_default() }
        });
        let mut routing = Routing::default();
        routing.exports.insert(self.export.clone(), endpoints);
        routing
    }
}

/// An endpoint has no `scale`.
fn without_scale(api: &Arc<Api>) -> Arc<Api> {
    if !api.versions.iter().any(|version| version.has_scale) {
        return api.clone();
    }
    api.with(|api| {
        for version in &mut api.versions {
            version.has_scale = false;
        }
    })
}

/// The endpoint that shows the cluster's newest binding, if it has one.
fn endpoint_of(table: &Table, cluster: &str) -> Option<Arc<Target>> {
    match &table.entries(cluster).iter().max_by_key(|entry| entry.created)?.object.body {
        Body::Consumer { endpoint } => Some(endpoint.clone()),
        _ => None,
    }
}
