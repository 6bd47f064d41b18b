//! `/metrics`

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::documents::CacheStats;
use crate::gateway::Shared;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn render(shared: &Arc<Shared>) -> Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix("specgate");
    let metrics = shared.metrics.clone();
    registry.register("requests", "Requests answered, by route and status code", metrics.requests);
    registry.register("upstream_errors", "Requests that an upstream failed, by cause", metrics.upstream_errors);
    registry.register("open_watches", "Watches, logs and tunnels that are open", metrics.open_watches);
    registry.register("open_connections", "Client connections that are open", metrics.open_connections);
    let caches = shared.documents.stats();
    let per_cache = |read: fn(&CacheStats) -> f64| {
        caches.iter().map(|(name, stats)| (vec![("cache", (*name).to_owned())], read(stats))).collect()
    };
    // A feed's name can hold a URL, in which Prometheus would misread these.
    let as_label = |name: String| name.replace(['"', '\\', '\n'], "_");
    let staleness = shared
        .health
        .feeds()
        .into_iter()
        .map(|feed| (vec![("feed", as_label(feed.name))], feed.stale_for.as_secs_f64()));
    let workspaces = shared.source.get().map_or(0, |source| source.catalog.len());
    let single = |value: f64| vec![(Vec::new(), value)];
    use MetricType::{Counter, Gauge};
    registry.register_collector(Box::new(Readings(vec![
        ("cache_hits", "Lookups that found their entry", Counter, per_cache(|stats| stats.hits as f64)),
        ("cache_builds", "Entries that had to be built", Counter, per_cache(|stats| stats.builds as f64)),
        (
            "cache_build_seconds",
            "Time spent building entries",
            Counter,
            per_cache(|stats| stats.build_time.as_secs_f64()),
        ),
        ("cache_evictions", "Entries that were pushed out", Counter, per_cache(|stats| stats.evictions as f64)),
        ("cache_bytes", "The size of the entries", Gauge, per_cache(|stats| stats.bytes as f64)),
        (
            "source_staleness_seconds",
            "How long a feed has been failing; 0 while it is current",
            Gauge,
            staleness.collect(),
        ),
        ("workspaces", "Workspaces in the catalog", Gauge, single(workspaces as f64)),
        ("ready", "1 while /readyz passes", Gauge, single(f64::from(shared.readiness().is_ok()))),
    ])));
    let mut rendered = String::new();
    text::encode(&mut rendered, &registry)?;
    Ok(rendered)
}

type Samples = Vec<(Vec<(&'static str, String)>, f64)>;

/// Values that are read when they are asked for: each with its name, help and type.
#[derive(Debug)]
struct Readings(Vec<(&'static str, &'static str, MetricType, Samples)>);

impl Collector for Readings {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, help, kind, samples) in &self.0 {
            let mut metric = encoder.encode_descriptor(name, help, None, *kind)?;
            for (labels, value) in samples {
                match (kind, labels.is_empty()) {
                    (MetricType::Counter, _) => metric
                        .encode_family(labels)?
                        .encode_counter::<prometheus_client::encoding::NoLabelSet, _, f64>(value, None)?,
                    (_, false) => metric.encode_family(labels)?.encode_gauge(value)?,
                    (_, true) => metric.encode_gauge(value)?,
                }
            }
        }
        Ok(())
    }
}
