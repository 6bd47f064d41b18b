//! Routes health checks and pages to axum, and everything else to the handler.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use http::{Request, Response};
use http_body_util::Either;
use hyper::body::Incoming;
use tower::ServiceExt;

use super::pages;
use crate::model::status::Status;
use crate::serve::auth::Peer;
use crate::serve::handler::address::Address;
use crate::serve::handler::{self, Handler, Shared};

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
            Err(status) => return Ok(error_response(status)),
        };
        if let Some((path, label)) = pages::route_of(&address, request.headers()) {
            *request.uri_mut() = path;
            let mut response = Box::pin(self.router.clone().oneshot(request)).await?;
            response.extensions_mut().insert(label);
            return Ok(response.map(Either::Right));
        }
        let Some(peer) = request.extensions_mut().remove::<Arc<Peer>>() else {
            return Ok(error_response(Status::internal("the request has no peer")));
        };
        Ok(self.handler.handle(&peer, &address, request).await.map(Either::Left))
    }
}

/// Whether specgate answers the request itself instead of proxying it.
pub fn is_own(shared: &Shared, request: &Request<Incoming>) -> bool {
    let Ok(address) = Address::parse(request.uri(), &shared.config.path_prefix) else { return true };
    pages::route_of(&address, request.headers()).is_some() || handler::is_own(shared, &address, request.method())
}

fn error_response(status: Status) -> Response<EitherBody> {
    status.into_response().map(|body| Either::Left(body.into()))
}
