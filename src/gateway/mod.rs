//! Answers a request for a workspace: with a document, or with whatever the right upstream says.

mod access;
pub mod address;
mod as_caller;
mod body;
mod documents;
mod exchange;
mod forward;
pub mod negotiate;
mod request_info;
pub mod route;
mod shared;
mod streams;

use std::sync::Arc;

use http::{Request, Response, StatusCode};
use hyper::body::Incoming;

use self::address::Address;
pub use self::body::Body;
use self::exchange::Exchange;
use self::request_info::RequestInfo;
use self::route::Route;
pub use self::shared::{Settings, Shared};
pub use self::streams::Streams;
use crate::auth::{Caller, Peer};
use crate::headers;
use crate::metrics::RouteLabel;
use crate::proxy::Proxy;
use crate::sources::{Apis, Scope, Source};
use crate::status::Status;

/// One worker thread's gateway.
pub struct Gateway {
    shared: Arc<Shared>,
    proxy: Proxy,
}

impl Gateway {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { proxy: Proxy::new(shared.balancer.clone()), shared }
    }

    pub async fn handle(&self, peer: &Peer, address: &Address<'_>, request: Request<Incoming>) -> Response<Body> {
        let (head, body) = request.into_parts();
        let route = Route::of(address, &head.method);
        let caller = Caller::identify(peer, &head.headers);
        let mut exchange = Exchange { shared: &self.shared, proxy: &self.proxy, address, head, peer, caller };
        let mut response = match answer(&mut exchange, &route, body).await {
            Ok(response) => response,
            Err(status) => status.into_response().map(Body::from),
        };
        response.extensions_mut().insert(RouteLabel(route.label()));
        response
    }
}

async fn answer(exchange: &mut Exchange<'_>, route: &Route<'_>, body: Incoming) -> Result<Response<Body>, Status> {
    if headers::has_come_round(&exchange.head.headers) {
        let message = "forwarding loop: this request has already passed through this specgate, so an upstream or endpoint URL leads back to it";
        return Err(Status::new(StatusCode::LOOP_DETECTED, message));
    }
    let address = exchange.address;
    let source = exchange.shared.wait_for_source().await?;
    let scope = source.scope(address.workspace.as_deref())?;
    if let Some(repeated) = &address.repeated {
        require_same_workspace(exchange, source, &scope, repeated).await?;
    }
    let info = match route {
        Route::Document(_) if matches!(scope.apis, Apis::PassedOn) => RequestInfo::default(),
        Route::Document(document) => return documents::serve(exchange, &scope, document).await,
        Route::Proxy(info) => *info,
    };
    // Boxed, so that requests for documents do not carry the proxy's state.
    Box::pin(forward::forward(exchange, &scope, info, body)).await
}

async fn require_same_workspace(
    exchange: &Exchange<'_>,
    source: &dyn Source,
    scope: &Scope<'_>,
    other_name: &str,
) -> Result<(), Status> {
    let other = source.scope(Some(other_name))?;
    let is_same = other.workspace().is_some() && scope.workspace().is_some() && other.cluster() == scope.cluster();
    // Only someone who may use the workspace learns that two names are one.
    if is_same && access::authorize(exchange, scope).await.is_ok() {
        return Ok(());
    }
    Err(Status::not_found(format!(
        "the path names two workspaces, {} and {other_name}: kubectl 1.34 and later put the server URL's path before a --raw path, so use a server URL with the same workspace or with none",
        scope.name
    )))
}
