//! A plain Kubernetes cluster, as the workspace `root`.

mod builtins;
mod version_poller;

use std::sync::Arc;

use self::builtins::ClusterBuiltins;
use super::client::{KubeClient, require_list};
use super::feed::{self, Feed, paths};
use crate::catalog::object::Kind;
use crate::catalog::{SourceKind, Store};
use crate::model::status::Status;
use crate::model::target::Target;
use crate::net::tls::client::Trust;
use crate::sources::health::Health;
use crate::sources::scope::{Addressing, ApiServer, Apis, Destination, ResourceName, Scope, Upstreams};
use crate::sources::shared_store::SharedStore;
use crate::sources::source::Source;

const RIGHTS: &str = "specgate needs `list` and `watch` on customresourcedefinitions.";

struct Cluster {
    store: SharedStore,
    server: ClusterServer,
}

/// A plain cluster's API server, which decides access and gets every request.
pub struct ClusterServer {
    pub url: Arc<Target>,
    pub trust: Trust,
}

pub async fn start(
    client: KubeClient,
    upstream: Option<Arc<Target>>,
    trust: Trust,
    health: &Arc<Health>,
) -> anyhow::Result<Box<dyn Source>> {
    let store = SharedStore::new(Store::new(SourceKind::Cluster));
    load(&client, &store, health).await?;
    let url = upstream.unwrap_or_else(|| client.url().clone().into());
    Ok(Box::new(Cluster { store, server: ClusterServer { url, trust } }))
}

/// Returns once the store has the cluster's APIs, and keeps it current. A failure leaves nothing running.
pub async fn load(client: &KubeClient, store: &SharedStore, health: &Arc<Health>) -> anyhow::Result<()> {
    require_list(client, paths::CRDS, RIGHTS, health).await?;
    let crds = feed::start(Feed::new(Kind::Crd, client, &[paths::CRDS], SourceKind::Cluster), store, health);
    crds.listed().await;
    super::builtins::follow(ClusterBuiltins::new(client.clone(), store.clone()), store.clone(), health).await?;
    crds.keep();
    Ok(())
}

impl Source for Cluster {
    fn scope<'a>(&'a self, name: Option<&'a str>) -> Result<Scope<'a>, Status> {
        let name = name.unwrap_or("root");
        let apis = self.store.catalog().workspace(name).map_or(Apis::Missing, Apis::Known);
        Ok(Scope::new(name, apis, &self.server))
    }

    fn store(&self) -> Option<&SharedStore> {
        Some(&self.store)
    }

    fn upstream(&self) -> Option<&Arc<Target>> {
        Some(&self.server.url)
    }
}

impl Upstreams for ClusterServer {
    fn authorizers(&self, _: &Scope) -> Vec<ApiServer<'_>> {
        vec![ApiServer::at(&self.url, &self.trust)]
    }

    fn destination(&self, scope: &Scope, _: ResourceName) -> Result<Destination<'_>, Status> {
        match scope.apis {
            Apis::Missing => Err(Status::forbidden_workspace()),
            _ => Ok(Destination::upstream(&self.url, &self.trust, Addressing::Dropped)),
        }
    }
}
