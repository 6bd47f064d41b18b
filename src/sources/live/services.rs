//! Follows the Services and EndpointSlices of the hosting cluster, for the `.svc` hosts that are in use.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{OptionFuture, join_all};

use super::client::KubeClient;
use super::feed::{self, Feed, FeedHandle};
use crate::catalog::object::Kind;
use crate::catalog::{Catalog, SourceKind, Store};
use crate::model::services::ServiceDirectory;
use crate::model::target::Target;
use crate::sources::health::Health;
use crate::sources::shards::Shards;
use crate::sources::shared_store::SharedStore;
use crate::sources::source::Source;

/// How long the start waits for the first lists. After that, DNS serves until they come.
const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(5);

/// Each costs the hosting cluster two watches.
const MAX_SERVICES: usize = 64;

/// A name and a namespace.
type ServiceName = (String, String);

struct ServiceWatcher {
    client: KubeClient,
    upstream: Option<Arc<Target>>,
    shards: Option<Arc<Shards>>,
    /// Where the URLs of endpoints are.
    catalog: Arc<Catalog>,
    store: SharedStore,
    health: Arc<Health>,
    watched: HashMap<ServiceName, [FeedHandle; 2]>,
}

/// The services of the source's upstream and endpoints, and of the shards.
pub async fn follow(
    client: KubeClient,
    source: &dyn Source,
    shards: Option<Arc<Shards>>,
    health: &Arc<Health>,
) -> ServiceDirectory {
    let store = SharedStore::new(Store::new(SourceKind::Cluster));
    let directory = store.catalog().services.clone();
    let catalog = source.store().map(|store| store.catalog().clone()).unwrap_or_default();
    let mut changes = catalog.routing_changes();
    let mut shard_changes = shards.as_ref().map(|shards| shards.subscribe());
    let upstream = source.upstream().cloned();
    let mut watcher =
        ServiceWatcher { client, upstream, shards, catalog, store, health: health.clone(), watched: HashMap::new() };
    watcher.update();
    let listed = join_all(watcher.watched.values().flatten().map(FeedHandle::listed));
    let _ = tokio::time::timeout(FIRST_LIST_TIMEOUT, listed).await;
    tokio::spawn(async move {
        loop {
            let shards_changed = OptionFuture::from(shard_changes.as_mut().map(|shards| shards.changed()));
            tokio::select! {
                Ok(()) = changes.changed() => watcher.update(),
                Some(Ok(())) = shards_changed => watcher.update(),
                else => return,
            }
        }
    });
    directory
}

impl ServiceWatcher {
    fn update(&mut self) {
        let wanted = self.wanted();
        self.watched.retain(|service, _| wanted.contains(service));
        for service in wanted {
            if !self.watched.contains_key(&service) {
                let feeds = self.start_feeds(&service);
                self.watched.insert(service, feeds);
            }
        }
    }

    fn wanted(&self) -> HashSet<ServiceName> {
        let service_of =
            |url: &Arc<Target>| url.service().map(|(name, namespace)| (name.to_lowercase(), namespace.to_lowercase()));
        let named: BTreeSet<ServiceName> = self.catalog.routing().urls().filter_map(service_of).collect();
        if named.len() > MAX_SERVICES {
            tracing::warn!("endpoints name {} Services; DNS resolves all but {MAX_SERVICES} of them", named.len());
        }
        // Services that are already watched keep their place within the limit.
        let (watched, new): (Vec<_>, Vec<_>) =
            named.into_iter().partition(|service| self.watched.contains_key(service));
        let shards = self.shards.as_ref().map(|shards| shards.current()).unwrap_or_default();
        let always = self.upstream.iter().chain(shards.iter().map(|shard| &shard.target)).filter_map(service_of);
        watched.into_iter().chain(new).take(MAX_SERVICES).chain(always).collect()
    }

    fn start_feeds(&self, (name, namespace): &ServiceName) -> [FeedHandle; 2] {
        let services = format!("/api/v1/namespaces/{namespace}/services");
        let services = Feed::new(Kind::Service, &self.client, &[&services], SourceKind::Cluster).only_named(name);
        let slices = format!("/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices");
        let mut slices = Feed::new(Kind::EndpointSlice, &self.client, &[&slices], SourceKind::Cluster);
        slices.selector = Some(("labelSelector", format!("kubernetes.io/service-name={name}")));
        [services, slices].map(|mut feed| {
            feed.name = format!("{} of {name}.{namespace}.svc", feed.name);
            feed::start(feed, &self.store, &self.health)
        })
    }
}
