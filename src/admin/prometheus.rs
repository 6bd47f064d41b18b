//! `/metrics`

use std::fmt;
use std::sync::Arc;

use axum::extract::State;
use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::NoLabelSet;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::registry::Registry;

use crate::documents::CacheStats;
use crate::gateway::Shared;
use crate::status::Status;

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn metrics(State(shared): State<Arc<Shared>>) -> Result<impl IntoResponse, Status> {
    let metrics = shared.metrics.clone();
    let mut registry = Registry::with_prefix("specgate");
    registry.register("requests", "Requests answered, by route and status code", metrics.requests);
    registry.register("upstream_errors", "Requests that an upstream failed, by cause", metrics.upstream_errors);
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
    text::encode(&mut rendered, &registry).map_err(|error| Status::internal(error.to_string()))?;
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
    let staleness = shared.health.feeds().into_iter().map(|feed| {
        // A feed's name can hold a URL, in which Prometheus would misread these.
        let name = feed.name.replace(['"', '\\', '\n'], "_");
        Sample { label: Some(("feed", name)), value: feed.stale_for.as_secs_f64() }
    });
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

impl Collector for PolledMetric {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let mut metric = encoder.encode_descriptor(self.name, self.help, None, self.kind)?;
        for Sample { label, value } in &self.samples {
            let Some(label) = label else {
                metric.encode_gauge(value)?;
                continue;
            };
            let labels = [label.clone()];
            let mut labelled = metric.encode_family(&labels)?;
            match self.kind {
                Counter => labelled.encode_counter::<NoLabelSet, _, f64>(value, None)?,
                _ => labelled.encode_gauge(value)?,
            }
        }
        Ok(())
    }
}
