//! Sees that a request is counted, even if its caller leaves first. hyper then only drops the future.

use std::time::Instant;

use http::Response;

use super::exchange::RequestContext;
use crate::util::metrics::{ABANDONED, RouteLabel, UpstreamTime};

pub struct CancelGuard<'a> {
    pub context: RequestContext<'a>,
    route: &'static str,
    started: Instant,
    is_answered: bool,
}

impl<'a> CancelGuard<'a> {
    pub fn new(context: RequestContext<'a>, route: &'static str) -> Self {
        Self { context, route, started: Instant::now(), is_answered: false }
    }

    /// The service counts the request by these labels.
    pub fn finish<B>(&mut self, response: &mut Response<B>) {
        self.is_answered = true;
        response.extensions_mut().insert(RouteLabel(self.route));
        if let Some(waited) = self.context.upstream_time.total() {
            response.extensions_mut().insert(UpstreamTime(waited));
        }
    }
}

impl Drop for CancelGuard<'_> {
    fn drop(&mut self) {
        // A panic becomes a response.
        if self.is_answered || std::thread::panicking() {
            return;
        }
        let RequestContext { shared, upstream_time, .. } = &self.context;
        shared.metrics.count_request(self.route, ABANDONED, self.started.elapsed(), upstream_time.total());
    }
}
