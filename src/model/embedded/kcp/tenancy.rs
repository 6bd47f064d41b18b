//! `tenancy.kcp.io`

use std::collections::BTreeMap;

use schemars::JsonSchema;

use super::common::{AtomicList, Condition, Gate, LabelSelector, NonEmpty, Phase, WorkspacePath};

/// A child of the workspace that holds this object, with APIs, objects and permissions of its own.
#[derive(JsonSchema)]
pub struct Workspace {
    /// What sort of workspace it is, and where.
    #[schemars(extend("default" = {}))]
    spec: WorkspaceSpec,
    /// How far the workspace has come.
    #[schemars(extend("default" = {}))]
    status: Option<WorkspaceStatus>,
}

#[derive(JsonSchema)]
struct WorkspaceSpec {
    /// Where clients reach the workspace. Set by kcp.
    #[schemars(rename = "URL")]
    url: Option<String>,
    /// The name of the logical cluster that stores the workspace. Set by kcp.
    cluster: Option<String>,
    /// Limits which shard may get the workspace.
    location: Option<Location>,
    /// Serves another API server at this path, in place of a logical cluster.
    mount: Option<Mount>,
    /// The WorkspaceType that sets the workspace up. It cannot be changed later.
    r#type: Option<TypeReference>,
}

#[derive(JsonSchema)]
struct Location {
    /// Selects shards by their labels.
    selector: Option<LabelSelector>,
}

#[derive(JsonSchema)]
struct Mount {
    /// The object whose `status.URL` is the mounted server.
    r#ref: MountReference,
}

#[derive(JsonSchema)]
struct MountReference {
    /// The object's group and version.
    api_version: String,
    /// The object's kind.
    kind: String,
    /// The object's name.
    name: String,
    /// The object's namespace, if it has one.
    namespace: Option<String>,
}

/// Names a WorkspaceType.
#[derive(JsonSchema)]
struct TypeReference {
    /// The type's name.
    #[schemars(pattern(r"^[a-z]([a-z0-9-]{0,61}[a-z0-9])?"))]
    name: String,
    /// The workspace that holds the type.
    path: Option<WorkspacePath>,
}

#[derive(JsonSchema)]
struct WorkspaceStatus {
    /// The stage of its life that the workspace is in.
    phase: Option<Phase>,
    /// What controllers have observed.
    conditions: Option<Vec<Condition>>,
    /// The initializers that have not finished.
    initializers: Option<Vec<Gate>>,
    /// The terminators that have not finished.
    terminators: Option<Vec<Gate>>,
}

/// A template for workspaces: what they start with, and where they may stand.
#[derive(JsonSchema)]
pub struct WorkspaceType {
    /// What workspaces of this type get.
    spec: Option<WorkspaceTypeSpec>,
    /// Where the type's controllers connect.
    status: Option<WorkspaceTypeStatus>,
}

#[derive(JsonSchema)]
struct WorkspaceTypeSpec {
    /// Labels put on each new Workspace of this type.
    additional_workspace_labels: Option<BTreeMap<String, String>>,
    /// Further ways for users to sign in to these workspaces.
    authentication_configurations: Option<Vec<AuthenticationReference>>,
    /// Whether the default bindings are made once, or kept in step with this type.
    #[schemars(rename = "defaultAPIBindingLifecycle")]
    default_api_binding_lifecycle: Option<BindingLifecycle>,
    /// The exports that each workspace of this type binds.
    #[schemars(rename = "defaultAPIBindings")]
    default_api_bindings: Option<Vec<DefaultBinding>>,
    /// The type of a child workspace that names none.
    #[schemars(extend("default" = {"name": "universal", "path": "root"}))]
    default_child_workspace_type: Option<TypeReference>,
    /// Other types whose set-up and placement rules apply too.
    extend: Option<Extension>,
    /// Whether a new workspace waits for this type's controller before it is ready.
    initializer: Option<bool>,
    /// What that controller may do in a workspace that it prepares.
    initializer_permissions: Option<Vec<PolicyRule>>,
    /// The types that children may have.
    limit_allowed_children: Option<TypeLimit>,
    /// The types that the parent may have.
    limit_allowed_parents: Option<TypeLimit>,
    /// Whether a deleted workspace waits for this type's controller before it goes.
    terminator: Option<bool>,
    /// What that controller may do in a workspace that it cleans up.
    terminator_permissions: Option<Vec<PolicyRule>>,
}

#[derive(JsonSchema)]
struct AuthenticationReference {
    /// A WorkspaceAuthenticationConfiguration beside this type.
    name: String,
}

#[derive(JsonSchema)]
enum BindingLifecycle {
    InitializeOnly,
    Maintain,
}

#[derive(JsonSchema)]
struct DefaultBinding {
    /// The APIExport's name.
    export: String,
    /// The export's workspace. Without it, this type's own.
    path: Option<WorkspacePath>,
}

#[derive(JsonSchema)]
struct Extension {
    /// The types that this one builds on.
    with: Option<Vec<TypeReference>>,
}

/// Allows some verbs on some resources or URLs, like a rule of an RBAC role.
#[derive(JsonSchema)]
struct PolicyRule {
    /// The verbs allowed; `*` for all.
    verbs: AtomicList<String>,
    /// The groups of the resources; empty text for the core group.
    api_groups: Option<AtomicList<String>>,
    /// The resources, in the plural.
    resources: Option<AtomicList<String>>,
    /// Narrows the rule to objects with these names.
    resource_names: Option<AtomicList<String>>,
    /// Paths that are no resources, such as `/healthz`.
    #[schemars(rename = "nonResourceURLs")]
    non_resource_urls: Option<AtomicList<String>>,
}

#[derive(JsonSchema)]
#[schemars(extend("oneOf" = [{"required": ["none"]}, {"required": ["types"]}]))]
struct TypeLimit {
    /// Allows no type at all.
    none: Option<bool>,
    /// Allows these types, and those that extend them.
    #[schemars(length(min = 1))]
    types: Option<Vec<TypeReference>>,
}

#[derive(JsonSchema)]
struct WorkspaceTypeStatus {
    /// What controllers have observed.
    conditions: Option<Vec<Condition>>,
    /// Where a controller finds the workspaces that wait for it, on each shard.
    virtual_workspaces: Option<Vec<VirtualWorkspace>>,
}

#[derive(JsonSchema)]
struct VirtualWorkspace {
    /// Which workspaces are found there.
    r#type: Option<Stage>,
    /// The address to connect to.
    url: NonEmpty,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "lowercase")]
enum Stage {
    Initializing,
    Terminating,
}
