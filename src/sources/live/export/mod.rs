//! One provider's export, read with the provider's own rights: its APIs, its endpoints and their consumers.

mod endpoints;
mod provider;

use std::sync::Arc;

use self::provider::Provider;
pub use self::provider::{ExportRef, split_providers_server};
use super::client::KubeClient;
use crate::catalog::routing::ExportId;
use crate::catalog::{Store, Workspace};
use crate::model::path::{ExportName, Name};
use crate::model::status::Status;
use crate::model::target::Target;
use crate::net::tls::client::Trust;
use crate::sources::health::Health;
use crate::sources::scope::{
    Addressing, ApiServer, Apis, Destination, ExportScope, ResourceName, Scope, Upstreams, Wildcard,
};
use crate::sources::shared_store::SharedStore;
use crate::sources::source::Source;

struct OneExport {
    store: SharedStore,
    export: ExportId,
    workspace_path: Name,
    provider_workspace: Arc<Target>,
    /// The server that the provider's workspace is at.
    kcp: Arc<Target>,
    /// The names of the slice's and the export's workspaces, if requests for them are forwarded.
    forwarded_workspaces: Vec<Name>,
    trust: Trust,
}

/// With `forwards_provider`, a controller can read its slice through specgate.
pub async fn start(
    client: KubeClient,
    reference: ExportRef,
    forwards_provider: bool,
    trust: Trust,
    health: &Arc<Health>,
) -> anyhow::Result<Box<dyn Source>> {
    let provider = Provider::locate(&client, &reference, health).await?;
    let store = Store::for_export(provider.export.clone(), provider.workspace_path.clone(), provider.slice.clone());
    let store = SharedStore::new(store);
    provider.follow(&client, &store, health).await?;
    let (kcp, slice_workspace) = split_providers_server(client.url())?;
    endpoints::follow(client, provider.export.name.clone(), store.clone(), health).await;
    let provider_workspace = provider.client.url().clone().into();
    let Provider { export, workspace_path, .. } = provider;
    let names = [slice_workspace, workspace_path.clone(), export.workspace.clone()];
    let forwarded_workspaces = if forwards_provider { names.into() } else { Vec::new() };
    let kcp = kcp.into();
    Ok(Box::new(OneExport { store, export, workspace_path, provider_workspace, kcp, forwarded_workspaces, trust }))
}

impl OneExport {
    fn consumer_scope<'a>(&'a self, name: &'a str) -> Scope<'a> {
        Scope::new(name, self.store.catalog().workspace(name).map_or(Apis::Missing, Apis::Known), self)
    }
}

impl Source for OneExport {
    fn scope<'a>(&'a self, name: Option<&'a str>) -> Result<Scope<'a>, Status> {
        let name = name
            .ok_or_else(|| Status::not_found("an export is served under /clusters/<cluster name> and /clusters/*"))?;
        if self.forwarded_workspaces.iter().any(|forwarded| forwarded == name) {
            return Ok(Scope::new(name, Apis::PassedOn, self));
        }
        Ok(self.consumer_scope(name))
    }

    fn export_scope<'a>(&'a self, export: &ExportName, name: &'a str) -> Result<Scope<'a>, Status> {
        let Some(published) = self.export_id(export).and_then(|id| self.store.catalog().exports.get(&id)) else {
            return Ok(Scope::new(name, Apis::Missing, self).at_export(ExportScope::as_requested(export)));
        };
        Ok(self.consumer_scope(name).at_export(ExportScope::known(&published, None)))
    }

    fn export_id(&self, export: &ExportName) -> Option<ExportId> {
        let is_in_its_workspace =
            self.workspace_path == *export.workspace || self.export.workspace == *export.workspace;
        (is_in_its_workspace && self.export.name == *export.name).then(|| self.export.clone())
    }

    fn store(&self) -> Option<&SharedStore> {
        Some(&self.store)
    }

    fn why_unknown(&self, name: &str) -> String {
        format!(
            "no endpoint of the export shows a binding in the cluster {name:?}; consumers go by cluster name, not by path"
        )
    }
}

impl Upstreams for OneExport {
    fn authorizers(&self, scope: &Scope) -> Vec<ApiServer<'_>> {
        let at = |endpoint| ApiServer::at(endpoint, &self.trust).in_cluster(scope.name);
        if let Apis::PassedOn = scope.apis {
            return vec![at(&self.kcp)];
        }
        if let Some(endpoint) = scope.workspace().and_then(|workspace| workspace.endpoint()) {
            return vec![at(endpoint)];
        }
        if scope.export.is_some() && scope.workspace().is_none() {
            return Vec::new();
        }
        let routing = self.store.catalog().routing();
        let endpoints: Vec<_> = routing.urls().map(at).collect();
        // An export has no endpoint until it has a consumer.
        if endpoints.is_empty() && scope.export.is_none() {
            return vec![ApiServer::at(&self.provider_workspace, &self.trust)];
        }
        endpoints
    }

    fn export_object(&self, export: &ExportScope) -> Option<ApiServer<'_>> {
        Some(ApiServer::at(&self.kcp, &self.trust).at_object_of(export))
    }

    fn outage(&self) -> Option<Arc<String>> {
        self.store.catalog().endpoint_sets.outage()
    }

    fn wildcard(&self, scope: &Scope, resource: ResourceName) -> Option<Wildcard<'_>> {
        if !is_served(scope.workspace()?, resource) {
            return None;
        }
        let catalog = self.store.catalog().clone();
        let watch = catalog.endpoint_sets.watch(&self.export, resource.describe())?;
        let endpoints = watch.urls.iter().map(|url| Destination::endpoint(url.clone(), &self.trust)).collect();
        let endpoint_of = Box::new(move |cluster: &str| catalog.workspace(cluster)?.endpoint().cloned());
        Some(Wildcard { endpoints, watch, endpoint_of })
    }

    fn destination(&self, scope: &Scope, resource: ResourceName) -> Result<Destination<'_>, Status> {
        if let Apis::PassedOn = scope.apis {
            return Ok(Destination::upstream(&self.kcp, &self.trust, Addressing::Unchanged));
        }
        let workspace = scope.workspace().ok_or_else(|| scope.missing())?;
        let Some(resolved) = workspace.apis.bindings.first().filter(|_| is_served(workspace, resource)) else {
            return Err(Status::not_found(format!("the export neither offers nor claims {}", resource.describe())));
        };
        match &resolved.endpoint {
            Some(endpoint) => Ok(Destination::endpoint(endpoint.clone(), &self.trust)),
            None => Destination::endpoint_for(workspace, &resolved.export, self.store.catalog(), &self.trust),
        }
    }
}

fn is_served(workspace: &Workspace, ResourceName { group, plural, .. }: ResourceName) -> bool {
    let set = &workspace.apis.set;
    set.find(group, plural).is_some() || set.builtins().kind_of(group, plural).is_some()
}
