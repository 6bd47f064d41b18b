//! What the server counts. No label names a workspace or a user.

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

/// In a response's extensions, the route that it is counted under.
#[derive(Clone, Copy)]
pub struct RouteLabel(pub &'static str);

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct RequestLabels {
    pub route: &'static str,
    pub code: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct CauseLabel {
    pub cause: &'static str,
}

#[derive(Clone, Default)]
pub struct Metrics {
    pub requests: Family<RequestLabels, Counter>,
    pub upstream_errors: Family<CauseLabel, Counter>,
    pub upstream_repeats: Counter,
    pub open_watches: Gauge,
    pub open_connections: Gauge,
}

impl Metrics {
    pub fn count_upstream_error(&self, cause: &'static str) {
        self.upstream_errors.get_or_create(&CauseLabel { cause }).inc();
    }
}

/// Counts in a gauge for as long as it lives, however its task ends.
pub struct Counted(Gauge);

impl Counted {
    pub fn new(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}
