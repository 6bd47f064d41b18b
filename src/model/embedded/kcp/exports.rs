//! APIExport, its permission claims and its endpoint slices, of `apis.kcp.io`.

use schemars::JsonSchema;

use super::common::{Condition, ExportReference, LabelSelector, Marker, NonEmpty, SecretReference, Set};

/// Offers APIs to other workspaces, which take them up with an APIBinding.
#[derive(JsonSchema)]
pub struct Export<Spec> {
    /// What is offered, and on what terms.
    spec: Option<Spec>,
    /// The export's identity and state.
    status: Option<ExportStatus>,
}

pub type ExportV1 = Export<SpecV1>;
pub type ExportV2 = Export<SpecV2>;

#[derive(JsonSchema)]
pub struct SpecV1 {
    #[schemars(flatten)]
    terms: Terms<ClaimV1>,
    /// The APIResourceSchemas, in this workspace, that consumers get.
    latest_resource_schemas: Option<Set>,
}

#[derive(JsonSchema)]
pub struct SpecV2 {
    #[schemars(flatten)]
    terms: Terms<ClaimV2>,
    /// The resources that consumers get.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name", "group"]))]
    resources: Option<Vec<ExportedResource>>,
}

#[derive(JsonSchema)]
struct Terms<Claim> {
    /// The secret that tells this export's objects from those of another with the same names.
    identity: Option<Identity>,
    /// Caps what consumers may do with the exported resources.
    maximal_permission_policy: Option<PermissionPolicy>,
    /// Other resources of a consumer that the provider asks to reach.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["group", "resource"]))]
    permission_claims: Option<Vec<Claim>>,
}

#[derive(JsonSchema)]
struct Identity {
    /// The Secret that holds the identity under `key`. kcp makes one if this is unset.
    secret_ref: Option<SecretReference>,
}

#[derive(JsonSchema)]
#[schemars(extend("oneOf" = [{"required": ["local"]}]))]
struct PermissionPolicy {
    /// Takes the cap from RBAC in the export's workspace, for subjects prefixed `apis.kcp.io:binding:`.
    local: Option<Marker>,
}

#[derive(JsonSchema)]
struct ExportedResource {
    /// The resource, in the plural.
    name: String,
    /// The resource's API group.
    group: String,
    /// The APIResourceSchema, in this workspace, that defines it.
    schema: String,
    /// Where its objects are kept.
    #[schemars(extend("default" = {"crd": {}}))]
    storage: Option<Storage>,
}

#[derive(JsonSchema)]
#[schemars(extend("oneOf" = [{"required": ["crd"]}, {"required": ["virtual"]}]))]
struct Storage {
    /// In each consumer's workspace, like those of a CRD.
    crd: Option<Marker>,
    /// Behind a virtual workspace.
    r#virtual: Option<VirtualStorage>,
}

#[derive(JsonSchema)]
struct VirtualStorage {
    /// The identity of the virtual resource.
    identity_hash: String,
    /// The object whose `status.endpoints` serve the resource.
    reference: StorageReference,
}

#[derive(JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
struct StorageReference {
    /// The object's API group.
    api_group: Option<String>,
    /// The object's kind.
    kind: String,
    /// The object's name.
    name: String,
}

#[derive(JsonSchema)]
struct ExportStatus {
    /// What controllers have observed.
    conditions: Option<Vec<Condition>>,
    /// The hash of the identity, by which claims and wildcard requests name this export.
    identity_hash: Option<String>,
    /// The export's endpoints on kcp 0.27. Later releases list them in an APIExportEndpointSlice.
    virtual_workspaces: Option<Vec<Endpoint>>,
}

#[derive(JsonSchema)]
struct ClaimedResource {
    /// The resource's API group; empty for the core group.
    #[schemars(pattern(r"^(|[a-z0-9]([-a-z0-9]*[a-z0-9](\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?)$"), extend("default" = ""))]
    group: Option<String>,
    /// The resource, in the plural.
    #[schemars(pattern(r"^[a-z][-a-z0-9]*[a-z0-9]$"))]
    resource: String,
}

/// A provider's request to reach a resource that it does not export.
#[derive(JsonSchema)]
pub struct ClaimV1 {
    #[schemars(flatten)]
    resource: ClaimedResource,
    /// The identity of the export that provides the resource; empty for a built-in one.
    identity_hash: Option<String>,
    /// Claims all objects of the resource.
    all: Option<bool>,
    /// Claims only these objects.
    resource_selector: Option<Vec<ObjectSelector>>,
}

#[derive(JsonSchema)]
struct ObjectSelector {
    /// The object's name. Without it, any.
    #[schemars(length(min = 1, max = 253), pattern(r"^([a-z0-9][-a-z0-9_.]*)?[a-z0-9]$"))]
    name: Option<String>,
    /// The object's namespace. Without it, any.
    namespace: Option<NonEmpty>,
}

/// A provider's request to reach a resource that it does not export.
#[derive(JsonSchema)]
pub struct ClaimV2 {
    #[schemars(flatten)]
    resource: ClaimedResource,
    /// The identity of the export that provides the resource; empty for a built-in one.
    #[schemars(extend("default" = ""))]
    identity_hash: Option<String>,
    /// What the provider may do; `*` for everything.
    #[schemars(extend("minItems" = 1))]
    verbs: Set,
    /// The objects claimed where a WorkspaceType makes the binding.
    default_selector: Option<ClaimSelector>,
}

#[derive(JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct ClaimSelector {
    #[schemars(flatten)]
    labels: LabelSelector,
    /// Selects every object, whatever its labels.
    match_all: Option<bool>,
}

/// Lists where an APIExport's consumers are reached: one URL for each shard that has any.
#[derive(JsonSchema)]
pub struct EndpointSlice {
    /// Whose endpoints to list.
    spec: Option<EndpointSliceSpec>,
    /// The endpoints.
    status: Option<EndpointSliceStatus>,
}

#[derive(JsonSchema)]
struct EndpointSliceSpec {
    /// The export. It cannot be changed later.
    export: ExportReference,
    /// A Partition in this workspace, to list only its shards.
    partition: Option<String>,
}

#[derive(JsonSchema)]
pub struct EndpointSliceStatus<Entry = Endpoint> {
    /// What controllers have observed.
    conditions: Option<Vec<Condition>>,
    /// One entry for each shard. Empty until the export has a consumer.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["url"]))]
    endpoints: Option<Vec<Entry>>,
    /// The partition's selector, as text.
    shard_selector: Option<String>,
}

#[derive(JsonSchema)]
pub struct Endpoint {
    /// The address, to which a client appends `/clusters/<name>` or `/clusters/*`.
    url: NonEmpty,
}
