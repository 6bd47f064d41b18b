//! One provider's export, read with the provider's own rights: its APIs, its endpoints and their consumers.

mod endpoint_apis;
mod endpoints;
mod provider;

use std::sync::Arc;

use self::endpoints::EndpointWatcher;
pub use self::provider::ExportRef;
use self::provider::Provider;
use super::client::KubeClient;
use crate::catalog::Store;
use crate::model::target::Target;
use crate::sources::health::Health;
use crate::sources::shared_store::SharedStore;
use crate::sources::source::{ApiServer, Apis, Destination, ResourceName, Scope, Source, Upstreams};
use crate::status::Status;
use crate::tls::client::Trust;

struct OneExport {
    store: SharedStore,
    provider_workspace: Arc<Target>,
    trust: Trust,
}

pub async fn start(
    client: KubeClient,
    reference: ExportRef,
    trust: Trust,
    health: &Arc<Health>,
) -> anyhow::Result<Box<dyn Source>> {
    let provider = Provider::locate(&client, &reference, health).await?;
    let store = SharedStore::new(Store::for_export(provider.export.clone()));
    provider.follow(&client, &store, health).await?;
    EndpointWatcher::new(client, provider.export.name, store.clone(), health).follow().await;
    Ok(Box::new(OneExport { store, provider_workspace: provider.client.url().clone().into(), trust }))
}

impl Source for OneExport {
    fn scope<'a>(&'a self, name: Option<&'a str>) -> Result<Scope<'a>, Status> {
        let name = name
            .ok_or_else(|| Status::not_found("an export is served under /clusters/<cluster name> and /clusters/*"))?;
        let apis = self.store.catalog().workspace(name).map_or(Apis::Missing, Apis::Known);
        Ok(Scope { name, apis, upstreams: self })
    }

    fn store(&self) -> Option<&SharedStore> {
        Some(&self.store)
    }

    fn upstream(&self) -> Option<&Arc<Target>> {
        None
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
        if let Some(endpoint) = scope.workspace().and_then(|workspace| workspace.endpoint()) {
            return vec![at(endpoint)];
        }
        let routing = self.store.catalog().routing();
        let endpoints: Vec<_> = routing.urls().map(at).collect();
        // An export has no endpoint until it has a consumer.
        if endpoints.is_empty() { vec![ApiServer::at(&self.provider_workspace, &self.trust)] } else { endpoints }
    }

    fn destination(&self, scope: &Scope, resource: ResourceName) -> Result<Destination<'_>, Status> {
        let workspace = scope.workspace().ok_or_else(Status::forbidden_workspace)?;
        let set = &workspace.apis.set;
        let is_served = set.find(resource.group, resource.plural).is_some()
            || set.builtins().kind_of(resource.group, resource.plural).is_some();
        let offer = match workspace.apis.offers.first() {
            Some(offer) if is_served => offer,
            _ => {
                return Err(Status::not_found(format!("the export neither offers nor claims {}", resource.describe())));
            }
        };
        match &offer.endpoint {
            Some(endpoint) => Ok(Destination::endpoint(endpoint.clone(), &self.trust)),
            None => Destination::endpoint_for(workspace, &offer.export, self.store.catalog(), &self.trust),
        }
    }
}
