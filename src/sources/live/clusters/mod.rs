//! Many plain clusters, each as a workspace below `root`.

mod context_cluster;
mod contexts;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::{BoxFuture, ready};
use futures_util::stream::FuturesUnordered;
use http::HeaderValue;
use tokio::sync::Semaphore;

use self::context_cluster::{ContextCluster, LOAD_TIMEOUT, Loader};
pub use self::contexts::Contexts;
use crate::catalog::{Explanation, Problem, Workspace};
use crate::model::path::{Name, ROOT};
use crate::model::status::Status;
use crate::net::tls;
use crate::sources::health::Health;
use crate::sources::scope::{ApiServer, Apis, Destination, ResourceName, Scope, Upstreams};
use crate::sources::source::{Inspection, Source};

const MAX_CONCURRENT_LOADS: usize = 2;

struct Clusters {
    clusters: BTreeMap<Name, Arc<ContextCluster>>,
}

/// Returns once each cluster has loaded, failed or timed out.
pub async fn start(contexts: &Contexts, tls: tls::client::UpstreamTlsConfig, health: &Arc<Health>) -> Box<dyn Source> {
    let loader = Arc::new(Loader { tls, permits: Semaphore::new(MAX_CONCURRENT_LOADS) });
    let start =
        |(name, credentials): (&Name, _)| (name.clone(), ContextCluster::start(name, credentials, &loader, health));
    let clusters: BTreeMap<_, _> = contexts.credentials().map(start).collect();
    until_ready_or_down(&clusters).await;
    Box::new(Clusters { clusters })
}

/// Also returns if no cluster loads for `LOAD_TIMEOUT`, so that the timeouts of hanging clusters do not add up.
async fn until_ready_or_down(clusters: &BTreeMap<Name, Arc<ContextCluster>>) {
    let has_loaded = async |cluster: &Arc<ContextCluster>| {
        cluster.ready_or_down.cancelled().await;
        cluster.workspace().is_some()
    };
    let pending: FuturesUnordered<_> = clusters.values().map(has_loaded).collect();
    let mut loads = pending.filter(|has_loaded| ready(*has_loaded));
    while let Ok(Some(_)) = tokio::time::timeout(LOAD_TIMEOUT, loads.next()).await {}
}

impl Source for Clusters {
    fn scope<'a>(&'a self, name: Option<&'a str>) -> Result<Scope<'a>, Status> {
        let name =
            name.ok_or_else(|| Status::not_found("each cluster is served under /clusters/root:<its context>"))?;
        let Some(cluster) = self.clusters.get(name) else {
            return Ok(Scope { name, apis: Apis::Missing, export: None, upstreams: self });
        };
        // Until specgate has read it, a cluster may still answer its own users.
        let apis = cluster.workspace().map_or(Apis::PassedOn, Apis::Known);
        Ok(Scope { name, apis, export: None, upstreams: cluster.as_ref() })
    }

    fn workspace_count(&self) -> Option<usize> {
        Some(self.clusters.values().filter_map(|cluster| cluster.workspace()).count())
    }

    fn workspaces(&self, after: &str, limit: usize) -> Vec<Arc<Workspace>> {
        let later = self.clusters.values().filter(|cluster| cluster.name.as_str() > after);
        later.filter_map(|cluster| cluster.workspace()).take(limit).collect()
    }

    fn inspect<'a>(&'a self, name: &'a str, _: Option<HeaderValue>) -> BoxFuture<'a, Result<Inspection, Status>> {
        Box::pin(async move {
            let cluster = self.clusters.get(name).ok_or_else(|| Status::not_found(self.why_unknown(name)))?;
            let workspace = cluster.workspace();
            let explanation = match cluster.loading.cause() {
                Some(message) => Explanation {
                    problems: vec![Problem { location: "loading".into(), message }],
                    ..Default::default()
                },
                None => cluster.store.explain(&ROOT).await?,
            };
            Ok(Inspection { workspace, explanation })
        })
    }
}

/// Used for an unknown name. No server is asked, because a caller's credentials go only to the cluster in the path.
impl Upstreams for Clusters {
    fn authorizers(&self, _: &Scope) -> Vec<ApiServer<'_>> {
        Vec::new()
    }

    fn destination(&self, _: &Scope, _: ResourceName) -> Result<Destination<'_>, Status> {
        Err(Status::forbidden_workspace())
    }
}
