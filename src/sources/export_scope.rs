//! The scopes at exports' addresses, for a source that has whole workspaces.

use std::sync::Arc;

use super::scope::{Addressing, ApiServer, Apis, Destination, ExportScope, ResourceName, Scope, Upstreams, Wildcard};
use crate::catalog::routing::ExportId;
use crate::catalog::{Catalog, EndpointSet};
use crate::model::path::{ExportName, WILDCARD};
use crate::model::target::Target;
use crate::status::Status;
use crate::tls::client::Trust;

pub(super) struct ExportScopes {
    pub catalog: Arc<Catalog>,
    pub trust: Trust,
    pub upstream: Option<Arc<Target>>,
    /// The upstream is the kcp that the catalog is of. It answers for a lone shard.
    pub is_mirror: bool,
}

impl ExportScopes {
    /// As at kcp's endpoints, every `name` has the same documents, so they tell nothing of who is a consumer.
    pub fn scope<'a>(&'a self, export: &ExportName, name: &'a str) -> Scope<'a> {
        let Some(published) = self.catalog.export(&export.workspace, &export.name) else {
            let apis = if self.upstream.is_some() { Apis::PassedOn } else { Apis::Missing };
            return Scope { name, apis, export: Some(ExportScope::as_spelled(export)), upstreams: self };
        };
        let consumer = self.catalog.workspace(name).filter(|workspace| workspace.binds(&published.id));
        let export = Some(ExportScope::known(&published, consumer));
        Scope { name, apis: Apis::OfExport(&self.catalog, published), export, upstreams: self }
    }

    /// An empty list would be a lie where kcp has consumers that no slice tells of.
    fn why_unlisted(&self, export: &ExportId) -> Option<String> {
        let has_consumers = self.is_mirror && self.catalog.exports.consumer_count(export) > 0;
        if has_consumers { self.catalog.routing().lack_of_slice(export) } else { None }
    }

    /// A lone shard's advertised URL may be one that only leads back here.
    fn way_to(&self, export: &ExportId, endpoint: &Arc<Target>) -> Arc<Target> {
        match &self.upstream {
            Some(upstream) if self.is_mirror && self.catalog.routing().shards.len() == 1 => {
                export.address_at(upstream).into()
            }
            _ => endpoint.clone(),
        }
    }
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
        let server = |url| ApiServer::at(&self.way_to(export, url), &self.trust).in_cluster(cluster);
        self.catalog.routing().export_endpoints(export).iter().map(server).collect()
    }

    fn export_object(&self, export: &ExportScope) -> Option<ApiServer<'_>> {
        Some(ApiServer::at(self.upstream.as_ref()?, &self.trust).at_object_of(export))
    }

    fn destination(&self, scope: &Scope, _: ResourceName) -> Result<Destination<'_>, Status> {
        if let (Apis::PassedOn, Some(upstream)) = (&scope.apis, &self.upstream) {
            return Ok(Destination::upstream(upstream, &self.trust, Addressing::AsItCame));
        }
        let export = id_of(scope).ok_or_else(Status::forbidden_export)?;
        if let Some(cause) = self.why_unlisted(export) {
            return Err(Status::unavailable(cause));
        }
        let consumer = scope.consumer().ok_or_else(|| Status::no_consumer(scope.name))?;
        let endpoint = self.catalog.routing().export_endpoint(export, consumer.shard.as_deref());
        Ok(Destination::endpoint(self.way_to(export, &endpoint.map_err(Status::unavailable)?), &self.trust))
    }

    fn wildcard(&self, scope: &Scope, _: ResourceName) -> Option<Wildcard<'_>> {
        let export = id_of(scope).filter(|export| self.why_unlisted(export).is_none())?;
        let EndpointSet { urls, change } = self.catalog.endpoint_set(export);
        let endpoints = urls.iter().map(|url| Destination::endpoint(self.way_to(export, url), &self.trust)).collect();
        Some(Wildcard { endpoints, change })
    }
}
