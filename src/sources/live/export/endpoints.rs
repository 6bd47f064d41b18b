//! Watches the consumers and the APIs at each endpoint of an export, as endpoints are added and removed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::endpoint_apis::{ClaimedResource, EndpointApis};
use crate::catalog::object::Kind;
use crate::catalog::read::NO_CLUSTER;
use crate::catalog::{Key, PROVIDER, SourceKind, Store};
use crate::model::path::Name;
use crate::model::target::Target;
use crate::sources::health::Health;
use crate::sources::live::client::KubeClient;
use crate::sources::live::feed::{self, Feed, FeedHandle};
use crate::sources::shared_store::SharedStore;

const BINDINGS: &str = "/apis/apis.kcp.io/v1alpha1/apibindings";
/// How long the start waits for an endpoint's consumers.
const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(10);
/// Claimed resources can change without any event that the provider sees.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

pub struct EndpointWatcher {
    client: KubeClient,
    export_name: Name,
    store: SharedStore,
    health: Arc<Health>,
    apis: EndpointApis,
    watched: HashMap<Arc<Target>, WatchedEndpoint>,
}

struct WatchedEndpoint {
    /// At its `/clusters/*`.
    client: KubeClient,
    consumers: FeedHandle,
}

impl EndpointWatcher {
    pub fn new(client: KubeClient, export_name: Name, store: SharedStore, health: &Arc<Health>) -> Self {
        let apis = EndpointApis::new(health.feed("the endpoints' APIs"));
        Self { client, export_name, store, health: health.clone(), apis, watched: HashMap::new() }
    }

    /// Returns once the store has the consumers, and goes on for as long as the process runs.
    pub async fn follow(mut self) {
        let mut changes = self.store.catalog().routing_changes();
        self.update().await;
        let listed = join_all(self.watched.values().map(|endpoint| endpoint.consumers.listed()));
        let _ = tokio::time::timeout(FIRST_LIST_TIMEOUT, listed).await;
        tokio::spawn(async move {
            loop {
                let _ = tokio::time::timeout(POLL_INTERVAL, changes.changed()).await;
                self.update().await;
            }
        });
    }

    async fn update(&mut self) {
        let urls: Vec<Arc<Target>> = self.store.catalog().routing().urls().cloned().collect();
        self.watched.retain(|url, _| urls.contains(url));
        for url in &urls {
            if !self.watched.contains_key(url) {
                self.watched.insert(url.clone(), self.start(url));
            }
        }
        let servers: Vec<&KubeClient> = urls.iter().filter_map(|url| Some(&self.watched.get(url)?.client)).collect();
        let export_name = self.export_name.clone();
        let Ok(claims) = self.store.spawn_blocking(move |store| claims(&store.lock(), &export_name)).await else {
            return;
        };
        let (builtins, custom) = self.apis.read(&claims, &servers).await;
        let set_apis = move |store: &mut Store| {
            store.set_builtins(builtins);
            store.set_endpoint_apis(custom);
        };
        let _ = self.store.spawn_blocking(|store| store.update(set_apis)).await;
    }

    fn start(&self, url: &Arc<Target>) -> WatchedEndpoint {
        let client = self.client.at(Target::clone(url)).below("/clusters/*");
        let mut feed = Feed::new(Kind::Binding, &client, &[BINDINGS], SourceKind::Kcp);
        feed.name = format!("consumers at {url}");
        feed.reader.endpoint = Some(url.clone());
        feed.reader.default_workspace = Err(NO_CLUSTER.into());
        WatchedEndpoint { consumers: feed::start(feed, &self.store, &self.health), client }
    }
}

fn claims(store: &Store, export_name: &Name) -> Vec<ClaimedResource> {
    let key = Key { cluster_path: PROVIDER, kind: Kind::Export, name: export_name.clone() };
    let Some(export) = store.find(&key).first().and_then(|entry| entry.object.body.export()) else { return Vec::new() };
    export.claims.iter().map(|claim| (claim.group.clone(), claim.plural.clone())).collect()
}
