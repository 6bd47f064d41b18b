//! A source's answer for one workspace name: its APIs, who decides access, and where its requests go.

use std::sync::Arc;

use percent_encoding::percent_decode_str;

use super::on_demand::api_reader::ApiReader;
use super::shards::set::Shard;
use crate::catalog::routing::ExportId;
use crate::catalog::{Catalog, EndpointWatch, PublishedExport, Workspace};
use crate::model::api::qualified_name;
use crate::model::path::{ExportName, Name, WILDCARD};
use crate::model::status::Status;
use crate::model::target::Target;
use crate::net::tls::client::Trust;

/// All that a request needs to know of the name in its path.
pub struct Scope<'a> {
    /// As written in the request. Empty if the upstream picks the workspace by the caller.
    pub name: &'a str,
    pub apis: Apis<'a>,
    /// Set at an export's address.
    pub export: Option<Box<ExportScope>>,
    /// Set at a shard's address, where every request goes to that shard.
    pub shard: Option<ShardScope<'a>>,
    pub(super) upstreams: &'a dyn Upstreams,
}

/// One virtual workspace on one shard.
pub struct ShardScope<'a> {
    pub shard: Arc<Shard>,
    trust: &'a Trust,
    /// The virtual workspace's path, as the request encodes it.
    service: String,
    /// The shard's name and the decoded path. So a shard that hangs uses up only its own limits.
    key: String,
}

impl<'a> ShardScope<'a> {
    pub(super) fn new(shard: Arc<Shard>, trust: &'a Trust, service: &str) -> Self {
        let key = [&shard.name, &*percent_decode_str(service).decode_utf8_lossy()].concat();
        Self { shard, trust, service: service.to_owned(), key }
    }

    pub(super) fn server(&self, cluster: &str) -> ApiServer<'a> {
        ApiServer { root: self.service.clone(), ..ApiServer::at(&self.shard.target, self.trust) }.in_cluster(cluster)
    }
}

pub struct ExportScope {
    /// Its workspace's path and cluster name. If they are unknown, both are the name in the request.
    pub workspace_path: Name,
    pub cluster: Name,
    pub name: Name,
    /// Unique among all exports and workspaces.
    key: String,
    /// The consumer that the path names, if the source knows it.
    consumer: Option<Arc<Workspace>>,
}

impl ExportScope {
    fn new(workspace_path: Name, cluster: Name, name: Name, consumer: Option<Arc<Workspace>>) -> Box<Self> {
        Box::new(Self { key: format!("{cluster}/{name}"), workspace_path, cluster, name, consumer })
    }

    pub(super) fn known(export: &PublishedExport, consumer: Option<Arc<Workspace>>) -> Box<Self> {
        Self::new(export.workspace_path.clone(), export.cluster.clone(), export.id.name.clone(), consumer)
    }

    pub(super) fn as_requested(export: &ExportName) -> Box<Self> {
        let workspace = Name::from(export.workspace.as_ref());
        Self::new(workspace.clone(), workspace, export.name.as_ref().into(), None)
    }
}

pub enum Apis<'a> {
    Known(Arc<Workspace>),
    /// An export's APIs, which are built only when they are asked for.
    OfExport(&'a Catalog, Arc<PublishedExport>),
    /// Read from the server with each caller's credentials, which is also the access check.
    ReadAsCaller(&'a ApiReader, ApiServer<'a>),
    /// The upstream serves the documents, so requests for them are proxied like any other.
    PassedOn,
    /// There is no such workspace.
    Missing,
}

/// Where a scope's requests go. It is asked only when a request needs to know.
pub(super) trait Upstreams: Sync {
    fn authorizers(&self, scope: &Scope) -> Vec<ApiServer<'_>>;
    fn destination(&self, scope: &Scope, resource: ResourceName) -> Result<Destination<'_>, Status>;

    fn export_object(&self, _: &ExportScope) -> Option<ApiServer<'_>> {
        None
    }

    /// Why the source may lack some workspaces or exports.
    fn outage(&self) -> Option<Arc<String>> {
        None
    }

    fn wildcard(&self, _: &Scope, _: ResourceName) -> Option<Wildcard<'_>> {
        None
    }

    fn direct_destination(&self, _: &Scope) -> Option<Destination<'_>> {
        None
    }
}

impl<'a> Scope<'a> {
    pub(super) fn new(name: &'a str, apis: Apis<'a>, upstreams: &'a dyn Upstreams) -> Self {
        Self { name, apis, export: None, shard: None, upstreams }
    }

    pub(super) fn at_export(self, export: Box<ExportScope>) -> Self {
        Self { export: Some(export), ..self }
    }

    pub fn workspace(&self) -> Option<&Arc<Workspace>> {
        match &self.apis {
            Apis::Known(workspace) => Some(workspace),
            _ => None,
        }
    }

    /// The cluster's name if it is known, else the name in the request.
    pub fn cluster(&self) -> &str {
        self.workspace().or(self.consumer()).map_or(self.name, |workspace| &workspace.cluster)
    }

    pub(super) fn consumer(&self) -> Option<&Arc<Workspace>> {
        self.export.as_ref()?.consumer.as_ref()
    }

    /// The owner whose limits its requests count against. A provider's requests do not count against its consumers.
    pub fn tenant(&self) -> &str {
        match (&self.shard, &self.export) {
            (Some(at_shard), _) => &at_shard.key,
            (None, Some(export)) => &export.key,
            (None, None) => self.cluster(),
        }
    }

    /// The answer to a caller who may not use it, which is also the answer if it does not exist.
    pub fn forbidden(&self) -> Status {
        if self.export.is_some() { Status::forbidden_export() } else { Status::forbidden_workspace() }
    }

    /// The answer to an authorized caller if the source does not know the name.
    pub fn missing(&self) -> Status {
        self.during_outage().unwrap_or_else(|| self.forbidden())
    }

    /// The answer for an unknown name while the source cannot read everything.
    pub(super) fn during_outage(&self) -> Option<Status> {
        let cause = self.upstreams.outage()?;
        Some(Status::unavailable(format!("specgate cannot tell where this request goes: {cause}")))
    }

    /// The key for anything that is cached about a caller in this scope. A workspace that is deleted and created again
    /// has a new cluster name, and so a new key.
    pub fn identity(&self) -> [&str; 2] {
        [self.name, self.tenant()]
    }

    /// The servers that decide who may use it. The first that answers `/api` for a caller counts.
    pub fn authorizers(&self) -> Vec<ApiServer<'a>> {
        match &self.shard {
            Some(at_shard) => vec![at_shard.server(self.name)],
            None => self.upstreams.authorizers(self),
        }
    }

    /// At an export's address, its APIExport's URL. If no authorizer answers, whoever may get that has access.
    pub fn export_object(&self) -> Option<ApiServer<'a>> {
        self.upstreams.export_object(self.export.as_ref()?)
    }

    /// Where a request for all of an export's consumers goes. For any other, ask for its destination.
    pub fn wildcard(&self, resource: ResourceName) -> Option<Wildcard<'a>> {
        if self.name == WILDCARD { self.upstreams.wildcard(self, resource) } else { None }
    }

    /// Where to send a request that specgate does not answer itself.
    pub fn destination(&self, resource: ResourceName) -> Result<Destination<'a>, Status> {
        self.upstreams.destination(self, resource)
    }

    /// At a shard's address, this replaces [`Self::wildcard`] and [`Self::destination`].
    pub fn shard_destination(&self) -> Option<Destination<'a>> {
        let ShardScope { shard, trust, .. } = self.shard.as_ref()?;
        Some(Destination::upstream(&shard.target, trust, Addressing::Unchanged))
    }

    /// Where to send a request for OpenAPI that the upstream has routed back to specgate.
    pub fn direct_destination(&self) -> Option<Destination<'a>> {
        self.upstreams.direct_destination(self).filter(|_| self.shard.is_none())
    }
}

/// A server, and the path below which it has a workspace's API.
pub struct ApiServer<'a> {
    pub target: Arc<Target>,
    pub trust: &'a Trust,
    pub root: String,
}

impl<'a> ApiServer<'a> {
    pub fn at(target: &Arc<Target>, trust: &'a Trust) -> Self {
        Self { target: target.clone(), trust, root: String::new() }
    }

    /// The same server, outside any workspace.
    pub fn top(&self) -> Self {
        Self::at(&self.target, self.trust)
    }

    pub fn in_cluster(self, name: &str) -> Self {
        Self { root: format!("{}/clusters/{name}", self.root), ..self }
    }

    pub(super) fn at_address_of(self, export: &ExportScope) -> Self {
        Self { root: format!("/services/apiexport/{}", export.key), ..self }
    }

    /// Every release of kcp has this version.
    pub(super) fn at_object_of(self, ExportScope { cluster, name, .. }: &ExportScope) -> Self {
        Self { root: format!("/clusters/{cluster}/apis/apis.kcp.io/v1alpha1/apiexports/{name}"), ..self }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ResourceName<'a> {
    pub group: &'a str,
    /// Empty if the path is not a resource's.
    pub plural: &'a str,
    pub subresource: &'a str,
}

impl ResourceName<'_> {
    /// kcp's endpoints have no `scale`.
    pub(super) fn is_served_by_endpoints(self) -> bool {
        self.subresource != "scale"
    }

    pub fn describe(self) -> String {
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

/// All the endpoints of an export, of which each has the objects of its own shard.
pub struct Wildcard<'a> {
    pub endpoints: Vec<Destination<'a>>,
    pub watch: EndpointWatch,
    pub endpoint_of: EndpointLookup,
}

/// Gives the endpoint that serves a consumer now, by the consumer's cluster name.
pub type EndpointLookup = Box<dyn Fn(&str) -> Option<Arc<Target>> + Send + Sync>;

/// How the workspace is named in the path that goes upstream.
#[derive(Clone, Copy)]
pub enum Addressing {
    Unchanged,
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
        let target = catalog.routing().endpoint(export, workspace.shard.as_deref());
        Ok(Self::endpoint(target.map_err(|cause| Status::unavailable(cause.to_string()))?, trust))
    }
}
