//! Counts each response by its route and status code.

use std::sync::Arc;

use http::Response;
use tower::util::MapResponseLayer;

use crate::metrics::{Metrics, RequestLabels, RouteLabel};

pub fn layer<B>(metrics: &Metrics) -> MapResponseLayer<impl Fn(Response<B>) -> Response<B> + Clone + use<B>> {
    // The worker's own handle, so that cloning the service for each request touches nothing of another thread's.
    let requests = Arc::new(metrics.requests.clone());
    MapResponseLayer::new(move |response: Response<B>| {
        // A request whose path cannot be read has no route.
        let route = response.extensions().get().map_or("invalid", |RouteLabel(label)| label);
        requests.get_or_create(&RequestLabels { route, code: response.status().as_u16() }).inc();
        response
    })
}
