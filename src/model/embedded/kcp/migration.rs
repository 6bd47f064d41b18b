//! `migration.kcp.io`

use schemars::JsonSchema;

use super::common::{Condition, NonEmpty};

/// Moves one workspace's objects to another shard.
#[derive(JsonSchema)]
pub struct Migration {
    /// What to move, and where to.
    spec: Option<MigrationSpec>,
    /// How far the move has come.
    status: Option<MigrationStatus>,
}

#[derive(JsonSchema)]
struct MigrationSpec {
    /// The workspace's cluster name.
    logical_cluster: NonEmpty,
    /// The name of the Shard to move it to.
    destination_shard: NonEmpty,
}

#[derive(JsonSchema)]
struct MigrationStatus {
    /// What controllers have observed.
    conditions: Option<Vec<Condition>>,
    /// Where the copying goes on after an interruption.
    dump_continue: Option<String>,
    /// How many of etcd's keys have been copied.
    entries_copied: Option<i64>,
    /// The name of the Shard that it was on.
    origin_shard: Option<String>,
    /// The step that is under way.
    phase: Option<Phase>,
}

#[derive(JsonSchema)]
#[schemars(extend("default" = "Preparing"))]
enum Phase {
    Preparing,
    Migrating,
    OriginCleanup,
    DestinationFinalize,
    Completed,
    Failed,
}
