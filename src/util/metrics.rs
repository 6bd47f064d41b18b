//! The server's metrics. No label names a workspace or a user.

use std::fmt::Display;
use std::time::Duration;

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;

/// In seconds, from a cached document to the upstream timeout.
const BUCKETS: [f64; 16] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0];

/// The status code recorded when the client disconnects before the response, as in nginx.
pub const ABANDONED: u16 = 499;

/// A response extension: the request's `route` label.
#[derive(Clone, Copy)]
pub struct RouteLabel(pub &'static str);

/// A response extension: how long the request waited for upstreams.
#[derive(Clone, Copy)]
pub struct UpstreamTime(pub Duration);

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct RequestLabels {
    route: &'static str,
    code: u16,
}

/// The name and value of a metric's only label.
pub type Label<V = &'static str> = [(&'static str, V); 1];

#[derive(Clone)]
pub struct Durations(pub Family<Label, Histogram>);

impl Default for Durations {
    fn default() -> Self {
        Self(Family::new_with_constructor(|| Histogram::new(BUCKETS)))
    }
}

impl Durations {
    fn observe(&self, route: &'static str, duration: Duration) {
        self.0.get_or_create(&[("route", route)]).observe(duration.as_secs_f64());
    }
}

#[derive(Clone, Default)]
pub struct Metrics {
    pub requests: Family<RequestLabels, Counter>,
    pub request_durations: Durations,
    pub upstream_durations: Durations,
    pub upstream_errors: Family<Label, Counter>,
    pub broken_merges: Family<Label<String>, Counter>,
    pub urls_not_rewritten: Family<Label, Counter>,
    pub upstream_retries: Counter,
    pub open_watches: Gauge,
    pub open_connections: Gauge,
}

impl Metrics {
    pub fn count_request(&self, route: &'static str, code: u16, duration: Duration, upstream_time: Option<Duration>) {
        self.requests.get_or_create(&RequestLabels { route, code }).inc();
        self.request_durations.observe(route, duration);
        if let Some(waited) = upstream_time {
            self.upstream_durations.observe(route, waited);
        }
    }

    pub fn count_upstream_error(&self, cause: &'static str) {
        self.upstream_errors.get_or_create(&[("cause", cause)]).inc();
    }

    /// The label is only the shard's part of the URL, because the rest names one of possibly thousands of workspaces.
    pub fn count_broken_merge(&self, endpoint: &impl Display) {
        let url = endpoint.to_string();
        let shard = url.rsplit_once("/services/apiexport/").map_or(url.as_str(), |(shard, _)| shard);
        self.broken_merges.get_or_create(&[("endpoint", label_value(shard))]).inc();
    }
}

/// Replaces the characters that would break Prometheus's text format.
pub fn label_value(text: &str) -> String {
    text.replace(['"', '\\', '\n'], "_")
}

/// Increments a gauge, and decrements it when dropped.
pub struct GaugeGuard(Gauge);

impl GaugeGuard {
    pub fn new(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for GaugeGuard {
    fn drop(&mut self) {
        self.0.dec();
    }
}
