//! `/metrics`

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use axum::extract::State;
use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;
use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use rustix::process::{Resource, getrlimit};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::documents::CacheStats;
use crate::model::status::Status;
use crate::serve::handler::Shared;
use crate::sources::shards::ShardSet;
use crate::util::metrics::{Label, Metrics, label_value};

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Builds a registry for each scrape, because many values are read from their owners only then.
pub async fn metrics(State(shared): State<Arc<Shared>>) -> Result<impl IntoResponse, Status> {
    let mut all = Registry::default();
    register_process(&mut all);
    let registry = all.sub_registry_with_prefix("specgate");
    let build = [("version", env!("CARGO_PKG_VERSION")), ("revision", env!("SPECGATE_SOURCE_DIGEST"))];
    let build_info = Family::<_, Gauge>::default();
    build_info.get_or_create(&build).set(1);
    registry.register("build_info", "Always 1. The revision is a digest of the source", build_info);
    register_requests(registry, shared.metrics.clone());
    register_caches(registry, &shared);
    register_limits(registry, &shared);
    register_source(registry, &shared);
    if let Some(shards) = shared.shards.get() {
        register_shards(registry, &shards.current(), &shared.metrics);
    }
    let mut rendered = String::new();
    text::encode(&mut rendered, &all).map_err(|error| Status::internal(error.to_string()))?;
    Ok(([(CONTENT_TYPE, OPENMETRICS)], rendered))
}

fn register_requests(registry: &mut Registry, metrics: Metrics) {
    registry.register("requests", "Requests answered, by route and status code", metrics.requests);
    registry.register("request_duration_seconds", "Time to response headers, by route", metrics.request_durations.0);
    registry.register("upstream_duration_seconds", "Time spent waiting for upstreams", metrics.upstream_durations.0);
    registry.register("upstream_errors", "Failed upstream requests, by cause", metrics.upstream_errors);
    registry.register("merged_responses_broken", "Merged responses reset, by failed endpoint", metrics.broken_merges);
    registry.register("upstream_repeats", "Retries after a GOAWAY or a refused stream", metrics.upstream_retries);
    registry.register("open_watches", "Watches, logs and tunnels that are open", metrics.open_watches);
    registry.register("open_connections", "Client connections that are open", metrics.open_connections);
}

fn register_caches(registry: &mut Registry, shared: &Shared) {
    let caches = shared.documents.stats();
    let mut counter = |name: &str, help: &str, read: fn(&CacheStats) -> f64| {
        let family = Family::<Label, Counter<f64, AtomicU64>>::default();
        for (cache, stats) in &caches {
            family.get_or_create(&[("cache", *cache)]).inc_by(read(stats));
        }
        registry.register(name, help, family);
    };
    counter("cache_hits", "Lookups that found their entry", |stats| stats.hits as f64);
    counter("cache_builds", "Entries that had to be built", |stats| stats.builds as f64);
    counter("cache_build_seconds", "Time spent building entries", |stats| stats.build_time.as_secs_f64());
    counter("cache_evictions", "Entries that were evicted", |stats| stats.evictions as f64);
    let bytes = Family::<Label, Gauge<f64, AtomicU64>>::default();
    for (cache, stats) in &caches {
        bytes.get_or_create(&[("cache", *cache)]).set(stats.bytes as f64);
    }
    registry.register("cache_bytes", "The size of the entries", bytes);
}

fn register_limits(registry: &mut Registry, shared: &Shared) {
    let [used, total] = [(); 2].map(|()| Family::<Label, Gauge<f64, AtomicU64>>::default());
    let evictions = Family::<Label, Counter>::default();
    let limits = &shared.limits;
    for (resource, usage) in [
        ("buffered_bytes", limits.buffers.usage()),
        ("watches", limits.streams.usage()),
        ("file_descriptors", limits.descriptors.usage()),
        ("upstream_requests", limits.requests.usage()),
        ("builds", shared.build_pool.usage()),
    ] {
        let label = [("resource", resource)];
        used.get_or_create(&label).set(usage.used as f64);
        total.get_or_create(&label).set(usage.total as f64);
        evictions.get_or_create(&label).inc_by(usage.evictions);
    }
    registry.register("limit_used", "How much of a shared resource is in use", used);
    registry.register("limit_max", "How much of a shared resource there is", total);
    registry.register("limit_evictions", "Requests and connections that were ended to make room", evictions);
}

fn register_source(registry: &mut Registry, shared: &Shared) {
    let staleness = Family::<Label<String>, Gauge<f64, AtomicU64>>::default();
    for feed in shared.health.feeds() {
        staleness.get_or_create(&[("feed", label_value(&feed.name))]).set(feed.stale_for.as_secs_f64());
    }
    registry.register("source_staleness_seconds", "How long a feed has been failing; 0 while it is current", staleness);
    registry.register("workspaces", "Workspaces in the catalog", ConstGauge::new(shared.workspace_count() as f64));
    registry.register("ready", "1 while /readyz passes", ConstGauge::new(f64::from(shared.readiness().is_ok())));
}

fn register_shards(registry: &mut Registry, shards: &ShardSet, metrics: &Metrics) {
    let up = Family::<Label<String>, Gauge>::default();
    let requests = Family::<[(&str, String); 2], Counter>::default();
    for shard in shards.iter() {
        let name = ("shard", label_value(&shard.name));
        up.get_or_create(&[("shard", label_value(&shard.name))]).set(shard.health.error().is_none().into());
        for (code, count) in shard.requests.lock().iter() {
            requests.get_or_create(&[name.clone(), ("code", code.to_string())]).inc_by(*count);
        }
    }
    registry.register("shard_up", "1 while a shard answers its health probe", up);
    registry.register("shard_requests", "Requests at a shard's address, by status code", requests);
    let left = metrics.urls_not_rewritten.clone();
    registry.register("urls_not_rewritten", "Published URLs that were left as they are, by cause", left);
}

/// Uses the standard names of Prometheus client libraries.
fn register_process(registry: &mut Registry) -> Option<()> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    let wanted = ProcessRefreshKind::nothing().with_memory().with_cpu().with_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    let process = system.process(pid)?;
    // The tasks do not include the main thread.
    let threads = process.tasks().map(|tasks| tasks.len() as u64 + 1);
    for (name, help, value) in [
        ("process_resident_memory_bytes", "Resident memory", Some(process.memory())),
        ("process_virtual_memory_bytes", "Virtual memory", Some(process.virtual_memory())),
        ("process_open_fds", "Open file descriptors", process.open_files().map(|count| count as u64)),
        ("process_max_fds", "The limit on open file descriptors", getrlimit(Resource::Nofile).current),
        ("process_threads", "Threads", threads),
        ("process_start_time_seconds", "When the process started, since 1970", Some(process.start_time())),
    ] {
        if let Some(value) = value {
            registry.register(name, help, ConstGauge::new(value as f64));
        }
    }
    let seconds = process.accumulated_cpu_time() as f64 / 1000.0;
    registry.register("process_cpu_seconds", "User and system time", ConstCounter::new(seconds));
    Some(())
}
