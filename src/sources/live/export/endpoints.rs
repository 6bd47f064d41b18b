//! Watches the consumers and the APIs at each endpoint of an export, as endpoints are added and removed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::Value;

use crate::catalog::export_apis::{EVENT_GROUPS, EVENTS};
use crate::catalog::object::Kind;
use crate::catalog::{Key, PROVIDER, Store};
use crate::model::api::{Api, Verbs};
use crate::model::builtins::Builtins;
use crate::model::embedded::{BUILTINS, KCP_APIS};
use crate::model::path::Name;
use crate::model::target::Target;
use crate::net::fetch::{self, Failure};
use crate::sources::discovery::{self, ApiDiscovery};
use crate::sources::health::{FeedHealth, Health};
use crate::sources::live::client::KubeClient;
use crate::sources::live::feed::{self, Feed, FeedHandle};
use crate::sources::shared_store::SharedStore;
use crate::util::build_pool::BuildPool;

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
        let mut feed = Feed::across_clusters(Kind::Binding, &client, &[BINDINGS]);
        feed.name = format!("consumers at {url}");
        feed.reader.endpoint = Some(url.clone());
        WatchedEndpoint { consumers: feed::start(feed, &self.store, &self.health), client }
    }
}

fn claims(store: &Store, export_name: &Name) -> Vec<ClaimedResource> {
    let key = Key { cluster_path: PROVIDER, kind: Kind::Export, name: export_name.clone() };
    let Some(export) = store.find(&key).first().and_then(|entry| entry.object.body.export()) else { return Vec::new() };
    export.claims.iter().map(|claim| (claim.group.clone(), claim.plural.clone())).collect()
}

const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(5);

/// A group and a plural.
pub type ClaimedResource = (String, String);

/// What only an endpoint's discovery shows, and the provider's objects do not.
struct Discovered {
    version: Value,
    /// Claimed resources that are not built in.
    claimed: Vec<Arc<Api>>,
    binding_versions: Vec<String>,
    /// From 0.31 on, a claim on the events of one group covers those of the other.
    serves_both_events: bool,
}

/// The built-ins, cut down to `claims`. That is slow, so the last result is kept.
struct ClaimedBuiltins {
    claims: Vec<ClaimedResource>,
    builtins: Arc<Builtins>,
}

pub struct EndpointApis {
    discovery: ApiDiscovery,
    /// From the last endpoint that answered.
    discovered: Option<Discovered>,
    claimed_builtins: Option<ClaimedBuiltins>,
    health: FeedHealth,
}

impl EndpointApis {
    pub fn new(health: FeedHealth) -> Self {
        Self {
            discovery: ApiDiscovery::new(32 << 20, BuildPool::new()),
            discovered: None,
            claimed_builtins: None,
            health,
        }
    }

    /// Returns the built-in and the custom APIs, from the first of `servers` that answers.
    pub async fn read(
        &mut self,
        claims: &[ClaimedResource],
        servers: &[&KubeClient],
    ) -> (Arc<Builtins>, Vec<Arc<Api>>) {
        let (mut built_in, custom): (Vec<ClaimedResource>, Vec<ClaimedResource>) =
            claims.iter().cloned().partition(|(group, plural)| BUILTINS.kind_of(group, plural).is_some());
        for server in servers {
            match fetch::within(DISCOVERY_TIMEOUT, self.discover(server, &custom)).await {
                Ok(discovered) => {
                    self.discovered = Some(discovered);
                    self.health.succeeded();
                    break;
                }
                Err(failure) => self.health.failed(failure),
            }
        }
        let claims_events = built_in.iter().any(|(_, plural)| plural == EVENTS);
        if claims_events && self.discovered.as_ref().is_none_or(|discovered| discovered.serves_both_events) {
            built_in.extend(EVENT_GROUPS.map(|group| (group.to_owned(), EVENTS.to_owned())));
        }
        let claimed = self.discovered.iter().flat_map(|discovered| &discovered.claimed);
        let still_claimed = claimed.filter(|api| custom.iter().any(|(group, plural)| api.is(group, plural)));
        let apis = still_claimed.cloned().chain(self.bindings()).collect();
        (self.builtins(built_in), apis)
    }

    async fn discover(&self, server: &KubeClient, custom: &[ClaimedResource]) -> Result<Discovered, Failure> {
        let (version, listed) = tokio::try_join!(fetch::json(server, "/version"), discovery::group_versions(server))?;
        let mut serves_both_events = listed.iter().any(|(group, _)| group == EVENT_GROUPS[1]);
        if serves_both_events {
            let core = discovery::resources(server, "api/v1").await?.unwrap_or_default();
            serves_both_events = core.iter().any(|resource| resource.name == EVENTS);
        }
        let binding_versions =
            listed.into_iter().filter(|(group, _)| group == "apis.kcp.io").map(|(_, version)| version).collect();
        let claimed = if custom.is_empty() { Vec::new() } else { self.discovery.custom_apis(server, custom).await? };
        Ok(Discovered { version, claimed, binding_versions, serves_both_events })
    }

    fn bindings(&self) -> Option<Arc<Api>> {
        let writable = KCP_APIS.iter().find(|api| api.is("apis.kcp.io", "apibindings"))?;
        Some(writable.with(|bindings| {
            bindings.verbs = Verbs::ReadOnly;
            if let Some(discovered) = &self.discovered {
                bindings.versions.retain(|version| discovered.binding_versions.contains(&version.name));
            }
        }))
    }

    fn builtins(&mut self, claims: Vec<ClaimedResource>) -> Arc<Builtins> {
        let version = self.discovered.as_ref().map_or(&BUILTINS.version, |discovered| &discovered.version);
        if let Some(last) = &self.claimed_builtins
            && last.claims == claims
            && last.builtins.version == *version
        {
            return last.builtins.clone();
        }
        let claimed = BUILTINS.retain(|group, plural| claims.iter().any(|claim| claim.0 == group && claim.1 == plural));
        let builtins = Arc::new(Builtins::new(version.clone(), claimed.groups, claimed.documents, &claimed.common));
        self.claimed_builtins = Some(ClaimedBuiltins { claims, builtins: builtins.clone() });
        builtins
    }
}
