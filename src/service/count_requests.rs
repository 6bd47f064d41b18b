//! Counts each response by its route and status code.

use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::{Request, Response};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tower::Service;

use crate::metrics::{RequestLabels, RouteLabel};

#[derive(Clone)]
pub struct CountRequests<S> {
    pub inner: S,
    pub requests: Arc<Family<RequestLabels, Counter>>,
}

impl<S, In, Out> Service<Request<In>> for CountRequests<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let requests = self.requests.clone();
        let response = self.inner.call(request);
        Box::pin(async move {
            let response = response.await?;
            // A request whose path cannot be read has no route.
            let route = response.extensions().get().map_or("invalid", |RouteLabel(label)| label);
            requests.get_or_create(&RequestLabels { route, code: response.status().as_u16() }).inc();
            Ok(response)
        })
    }
}
