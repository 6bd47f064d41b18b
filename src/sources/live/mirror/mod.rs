//! A mirror of a whole kcp installation.

mod builtins;
mod shards;

use std::sync::Arc;

use anyhow::{Context, ensure};
use serde_json::Value;

use self::builtins::KcpBuiltins;
use self::shards::{LOGICAL_CLUSTERS, ShardWatcher};
use super::client::{KubeClient, require_list, retry_transient};
use super::feed::{self, Feed};
use crate::catalog::object::Kind;
use crate::catalog::{SourceKind, Store};
use crate::model::path::{self, ExportName, ROOT};
use crate::model::status::Status;
use crate::model::target::Target;
use crate::net::fetch;
use crate::net::tls::client::Trust;
use crate::sources::export_scope::ExportScopes;
use crate::sources::health::Health;
use crate::sources::scope::{Addressing, ApiServer, Apis, Destination, ResourceName, Scope, Upstreams};
use crate::sources::shared_store::SharedStore;
use crate::sources::source::Source;

const SHARDS: &str = "/apis/core.kcp.io/v1alpha1/shards";
const TENANCY_EXPORT: &str = "/apis/apis.kcp.io/v1alpha1/apiexports/tenancy.kcp.io";
const RIGHTS: &str = "A mirror needs the group system:masters, at the root shard's own URL rather than the front-proxy's \
    (the context `shard-base` of kcp's admin.kubeconfig has both). Without these rights, run on demand: `specgate serve --upstream URL`.";

struct Mirror {
    store: SharedStore,
    upstream: Arc<Target>,
    /// As the kubeconfig has it.
    root_shard: Target,
    trust: Trust,
    /// Requests for bound resources go to their export's endpoint.
    through_slices: bool,
    exports: ExportScopes,
}

pub async fn start(
    root_shard: KubeClient,
    upstream: Option<Arc<Target>>,
    through_slices: bool,
    trust: Trust,
    health: &Arc<Health>,
) -> anyhow::Result<Box<dyn Source>> {
    require_list(&root_shard, &format!("/clusters/*{LOGICAL_CLUSTERS}"), RIGHTS, health).await?;
    let root = root_shard.below("/clusters/root");
    let tenancy = retry_transient(health, || fetch::json::<Value>(&root, TENANCY_EXPORT)).await;
    let tenancy = tenancy.context("cannot read root's APIExport tenancy.kcp.io")?;
    let identity = tenancy["status"]["identityHash"].as_str();
    let tenancy_identity = identity.context("root's APIExport tenancy.kcp.io has no identity yet")?.to_owned();

    let store = SharedStore::new(Store::new(SourceKind::Kcp));
    let shards = feed::start(Feed::new(Kind::Shard, &root, &[SHARDS], SourceKind::Kcp), &store, health);
    shards.listed().await;
    shards.keep();
    let count = store.catalog().routing().shards.len();
    ensure!(
        count < 2 || upstream.is_some(),
        "this kcp has {count} shards, so --upstream must give the URL of its front-proxy"
    );
    super::builtins::follow(KcpBuiltins::new(&root_shard), store.clone(), health).await?;

    let root_shard_url = root_shard.url().clone();
    let upstream = upstream.unwrap_or_else(|| root_shard_url.clone().into());
    ShardWatcher { root_shard, tenancy_identity, store: store.clone(), health: health.clone() }.follow().await;
    let catalog = store.catalog().clone();
    let exports = ExportScopes { catalog, trust: trust.clone(), upstream: Some(upstream.clone()), is_mirror: true };
    Ok(Box::new(Mirror { store, upstream, root_shard: root_shard_url, trust, through_slices, exports }))
}

impl Source for Mirror {
    fn scope<'a>(&'a self, name: Option<&'a str>) -> Result<Scope<'a>, Status> {
        let name = name.unwrap_or_default();
        // kcp answers for any workspace that the mirror does not know.
        let apis = self.store.catalog().workspace(name).map_or(Apis::PassedOn, Apis::Known);
        Ok(Scope::new(name, apis, self))
    }

    fn export_scope<'a>(&'a self, export: &ExportName, name: &'a str) -> Result<Scope<'a>, Status> {
        Ok(self.exports.scope(export, name))
    }

    fn store(&self) -> Option<&SharedStore> {
        Some(&self.store)
    }

    fn upstream(&self) -> Option<&Arc<Target>> {
        Some(&self.upstream)
    }

    fn why_unknown(&self, name: &str) -> String {
        format!(
            "the mirror has no workspace {name:?}, and leaves its requests to kcp: there is none, or it is a mount, is not ready, or is on a shard that has not loaded"
        )
    }
}

impl Upstreams for Mirror {
    fn authorizers(&self, scope: &Scope) -> Vec<ApiServer<'_>> {
        vec![ApiServer::at(&self.upstream, &self.trust).in_cluster(scope.name)]
    }

    fn destination(&self, scope: &Scope, resource: ResourceName) -> Result<Destination<'_>, Status> {
        if self.through_slices
            && resource.is_served_by_endpoints()
            && let Some(workspace) = scope.workspace()
            && let Some(resolved) = workspace.apis.binding_of(resource.group, resource.plural)
        {
            return Destination::endpoint_for(workspace, &resolved.export, self.store.catalog(), &self.trust);
        }
        // The workspace may be a consumer, and kcp would refuse a provider's token there.
        let may_be_bound = self.through_slices && !resource.plural.is_empty() && path::is_path(scope.name);
        if may_be_bound && scope.workspace().is_none() && self.store.catalog().endpoint_sets.outage().is_some() {
            return Err(Status::unavailable("specgate does not know this workspace, and cannot read every shard"));
        }
        Ok(Destination::upstream(&self.upstream, &self.trust, Addressing::Unchanged))
    }

    /// The shard of the nearest known ancestor, which resolves a mount as the front-proxy would. A tenant can write a
    /// mount's own URL, so specgate sends nothing there.
    fn direct_destination(&self, scope: &Scope) -> Option<Destination<'_>> {
        let catalog = self.store.catalog();
        let from_ancestor = catalog.identify(scope.name);
        let (ancestor, _) = from_ancestor.split_once(':')?;
        let shard = catalog.workspace(ancestor)?.shard.clone()?;
        let routing = catalog.routing();
        let base = if shard == ROOT { &self.root_shard } else { &routing.shards.get(&shard)?.base_url };
        let target = Target { prefix: format!("{}/clusters/{from_ancestor}", base.prefix), ..base.clone() };
        Some(Destination::upstream(&target.into(), &self.trust, Addressing::Dropped))
    }
}
