//! Lets pages of other origins read what specgate answers itself. For what is proxied, that is the upstream's to allow.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::header::{
    ACCEPT, AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_MATCH, IF_MODIFIED_SINCE, IF_NONE_MATCH, ORIGIN,
    RETRY_AFTER, WARNING,
};
use http::{HeaderName, HeaderValue, Method, Request, Response};
use hyper::body::Incoming;
use tower::util::BoxCloneSyncService;
use tower::{Layer, ServiceExt, service_fn};
use tower_http::body::UnsyncBoxBody;
use tower_http::cors::{AllowOrigin, CorsLayer};

use super::dispatch;
use super::request_id::REQUEST_ID;
use crate::serve::handler::Shared;
use crate::util::metrics::RouteLabel;

const PREFLIGHT_MAX_AGE: Duration = Duration::from_secs(600);

type Answer = Response<UnsyncBoxBody<bytes::Bytes, tower::BoxError>>;
type Service = BoxCloneSyncService<Request<Incoming>, Answer, Infallible>;

pub fn around(inner: Service, shared: &Arc<Shared>) -> Service {
    let with_cors = BoxCloneSyncService::new(layer(shared).layer(inner.clone()).map_response(label_preflight));
    let shared = shared.clone();
    BoxCloneSyncService::new(service_fn(move |request| {
        let chosen = if dispatch::is_own(&shared, &request) { &with_cors } else { &inner };
        chosen.clone().oneshot(request)
    }))
}

fn layer(shared: &Shared) -> CorsLayer {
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

fn label_preflight(mut response: Answer) -> Answer {
    response.extensions_mut().get_or_insert(RouteLabel("preflight"));
    response
}
