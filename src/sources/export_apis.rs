//! Gives an export's APIs when they are first asked for: tenants can make many exports, and few are ever read.

use std::sync::Arc;

use moka::future::Cache;

use crate::catalog::{Catalog, PublishedExport, Workspace, WorkspaceApis};
use crate::model::builtins::Builtins;
use crate::model::digest::Digest;
use crate::model::status::Status;
use crate::util::budget::Owner;
use crate::util::build_pool::BuildPool;
use crate::util::weak_map::WeakMap;

const CACHE_SIZE: u64 = 64 << 20;
/// What built-ins take besides their documents.
const OVERHEAD: usize = 128 << 10;

pub struct ExportApis {
    sets: Cache<Digest, Arc<WorkspaceApis>>,
    /// Many exports claim the same.
    claimed_builtins: Arc<WeakMap<Digest, Builtins>>,
    build_pool: Arc<BuildPool>,
}

impl ExportApis {
    pub fn new(build_pool: Arc<BuildPool>) -> Self {
        let weight = |_: &Digest, apis: &Arc<WorkspaceApis>| {
            let schemas: usize = apis.set.own.iter().map(|api| api.size()).sum();
            (apis.set.builtins().size() + OVERHEAD + schemas).try_into().unwrap_or(u32::MAX)
        };
        let sets = Cache::builder().max_capacity(CACHE_SIZE).weigher(weight).build();
        Self { sets, claimed_builtins: Arc::default(), build_pool }
    }

    /// The export as a workspace that has its APIs.
    pub async fn of(&self, export: &PublishedExport, catalog: &Catalog) -> Result<Arc<Workspace>, Status> {
        let served = export.served(&catalog.exports);
        let digest = served.digest();
        let in_use = self.claimed_builtins.clone();
        let build = move || {
            let builtins = in_use.get(&served.builtins_digest()).unwrap_or_else(|| served.builtins());
            let builtins = in_use.get_or_insert_with(served.builtins_digest(), || builtins);
            Arc::new(WorkspaceApis { set: served.api_set(builtins), offers: Box::default() })
        };
        let apis = self.sets.try_get_with(digest, self.build_pool.run(Owner::of(export.cluster.as_str()), build)).await;
        let apis = apis.map_err(|error| Status::internal(error.to_string()))?;
        let path = export.workspace_path.clone();
        Ok(Arc::new(Workspace { path, ..Workspace::named(export.cluster.clone(), apis) }))
    }
}
