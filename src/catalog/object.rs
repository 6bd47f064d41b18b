//! The fields that the catalog keeps of each kind of object.

use std::sync::Arc;

use crate::model::api::{Api, Verbs};
use crate::model::path::Name;
use crate::model::selector::{Labels, Selector};
use crate::model::services::{Backend, Port};
use crate::model::target::Target;

/// Where objects come from, which decides how far they are trusted and whether their statuses count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SourceKind {
    /// Objects need no status, and specgate decides what kcp's controllers would.
    Manifests,
    /// Only what kcp has recorded in statuses counts.
    Kcp,
    /// A plain cluster, which is the workspace `root`.
    Cluster,
}

/// The order matters: entries are sorted and resolved in it. Kinds up to `Export` affect APIs, and kinds from `Export`
/// on affect routing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    LogicalCluster,
    Workspace,
    /// Any object that is annotated with both its cluster and its path. It links the two as a Workspace does.
    PathAnnotation,
    Folder,
    Binding,
    Crd,
    Schema,
    Export,
    Slice,
    Shard,
    Service,
    EndpointSlice,
    Endpoints,
}

impl Kind {
    /// The kinds that the catalog reads from manifests, with their API groups.
    pub const MANIFESTS: [(&str, Self); 11] = [
        ("apis.kcp.io", Self::Binding),
        ("apis.kcp.io", Self::Schema),
        ("apis.kcp.io", Self::Export),
        ("apis.kcp.io", Self::Slice),
        ("core.kcp.io", Self::LogicalCluster),
        ("core.kcp.io", Self::Shard),
        ("tenancy.kcp.io", Self::Workspace),
        ("apiextensions.k8s.io", Self::Crd),
        ("discovery.k8s.io", Self::EndpointSlice),
        ("", Self::Service),
        ("", Self::Endpoints),
    ];

    pub fn of(group: &str, name: &str) -> Option<Self> {
        Self::MANIFESTS.iter().find(|(own, kind)| *own == group && kind.name() == name).map(|(_, kind)| *kind)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::LogicalCluster => "LogicalCluster",
            Self::Workspace => "Workspace",
            Self::PathAnnotation => "the kcp.io/path annotation",
            Self::Folder => "the folder",
            Self::Binding => "APIBinding",
            Self::Crd => "CustomResourceDefinition",
            Self::Schema => "APIResourceSchema",
            Self::Export => "APIExport",
            Self::Slice => "APIExportEndpointSlice",
            Self::Shard => "Shard",
            Self::Service => "Service",
            Self::EndpointSlice => "EndpointSlice",
            Self::Endpoints => "Endpoints",
        }
    }

    pub fn affects_apis(self) -> bool {
        self <= Self::Export
    }

    pub fn affects_routing(self) -> bool {
        self >= Self::Export
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Object {
    /// `<namespace>/<name>` for the kinds that have namespaces.
    pub name: Name,
    pub body: ObjectData,
}

/// Large bodies are boxed, since there are millions of the small ones.
#[derive(Debug, PartialEq, Eq, Hash)]
pub enum ObjectData {
    /// Records only that the workspace exists.
    Presence,
    LogicalCluster {
        path: Option<Name>,
        shard: Option<Name>,
    },
    /// Gives a cluster name to the path that it is stored under.
    Link {
        cluster: Option<Name>,
        shard: Option<Name>,
    },
    Binding(Arc<Binding>),
    /// A binding that was listed at an export's endpoint.
    Consumer {
        endpoint: Arc<Target>,
        /// `None` if it cannot be read.
        binding: Option<Arc<Binding>>,
    },
    /// A live object that adds no API, with the reason.
    Excluded(Name),
    /// `schema_error` is why a live definition is published without its schema.
    Definition {
        api: Arc<Api>,
        schema_error: Option<Name>,
    },
    Export(Box<Export>),
    Slice(Box<Slice>),
    Shard(Arc<Shard>),
    Service(Box<[Port]>),
    Addresses(Box<Addresses>),
}

impl ObjectData {
    pub fn api(&self) -> Option<&Arc<Api>> {
        match self {
            Self::Definition { api, .. } => Some(api),
            _ => None,
        }
    }

    pub fn export(&self) -> Option<&Export> {
        match self {
            Self::Export(export) => Some(export),
            _ => None,
        }
    }

    /// The endpoint at which a consumer's binding was listed.
    pub fn endpoint(&self) -> Option<&Arc<Target>> {
        match self {
            Self::Consumer { endpoint, .. } => Some(endpoint),
            _ => None,
        }
    }

    /// Whether a consumer has, or is about to have, a `wanted` resource. That is true unless kcp refused its binding.
    pub fn may_bind(&self, wanted: impl Fn(&BoundResource) -> bool) -> bool {
        match self {
            Self::Consumer { binding: Some(it), .. } if it.refusal.is_some() => it.bound.iter().any(wanted),
            _ => true,
        }
    }

    /// Why a CRD or a binding does not add all of its APIs.
    pub fn exclusion_reason(&self) -> Option<&str> {
        match self {
            Self::Excluded(cause) => Some(cause),
            Self::Binding(binding) | Self::Consumer { binding: Some(binding), .. } => binding.refusal.as_deref(),
            Self::Definition { api, .. } if api.versions.is_empty() => Some("it serves no version"),
            _ => None,
        }
    }
}

/// Names an APIExport by its workspace's path or cluster name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ExportReference {
    pub workspace: Name,
    pub name: Name,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Binding {
    pub export: ExportReference,
    pub export_cluster: Option<Name>,
    pub bound: Vec<BoundResource>,
    /// Why kcp has not bound all of it, according to its conditions.
    pub refusal: Option<String>,
    pub terminating: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct BoundResource {
    pub group: String,
    pub plural: String,
    pub schema_name: String,
    pub schema_uid: String,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Export {
    /// The names of APIResourceSchemas in its workspace.
    pub schemas: Vec<String>,
    /// The schemas whose storage is a CachedResource.
    pub cached_schemas: Vec<String>,
    pub claims: Vec<Claim>,
    /// `status.identityHash`
    pub identity: Option<String>,
    /// `status.virtualWorkspaces`
    pub endpoints: Vec<Endpoint>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Claim {
    pub group: String,
    pub plural: String,
    /// The identity hash of the export that has the resource. A built-in resource has none.
    pub identity: Option<String>,
}

impl Export {
    /// The API of one of its schemas, as its consumers have it.
    pub fn as_served(&self, schema_name: &str, api: &Arc<Api>) -> Arc<Api> {
        if self.cached_schemas.iter().any(|cached| cached == schema_name) {
            return api.with(|api| api.verbs = Verbs::ReadOnly);
        }
        api.clone()
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Slice {
    pub export: ExportReference,
    pub endpoints: Vec<Endpoint>,
    pub partition: Option<String>,
    /// kcp has reconciled it at least once.
    pub has_conditions: bool,
    /// A condition that is not true. kcp does not maintain the endpoints of such a slice.
    pub failure: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint {
    pub url: Arc<Target>,
    /// The shards that it serves, if the slice has a selector for them.
    pub shards: Option<Selector>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Shard {
    pub base_url: Target,
    pub virtual_workspace_url: Target,
    pub labels: Labels,
}

/// An EndpointSlice or an Endpoints object.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Addresses {
    /// `<namespace>/<name>`
    pub service: String,
    pub backends: Vec<Backend>,
}
