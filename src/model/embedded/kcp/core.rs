//! Logical clusters and shards (`core.kcp.io`), and partitions of shards (`topology.kcp.io`).

use std::collections::BTreeMap;

use schemars::JsonSchema;

use super::common::{Condition, Gate, LabelSelector, NonEmpty, Phase};
use crate::model::selector::Operator;

/// The storage behind a workspace. Each logical cluster holds one such object, named `cluster`.
#[derive(JsonSchema)]
pub struct LogicalCluster {
    /// How the cluster was set up.
    #[schemars(extend("default" = {}))]
    spec: Option<LogicalClusterSpec>,
    /// How far the cluster has come.
    #[schemars(extend("default" = {}))]
    status: Option<LogicalClusterStatus>,
}

#[derive(JsonSchema)]
struct LogicalClusterSpec {
    /// The user who asked for the cluster.
    created_by: Option<User>,
    /// Whether this object may be deleted itself, rather than through its owner.
    #[schemars(extend("default" = false))]
    directly_deletable: Option<bool>,
    /// The controllers that must prepare the cluster before it is ready.
    initializers: Option<Vec<Gate>>,
    /// The object, usually a Workspace, whose deletion waits for this cluster.
    owner: Option<Owner>,
    /// The controllers that must clean up before the cluster goes.
    terminators: Option<Vec<Gate>>,
}

#[derive(JsonSchema)]
struct User {
    /// The user's name.
    username: Option<String>,
    /// The user's unique ID.
    uid: Option<String>,
    /// The groups that the user was in.
    groups: Option<Vec<String>>,
    /// Whatever else the authenticator knew.
    extra: Option<BTreeMap<String, Vec<String>>>,
}

#[derive(JsonSchema)]
struct Owner {
    /// The owner's group and version.
    #[schemars(pattern(r"^([^/]+/)?[^/]+$"))]
    api_version: String,
    /// The owner's resource, in the plural.
    resource: NonEmpty,
    /// The logical cluster that holds the owner.
    cluster: NonEmpty,
    /// The owner's namespace, if it has one.
    namespace: Option<String>,
    /// The owner's name.
    name: NonEmpty,
    /// The owner's UID.
    uid: String,
}

#[derive(JsonSchema)]
struct LogicalClusterStatus {
    /// Where clients reach the cluster.
    #[schemars(rename = "URL")]
    url: Option<String>,
    /// The stage of its life that the cluster is in.
    phase: Option<Phase>,
    /// What controllers have observed.
    conditions: Option<Vec<Condition>>,
    /// The initializers that have not finished.
    initializers: Option<Vec<Gate>>,
    /// The terminators that have not finished.
    terminators: Option<Vec<Gate>>,
}

/// One kcp server with its own storage, which holds some of the logical clusters.
#[derive(JsonSchema)]
pub struct Shard {
    /// Where the shard is.
    spec: Option<ShardSpec>,
    /// How the shard is doing.
    status: Option<ShardStatus>,
}

#[derive(JsonSchema)]
#[schemars(extend("format" = "uri"))]
struct Url(NonEmpty);

#[derive(JsonSchema)]
struct ShardSpec {
    /// Where other shards and the front-proxy reach the shard.
    #[schemars(rename = "baseURL")]
    base_url: Url,
    /// The address that users are given, usually the front-proxy's. Defaults to `baseURL`.
    #[schemars(rename = "externalURL")]
    external_url: Option<Url>,
    /// Where the shard's virtual workspaces are served. Defaults to `baseURL`.
    #[schemars(rename = "virtualWorkspaceURL")]
    virtual_workspace_url: Option<Url>,
}

#[derive(JsonSchema)]
struct ShardStatus {
    /// How much the shard can hold, by resource.
    capacity: Option<BTreeMap<String, Quantity>>,
    /// What controllers have observed.
    conditions: Option<Vec<Condition>>,
}

const NUMBER: &str = r"(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))";

#[derive(JsonSchema)]
#[schemars(extend("x-kubernetes-int-or-string" = true))]
#[schemars(extend("pattern" = format!("^{NUMBER}(([KMGTPE]i)|[numkMGTPE]|([eE]{NUMBER}))?$")))]
struct Quantity(serde_json::Value);

/// A group of shards, for a controller that should work only on those.
#[derive(JsonSchema)]
pub struct Partition {
    /// Which shards belong to it.
    spec: PartitionSpec,
}

#[derive(JsonSchema)]
struct PartitionSpec {
    /// Selects shards by their labels. Without it, all belong.
    selector: Option<LabelSelector>,
}

/// Has kcp make one Partition for each combination of some shard labels.
#[derive(JsonSchema)]
pub struct PartitionSet {
    /// How to divide the shards.
    spec: PartitionSetSpec,
    /// What came of it.
    status: Option<PartitionSetStatus>,
}

#[derive(JsonSchema)]
struct PartitionSetSpec {
    /// The labels whose values tell partitions apart, such as `region`.
    dimensions: Option<Vec<String>>,
    /// The shards to divide. Without it, all.
    shard_selector: Option<LabelSelector<Operator, LabelValue>>,
}

#[derive(JsonSchema)]
struct LabelValue(#[schemars(pattern(r"^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$"))] String);

#[derive(JsonSchema)]
struct PartitionSetStatus {
    /// What controllers have observed.
    conditions: Option<Vec<Condition>>,
    /// How many partitions there are.
    #[schemars(extend("format" = null))]
    count: Option<i64>,
}
