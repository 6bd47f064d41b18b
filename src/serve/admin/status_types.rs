//! The status API's response bodies. Their doc comments are the published descriptions.

use serde::Serialize;
use utoipa::ToSchema;

use crate::catalog::{self, PublishedExport, Revision, Workspace};
use crate::model::services;
use crate::sources::shards;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub version: &'static str,
    pub ready: bool,
    /// Always 0 on demand, which keeps no catalog.
    pub workspaces: usize,
    pub feeds: Vec<Feed>,
    /// Empty without `--public-url`.
    pub shards: Vec<Shard>,
    /// What is wrong in manifest files. Conflicts between objects are listed with their workspace.
    pub problems: Vec<Problem>,
}

/// One folder, watch or server that the source reads.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Feed {
    pub name: String,
    /// 0 while it is current.
    pub stale_seconds: f64,
    pub error: Option<String>,
}

/// A shard that has an address at specgate.
#[derive(Serialize, ToSchema)]
pub struct Shard {
    pub name: String,
    /// Its address below `--public-url`.
    pub address: String,
    /// Its `virtualWorkspaceURL`, to which requests go.
    pub url: String,
    /// Whether it answered its last probe of `/readyz` with anything but a 5xx.
    pub healthy: bool,
    /// Why it is not healthy.
    pub error: Option<String>,
}

impl From<&shards::Shard> for Shard {
    fn from(shards::Shard { name, address, url, health, .. }: &shards::Shard) -> Self {
        let error = health.error();
        Self { name: name.to_string(), address: address.clone(), url: url.clone(), healthy: error.is_none(), error }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Problem {
    /// A file and line, or a watch.
    pub location: String,
    pub message: String,
}

impl From<catalog::Problem> for Problem {
    fn from(catalog::Problem { location, message, .. }: catalog::Problem) -> Self {
        Self { location, message }
    }
}

#[derive(Serialize, ToSchema)]
pub struct WorkspacePage {
    pub items: Vec<WorkspaceSummary>,
    /// Pass it as `continue` for the next page. Null on the last.
    pub r#continue: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct WorkspaceSummary {
    pub path: String,
    /// The name that upstreams are given.
    pub cluster: String,
    pub shard: Option<String>,
}

impl From<&Workspace> for WorkspaceSummary {
    fn from(workspace: &Workspace) -> Self {
        Self { path: workspace.path.to_string(), cluster: workspace.cluster.to_string(), shard: workspace.location() }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceDetail {
    pub workspace: WorkspaceSummary,
    pub apis: Vec<Api>,
    /// Why anything was left out.
    pub problems: Vec<Problem>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Api {
    pub group: String,
    pub version: String,
    pub resource: String,
    pub kind: String,
    /// `built-in`, `kcp`, or the object that brings it.
    pub source: String,
    /// The export that it is bound from.
    pub export: Option<ExportReference>,
    /// The name of the APIResourceSchema that it is bound to.
    pub revision: Option<String>,
    /// The URL that its requests go to. For `*`, all of them, with commas.
    pub routed_to: Option<String>,
    /// Why they go nowhere.
    pub routing_error: Option<String>,
    /// The ready addresses of a `.svc` host. Null where DNS resolves the host.
    pub replicas: Option<Vec<Replica>>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replica {
    pub address: String,
    pub app_protocol: Option<String>,
}

impl From<services::Replica> for Replica {
    fn from(replica: services::Replica) -> Self {
        Self { address: replica.address.to_string(), app_protocol: replica.app_protocol }
    }
}

#[derive(Default, Serialize, ToSchema)]
pub struct ExportPage {
    pub items: Vec<Export>,
    /// Pass it as `continue` for the next page. Null on the last.
    pub r#continue: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct ExportReference {
    /// Its workspace's path or, if that is not known, its cluster name.
    pub workspace: String,
    pub name: String,
}

impl From<&PublishedExport> for ExportReference {
    fn from(export: &PublishedExport) -> Self {
        Self { workspace: export.workspace_path.to_string(), name: export.id.name.to_string() }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Export {
    #[serde(flatten)]
    pub export: ExportReference,
    /// Its path on the tenants' port, which `/clusters/*` or `/clusters/<consumer>` follows.
    pub address: String,
    /// The URLs behind that address.
    pub endpoints: Vec<String>,
    pub schemas: Vec<Schema>,
    /// How many workspaces bind it.
    pub consumers: usize,
    /// What its documents or its address lack.
    pub problems: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Schema {
    /// The APIResourceSchema's name.
    pub revision: String,
    pub group: String,
    pub resource: String,
    /// Those that are served.
    pub versions: Vec<String>,
}

impl From<&Revision> for Schema {
    fn from(Revision { schema_name, api }: &Revision) -> Self {
        Self {
            revision: schema_name.clone(),
            group: api.group.clone(),
            resource: api.names.plural.clone(),
            versions: api.versions.iter().map(|version| version.name.clone()).collect(),
        }
    }
}
