//! The trait that every source implements: given a workspace's name, it returns a [`Scope`].

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::HeaderValue;

use super::scope::Scope;
use super::shared_store::SharedStore;
use crate::catalog::routing::ExportId;
use crate::catalog::{Explanation, Workspace};
use crate::model::path::ExportName;
use crate::model::status::Status;
use crate::model::target::Target;

/// A source that has loaded.
pub trait Source: Send + Sync {
    /// `name` is what follows `/clusters/` in a request's path, if the path has that.
    fn scope<'a>(&'a self, name: Option<&'a str>) -> Result<Scope<'a>, Status>;

    /// Like [`Self::scope`] at an export's address, where `name` is a consumer's or `*`.
    fn export_scope<'a>(&'a self, _export: &ExportName, _name: &'a str) -> Result<Scope<'a>, Status> {
        Err(Status::not_found("only kcp has exports, and this is a plain cluster"))
    }

    /// Where it keeps its objects, if it keeps any.
    fn store(&self) -> Option<&SharedStore> {
        None
    }

    /// The upstream, as opposed to exports' endpoints.
    fn upstream(&self) -> Option<&Arc<Target>> {
        None
    }

    /// For a source that loads nothing at the start, and so must check its upstream.
    fn readiness(&self) -> Result<(), Status> {
        Ok(())
    }

    /// `None` if it cannot list its workspaces.
    fn workspace_count(&self) -> Option<usize> {
        self.store().map(|store| store.catalog().len())
    }

    /// The first `limit` workspaces whose paths come after `after`, in order.
    fn workspaces(&self, after: &str, limit: usize) -> Vec<Arc<Workspace>> {
        self.store().map(|store| store.catalog().page(after, limit)).unwrap_or_default()
    }

    /// The export's ID in the catalog, whether or not it exists.
    fn export_id(&self, export: &ExportName) -> Option<ExportId> {
        Some(self.store()?.catalog().export_id(&export.workspace, &export.name))
    }

    /// Explains a workspace's APIs. A source with no rights of its own uses the operator's `authorization`.
    fn inspect<'a>(
        &'a self,
        name: &'a str,
        _authorization: Option<HeaderValue>,
    ) -> BoxFuture<'a, Result<Inspection, Status>> {
        Box::pin(async move {
            let workspace = self.scope(Some(name))?.workspace().cloned();
            match self.store() {
                Some(store) if workspace.is_some() => {
                    Ok(Inspection { workspace, explanation: store.explain(name).await? })
                }
                _ => Err(Status::not_found(self.why_unknown(name))),
            }
        })
    }

    /// The status API's message for an unknown name.
    fn why_unknown(&self, name: &str) -> String {
        format!("there is no workspace {name:?}")
    }
}

pub struct Inspection {
    /// `None` if the workspace exists, but its APIs are not known.
    pub workspace: Option<Arc<Workspace>>,
    pub explanation: Explanation,
}
