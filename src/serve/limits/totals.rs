//! Derives the totals from the process's limits and the flags.

use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use foldhash::fast::RandomState;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use crate::model::status::Status;
use crate::util::budget::{Budget, Owner};

/// How long a request waits for a permit.
pub const QUEUE_TIMEOUT: Duration = Duration::from_secs(5);
/// What an idle connection takes.
pub const CONNECTION_BYTES: usize = 20 << 10;
/// What a request takes until its response starts, besides its headers and body.
pub const REQUEST_BYTES: usize = 8 << 10;
/// What an idle watch takes. A merged one takes this for each endpoint.
pub const STREAM_BYTES: usize = 8 << 10;
/// The buffer size if the process has no memory limit.
const DEFAULT_BUFFER_BYTES: usize = 512 << 20;
const MIN_BUFFER_BYTES: usize = 8 << 20;
/// One upstream request is allowed for each this much of the buffer size.
const BUFFER_BYTES_PER_REQUEST: usize = 64 << 10;
const MAX_OWN_REQUESTS_PER_WORKSPACE: usize = 128;
/// Much longer than a watch lasts. A 401 makes a caller unknown at once.
const KNOWN_CALLER_TTL: Duration = Duration::from_secs(12 * 3600);

/// What the process may use, and the flags that set a limit.
#[derive(Clone, Copy, Default)]
pub struct LimitsConfig {
    pub process_memory: Option<usize>,
    pub process_descriptors: usize,
    pub cores: usize,
    pub cache_size: usize,
    pub buffer_size: Option<usize>,
    pub max_connections: Option<usize>,
    pub max_watches_per_workspace: Option<usize>,
    pub max_requests_per_workspace: Option<usize>,
}

pub struct Limits {
    /// The bytes of connections, watches, request bodies, and responses that wait for a client.
    pub buffers: Arc<Budget>,
    /// Client and upstream connections.
    pub descriptors: Arc<Budget>,
    /// Requests at an upstream. A watch counts until its headers arrive.
    pub requests: Arc<Budget>,
    /// The part of `requests` that unknown callers get without an access check.
    pub unchecked_requests: Arc<Budget>,
    /// The requests that specgate makes itself as a caller: access checks, and reads on demand.
    pub own_requests: Arc<Budget>,
    /// Counts watches, logs and tunnels, so that idle ones leave a part of `buffers` for their events.
    pub streams: Arc<Budget>,
    /// The callers whom an upstream has accepted in a workspace.
    pub known_callers: Cache<Owner, (), RandomState>,
    /// How many connections over the limits are accepted, so that they get a 429 or a health check's answer.
    pub max_overflow_connections: usize,
    config: LimitsConfig,
}

impl Limits {
    pub fn new(config: LimitsConfig) -> Self {
        // The other half is for the catalog, builds and the allocator's slack.
        let derived = |memory: usize| memory.saturating_sub(config.cache_size) / 2;
        let bytes = config
            .buffer_size
            .unwrap_or(config.process_memory.map_or(DEFAULT_BUFFER_BYTES, derived))
            .max(MIN_BUFFER_BYTES);
        let files = config.process_descriptors;
        let max_overflow_connections = (files / 16).clamp(1, 256);
        // These are for listeners, runtimes, manifests and a source's own watches.
        let reserved_files =
            (files / 8).min(2048).max((96 + 4 * config.cores).min(files / 2)) + max_overflow_connections;
        let per_workspace = config.max_requests_per_workspace;
        let requests = (bytes / BUFFER_BYTES_PER_REQUEST).max(per_workspace.unwrap_or(0).saturating_mul(2));
        let per_workspace = per_workspace.unwrap_or(usize::MAX);
        let watches_per_workspace = config.max_watches_per_workspace.unwrap_or(usize::MAX);
        let known_callers = Cache::builder()
            .max_capacity(100_000)
            .eviction_policy(EvictionPolicy::lru())
            .time_to_live(KNOWN_CALLER_TTL);
        Self {
            buffers: Budget::new(bytes),
            descriptors: Budget::new(files.saturating_sub(reserved_files)),
            requests: Budget::with_workspace_limit(requests, per_workspace),
            unchecked_requests: Budget::with_workspace_limit(requests / 4, (per_workspace / 2).max(1)),
            own_requests: Budget::with_workspace_limit(requests / 2, MAX_OWN_REQUESTS_PER_WORKSPACE),
            streams: Budget::with_workspace_limit(bytes / 8 * 7 / STREAM_BYTES, watches_per_workspace),
            known_callers: known_callers.build_with_hasher(RandomState::default()),
            max_overflow_connections,
            config,
        }
    }

    pub fn max_connections(&self) -> usize {
        self.config.max_connections.unwrap_or(usize::MAX)
    }

    /// The totals, for the log.
    pub fn summary(&self) -> String {
        let [bytes, descriptors, requests, watches] =
            [&self.buffers, &self.descriptors, &self.requests, &self.streams].map(|budget| budget.usage().total);
        let bytes = ByteSize(bytes as u64);
        format!(
            "{bytes} of buffers (up to {watches} HTTP/2 watches), {descriptors} connections, {requests} upstream requests"
        )
    }

    /// A warning for each flag that allows more than the process can have.
    pub fn warnings(&self) -> Vec<String> {
        let config = self.config;
        let [bytes, descriptors, watches] =
            [&self.buffers, &self.descriptors, &self.streams].map(|it| it.usage().total);
        let (files, buffers) = ("the limit on open files", "the memory limit or --buffer-size");
        let flags = [
            ("max-connections", config.max_connections, descriptors, files),
            ("max-connections", config.max_connections, bytes / CONNECTION_BYTES, buffers),
            ("max-watches-per-workspace", config.max_watches_per_workspace, watches, buffers),
            ("max-requests-per-workspace", config.max_requests_per_workspace, bytes / REQUEST_BYTES, buffers),
        ];
        let mut warnings = Vec::new();
        for (flag, given, possible, remedy) in flags {
            if let Some(given) = given.filter(|given| *given > possible) {
                warnings.push(format!("--{flag} is {given}, but there is room for only {possible}: raise {remedy}"));
            }
        }
        if let Some(memory) = config.process_memory.filter(|memory| config.cache_size.saturating_add(bytes) > *memory) {
            let memory = ByteSize(memory as u64);
            warnings.push(format!("--cache-size and --buffer-size together exceed the memory limit of {memory}"));
        }
        warnings
    }
}

/// The 429 for a caller who is refused more of `resource`.
pub fn refusal(resource: &str) -> Status {
    Status::too_many_requests(format!("specgate has reached its limit of {resource}, of which you hold the most"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_follow_the_process_and_flags_beyond_them_get_a_warning() {
        let chart = LimitsConfig {
            process_memory: Some(1 << 30),
            process_descriptors: 1024,
            cache_size: 128 << 20,
            ..LimitsConfig::default()
        };
        let limits = Limits::new(chart);
        assert_eq!(
            limits.summary(),
            "448.0 MiB of buffers (up to 50176 HTTP/2 watches), 832 connections, 7168 upstream requests"
        );
        assert!(limits.warnings().is_empty());
        let warnings =
            Limits::new(LimitsConfig { max_connections: Some(900), buffer_size: Some(1 << 30), ..chart }).warnings();
        assert!(
            warnings.len() == 2 && warnings[0].contains("only 832") && warnings[1].contains("1.0 GiB"),
            "{warnings:?}"
        );
    }
}
