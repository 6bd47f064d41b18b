//! Many plain clusters, each as a workspace below `root`.

mod contexts;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{BoxFuture, ready};
use futures_util::stream::FuturesUnordered;
use http::HeaderValue;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use self::contexts::Contexts;
use super::client::{Backoff, KubeClient};
use super::cluster::{self, ClusterServer};
use super::credentials::Credentials;
use super::feed::paths;
use crate::catalog::{Explanation, Problem, SourceKind, Store, Workspace};
use crate::model::path::{Name, ROOT};
use crate::model::status::Status;
use crate::net::{fetch, tls};
use crate::sources::health::{FeedHealth, Health};
use crate::sources::scope::{ApiServer, Apis, Destination, ResourceName, Scope, Upstreams};
use crate::sources::shared_store::SharedStore;
use crate::sources::source::{Inspection, Source};

const MAX_CONCURRENT_LOADS: usize = 2;
/// How long the start waits for a cluster's first response.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the start waits for a cluster that responds to load.
const LOAD_TIMEOUT: Duration = Duration::from_secs(5);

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
            return Ok(Scope::new(name, Apis::Missing, self));
        };
        // Until specgate has read it, a cluster may still answer its own users.
        let apis = cluster.workspace().map_or(Apis::PassedOn, Apis::Known);
        let upstreams = cluster.server.get().map_or(self as &dyn Upstreams, |server| server);
        Ok(Scope::new(name, apis, upstreams))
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
                Some(cause) => Explanation { problems: vec![Problem::new("loading", cause)], ..Default::default() },
                None => cluster.store.explain(&ROOT).await?,
            };
            Ok(Inspection { workspace, explanation })
        })
    }
}

/// For a name that is unknown, or whose context cannot be used. No server is asked, because a caller's credentials go
/// only to the cluster in the path.
impl Upstreams for Clusters {
    fn authorizers(&self, _: &Scope) -> Vec<ApiServer<'_>> {
        Vec::new()
    }

    fn destination(&self, scope: &Scope, _: ResourceName) -> Result<Destination<'_>, Status> {
        Err(match scope.apis {
            Apis::Missing => Status::forbidden_workspace(),
            _ => Status::unavailable("this cluster's context cannot be used: the status API says why"),
        })
    }
}

/// The cluster of one kubeconfig context. It loads independently, and retries until it succeeds.
struct ContextCluster {
    name: Name,
    /// Has the cluster as the workspace `root`.
    store: SharedStore,
    /// Set once its part of the kubeconfig has been read.
    server: OnceLock<ClusterServer>,
    is_loaded: AtomicBool,
    /// Why it has not loaded.
    loading: FeedHealth,
    /// Cancelled once it has loaded, failed or timed out.
    ready_or_down: CancellationToken,
}

/// Shared by all clusters.
struct Loader {
    tls: tls::client::UpstreamTlsConfig,
    /// Loading takes far more memory than is kept, so only a few load at once.
    permits: Semaphore,
}

impl ContextCluster {
    fn start(name: &Name, credentials: Credentials, loader: &Arc<Loader>, health: &Arc<Health>) -> Arc<Self> {
        let health = health.with_prefix(name);
        let cluster = Arc::new(Self {
            name: name.clone(),
            store: SharedStore::new(Store::new(SourceKind::Cluster)),
            server: OnceLock::new(),
            is_loaded: AtomicBool::new(false),
            loading: health.feed("loading"),
            ready_or_down: CancellationToken::new(),
        });
        tokio::spawn(cluster.clone().load_with_retries(credentials, loader.clone(), health));
        cluster
    }

    /// `None` until it has loaded.
    fn workspace(&self) -> Option<Arc<Workspace>> {
        let as_root = self.store.catalog().workspace(&ROOT).filter(|_| self.is_loaded.load(Relaxed))?;
        Some(Arc::new(Workspace::named(self.name.clone(), as_root.apis.clone())))
    }

    async fn load_with_retries(self: Arc<Self>, credentials: Credentials, loader: Arc<Loader>, health: Arc<Health>) {
        let mut backoff = Backoff::default();
        let mut client = None;
        while let Err(error) = self.load(&credentials, &mut client, &loader, &health).await {
            self.loading.failed(format_args!("{error:#}"));
            self.ready_or_down.cancel();
            backoff.wait().await;
        }
        self.is_loaded.store(true, Relaxed);
        self.loading.forget();
        self.ready_or_down.cancel();
    }

    /// `cached_client` is reused across retries, so that a credential plugin does not run for each.
    async fn load(
        &self,
        credentials: &Credentials,
        cached_client: &mut Option<KubeClient>,
        loader: &Loader,
        health: &Arc<Health>,
    ) -> anyhow::Result<()> {
        let connect = async {
            let client = match cached_client {
                Some(client) => client,
                None => cached_client.insert(self.open(credentials, loader)?),
            };
            // Unlike `/version`, this needs the cluster's etcd.
            match fetch::body(client, &format!("{}?limit=1", paths::CRDS)).await {
                Err(failure) if failure.is_transient() => Err(failure.into()),
                _ => anyhow::Ok(client.clone()),
            }
        };
        let client = self.stop_blocking_after(CONNECT_TIMEOUT, connect, ()).await?;
        let permit = loader.permits.acquire().await?;
        self.stop_blocking_after(LOAD_TIMEOUT, cluster::load(&client, &self.store, health), permit).await?;
        client.close_idle_connections().await;
        Ok(())
    }

    fn open(&self, credentials: &Credentials, loader: &Loader) -> anyhow::Result<KubeClient> {
        let client = KubeClient::new(credentials.clone(), loader.tls.ca_file.as_deref())?;
        let trust = credentials.trust(loader.tls.clone())?;
        self.server.get_or_init(|| ClusterServer { url: client.url().clone().into(), trust });
        Ok(client)
    }

    /// If `step` takes longer than `timeout`, releases `permit` and lets the start go on while `step` finishes.
    async fn stop_blocking_after<T>(&self, timeout: Duration, step: impl Future<Output = T>, permit: impl Sized) -> T {
        let mut step = std::pin::pin!(step);
        if let Ok(outcome) = tokio::time::timeout(timeout, step.as_mut()).await {
            return outcome;
        }
        drop(permit);
        self.loading.failed(format_args!("it has not loaded within {timeout:?}"));
        self.ready_or_down.cancel();
        step.await
    }
}
