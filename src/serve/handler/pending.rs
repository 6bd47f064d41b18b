//! Sees that a request is counted, even if its caller leaves first. hyper then only drops the future.

use std::time::Instant;

use http::Response;

use super::exchange::Exchange;
use crate::util::metrics::{ABANDONED, RouteLabel, UpstreamTime};

pub struct Pending<'a> {
    pub exchange: Exchange<'a>,
    route: &'static str,
    started: Instant,
    is_answered: bool,
}

impl<'a> Pending<'a> {
    pub fn new(exchange: Exchange<'a>, route: &'static str) -> Self {
        Self { exchange, route, started: Instant::now(), is_answered: false }
    }

    /// The service counts the request by these labels.
    pub fn finish<B>(&mut self, response: &mut Response<B>) {
        self.is_answered = true;
        response.extensions_mut().insert(RouteLabel(self.route));
        if let Some(waited) = self.exchange.upstream_time.total() {
            response.extensions_mut().insert(UpstreamTime(waited));
        }
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        // A panic becomes a response.
        if self.is_answered || std::thread::panicking() {
            return;
        }
        let Exchange { shared, upstream_time, .. } = &self.exchange;
        shared.metrics.count_request(self.route, ABANDONED, self.started.elapsed(), upstream_time.total());
    }
}
