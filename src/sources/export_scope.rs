//! The scopes and APIs at exports' addresses, for a source that has whole workspaces.

use std::sync::Arc;

use anyhow::Context;
use moka::future::Cache;

use super::scope::{Addressing, ApiServer, Apis, Destination, ExportScope, ResourceName, Scope, Upstreams, Wildcard};
use crate::catalog::routing::ExportId;
use crate::catalog::{Catalog, PublishedExport, Workspace, WorkspaceApis};
use crate::model::builtins::Builtins;
use crate::model::digest::Digest;
use crate::model::path::{ExportName, WILDCARD};
use crate::model::status::Status;
use crate::model::target::Target;
use crate::net::tls::client::Trust;
use crate::util::budget::Owner;
use crate::util::build_pool::BuildPool;
use crate::util::weak_map::WeakMap;

pub(super) struct ExportScopes {
    pub catalog: Arc<Catalog>,
    pub trust: Trust,
    pub upstream: Option<Arc<Target>>,
    /// The catalog mirrors the upstream, which can therefore stand in for a single shard.
    pub is_mirror: bool,
}

impl ExportScopes {
    /// As at kcp's endpoints, every `name` gets the same documents, so they do not reveal who is a consumer.
    pub fn scope<'a>(&'a self, export: &ExportName, name: &'a str) -> Scope<'a> {
        let Some(published) = self.catalog.export(&export.workspace, &export.name) else {
            let apis = if self.upstream.is_some() { Apis::PassedOn } else { Apis::Missing };
            return Scope::new(name, apis, self).at_export(ExportScope::as_requested(export));
        };
        let consumer = self.catalog.workspace(name).filter(|workspace| workspace.binds(&published.id));
        let export = ExportScope::known(&published, consumer);
        Scope::new(name, Apis::OfExport(&self.catalog, published), self).at_export(export)
    }

    /// Uses the upstream for a single shard, whose advertised URL may lead back to specgate.
    fn target_for(&self, export: &ExportId, endpoint: &Arc<Target>) -> Arc<Target> {
        match &self.upstream {
            Some(upstream) if self.catalog.endpoint_sets.get(export).is_single_shard => {
                export.address_at(upstream).into()
            }
            _ => endpoint.clone(),
        }
    }
}

/// A mirror uses the Shard's URL and ignores slices, because any tenant can write one.
fn endpoint_of(
    consumer: &Workspace,
    export: &ExportId,
    catalog: &Catalog,
    is_mirror: bool,
) -> anyhow::Result<Arc<Target>> {
    let routing = catalog.routing();
    if !is_mirror {
        return routing.endpoint(export, consumer.shard.as_deref());
    }
    let name = consumer.shard.as_deref().unwrap_or_default();
    let shard =
        routing.shards.get(name).with_context(|| format!("the consumer's shard {name:?} has no Shard object"))?;
    Ok(export.address_at(&shard.virtual_workspace_url).into())
}

fn id_of<'a>(scope: &'a Scope) -> Option<&'a ExportId> {
    match &scope.apis {
        Apis::OfExport(_, published) => Some(&published.id),
        _ => None,
    }
}

impl Upstreams for ExportScopes {
    fn authorizers(&self, scope: &Scope) -> Vec<ApiServer<'_>> {
        let Some(export) = id_of(scope) else { return Vec::new() };
        let cluster = scope.consumer().map_or(WILDCARD, |consumer| &consumer.cluster);
        let server = |url| ApiServer::at(&self.target_for(export, url), &self.trust).in_cluster(cluster);
        self.catalog.endpoint_sets.get(export).urls.iter().map(server).collect()
    }

    fn export_object(&self, export: &ExportScope) -> Option<ApiServer<'_>> {
        Some(ApiServer::at(self.upstream.as_ref()?, &self.trust).at_object_of(export))
    }

    fn outage(&self) -> Option<Arc<String>> {
        self.catalog.endpoint_sets.outage()
    }

    fn destination(&self, scope: &Scope, _: ResourceName) -> Result<Destination<'_>, Status> {
        if let (Apis::PassedOn, Some(upstream)) = (&scope.apis, &self.upstream) {
            // The export may be on a shard that cannot be read, and the upstream would answer for one shard only.
            let upstream = Destination::upstream(upstream, &self.trust, Addressing::Unchanged);
            return scope.during_outage().map_or(Ok(upstream), Err);
        }
        let export = id_of(scope).ok_or_else(Status::forbidden_export)?;
        if scope.name == WILDCARD {
            return Err(Status::unavailable("the export is new, and its endpoints are not known yet").retry_soon());
        }
        let unknown = || scope.during_outage().unwrap_or_else(|| Status::no_consumer(scope.name));
        let endpoint = endpoint_of(scope.consumer().ok_or_else(unknown)?, export, &self.catalog, self.is_mirror);
        let endpoint = endpoint.map_err(|cause| Status::unavailable(cause.to_string()))?;
        Ok(Destination::endpoint(self.target_for(export, &endpoint), &self.trust))
    }

    fn wildcard(&self, scope: &Scope, resource: ResourceName) -> Option<Wildcard<'_>> {
        let export = id_of(scope)?.clone();
        let watch = self.catalog.endpoint_sets.watch(&export, resource.describe())?;
        let destination = |url| Destination::endpoint(self.target_for(&export, url), &self.trust);
        let endpoints = watch.urls.iter().map(destination).collect();
        let (catalog, is_mirror, can_move) = (self.catalog.clone(), self.is_mirror, !watch.set.is_single_shard);
        let lookup = move |cluster: &str| {
            let consumer = catalog.workspace(cluster).filter(|_| can_move)?;
            endpoint_of(&consumer, &export, &catalog, is_mirror).ok()
        };
        Some(Wildcard { endpoints, watch, endpoint_of: Box::new(lookup) })
    }
}

const CACHE_SIZE: u64 = 64 << 20;
/// The memory that built-ins take besides their documents.
const OVERHEAD: usize = 128 << 10;

pub struct ExportApis {
    sets: Cache<Digest, Arc<WorkspaceApis>>,
    /// Shared, because many exports claim the same built-ins.
    claimed_builtins: Arc<WeakMap<Digest, Builtins>>,
    build_pool: Arc<BuildPool>,
}

impl ExportApis {
    pub fn new(build_pool: Arc<BuildPool>) -> Self {
        let weight = |_: &Digest, apis: &Arc<WorkspaceApis>| {
            let schemas: usize = apis.set.own.iter().map(|api| api.size()).sum();
            (apis.set.builtins().size() + OVERHEAD + schemas).try_into().unwrap_or(u32::MAX)
        };
        let sets = Cache::builder().max_capacity(CACHE_SIZE).weigher(weight).build();
        Self { sets, claimed_builtins: Arc::default(), build_pool }
    }

    /// The export's APIs as a workspace. They are built on first use, because tenants can create many exports and few
    /// are ever read.
    pub async fn of(&self, export: &PublishedExport, catalog: &Catalog) -> Result<Arc<Workspace>, Status> {
        let served = export.served(&catalog.exports);
        let digest = served.digest();
        let in_use = self.claimed_builtins.clone();
        let build = move || {
            let builtins = in_use.get(&served.builtins_digest()).unwrap_or_else(|| served.builtins());
            let builtins = in_use.get_or_insert_with(served.builtins_digest(), || builtins);
            Arc::new(WorkspaceApis { set: served.api_set(builtins), bindings: Box::default() })
        };
        let apis = self.sets.try_get_with(digest, self.build_pool.run(Owner::of(export.cluster.as_str()), build)).await;
        let apis = apis.map_err(|error| Status::internal(error.to_string()))?;
        let path = export.workspace_path.clone();
        Ok(Arc::new(Workspace { path, ..Workspace::named(export.cluster.clone(), apis) }))
    }
}
