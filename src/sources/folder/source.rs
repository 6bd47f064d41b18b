//! Who decides access to the workspaces of manifests, and where their requests go.

use std::sync::Arc;

use crate::model::path::ExportName;
use crate::model::status::Status;
use crate::model::target::Target;
use crate::net::tls::client::Trust;
use crate::sources::export_scope::ExportScopes;
use crate::sources::scope::{Addressing, ApiServer, Apis, Destination, ResourceName, Scope, Upstreams};
use crate::sources::shared_store::SharedStore;
use crate::sources::source::Source;

pub struct Manifests {
    store: SharedStore,
    /// Also has the upstream and the trust.
    exports: ExportScopes,
    /// Where the demo sends a request for a resource that is not bound from an export.
    pub other_resources: Option<Arc<Target>>,
}

impl Manifests {
    pub fn new(store: SharedStore, upstream: Option<Arc<Target>>, trust: Trust) -> Self {
        let catalog = store.catalog().clone();
        Self { store, exports: ExportScopes { catalog, trust, upstream, is_mirror: false }, other_resources: None }
    }
}

impl Source for Manifests {
    fn scope<'a>(&'a self, name: Option<&'a str>) -> Result<Scope<'a>, Status> {
        let name = name.unwrap_or("root");
        let apis = self.store.catalog().workspace(name).map_or(Apis::Missing, Apis::Known);
        Ok(Scope::new(name, apis, self))
    }

    fn export_scope<'a>(&'a self, export: &ExportName, name: &'a str) -> Result<Scope<'a>, Status> {
        Ok(self.exports.scope(export, name))
    }

    fn store(&self) -> Option<&SharedStore> {
        Some(&self.store)
    }

    fn upstream(&self) -> Option<&Arc<Target>> {
        self.exports.upstream.as_ref()
    }
}

impl Upstreams for Manifests {
    fn authorizers(&self, scope: &Scope) -> Vec<ApiServer<'_>> {
        let ExportScopes { upstream, trust, .. } = &self.exports;
        upstream.iter().map(|upstream| ApiServer::at(upstream, trust).in_cluster(scope.cluster())).collect()
    }

    fn destination(&self, scope: &Scope, resource: ResourceName) -> Result<Destination<'_>, Status> {
        let ExportScopes { upstream, trust, catalog, .. } = &self.exports;
        let workspace = scope.workspace().ok_or_else(Status::forbidden_workspace)?;
        if let Some(resolved) = workspace.apis.binding_of(resource.group, resource.plural)
            && (resource.is_served_by_endpoints() || upstream.is_none())
        {
            return Destination::endpoint_for(workspace, &resolved.export, catalog, trust);
        }
        match upstream.as_ref().or(self.other_resources.as_ref().filter(|_| !resource.plural.is_empty())) {
            Some(upstream) => Ok(Destination::upstream(upstream, trust, Addressing::ByClusterName)),
            None if resource.plural.is_empty() => Err(Status::unavailable(
                "specgate does not serve this path, and has no --upstream to send it to; /openapi/ lists its documents",
            )),
            None => Err(Status::unavailable(format!(
                "{} is not bound from an export, and specgate has no --upstream to send it to",
                resource.describe()
            ))),
        }
    }
}
