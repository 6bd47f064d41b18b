//! One log line for each request, when its response's headers are ready or its caller has left.

use std::net::IpAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_util::future::BoxFuture;
use http::{HeaderName, HeaderValue, Method, Request, Response, Uri};
use tower::Service;

use crate::serve::auth::{Caller, Peer};
use crate::serve::handler::address::Address;
use crate::util::metrics::ABANDONED;

#[derive(Clone)]
pub struct AccessLog<S> {
    pub inner: S,
    pub path_prefix: Arc<str>,
}

impl<S, In, Out> Service<Request<In>> for AccessLog<S>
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
        let line = LogLine::start(&request, self.path_prefix.clone());
        let response = self.inner.call(request);
        Box::pin(async move {
            let response = response.await?;
            line.finish(response.status().as_u16());
            Ok(response)
        })
    }
}

/// Written when it is dropped.
struct LogLine {
    id: Option<HeaderValue>,
    user: Option<String>,
    client: Option<IpAddr>,
    method: Method,
    uri: Uri,
    path_prefix: Arc<str>,
    started: Instant,
    status: u16,
}

impl LogLine {
    fn start<B>(request: &Request<B>, path_prefix: Arc<str>) -> Self {
        let headers = request.headers();
        let peer = request.extensions().get::<Arc<Peer>>();
        Self {
            id: headers.get(REQUEST_ID).cloned(),
            user: peer.map(|peer| Caller::identify(peer, headers).name(headers)),
            client: peer.map(|peer| peer.hop.address),
            method: request.method().clone(),
            uri: request.uri().clone(),
            path_prefix,
            started: Instant::now(),
            status: ABANDONED,
        }
    }

    fn finish(mut self, status: u16) {
        self.status = status;
    }
}

impl Drop for LogLine {
    /// The query is left out: it can hold a command line.
    fn drop(&mut self) {
        let id = self.id.as_ref().map(|id| String::from_utf8_lossy(id.as_bytes()));
        let workspace = Address::parse(&self.uri, &self.path_prefix).ok().and_then(|address| address.workspace);
        tracing::info!(
            target: "access",
            id = id.as_deref(),
            user = self.user,
            workspace = workspace.as_deref(),
            method = self.method.as_str(),
            path = self.uri.path(),
            status = self.status,
            milliseconds = self.started.elapsed().as_micros() as f64 / 1000.0,
            client = self.client.map(tracing::field::display),
        );
    }
}

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

#[derive(Clone)]
pub struct RequestId<S> {
    pub inner: S,
}

impl<S, In, Out> Service<Request<In>> for RequestId<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        let new_id = || HeaderValue::from(fastrand::u64(..));
        let id = request.headers_mut().entry(REQUEST_ID).or_insert_with(new_id).clone();
        let response = self.inner.call(request);
        Box::pin(async move {
            let mut response = response.await?;
            response.headers_mut().insert(REQUEST_ID, id);
            Ok(response)
        })
    }
}
