//! kcp's shards, each of which has an address below specgate's public URL.

mod probe;
pub(super) mod set;

use std::sync::Arc;

use tokio::sync::watch;

pub use self::set::{Shard, ShardSet, Unknown};
use super::scope::{Apis, Scope, ShardScope};
use super::source::Source;
use crate::catalog::Catalog;
use crate::model::path::{ExportName, Name, WILDCARD};
use crate::model::status::Status;
use crate::model::target::Target;
use crate::net::proxy::Proxy;
use crate::net::tls::client::Trust;

pub struct Shards {
    public_url: Target,
    trust: Trust,
    current: watch::Sender<Arc<ShardSet>>,
}

/// What a path below `/shards/` names.
pub struct ShardRequest<'a> {
    pub shard: &'a str,
    /// The virtual workspace, such as `/services/initializingworkspaces/root:team`.
    pub service: &'a str,
    pub export: Option<&'a ExportName<'a>>,
    pub cluster: Option<&'a str>,
}

impl Shards {
    /// Follows the Shard objects of `catalog`, unless `named` lists the shards.
    pub fn start(
        public_url: Target,
        named: Vec<(Name, Target)>,
        catalog: Option<Arc<Catalog>>,
        trust: Trust,
        proxy: Proxy,
    ) -> Arc<Self> {
        let shards = Arc::new(Self { public_url, trust, current: watch::Sender::default() });
        match catalog.filter(|_| named.is_empty()) {
            Some(catalog) => shards.clone().follow(catalog),
            None => shards.set(named.into_iter()),
        }
        tokio::spawn(probe::keep_probing(shards.subscribe(), shards.trust.clone(), proxy));
        shards
    }

    fn follow(self: Arc<Self>, catalog: Arc<Catalog>) {
        let mut changes = catalog.routing_changes();
        let update = move || {
            let routing = catalog.routing();
            self.set(routing.shards.iter().map(|(name, shard)| (name.clone(), shard.virtual_workspace_url.clone())));
        };
        update();
        tokio::spawn(async move {
            while changes.changed().await.is_ok() {
                update();
            }
        });
    }

    fn set(&self, urls: impl Iterator<Item = (Name, Target)>) {
        if let Some(changed) = self.current().changed_to(urls, &self.public_url) {
            self.current.send_replace(changed.into());
        }
    }

    pub fn current(&self) -> Arc<ShardSet> {
        self.current.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<ShardSet>> {
        self.current.subscribe()
    }

    /// Resolves when `shard` has been removed, or has got another URL.
    pub fn until_gone(&self, shard: Arc<Shard>) -> impl Future<Output = ()> + use<> {
        let mut changes = self.subscribe();
        async move {
            let _ = changes.wait_for(|shards| !shards.contains(&shard)).await;
        }
    }

    /// An export's documents come from `source`. Everything else goes to the shard.
    pub fn scope<'a>(&'a self, source: &'a dyn Source, request: &ShardRequest<'a>) -> Result<Scope<'a>, Status> {
        let shard = self.current.borrow().get(request.shard).cloned();
        let shard = shard.ok_or_else(|| Status::not_found(format!("there is no shard {:?}", request.shard)))?;
        // kcp serves the same documents under every cluster name, also under one that the source does not know yet.
        let mut scope = match request.export {
            Some(export) => source.export_scope(export, WILDCARD)?,
            None => Scope { apis: Apis::PassedOn, ..source.scope(Some(WILDCARD))? },
        };
        scope.name = request.cluster.unwrap_or(WILDCARD);
        let at_shard = ShardScope::new(shard, &self.trust, request.service);
        scope.apis = match scope.apis {
            Apis::ReadAsCaller(reader, _) => Apis::ReadAsCaller(reader, at_shard.server(scope.name)),
            Apis::Missing => Apis::PassedOn,
            known => known,
        };
        scope.shard = Some(at_shard);
        Ok(scope)
    }
}
