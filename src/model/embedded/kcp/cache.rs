//! `cache.kcp.io`

use schemars::JsonSchema;

use super::common::{Condition, ExportReference, LabelSelector, NonEmpty, SecretReference, WorkspacePath};
use super::exports::EndpointSliceStatus;

/// Copies one resource's objects from this workspace to every shard, where an APIExport can offer them read-only.
#[derive(JsonSchema)]
pub struct CachedResource {
    /// What to copy.
    spec: CachedResourceSpec,
    /// How far the copying has come.
    status: Option<CachedResourceStatus>,
}

#[derive(JsonSchema)]
struct CachedResourceSpec {
    /// The resource's API group. Empty for the core group.
    #[schemars(pattern(r"^(|[a-z0-9]([-a-z0-9]*[a-z0-9](\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?)$"))]
    group: Option<String>,
    /// The resource's API version.
    version: Option<String>,
    /// The resource's plural.
    #[schemars(pattern(r"^[a-z][-a-z0-9]*[a-z0-9]$"))]
    resource: String,
    /// Tells this copy from others of the same resource. Without it, kcp makes one.
    identity: Option<Identity>,
    /// The objects to copy. Without it, all.
    label_selector: Option<LabelSelector>,
}

#[derive(JsonSchema)]
struct Identity {
    /// The Secret that holds the identity's key.
    secret_ref: Option<SecretReference>,
}

#[derive(JsonSchema)]
struct CachedResourceStatus {
    /// What controllers have observed.
    conditions: Option<Vec<Condition>>,
    /// The hash of the identity, by which an APIExport refers to the copy.
    identity_hash: Option<String>,
    /// Where it is in its life.
    phase: Option<Phase>,
    /// How many objects there are, here and in the copy.
    resource_counts: Option<Counts>,
}

#[derive(JsonSchema)]
#[schemars(extend("default" = "Initializing"))]
enum Phase {
    Scheduling,
    Initializing,
    Ready,
    Deleting,
    Deleted,
}

#[derive(JsonSchema)]
struct Counts {
    /// In the copy.
    #[schemars(extend("format" = null))]
    cache: i64,
    /// In this workspace.
    #[schemars(extend("format" = null))]
    local: i64,
}

/// Lists where the objects of a CachedResource are served: one URL for each shard.
#[derive(JsonSchema)]
pub struct EndpointSlice {
    /// Whose endpoints to list.
    spec: Option<EndpointSliceSpec>,
    /// The endpoints.
    status: Option<EndpointSliceStatus>,
}

#[derive(JsonSchema)]
struct EndpointSliceSpec {
    /// The CachedResource. It cannot be changed later.
    cached_resource: CachedResourceReference,
    /// The export that offers it. It cannot be changed later.
    export: ExportReference,
    /// A Partition in this workspace, to list only its shards.
    partition: Option<String>,
}

/// Lists where the objects of a ClusterCachedResource are served.
#[derive(JsonSchema)]
pub struct ClusterEndpointSlice {
    /// Whose endpoints to list.
    spec: Option<ClusterEndpointSliceSpec>,
    /// The endpoints.
    status: Option<EndpointSliceStatus<SelectingEndpoint>>,
}

#[derive(JsonSchema)]
struct ClusterEndpointSliceSpec {
    /// The ClusterCachedResource. It cannot be changed later.
    cluster_cached_resource: CachedResourceReference,
    /// The export that offers it. It cannot be changed later.
    export: ExportReference,
    /// A Partition in this workspace, to list only its shards.
    partition: Option<String>,
}

#[derive(JsonSchema)]
struct SelectingEndpoint {
    /// The address, to which a client appends `/clusters/<name>` or `/clusters/*`.
    url: NonEmpty,
    /// The shards that it serves. Without it, the one whose URL it begins with.
    shards: Option<ShardSelection>,
}

/// Has one of its two fields.
#[derive(JsonSchema)]
struct ShardSelection {
    /// Every shard.
    match_all: Option<bool>,
    /// The shards with these labels.
    selector: Option<LabelSelector>,
}

#[derive(JsonSchema)]
struct CachedResourceReference {
    /// The CachedResource's name.
    name: String,
    /// Its workspace. Without it, this object's own.
    path: Option<WorkspacePath>,
}
