//! Finds an export, and follows the provider's few objects: the export, its schemas and its slice.

use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use futures_util::future::{TryFutureExt, join_all};
use percent_encoding::{CONTROLS, utf8_percent_encode};
use serde_json::Value;

use crate::catalog::object::{ExportReference, Kind, Object, ObjectData};
use crate::catalog::read::Reader;
use crate::catalog::routing::ExportId;
use crate::catalog::{PROVIDER, SliceRef, SourceKind};
use crate::model::path::{self, Name};
use crate::model::target::Target;
use crate::net::fetch;
use crate::sources::health::Health;
use crate::sources::live::client::{KubeClient, require_list, retry_transient};
use crate::sources::live::feed::{self, Feed, FeedHandle, paths};
use crate::sources::shared_store::SharedStore;

const RIGHTS: &str = "specgate needs `get`, `list` and `watch` on the slice, the export and its APIResourceSchemas.";

/// A name in the kubeconfig's workspace.
pub enum ExportRef {
    Slice(String),
    /// Its slice of the same name if there is one, else its `status.virtualWorkspaces`.
    Export(String),
}

/// Splits a URL into the server and the provider's workspace.
pub fn split_providers_server(server: &Target) -> anyhow::Result<(Target, Name)> {
    let (base, workspace) = server.split_workspace();
    let workspace = workspace.context("the kubeconfig's server must end in /clusters/<the provider's workspace>")?;
    Ok((base, workspace.into()))
}

pub struct Provider {
    /// At the export's workspace.
    pub client: KubeClient,
    /// Has its workspace's cluster name, if the export is annotated with that.
    pub export: ExportId,
    pub workspace_path: Name,
    /// In the kubeconfig's workspace.
    pub slice: SliceRef,
}

impl Provider {
    /// `own` is at the kubeconfig's workspace.
    pub async fn locate(own: &KubeClient, reference: &ExportRef, health: &Arc<Health>) -> anyhow::Result<Self> {
        let (base, own_workspace) = split_providers_server(own.url())?;
        let (ExportRef::Slice(name) | ExportRef::Export(name)) = reference;
        let slice = SliceRef { name: name.into(), is_explicit: matches!(reference, ExportRef::Slice(_)) };
        let (client, export) = if slice.is_explicit {
            let export = export_of_slice(own, name, own_workspace, health).await?;
            (own.at(base).below(&format!("/clusters/{}", export.workspace)), export)
        } else {
            (own.clone(), ExportReference { workspace: own_workspace, name: name.into() })
        };

        // The export's annotations have the path and the cluster name of its workspace.
        let [newer, older] = paths::EXPORTS.map(|exports| format!("{exports}/{}", export.name));
        let read_export = || fetch::json::<Value>(&client, &newer).or_else(|_| fetch::json(&client, &older));
        let object = retry_transient(health, read_export).await;
        let object = object.with_context(|| format!("cannot read APIExport {:?} at {}", export.name, client.url()))?;
        let name_in = |annotation: &str| {
            let name = object["metadata"]["annotations"][annotation].as_str().filter(|name| path::is_path(name));
            name.map_or(export.workspace.clone(), Name::from)
        };
        let id = ExportId { workspace: name_in("kcp.io/cluster"), name: export.name.clone() };
        Ok(Self { client, export: id, workspace_path: name_in("kcp.io/path"), slice })
    }

    /// Returns once the store has the objects. `own` is at the kubeconfig's workspace.
    pub async fn follow(&self, own: &KubeClient, store: &SharedStore, health: &Arc<Health>) -> anyhow::Result<()> {
        require_list(&self.client, paths::SCHEMAS, RIGHTS, health).await?;

        let slice = Feed::new(Kind::Slice, own, &[paths::SLICES], SourceKind::Cluster).only_named(&self.slice.name);
        let feeds = [
            Feed::new(Kind::Export, &self.client, &paths::EXPORTS, SourceKind::Cluster).only_named(&self.export.name),
            Feed::new(Kind::Schema, &self.client, &[paths::SCHEMAS], SourceKind::Cluster),
            Feed { optional: true, may_be_forbidden: !self.slice.is_explicit, ..slice },
        ];
        let start = |mut feed: Feed| {
            feed.reader.default_workspace = Ok(PROVIDER);
            feed::start(feed, store, health)
        };
        let handles: Vec<FeedHandle> = feeds.into_iter().map(start).collect();
        join_all(handles.iter().map(FeedHandle::listed)).await;
        handles.into_iter().for_each(FeedHandle::keep);
        Ok(())
    }
}

/// The export that the slice `name` is for. `own` is at `workspace`.
async fn export_of_slice(
    own: &KubeClient,
    name: &str,
    workspace: Name,
    health: &Arc<Health>,
) -> anyhow::Result<ExportReference> {
    let path = format!("{}/{}", paths::SLICES, utf8_percent_encode(name, CONTROLS));
    let json = retry_transient(health, || fetch::body(own, &path)).await.map_err(|failure| {
        let advice = "Before kcp 0.28 an export has no slice unless one is made: try --apiexport-ref.";
        anyhow!("cannot read APIExportEndpointSlice {name:?} at {}: {failure}\n{advice}", own.url())
    })?;
    let reader = Reader { default_workspace: Ok(workspace), ..Reader::new(SourceKind::Cluster) };
    match reader.read(Kind::Slice, &String::from_utf8_lossy(&json))?.object?.as_deref() {
        Some(Object { body: ObjectData::Slice(slice), .. }) => Ok(slice.export.clone()),
        _ => bail!("{path} is not an APIExportEndpointSlice"),
    }
}
