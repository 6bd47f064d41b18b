//! Types that several of kcp's APIs use.

use std::collections::BTreeMap;

use schemars::JsonSchema;

/// A workspace path, such as `root:org:team`, or the name of a logical cluster.
#[derive(JsonSchema)]
pub struct WorkspacePath(
    #[schemars(pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(:[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"))] String,
);

/// The name of a controller that holds up the start or the end of a workspace.
#[derive(JsonSchema)]
pub struct Gate(
    #[schemars(pattern(
        r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(:[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(:[a-z0-9][a-z0-9]([-a-z0-9]*[a-z0-9])?))|(system:.+)$"
    ))]
    String,
);

#[derive(JsonSchema)]
pub struct NonEmpty(#[schemars(length(min = 1))] String);

#[derive(JsonSchema)]
#[schemars(extend("x-kubernetes-list-type" = "atomic"))]
pub struct AtomicList<T>(Vec<T>);

#[derive(JsonSchema)]
#[schemars(extend("x-kubernetes-list-type" = "set"))]
pub struct Set(Vec<String>);

/// Has no fields: it counts by being there.
#[derive(JsonSchema)]
pub struct Marker {}

#[derive(JsonSchema)]
#[schemars(extend("default" = "Scheduling"))]
pub enum Phase {
    Scheduling,
    Initializing,
    Ready,
    Unavailable,
    Inactive,
    Terminating,
    Deleting,
}

/// One thing that a controller has observed about the object.
#[derive(JsonSchema)]
pub struct Condition {
    /// What was observed, in CamelCase.
    r#type: String,
    /// `True`, `False` or `Unknown`.
    status: String,
    /// When the status last changed.
    #[schemars(extend("format" = "date-time"))]
    last_transition_time: String,
    /// How much a `False` status matters: `Error`, `Warning` or `Info`.
    severity: Option<String>,
    /// Why the status changed, as one CamelCase word.
    reason: Option<String>,
    /// Why the status changed, for people.
    message: Option<String>,
}

/// Selects the objects that meet all of its terms.
#[derive(JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct LabelSelector<Operator = String, Value = String> {
    /// Labels that must be there with these values.
    match_labels: Option<BTreeMap<String, String>>,
    /// Further tests on labels.
    match_expressions: Option<AtomicList<LabelRequirement<Operator, Value>>>,
}

/// A test on one label.
#[derive(JsonSchema)]
struct LabelRequirement<Operator, Value> {
    /// The label to test.
    key: String,
    /// `In`, `NotIn`, `Exists` or `DoesNotExist`.
    operator: Operator,
    /// The values for `In` and `NotIn`.
    values: Option<AtomicList<Value>>,
}

/// Names an APIExport.
#[derive(JsonSchema)]
pub struct ExportReference {
    /// The export's name.
    name: String,
    /// The export's workspace. Without it, this object's own.
    path: Option<WorkspacePath>,
}

#[derive(JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct SecretReference {
    /// The Secret's name.
    name: Option<String>,
    /// The Secret's namespace.
    namespace: Option<String>,
}
