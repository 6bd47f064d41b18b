//! `/metrics`

use std::fmt;
use std::sync::Arc;

use axum::extract::State;
use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge;
use prometheus_client::registry::Registry;

use crate::documents::CacheStats;
use crate::model::status::Status;
use crate::serve::handler::Shared;
use crate::util::metrics::label_value;

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn metrics(State(shared): State<Arc<Shared>>) -> Result<impl IntoResponse, Status> {
    let metrics = shared.metrics.clone();
    let mut all = Registry::default();
    for polled in process_metrics() {
        all.register_collector(Box::new(polled));
    }
    let registry = all.sub_registry_with_prefix("specgate");
    let build = [("version", env!("CARGO_PKG_VERSION")), ("revision", env!("SPECGATE_SOURCE_DIGEST"))];
    let build_info = Family::<_, gauge::Gauge>::default();
    build_info.get_or_create(&build).set(1);
    registry.register("build_info", "Always 1. The revision is a digest of the source", build_info);
    registry.register("requests", "Requests answered, by route and status code", metrics.requests);
    registry.register(
        "request_duration_seconds",
        "Time from a request's headers to its response's, by route",
        metrics.request_durations.0,
    );
    registry.register(
        "upstream_duration_seconds",
        "The part of that time in which a request waited for an upstream, if it did",
        metrics.upstream_durations.0,
    );
    registry.register("upstream_errors", "Requests that an upstream failed, by cause", metrics.upstream_errors);
    registry.register(
        "merged_responses_broken",
        "Merged lists and watches that were reset after their headers, by the endpoint that failed",
        metrics.broken_merges,
    );
    registry.register(
        "upstream_repeats",
        "Requests sent again because an upstream turned them away",
        metrics.upstream_repeats.clone(),
    );
    registry.register("open_watches", "Watches, logs and tunnels that are open", metrics.open_watches);
    registry.register("open_connections", "Client connections that are open", metrics.open_connections);
    for polled in cache_metrics(&shared).into_iter().chain(source_metrics(&shared)) {
        registry.register_collector(Box::new(polled));
    }
    let mut rendered = String::new();
    text::encode(&mut rendered, &all).map_err(|error| Status::internal(error.to_string()))?;
    Ok(([(CONTENT_TYPE, OPENMETRICS)], rendered))
}

/// A metric whose values are read when they are asked for.
#[derive(Debug)]
struct PolledMetric {
    name: &'static str,
    help: &'static str,
    kind: MetricType,
    samples: Vec<Sample>,
}

#[derive(Debug)]
struct Sample {
    label: Option<(&'static str, String)>,
    value: f64,
}

fn cache_metrics(shared: &Shared) -> [PolledMetric; 5] {
    let caches = shared.documents.stats();
    let per_cache = |name, help, kind, read: fn(&CacheStats) -> f64| {
        let sample = |(cache, stats): &(&str, CacheStats)| Sample {
            label: Some(("cache", (*cache).to_owned())),
            value: read(stats),
        };
        PolledMetric { name, help, kind, samples: caches.iter().map(sample).collect() }
    };
    [
        per_cache("cache_hits", "Lookups that found their entry", Counter, |stats| stats.hits as f64),
        per_cache("cache_builds", "Entries that had to be built", Counter, |stats| stats.builds as f64),
        per_cache("cache_build_seconds", "Time spent building entries", Counter, |stats| {
            stats.build_time.as_secs_f64()
        }),
        per_cache("cache_evictions", "Entries that were pushed out", Counter, |stats| stats.evictions as f64),
        per_cache("cache_bytes", "The size of the entries", Gauge, |stats| stats.bytes as f64),
    ]
}

fn source_metrics(shared: &Shared) -> [PolledMetric; 3] {
    let gauge = |name, help, samples| PolledMetric { name, help, kind: Gauge, samples };
    let single = |value: f64| vec![Sample { label: None, value }];
    let staleness = shared
        .health
        .feeds()
        .into_iter()
        .map(|feed| Sample { label: Some(("feed", label_value(&feed.name))), value: feed.stale_for.as_secs_f64() });
    [
        gauge(
            "source_staleness_seconds",
            "How long a feed has been failing; 0 while it is current",
            staleness.collect(),
        ),
        gauge("workspaces", "Workspaces in the catalog", single(shared.workspace_count() as f64)),
        gauge("ready", "1 while /readyz passes", single(f64::from(shared.readiness().is_ok()))),
    ]
}

/// Under the names that every Prometheus client gives them.
fn process_metrics() -> impl Iterator<Item = PolledMetric> {
    let process = metrics_process::collector::collect();
    let gauges = [
        ("process_resident_memory_bytes", "Resident memory", process.resident_memory_bytes),
        ("process_virtual_memory_bytes", "Virtual memory", process.virtual_memory_bytes),
        ("process_open_fds", "Open file descriptors", process.open_fds),
        ("process_max_fds", "The limit on open file descriptors", process.max_fds),
        ("process_threads", "Threads", process.threads),
        ("process_start_time_seconds", "When the process started, since 1970", process.start_time_seconds),
    ];
    let gauges = gauges.map(|(name, help, value)| (name, help, Gauge, value.map(|value| value as f64)));
    let cpu = ("process_cpu_seconds", "User and system time", Counter, process.cpu_seconds_total);
    gauges.into_iter().chain([cpu]).filter_map(|(name, help, kind, value)| {
        Some(PolledMetric { name, help, kind, samples: vec![Sample { label: None, value: value? }] })
    })
}

impl PolledMetric {
    fn encode_value(&self, encoder: &mut MetricEncoder, value: f64) -> fmt::Result {
        match self.kind {
            Counter => encoder.encode_counter::<NoLabelSet, _, f64>(&value, None),
            _ => encoder.encode_gauge(&value),
        }
    }
}

impl Collector for PolledMetric {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let mut metric = encoder.encode_descriptor(self.name, self.help, None, self.kind)?;
        for Sample { label, value } in &self.samples {
            match label {
                Some(label) => self.encode_value(&mut metric.encode_family(&std::slice::from_ref(label))?, *value)?,
                None => self.encode_value(&mut metric, *value)?,
            }
        }
        Ok(())
    }
}
