//! `topology.kcp.io`

use schemars::JsonSchema;

use super::common::{Condition, LabelSelector};
use crate::model::selector::Operator;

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
