//! Mirrors every shard of a kcp installation through wildcard watches.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::future::join_all;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::cluster::CRDS;
use super::feed::Feed;
use super::{Connection, Options, builtins, patiently, require_list};
use crate::catalog::object::Kind;
use crate::catalog::{Catalog, Rules};
use crate::model::path::{Name, ROOT};
use crate::model::target::Target;
use crate::sources::health::Health;
use crate::sources::{Mode, SharedStore, Source, new_store, survey};

const LOGICAL_CLUSTERS: &str = "/apis/core.kcp.io/v1alpha1/logicalclusters";
const RIGHTS: &str = "A mirror needs the group system:masters, at the root shard's own URL rather than the front-proxy's \
    (the context `shard-base` of kcp's admin.kubeconfig has both). Without these rights, run on demand: `specgate serve --upstream URL`.";

struct Mirror {
    root_shard: Connection,
    /// The identity of root's tenancy export, without which Workspaces cannot be listed across clusters.
    tenancy_identity: String,
    catalog: Arc<Catalog>,
    store: SharedStore,
    health: Arc<Health>,
}

/// Dropping it removes the shard's workspaces.
struct MirroredShard {
    url: Target,
    /// Cancelled once the shard has loaded, or has turned out to be away.
    settled: CancellationToken,
    _task: AbortOnDropHandle<()>,
}

pub async fn start(root_shard: Connection, options: Options, health: Arc<Health>) -> anyhow::Result<Source> {
    require_list(&root_shard, &format!("/clusters/*{LOGICAL_CLUSTERS}"), RIGHTS, &health).await?;
    let root = root_shard.below("/clusters/root");
    let tenancy =
        patiently(&health, || survey::json::<Value>(&root, "/apis/apis.kcp.io/v1alpha1/apiexports/tenancy.kcp.io"))
            .await;
    let tenancy = tenancy.context("cannot read root's APIExport tenancy.kcp.io")?;
    let tenancy_identity =
        tenancy["status"]["identityHash"].as_str().context("root's APIExport tenancy.kcp.io has no identity yet")?;

    let (catalog, store) = new_store(Rules::Kcp);
    let shards =
        Feed::new("Shards".into(), &root, Kind::Shard, &["/apis/core.kcp.io/v1alpha1/shards"], Rules::Kcp, &health)
            .fill(&store);
    shards.listed().await;
    shards.keep();
    let count = catalog.routing().shards.len();
    ensure!(
        count < 2 || options.upstream.is_some(),
        "this kcp has {count} shards, so --upstream must give the URL of its front-proxy"
    );
    builtins::follow(root, store.clone(), false, health.clone()).await?;

    let upstream = options.upstream.unwrap_or_else(|| root_shard.url().clone().into());
    let mirror = Arc::new(Mirror {
        root_shard,
        tenancy_identity: tenancy_identity.into(),
        catalog: catalog.clone(),
        store: store.clone(),
        health,
    });
    let mut changes = catalog.routing_changes();
    let mut mirrored = HashMap::new();
    mirror.follow_shards(&mut mirrored);
    join_all(mirrored.values().map(|shard| shard.settled.cancelled())).await;
    tokio::spawn(async move {
        while changes.changed().await.is_ok() {
            mirror.follow_shards(&mut mirrored);
        }
    });
    Ok(Source { mode: Mode::Mirror { upstream, through_slices: options.through_slices }, catalog, store: Some(store) })
}

impl Mirror {
    fn follow_shards(self: &Arc<Self>, mirrored: &mut HashMap<Name, MirroredShard>) {
        let routing = self.catalog.routing();
        // The kubeconfig's URL is known to work from here, which the one that the root shard advertises may not.
        let url_of =
            |name: &Name| Some(if *name == ROOT { self.root_shard.url() } else { &routing.shards.get(name)?.base_url });
        mirrored.retain(|name, shard| url_of(name) == Some(&shard.url));
        for (name, url) in routing.shards.keys().filter_map(|name| Some((name, url_of(name)?))) {
            mirrored.entry(name.clone()).or_insert_with(|| {
                let settled = CancellationToken::new();
                let task = tokio::spawn(self.clone().mirror_shard(name.clone(), url.clone(), settled.clone()));
                MirroredShard { url: url.clone(), settled, _task: AbortOnDropHandle::new(task) }
            });
        }
    }

    async fn mirror_shard(self: Arc<Self>, shard: Name, url: Target, settled: CancellationToken) {
        let connection = self.root_shard.at(url).below("/clusters/*");
        let feed = |kind: Kind, paths: &[&str]| {
            let mut feed = Feed::new(
                format!("{}s of shard {shard}", kind.name()),
                &connection,
                kind,
                paths,
                Rules::Kcp,
                &self.health,
            );
            feed.reader.shard = Some(shard.clone());
            // A shard on which nothing binds the tenancy export has no such resource.
            feed.optional = kind == Kind::Workspace;
            feed.fill(&self.store)
        };
        let load = async {
            let mut feeds = vec![
                feed(Kind::Crd, &[CRDS]),
                feed(
                    Kind::Binding,
                    &["/apis/apis.kcp.io/v1alpha2/apibindings", "/apis/apis.kcp.io/v1alpha1/apibindings"],
                ),
                feed(Kind::Export, &["/apis/apis.kcp.io/v1alpha2/apiexports", "/apis/apis.kcp.io/v1alpha1/apiexports"]),
                feed(Kind::Slice, &["/apis/apis.kcp.io/v1alpha1/apiexportendpointslices"]),
                feed(
                    Kind::Workspace,
                    &[&format!("/apis/tenancy.kcp.io/v1alpha1/workspaces:{}", self.tenancy_identity)],
                ),
            ];
            join_all(feeds.iter().map(|feed| feed.listed())).await;
            // A workspace exists from when its LogicalCluster is known, so none is ever served half-loaded.
            feeds.insert(0, feed(Kind::LogicalCluster, &[LOGICAL_CLUSTERS]));
            feeds[0].listed().await;
            settled.cancel();
            std::future::pending::<()>().await;
        };
        let give_up_waiting = async {
            let probe = format!("{LOGICAL_CLUSTERS}?limit=1");
            while !settled.is_cancelled() {
                tokio::time::sleep(Duration::from_millis(500)).await;
                let answer = tokio::time::timeout(Duration::from_secs(5), survey::body(&connection, &probe)).await;
                let is_failing = self
                    .health
                    .feeds()
                    .iter()
                    .any(|feed| feed.name.ends_with(&format!(" shard {shard}")) && feed.stale_for.as_secs() >= 5);
                if is_failing || !matches!(answer, Ok(Ok(_))) {
                    settled.cancel();
                }
            }
        };
        tokio::join!(load, give_up_waiting);
    }
}
