//! APIBinding, of `apis.kcp.io`.

use schemars::JsonSchema;

use super::common::{Condition, ExportReference, NonEmpty, Set};
use super::exports::{ClaimSelector, ClaimV1, ClaimV2};

/// Brings the resources of an APIExport into this workspace.
#[derive(JsonSchema)]
pub struct Binding<Spec, Applied, Asked> {
    /// What to bind, and what the provider may reach in return.
    spec: Spec,
    /// What is bound.
    status: Option<BindingStatus<Applied, Asked>>,
}

pub type BindingV1 = Binding<SpecV1, Vec<ClaimV1>, ClaimV1>;
pub type BindingV2 = Binding<SpecV2, ClaimMap<ScopedClaim>, ClaimV2>;

#[derive(JsonSchema)]
pub struct SpecV1 {
    /// What to bind. It cannot be changed later.
    #[schemars(extend("oneOf" = [{"required": ["export"]}]))]
    reference: Reference,
    /// The answers to the export's claims.
    permission_claims: Option<Vec<Answer<ClaimV1>>>,
}

#[derive(JsonSchema)]
pub struct SpecV2 {
    /// What to bind. It cannot be changed later.
    reference: Reference,
    /// The answers to the export's claims.
    permission_claims: Option<ClaimMap<Answer<ScopedClaim>>>,
}

#[derive(JsonSchema)]
#[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["group", "resource", "identityHash"]))]
pub struct ClaimMap<Claim>(Vec<Claim>);

#[derive(JsonSchema)]
struct Reference {
    /// The export. Binding needs the verb `bind` on it.
    export: Option<ExportReference>,
}

/// A claim, and the objects that the consumer grants it for.
#[derive(JsonSchema)]
pub struct ScopedClaim {
    #[schemars(flatten)]
    claim: ClaimV2,
    /// The objects that the provider may reach.
    selector: ClaimSelector,
}

/// A claim, with the consumer's answer.
#[derive(JsonSchema)]
struct Answer<Claim> {
    #[schemars(flatten)]
    claim: Claim,
    /// Whether the consumer grants the claim.
    state: ClaimState,
}

#[derive(JsonSchema)]
enum ClaimState {
    Accepted,
    Rejected,
}

#[derive(JsonSchema)]
struct BindingStatus<Applied, Asked> {
    /// The logical cluster that the export was found in.
    api_export_cluster_name: Option<String>,
    /// The claims that are in force.
    applied_permission_claims: Option<Applied>,
    /// The resources that this workspace has through the binding. Entries are never removed.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["group", "resource"]))]
    bound_resources: Option<Vec<BoundResource>>,
    /// What controllers have observed.
    conditions: Option<Vec<Condition>>,
    /// The claims that the export makes.
    export_permission_claims: Option<Vec<Asked>>,
    /// `Bound` once all resources can be used.
    phase: Option<BindingPhase>,
}

#[derive(JsonSchema)]
enum BindingPhase {
    #[schemars(rename = "")]
    New,
    Binding,
    Bound,
}

#[derive(JsonSchema)]
struct BoundResource {
    /// The resource's API group.
    group: String,
    /// The resource, in the plural.
    resource: String,
    /// The APIResourceSchema in use.
    schema: BoundSchema,
    /// Every version that objects have been stored in.
    storage_versions: Option<Set>,
}

#[derive(JsonSchema)]
struct BoundSchema {
    /// The schema's name.
    name: NonEmpty,
    /// The schema's UID, which a later schema of the same name does not share.
    #[schemars(rename = "UID")]
    uid: NonEmpty,
    /// The identity of the export.
    identity_hash: NonEmpty,
}
