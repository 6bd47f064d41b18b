mod certificates;
mod client;
mod cluster;
mod endpoints;
pub mod fixtures;
pub mod frames;
pub mod kcp;
mod process;
mod upstream;

use std::time::{Duration, Instant};

pub use certificates::{Authority, Identity, provider};
pub use client::{Answer, Client, Multiplexed, Stream};
pub use cluster::{Cluster, Health};
pub use endpoints::{ALL_WIDGETS, Endpoints};
pub use kcp::Kcp;
pub use process::{Folder, Specgate, specgate};
pub use serde_json::{Value, json};
pub use upstream::{Reply, Seen, Upstream, reply, streamed};

/// Generous, as a deadline only ends a test that has failed.
pub const DEADLINE: Duration = Duration::from_secs(30);

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < DEADLINE, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Fails if a reference of the document leads nowhere, or two definitions claim one kind.
pub fn assert_consistent(document: &Value) {
    let mut pending = vec![document];
    while let Some(value) = pending.pop() {
        if let Some(target) = value["$ref"].as_str() {
            assert!(document.pointer(&target[1..]).is_some(), "{target} leads nowhere");
        }
        pending.extend(value.as_object().into_iter().flat_map(|object| object.values()));
        pending.extend(value.as_array().into_iter().flatten());
    }
    let definitions = document.get("definitions").unwrap_or(&document["components"]["schemas"]).as_object().unwrap();
    let kinds =
        definitions.values().filter_map(|schema| schema["x-kubernetes-group-version-kind"].as_array()).flatten();
    let mut seen = std::collections::HashSet::new();
    for kind in kinds {
        assert!(seen.insert(kind.to_string()), "{kind} has two definitions");
    }
}
