//! Routes health checks and pages to axum, and everything else to the handler.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use http::{Request, Response, Uri};
use http_body_util::Either;
use hyper::body::Incoming;
use tower::ServiceExt;

use super::pages;
use crate::model::status::Status;
use crate::net::headers;
use crate::serve::auth::Peer;
use crate::serve::handler::address::Address;
use crate::serve::handler::{self, Handler, Shared};
use crate::util::metrics::RouteLabel;

type EitherBody = Either<handler::ResponseBody, axum::body::Body>;

pub struct Dispatcher {
    path_prefix: String,
    router: Router,
    handler: Handler,
}

impl Dispatcher {
    pub fn new(shared: &Arc<Shared>) -> Self {
        Self {
            path_prefix: shared.config.path_prefix.clone(),
            router: pages::health_router().merge(pages::router()).with_state(shared.clone()),
            handler: Handler::new(shared.clone()),
        }
    }

    pub async fn dispatch(self: Arc<Self>, mut request: Request<Incoming>) -> Result<Response<EitherBody>, Infallible> {
        let uri = request.uri().clone();
        let address = match Address::parse(&uri, &self.path_prefix) {
            Ok(address) => address,
            Err(status) => return Ok(refusal(status)),
        };
        if let Some((path, label)) = routed_path(&address, &request) {
            *request.uri_mut() = path;
            let mut response = Box::pin(self.router.clone().oneshot(request)).await?;
            response.extensions_mut().insert(label);
            return Ok(response.map(Either::Right));
        }
        let Some(peer) = request.extensions_mut().remove::<Arc<Peer>>() else {
            return Ok(refusal(Status::internal("the request has no peer")));
        };
        Ok(self.handler.handle(&peer, &address, request).await.map(Either::Left))
    }
}

/// Whether specgate answers the request itself instead of proxying it.
pub fn is_own(shared: &Shared, request: &Request<Incoming>) -> bool {
    let Ok(address) = Address::parse(request.uri(), &shared.config.path_prefix) else { return true };
    routed_path(&address, request).is_some() || handler::is_own(shared, &address, request.method())
}

/// The normalised path for the axum router, if the request is for it. A route table cannot match every form of a page's
/// path, which may be percent-encoded and follow a prefix and workspaces.
fn routed_path(address: &Address, request: &Request<Incoming>) -> Option<(Uri, RouteLabel)> {
    let routed = match pages::health_path(address) {
        Some(path) => (Uri::from_static(path), RouteLabel("health")),
        None => (pages::path_of(address, request.headers())?, RouteLabel("ui")),
    };
    // Leave a forwarding loop to the handler, which rejects it.
    if headers::loop_count(request.headers()) > 0 { None } else { Some(routed) }
}

fn refusal(status: Status) -> Response<EitherBody> {
    status.into_response().map(|body| Either::Left(body.into()))
}
