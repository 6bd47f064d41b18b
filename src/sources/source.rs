//! The one face of every source: asked for a name, it gives a [`Scope`].

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::HeaderValue;

use super::api_reader::ApiReader;
use super::shared_store::SharedStore;
use crate::catalog::routing::ExportId;
use crate::catalog::{Catalog, Explanation, Workspace};
use crate::model::api::qualified_name;
use crate::model::target::Target;
use crate::status::Status;
use crate::tls::client::Trust;

/// A source that has loaded.
pub trait Source: Send + Sync {
    /// `name` is what follows `/clusters/` in a request's path, if the path has that.
    fn scope<'a>(&'a self, name: Option<&'a str>) -> Result<Scope<'a>, Status>;

    /// Where it keeps its objects, if it keeps any.
    fn store(&self) -> Option<&SharedStore>;

    /// The upstream, as opposed to exports' endpoints.
    fn upstream(&self) -> Option<&Arc<Target>>;

    /// Having loaded is not enough for a source that has nothing to load.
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

    /// Why a workspace is as it is. A source with no rights of its own asks with the operator's `authorization`.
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

    /// For the operator.
    fn why_unknown(&self, name: &str) -> String {
        format!("there is no workspace {name:?}")
    }
}

pub struct Inspection {
    /// `None` if it is there, but its APIs are not known.
    pub workspace: Option<Arc<Workspace>>,
    pub explanation: Explanation,
}

/// All that a request needs to know of the name in its path.
pub struct Scope<'a> {
    /// As the request spells it. Empty where the upstream tells the workspace from the caller.
    pub name: &'a str,
    pub apis: Apis<'a>,
    pub(super) upstreams: &'a dyn Upstreams,
}

pub enum Apis<'a> {
    Known(Arc<Workspace>),
    /// The server's to tell, to each caller. Reading them is also the access check.
    ReadAsCaller(&'a ApiReader, ApiServer<'a>),
    /// The upstream's to serve: requests for documents are passed on like any other.
    PassedOn,
    /// There is no such workspace.
    Missing,
}

/// Where a scope's requests go. It is asked only when a request needs to know.
pub(super) trait Upstreams: Sync {
    fn authorizers(&self, scope: &Scope) -> Vec<ApiServer<'_>>;
    fn destination(&self, scope: &Scope, resource: ResourceName) -> Result<Destination<'_>, Status>;

    fn way_past_upstream(&self, _: &Scope) -> Option<Destination<'_>> {
        None
    }
}

impl<'a> Scope<'a> {
    pub fn workspace(&self) -> Option<&Arc<Workspace>> {
        match &self.apis {
            Apis::Known(workspace) => Some(workspace),
            _ => None,
        }
    }

    /// The cluster's name if it is known, else the name in the request.
    pub fn cluster(&self) -> &str {
        self.workspace().map_or(self.name, |workspace| &workspace.cluster)
    }

    /// Tells it from every other scope, for whatever is remembered of a caller in it.
    /// A path that is deleted and made again is another cluster, and so another scope.
    pub fn identity(&self) -> [&str; 2] {
        [self.name, self.cluster()]
    }

    /// The servers that decide who may use it. The first that answers `/api` for a caller counts.
    pub fn authorizers(&self) -> Vec<ApiServer<'a>> {
        self.upstreams.authorizers(self)
    }

    /// Where a request goes that specgate does not answer itself.
    pub fn destination(&self, resource: ResourceName) -> Result<Destination<'a>, Status> {
        self.upstreams.destination(self, resource)
    }

    /// Where a request for OpenAPI can go that the upstream has handed back to specgate.
    pub fn way_past_upstream(&self) -> Option<Destination<'a>> {
        self.upstreams.way_past_upstream(self)
    }
}

/// A server, and the path below which it has a workspace's API.
pub struct ApiServer<'a> {
    pub target: Arc<Target>,
    pub trust: &'a Trust,
    pub root: String,
}

impl<'a> ApiServer<'a> {
    pub(super) fn at(target: &Arc<Target>, trust: &'a Trust) -> Self {
        Self { target: target.clone(), trust, root: String::new() }
    }

    /// The same server, outside any workspace.
    pub fn top(&self) -> Self {
        Self::at(&self.target, self.trust)
    }

    pub(super) fn in_cluster(self, name: &str) -> Self {
        Self { root: format!("/clusters/{name}"), ..self }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ResourceName<'a> {
    pub group: &'a str,
    /// Empty if the path is no resource's.
    pub plural: &'a str,
    pub subresource: &'a str,
}

impl ResourceName<'_> {
    /// kcp's endpoints have no `scale`.
    pub(super) fn is_served_by_endpoints(self) -> bool {
        self.subresource != "scale"
    }

    pub(super) fn describe(self) -> String {
        if self.plural.is_empty() { "this path".into() } else { qualified_name(self.group, self.plural) }
    }
}

pub struct Destination<'a> {
    pub target: Arc<Target>,
    pub trust: &'a Trust,
    pub addressing: Addressing,
    /// An export's endpoint, and not the upstream.
    pub is_endpoint: bool,
}

/// What stands for the workspace in the path that is sent on.
#[derive(Clone, Copy)]
pub enum Addressing {
    AsItCame,
    ByClusterName,
    Dropped,
}

impl<'a> Destination<'a> {
    pub(super) fn upstream(target: &Arc<Target>, trust: &'a Trust, addressing: Addressing) -> Self {
        Self { target: target.clone(), trust, addressing, is_endpoint: false }
    }

    pub(super) fn endpoint(target: Arc<Target>, trust: &'a Trust) -> Self {
        Self { target, trust, addressing: Addressing::ByClusterName, is_endpoint: true }
    }

    /// The export's endpoint on the workspace's shard.
    pub(super) fn endpoint_for(
        workspace: &Workspace,
        export: &ExportId,
        catalog: &Catalog,
        trust: &'a Trust,
    ) -> Result<Self, Status> {
        let target = catalog.routing().endpoint(export, workspace.shard.as_deref()).map_err(Status::unavailable)?;
        Ok(Self::endpoint(target, trust))
    }
}
