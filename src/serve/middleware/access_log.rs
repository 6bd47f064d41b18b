//! Logs one line for each request, when its response headers are ready or its client disconnects.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use http::{HeaderName, HeaderValue, Method, Request, Response, Uri};
use tower::{Service, ServiceExt};

use crate::serve::auth::{Caller, Peer};
use crate::serve::handler::address::{Address, PathConfig};
use crate::util::metrics::ABANDONED;

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// Gives the request an ID unless it has one, logs it, and returns the ID in the response.
pub async fn call_and_log<In, Out>(
    service: impl Service<Request<In>, Response = Response<Out>, Error = Infallible>,
    mut request: Request<In>,
    paths: Arc<PathConfig>,
) -> Result<Response<Out>, Infallible> {
    let id = request.headers_mut().entry(REQUEST_ID).or_insert_with(|| fastrand::u64(..).into()).clone();
    let headers = request.headers();
    let peer = request.extensions().get::<Arc<Peer>>();
    let mut line = LogLine {
        id,
        user: peer.map(|peer| Caller::identify(peer, headers).name(headers)),
        client: peer.map(|peer| peer.hop.address),
        method: request.method().clone(),
        uri: request.uri().clone(),
        paths,
        started: Instant::now(),
        status: ABANDONED,
    };
    let mut response = service.oneshot(request).await?;
    line.status = response.status().as_u16();
    response.headers_mut().insert(REQUEST_ID, line.id.clone());
    Ok(response)
}

/// Logs when dropped, so that a cancelled request is logged too.
struct LogLine {
    id: HeaderValue,
    user: Option<String>,
    client: Option<IpAddr>,
    method: Method,
    uri: Uri,
    paths: Arc<PathConfig>,
    started: Instant,
    status: u16,
}

impl Drop for LogLine {
    /// Omits the query, which can hold the command line of an `exec`.
    fn drop(&mut self) {
        let workspace = Address::parse(&self.uri, &self.paths).ok().and_then(|address| address.workspace);
        tracing::info!(
            target: "access",
            id = &*String::from_utf8_lossy(self.id.as_bytes()),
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
