//! The tenants' port as a tower service. Each request comes with its `Arc<Peer>` as an extension.

mod access_log;
pub mod pages;

use std::any::Any;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use bytes::Bytes;
use futures_util::TryFutureExt;
use http::header::{
    ACCEPT, AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_MATCH, IF_MODIFIED_SINCE, IF_NONE_MATCH, ORIGIN,
    RETRY_AFTER, WARNING,
};
use http::{HeaderName, HeaderValue, Method, Request, Response};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Layer, Service, ServiceExt, service_fn};
use tower_http::body::UnsyncBoxBody;
use tower_http::catch_panic::CatchPanic;
use tower_http::cors::{AllowOrigin, CorsLayer};

use self::access_log::{REQUEST_ID, call_and_log};
use crate::model::status::Status;
use crate::serve::auth::Peer;
use crate::serve::handler::address::{Address, PathConfig};
use crate::serve::handler::{self, Handler, Shared};
use crate::util::metrics::{Metrics, RouteLabel, UpstreamTime};

pub type BoxedBody = UnsyncBoxBody<Bytes, BoxError>;
pub type RequestService = BoxCloneSyncService<Request<Incoming>, Response<BoxedBody>, Infallible>;

/// Call this on the worker's runtime, so that its upstream connections run there.
pub fn for_worker(shared: &Arc<Shared>) -> RequestService {
    let dispatcher = Arc::new(Dispatcher {
        paths: shared.config.paths.clone(),
        router: pages::health_router().merge(pages::router()).with_state(shared.clone()),
        handler: Handler::new(shared.clone()),
    });
    let dispatch = service_fn(move |request| dispatcher.clone().dispatch(request));
    let service = CatchPanic::custom(dispatch, panic_response);
    let service = if shared.config.cors_origins.is_empty() {
        with_metrics(service, &shared.metrics)
    } else {
        with_metrics(with_cors(BoxCloneSyncService::new(service), shared), &shared.metrics)
    };
    if shared.config.access_log { with_access_log(service, shared.config.paths.clone().into()) } else { service }
}

fn with_access_log(inner: RequestService, paths: Arc<PathConfig>) -> RequestService {
    // In an `Arc`, so that cloning the outer service for each request does not clone this one too.
    let inner = Arc::new(inner);
    BoxCloneSyncService::new(service_fn(move |request| call_and_log((*inner).clone(), request, paths.clone())))
}

const PREFLIGHT_MAX_AGE: Duration = Duration::from_secs(600);

/// Adds CORS to the responses that specgate makes itself. For proxied requests, the upstream decides.
fn with_cors(inner: RequestService, shared: &Arc<Shared>) -> RequestService {
    let cors = BoxCloneSyncService::new(cors_layer(shared).layer(inner.clone()).map_response(label_preflight));
    let shared = shared.clone();
    BoxCloneSyncService::new(service_fn(move |request| {
        let chosen = if is_served_locally(&shared, &request) { &cors } else { &inner };
        chosen.clone().oneshot(request)
    }))
}

fn cors_layer(shared: &Shared) -> CorsLayer {
    let allowed = shared.config.cors_origins.clone();
    let is_allowed = move |origin: &HeaderValue, _: &_| {
        origin.to_str().is_ok_and(|origin| allowed.iter().any(|pattern| pattern.is_match(origin)))
    };
    let requested_with = HeaderName::from_static("x-requested-with");
    let conditions = [CACHE_CONTROL, IF_MATCH, IF_MODIFIED_SINCE, IF_NONE_MATCH];
    let headers = [ACCEPT, AUTHORIZATION, CONTENT_TYPE, REQUEST_ID, requested_with].into_iter().chain(conditions);
    CorsLayer::new()
        .allow_origin(AllowOrigin::predicate(is_allowed))
        .allow_credentials(true)
        .allow_methods([Method::GET, Method::HEAD])
        .allow_headers(Vec::from_iter(headers))
        .expose_headers([ETAG, REQUEST_ID, RETRY_AFTER, WARNING])
        .max_age(PREFLIGHT_MAX_AGE)
        .vary([ORIGIN])
}

fn label_preflight(mut response: Response<BoxedBody>) -> Response<BoxedBody> {
    response.extensions_mut().get_or_insert(RouteLabel("preflight"));
    response
}

/// Counts and times each response by its route, when its headers are ready.
fn with_metrics<S>(inner: S, metrics: &Metrics) -> RequestService
where
    S: Service<Request<Incoming>, Response = Response<BoxedBody>, Error = Infallible, Future: Send>,
    S: Clone + Send + Sync + 'static,
{
    // Each worker has its own `Arc`, so that threads do not contend on a reference count for each request.
    let metrics = Arc::new(metrics.clone());
    BoxCloneSyncService::new(inner.map_future(move |response: S::Future| {
        let started = Instant::now();
        let metrics = metrics.clone();
        response.inspect_ok(move |response| record(&metrics, response, started))
    }))
}

fn record<B>(metrics: &Metrics, response: &Response<B>, started: Instant) {
    // A request with an invalid path has no route.
    let route = response.extensions().get().map_or("invalid", |RouteLabel(label)| label);
    let upstream_time = response.extensions().get().map(|UpstreamTime(waited)| *waited);
    metrics.count_request(route, response.status().as_u16(), started.elapsed(), upstream_time);
}

/// A panic fails one request, not its connection. Its message may mention another tenant, so only the log has it.
fn panic_response(_: Box<dyn Any + Send>) -> Response<Full<Bytes>> {
    let mut response = Status::internal("specgate failed on this request; its log has the cause").into_response();
    response.extensions_mut().insert(RouteLabel("panic"));
    response.map(Full::new)
}

type EitherBody = Either<handler::ResponseBody, axum::body::Body>;

/// Routes health checks and pages to axum, and everything else to the handler.
struct Dispatcher {
    paths: PathConfig,
    router: Router,
    handler: Handler,
}

impl Dispatcher {
    async fn dispatch(self: Arc<Self>, mut request: Request<Incoming>) -> Result<Response<EitherBody>, Infallible> {
        let uri = request.uri().clone();
        let address = match Address::parse(&uri, &self.paths) {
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
fn is_served_locally(shared: &Shared, request: &Request<Incoming>) -> bool {
    let Ok(address) = Address::parse(request.uri(), &shared.config.paths) else { return true };
    pages::route_of(&address, request.headers()).is_some()
        || handler::is_served_locally(shared, &address, request.method())
}

fn error_response(status: Status) -> Response<EitherBody> {
    status.into_response().map(|body| Either::Left(body.into()))
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;

    use super::*;

    async fn fail(_: Request<()>) -> Result<Response<Full<Bytes>>, Infallible> {
        panic!("a secret")
    }

    #[tokio::test]
    async fn panic_becomes_a_500_without_its_message() {
        let response = CatchPanic::custom(service_fn(fail), panic_response).oneshot(Request::new(())).await.unwrap();
        assert_eq!(response.status(), 500);
        assert_eq!(response.extensions().get::<RouteLabel>().unwrap().0, "panic");
        let body = response.into_body().collect().await.unwrap().to_bytes();
        let status: serde_json::Value = serde_json::from_slice(&body).unwrap();
        assert_eq!(status["reason"], "InternalError");
        assert!(!status.to_string().contains("secret"));
    }
}
