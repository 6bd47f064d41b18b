//! Answers a request for a workspace: with a document, or with whatever the right upstream says.

mod access;
pub mod address;
mod as_caller;
mod body;
mod budgets;
mod documents;
mod exchange;
mod fallback;
mod forward;
pub mod negotiate;
mod outgoing;
mod pacer;
mod pending;
mod place;
mod query;
mod request_info;
pub mod route;
mod send;
mod shared;
mod signposts;
mod stopwatch;
mod streams;
mod wildcard;

use std::sync::Arc;

use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;

use self::address::Address;
pub use self::body::Body;
pub use self::budgets::UpstreamBudgets;
use self::exchange::Exchange;
use self::pacer::Pacer;
use self::pending::Pending;
use self::request_info::RequestInfo;
use self::route::{RequestedDocument, Route};
pub use self::shared::{HandlerConfig, Shared};
use self::signposts::Signpost;
use self::stopwatch::Stopwatch;
pub use self::streams::Streams;
use crate::documents::Document;
use crate::model::status::Status;
use crate::net::headers;
use crate::net::proxy::Proxy;
use crate::serve::auth::{Caller, Peer};
use crate::sources::{ApiResult, Apis, Scope, Source};

/// A front-proxy that hands OpenAPI to specgate hands back what specgate passes on, and then what a mount leads to.
const MAX_OPENAPI_LOOPS: usize = 2;

/// One worker thread's gateway.
pub struct Gateway {
    shared: Arc<Shared>,
    proxy: Proxy,
    pacer: Pacer,
}

impl Gateway {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { proxy: shared.new_proxy(), pacer: Pacer::start(), shared }
    }

    pub async fn handle(&self, peer: &Peer, address: &Address<'_>, request: Request<Incoming>) -> Response<Body> {
        let (head, body) = request.into_parts();
        let route = Route::of(address, &head.method);
        let caller = Caller::identify(peer, &head.headers);
        let exchange = Exchange {
            shared: &self.shared,
            proxy: &self.proxy,
            pacer: &self.pacer,
            address,
            head,
            peer,
            caller,
            upstream_time: Stopwatch::default(),
        };
        let mut pending = Pending::new(exchange, route.label());
        let mut response = match answer(&mut pending.exchange, &route, body).await {
            Ok(response) => response,
            Err(status) => status.into_response().map(Body::from),
        };
        pending.finish(&mut response);
        response
    }
}

/// Whether specgate answers it, and no upstream.
pub fn is_own(shared: &Shared, address: &Address, method: &Method) -> bool {
    let is_signpost = || shared.loaded_source().is_ok_and(|source| Signpost::at(source, address).is_some());
    matches!(Route::of(address, method), Route::Document(_)) || is_signpost()
}

async fn answer(exchange: &mut Exchange<'_>, route: &Route<'_>, body: Incoming) -> Result<Response<Body>, Status> {
    let loop_count = headers::loop_count(&exchange.head.headers);
    let is_openapi = exchange.address.path().starts_with("/openapi/");
    let max_loops = if is_openapi { MAX_OPENAPI_LOOPS } else { 0 };
    if loop_count > max_loops {
        return Err(forwarding_loop());
    }
    let address = exchange.address;
    let source = exchange.shared.wait_for_source().await?;
    let signpost = if let Route::Proxy(_) = route { Signpost::at(source, address) } else { None };
    if let Some(signpost @ (Signpost::Top | Signpost::Workspaces)) = signpost {
        return Box::pin(signpost.answer(exchange, source)).await;
    }
    let scope = scope_of(source, address, address.workspace.as_deref())?;
    if let Some(repeated) = &address.repeated {
        require_same_workspace(exchange, source, &scope, repeated).await?;
    }
    let outcome = match signpost {
        Some(signpost) => Box::pin(signpost.answer(exchange, source)).await,
        None => answer_in(exchange, &scope, route, loop_count, body).await,
    };
    match outcome {
        Err(refusal) if matches!(scope.apis, Apis::Missing) && refusal.code == StatusCode::FORBIDDEN => {
            Err(Box::pin(signposts::advise(exchange, &scope, refusal)).await)
        }
        outcome => outcome,
    }
}

async fn answer_in(
    exchange: &mut Exchange<'_>,
    scope: &Scope<'_>,
    route: &Route<'_>,
    loop_count: usize,
    body: Incoming,
) -> Result<Response<Body>, Status> {
    // Whatever is sent on is boxed, so that requests for documents do not carry the proxy's state.
    match (route, &scope.apis) {
        (Route::Document(document), Apis::Known(_) | Apis::OfExport(..)) => {
            answer_for_document(exchange, scope, document, body).await
        }
        _ if loop_count > 0 => {
            let destination = scope.direct_destination().ok_or_else(forwarding_loop)?;
            Box::pin(forward::forward_to(exchange, scope, &destination, body)).await
        }
        (Route::Document(_), Apis::PassedOn) => {
            Box::pin(forward::forward(exchange, scope, RequestInfo::default(), body)).await
        }
        (Route::Document(document), _) => answer_for_document(exchange, scope, document, body).await,
        (Route::Proxy(info), _) => {
            access::check_token_file_at_export(exchange, scope)?;
            Box::pin(forward::forward(exchange, scope, *info, body)).await
        }
    }
}

fn scope_of<'a>(source: &'a dyn Source, address: &Address, name: Option<&'a str>) -> Result<Scope<'a>, Status> {
    match (&address.export, name) {
        (Some(export), Some(name)) => source.export_scope(export, name),
        _ => source.scope(name),
    }
}

async fn answer_for_document(
    exchange: &mut Exchange<'_>,
    scope: &Scope<'_>,
    document: &RequestedDocument,
    body: Incoming,
) -> Result<Response<Body>, Status> {
    let is_for_discovery = document.as_ref().is_ok_and(Document::is_discovery);
    let workspace = match access::admit(exchange, scope, is_for_discovery).await {
        Ok(ApiResult::Current(workspace)) => workspace,
        Ok(ApiResult::Failed(trouble, last_good)) => {
            let answer = fallback::during_trouble(exchange, scope, document, &trouble, last_good.as_deref(), body);
            return Ok(Box::pin(answer).await);
        }
        Err(refusal) => return Box::pin(fallback::after_refusal(exchange, scope, document, refusal)).await,
    };
    let apis = &workspace.apis.set;
    if document.as_ref().is_ok_and(|document| document.is_stale(apis)) {
        return Box::pin(fallback::for_stale_version(exchange, scope, body)).await;
    }
    documents::serve(exchange, scope, apis, document).await
}

fn forwarding_loop() -> Status {
    let message = "forwarding loop: this request has already passed through this specgate, so an upstream or endpoint URL leads back to it";
    Status::new(StatusCode::LOOP_DETECTED, message)
}

async fn require_same_workspace(
    exchange: &Exchange<'_>,
    source: &dyn Source,
    scope: &Scope<'_>,
    other_name: &str,
) -> Result<(), Status> {
    let other = scope_of(source, exchange.address, Some(other_name))?;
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
