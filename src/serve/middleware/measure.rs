//! Counts and times each response by its route, when its headers are ready.

use std::sync::Arc;
use std::time::Instant;

use futures_util::TryFutureExt;
use http::Response;
use tower::{Service, ServiceExt};

use crate::util::metrics::{Metrics, RouteLabel, UpstreamTime};

pub fn around<S, In, Out>(
    inner: S,
    metrics: &Metrics,
) -> impl Service<In, Response = S::Response, Error = S::Error, Future: Send> + Clone + use<S, In, Out>
where
    S: Service<In, Response = Response<Out>, Future: Send> + Clone,
{
    // The worker's own handle, so that cloning the service for each request touches nothing of another thread's.
    let metrics = Arc::new(metrics.clone());
    inner.map_future(move |response: S::Future| {
        let started = Instant::now();
        let metrics = metrics.clone();
        response.inspect_ok(move |response| record(&metrics, response, started))
    })
}

fn record<B>(metrics: &Metrics, response: &Response<B>, started: Instant) {
    // A request whose path cannot be read has no route.
    let route = response.extensions().get().map_or("invalid", |RouteLabel(label)| label);
    let upstream_time = response.extensions().get().map(|UpstreamTime(waited)| *waited);
    metrics.count_request(route, response.status().as_u16(), started.elapsed(), upstream_time);
}
