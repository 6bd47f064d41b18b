//! Which URL serves an export's resources for the workspaces of each shard.

use std::sync::Arc;

use anyhow::bail;
use foldhash::{HashMap, HashSet};

use super::object::{Endpoint, Shard};
use crate::model::path::Name;
use crate::model::target::Target;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExportId {
    /// The ID of the provider's workspace.
    pub workspace: Name,
    pub name: Name,
}

impl ExportId {
    /// Its address at the server `base`.
    pub fn address_at(&self, base: &Target) -> Target {
        let prefix = format!("{}/services/apiexport/{}/{}", base.prefix, self.workspace, self.name);
        Target { prefix, ..base.clone() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Endpoints {
    /// The slices that list the endpoints. If there are none, the endpoints come from the export's status.
    pub slices: Vec<Name>,
    pub endpoints: Vec<Endpoint>,
    /// How many listed endpoints were dropped because their URLs belong to no Shard.
    pub ignored: usize,
    /// The slices are not in the export's workspace.
    pub is_foreign: bool,
    /// Why one of the slices is not maintained.
    pub invalid_slice: Option<String>,
    /// One of the slices has no Partition.
    pub has_unpartitioned_slice: bool,
}

#[derive(Default)]
pub struct Routing {
    pub exports: HashMap<ExportId, Endpoints>,
    pub shards: HashMap<Name, Arc<Shard>>,
    /// Why a Shard is not among `shards`.
    pub unreadable_shard: Option<String>,
    /// The links that were looked up to resolve paths. No other Workspace can change the routing.
    pub(super) links: HashSet<Name>,
    /// The exports with an endpoint that belongs to no Shard.
    pub(super) with_ignored_endpoints: Vec<ExportId>,
}

impl Routing {
    /// The URLs of every export's endpoints.
    pub fn urls(&self) -> impl Iterator<Item = &Arc<Target>> {
        self.exports.values().flat_map(|export| &export.endpoints).map(|endpoint| &endpoint.url)
    }

    /// The one URL that serves `export` on `shard`. An export's URLs are different shards, and never replicas.
    pub fn endpoint(&self, export: &ExportId, shard: Option<&str>) -> anyhow::Result<Arc<Target>> {
        let unknown = Endpoints::default();
        let known = self.exports.get(export).unwrap_or(&unknown);
        let candidates = match shard.and_then(|name| self.shards.get(name)) {
            Some(shard) => serving(&known.endpoints, shard),
            None => known.endpoints.iter().collect(),
        };
        if let [only] = candidates.as_slice() {
            return Ok(only.url.clone());
        }
        let cause = self.no_endpoint_reason(&known.endpoints, &candidates, shard);
        let ignored = match known.ignored {
            0 => String::new(),
            count => format!("; {count} more are ignored, as no Shard has them as its virtual workspace"),
        };
        bail!("APIExport {:?} in {} ({}) {cause}{ignored}", export.name, export.workspace, known.origin())
    }

    fn no_endpoint_reason(&self, all: &[Endpoint], candidates: &[&Endpoint], shard: Option<&str>) -> String {
        if all.is_empty() {
            return "has no endpoint".to_owned();
        }
        let several = list_urls(candidates.iter().copied());
        match shard {
            Some(shard) if candidates.is_empty() => {
                format!("has no endpoint for shard {shard:?} among {}", list_urls(all))
            }
            Some(shard) if self.shards.contains_key(shard) => {
                format!("has several endpoints for shard {shard:?}: {several}")
            }
            Some(shard) => format!("has several endpoints, and no Shard {shard:?} to choose by: {several}"),
            None => format!("has several endpoints, and the request is for no particular shard: {several}"),
        }
    }
}

impl Endpoints {
    pub(super) fn origin(&self) -> String {
        if self.slices.is_empty() {
            return "it has no APIExportEndpointSlice, so status.virtualWorkspaces counts".to_owned();
        }
        let names: Vec<String> = self.slices.iter().map(|name| format!("{name:?}")).collect();
        format!("APIExportEndpointSlice {}", names.join(", "))
    }
}

fn list_urls<'a>(endpoints: impl IntoIterator<Item = &'a Endpoint>) -> String {
    let urls: Vec<String> = endpoints.into_iter().map(|endpoint| endpoint.url.to_string()).collect();
    urls.join(", ")
}

/// kcp's rule: by the most specific selector if any endpoint has one, else by the shard's URL.
fn serving<'a>(endpoints: &'a [Endpoint], shard: &Shard) -> Vec<&'a Endpoint> {
    if endpoints.iter().all(|endpoint| endpoint.shards.is_none()) {
        return endpoints.iter().filter(|endpoint| endpoint.url.is_under(&shard.virtual_workspace_url)).collect();
    }
    let fit = |endpoint: &Endpoint| {
        endpoint
            .shards
            .as_ref()
            .filter(|selector| selector.matches(&shard.labels))
            .map(|selector| selector.requirements())
    };
    let best = endpoints.iter().filter_map(fit).max();
    endpoints.iter().filter(|endpoint| best.is_some() && fit(endpoint) == best).collect()
}
