//! Keeps wildcard watches open on every shard.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::catalog::object::Kind;
use crate::model::path::{Name, ROOT};
use crate::model::target::Target;
use crate::net::fetch;
use crate::sources::health::Health;
use crate::sources::live::client::KubeClient;
use crate::sources::live::feed::{self, Feed, FeedHandle, paths};
use crate::sources::shared_store::SharedStore;

pub const LOGICAL_CLUSTERS: &str = "/apis/core.kcp.io/v1alpha1/logicalclusters";
const BINDINGS: [&str; 2] = ["/apis/apis.kcp.io/v1alpha2/apibindings", "/apis/apis.kcp.io/v1alpha1/apibindings"];
/// The start stops waiting for a shard that has not answered for this long, or whose list has failed for this long.
const UNREACHABLE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct ShardWatcher {
    pub root_shard: KubeClient,
    /// The identity of root's tenancy export, without which Workspaces cannot be listed across clusters.
    pub tenancy_identity: String,
    pub store: SharedStore,
    pub health: Arc<Health>,
}

/// Dropping it removes the shard's workspaces.
struct MirroredShard {
    url: Target,
    /// Cancelled once the shard has loaded or is found to be unreachable.
    ready_or_down: CancellationToken,
    _task: AbortOnDropHandle<()>,
}

impl ShardWatcher {
    /// Returns once each current shard has loaded or is unreachable, and keeps following added and removed shards.
    pub async fn follow(self) {
        let shards = Arc::new(self);
        let mut changes = shards.store.catalog().routing_changes();
        let mut mirrored = HashMap::new();
        shards.update(&mut mirrored);
        join_all(mirrored.values().map(|shard| shard.ready_or_down.cancelled())).await;
        tokio::spawn(async move {
            while changes.changed().await.is_ok() {
                shards.update(&mut mirrored);
            }
        });
    }

    fn update(self: &Arc<Self>, mirrored: &mut HashMap<Name, MirroredShard>) {
        let routing = self.store.catalog().routing();
        // The kubeconfig's URL is known to work from here, which the one that the root shard advertises may not.
        let url_of =
            |name: &Name| Some(if *name == ROOT { self.root_shard.url() } else { &routing.shards.get(name)?.base_url });
        mirrored.retain(|name, shard| url_of(name) == Some(&shard.url));
        for name in routing.shards.keys() {
            let Some(url) = url_of(name) else { continue };
            mirrored.entry(name.clone()).or_insert_with(|| {
                let ready_or_down = CancellationToken::new();
                let task = tokio::spawn(self.clone().mirror(name.clone(), url.clone(), ready_or_down.clone()));
                MirroredShard { url: url.clone(), ready_or_down, _task: AbortOnDropHandle::new(task) }
            });
        }
    }

    async fn mirror(self: Arc<Self>, shard: Name, url: Target, ready_or_down: CancellationToken) {
        let client = self.root_shard.at(url).below("/clusters/*");
        let start = |kind: Kind, paths: &[&str]| {
            let mut feed = Feed::across_clusters(kind, &client, paths);
            feed.name = format!("{} of shard {shard}", feed.name);
            feed.reader.shard = Some(shard.clone());
            // A shard on which nothing binds the tenancy export has no such resource.
            // Only exports' addresses need schemas, so a lack of them holds up no workspace.
            feed.optional = matches!(kind, Kind::Workspace | Kind::Schema);
            feed::start(feed, &self.store, &self.health)
        };
        let workspaces = format!("/apis/tenancy.kcp.io/v1alpha1/workspaces:{}", self.tenancy_identity);
        let mut feeds = vec![
            start(Kind::Crd, &[paths::CRDS]),
            start(Kind::Binding, &BINDINGS),
            start(Kind::Schema, &[paths::SCHEMAS]),
            start(Kind::Export, &paths::EXPORTS),
            start(Kind::Slice, &[paths::SLICES]),
            start(Kind::Workspace, &[&workspaces]),
        ];
        until_listed(&feeds, &client, &ready_or_down).await;
        // A workspace exists from when its LogicalCluster is known, so none is ever served half-loaded.
        feeds.insert(0, start(Kind::LogicalCluster, &[LOGICAL_CLUSTERS]));
        until_listed(&feeds, &client, &ready_or_down).await;
        ready_or_down.cancel();
        std::future::pending().await
    }
}

/// While it waits, it cancels `ready_or_down` if the shard is unreachable.
async fn until_listed(feeds: &[FeedHandle], client: &KubeClient, ready_or_down: &CancellationToken) {
    let give_up_waiting = async {
        ready_or_down.run_until_cancelled(until_unreachable(feeds, client)).await;
        ready_or_down.cancel();
        std::future::pending().await
    };
    tokio::select! {
        _ = join_all(feeds.iter().map(FeedHandle::listed)) => {}
        () = give_up_waiting => {}
    }
}

async fn until_unreachable(feeds: &[FeedHandle], client: &KubeClient) {
    let probe = format!("{LOGICAL_CLUSTERS}?limit=1");
    loop {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let answer = tokio::time::timeout(UNREACHABLE_TIMEOUT, fetch::body(client, &probe)).await;
        if !matches!(answer, Ok(Ok(_))) || feeds.iter().any(|feed| feed.health.stale_for() >= UNREACHABLE_TIMEOUT) {
            return;
        }
    }
}
