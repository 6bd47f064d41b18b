//! Watches the consumers and the APIs at each endpoint of an export, as endpoints are added and removed.
//!
//! Besides the export's own resources, an endpoint serves the claimed ones, and APIBindings, read-only.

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
use crate::sources::health::Health;
use crate::sources::live::client::KubeClient;
use crate::sources::live::feed::{self, Feed, FeedHandle};
use crate::sources::shared_store::SharedStore;
use crate::util::build_pool::BuildPool;

const BINDINGS: &str = "/apis/apis.kcp.io/v1alpha1/apibindings";
/// How long the start waits for an endpoint's consumers.
const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(10);
/// Claimed resources can change without any event that the provider sees.
const POLL_INTERVAL: Duration = Duration::from_secs(5);
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(5);

/// A group and a plural.
type ClaimedResource = (String, String);

/// What only an endpoint's discovery shows, and the provider's objects do not.
struct Discovered {
    version: Value,
    /// Claimed resources that are not built in.
    claimed: Vec<Arc<Api>>,
    binding_versions: Vec<String>,
    /// From 0.31 on, a claim on the events of one group covers those of the other.
    serves_both_events: bool,
}

struct EndpointWatcher {
    client: KubeClient,
    export: Key,
    store: SharedStore,
    health: Arc<Health>,
    /// Each endpoint's client, at its `/clusters/*`, and the feed of its consumers.
    watched: HashMap<Arc<Target>, (KubeClient, FeedHandle)>,
    discovery: ApiDiscovery,
    /// From the last endpoint that answered.
    discovered: Option<Discovered>,
    /// The built-ins, cut down to these claims. That is slow, so the last result is kept.
    claimed_builtins: Option<(Vec<ClaimedResource>, Arc<Builtins>)>,
}

/// Returns once the store has the consumers, and goes on for as long as the process runs.
pub async fn follow(client: KubeClient, export_name: Name, store: SharedStore, health: &Arc<Health>) {
    let mut changes = store.catalog().routing_changes();
    let mut watcher = EndpointWatcher {
        client,
        export: Key { cluster_path: PROVIDER, kind: Kind::Export, name: export_name },
        store,
        health: health.clone(),
        watched: HashMap::new(),
        discovery: ApiDiscovery::new(32 << 20, BuildPool::new()),
        discovered: None,
        claimed_builtins: None,
    };
    watcher.update().await;
    let listed = join_all(watcher.watched.values().map(|(_, consumers)| consumers.listed()));
    let _ = tokio::time::timeout(FIRST_LIST_TIMEOUT, listed).await;
    tokio::spawn(async move {
        loop {
            let _ = tokio::time::timeout(POLL_INTERVAL, changes.changed()).await;
            watcher.update().await;
        }
    });
}

impl EndpointWatcher {
    async fn update(&mut self) {
        let urls: Vec<Arc<Target>> = self.store.catalog().routing().urls().cloned().collect();
        self.watched.retain(|url, _| urls.contains(url));
        for url in &urls {
            self.watched.entry(url.clone()).or_insert_with(|| {
                let client = self.client.at(Target::clone(url)).below("/clusters/*");
                let mut feed = Feed::across_clusters(Kind::Binding, &client, &[BINDINGS]);
                feed.name = format!("consumers at {url}");
                feed.reader.endpoint = Some(url.clone());
                (client, feed::start(feed, &self.store, &self.health))
            });
        }
        let export = self.export.clone();
        let Ok(claims) = self.store.spawn_blocking(move |store| claims(&store.lock(), &export)).await else { return };
        let (builtins, custom) = self.read_apis(claims, &urls).await;
        let set_apis = move |store: &mut Store| {
            store.set_builtins(builtins);
            store.set_endpoint_apis(custom);
        };
        let _ = self.store.spawn_blocking(|store| store.update(set_apis)).await;
    }

    /// Returns the built-in and the custom APIs, from the first of `urls` that answers.
    async fn read_apis(
        &mut self,
        claims: Vec<ClaimedResource>,
        urls: &[Arc<Target>],
    ) -> (Arc<Builtins>, Vec<Arc<Api>>) {
        let (mut built_in, custom): (Vec<_>, Vec<_>) =
            claims.into_iter().partition(|(group, plural)| BUILTINS.kind_of(group, plural).is_some());
        let health = self.health.feed("the endpoints' APIs");
        for url in urls {
            let Some((server, _)) = self.watched.get(url) else { continue };
            match fetch::within(DISCOVERY_TIMEOUT, self.discover(server, &custom)).await {
                Ok(discovered) => {
                    self.discovered = Some(discovered);
                    health.succeeded();
                    break;
                }
                Err(failure) => health.failed(failure),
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
        if let Some((last_claims, builtins)) = &self.claimed_builtins
            && *last_claims == claims
            && builtins.version == *version
        {
            return builtins.clone();
        }
        let claimed = BUILTINS.retain(|group, plural| claims.iter().any(|claim| claim.0 == group && claim.1 == plural));
        let builtins = Arc::new(
            Builtins::new(version.clone(), claimed.groups, claimed.documents, &claimed.common).with_group_documents(),
        );
        self.claimed_builtins = Some((claims, builtins.clone()));
        builtins
    }
}

fn claims(store: &Store, export: &Key) -> Vec<ClaimedResource> {
    let export = store.find(export).first().and_then(|entry| entry.object.body.export());
    export.iter().flat_map(|export| &export.claims).map(|claim| (claim.group.clone(), claim.plural.clone())).collect()
}
