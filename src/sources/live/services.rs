//! Follows the Services and EndpointSlices of the hosting cluster, for the `.svc` hosts that are in use.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::Connection;
use super::feed::{Feed, FeedHandle};
use crate::catalog::object::Kind;
use crate::catalog::{Catalog, Rules};
use crate::model::target::Target;
use crate::sources::health::Health;
use crate::sources::{SharedStore, new_store};

/// How long the start waits for the first lists. After that, DNS serves until they come.
const PATIENCE: Duration = Duration::from_secs(5);

struct Follower {
    connection: Connection,
    upstream: Option<Arc<Target>>,
    /// Where the slice URLs are.
    source: Arc<Catalog>,
    store: SharedStore,
    health: Arc<Health>,
    /// By name and namespace.
    followed: HashMap<(String, String), [FeedHandle; 2]>,
}

/// Returns a catalog whose routing has the services of `upstream` and of the endpoints in `source`.
pub async fn follow(
    connection: Connection,
    upstream: Option<Arc<Target>>,
    source: Arc<Catalog>,
    health: Arc<Health>,
) -> Arc<Catalog> {
    let (catalog, store) = new_store(Rules::Cluster);
    let mut changes = source.routing_changes();
    let mut follower = Follower { connection, upstream, source, store, health, followed: HashMap::new() };
    follower.update();
    let _ =
        tokio::time::timeout(PATIENCE, join_all(follower.followed.values().flatten().map(FeedHandle::listed))).await;
    tokio::spawn(async move {
        while changes.changed().await.is_ok() {
            follower.update();
        }
    });
    catalog
}

impl Follower {
    fn update(&mut self) {
        let routing = self.source.routing();
        let urls = routing
            .exports
            .values()
            .flat_map(|export| &export.endpoints)
            .map(|endpoint| &endpoint.url)
            .chain(&self.upstream);
        let wanted: Vec<_> = urls
            .filter_map(|url| url.service())
            .map(|(name, namespace)| (name.to_lowercase(), namespace.to_lowercase()))
            .collect();
        self.followed.retain(|service, _| wanted.contains(service));
        for service in wanted {
            self.followed.entry(service).or_insert_with_key(|(name, namespace)| {
                let feed = |kind: Kind, path: String, selector| {
                    let label = format!("{}s of {name}.{namespace}.svc", kind.name());
                    let feed = Feed::new(label, &self.connection, kind, &[&path], Rules::Cluster, &self.health);
                    Feed { selector: Some(selector), ..feed }.fill(&self.store)
                };
                [
                    feed(
                        Kind::Service,
                        format!("/api/v1/namespaces/{namespace}/services"),
                        ("fieldSelector", format!("metadata.name={name}")),
                    ),
                    feed(
                        Kind::EndpointSlice,
                        format!("/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"),
                        ("labelSelector", format!("kubernetes.io/service-name={name}")),
                    ),
                ]
            });
        }
    }
}
