//! Handles a request for a workspace, by serving a document or proxying to an upstream.

mod access;
pub mod address;
mod as_caller;
mod body;
mod context;
mod documents;
mod fallback;
mod forward;
mod index_pages;
pub mod negotiate;
mod permit;
mod request_info;
mod rewrite;
pub mod route;
mod scheduler;
mod send;
mod shared;
mod streams;
mod wildcard;

use std::sync::Arc;
use std::time::Instant;

use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;

use self::address::Address;
use self::body::Reply;
pub use self::body::ResponseBody;
use self::context::{RequestContext, Stopwatch};
use self::index_pages::IndexPage;
use self::request_info::RequestInfo;
use self::rewrite::request::Rewrite;
use self::route::{RequestedDocument, Route};
use self::scheduler::FairScheduler;
pub use self::shared::{HandlerConfig, Shared};
pub use self::streams::Streams;
use crate::documents::Document;
use crate::model::status::Status;
use crate::net::headers;
use crate::net::proxy::Proxy;
use crate::serve::auth::{Caller, Peer};
use crate::sources::shards::ShardRequest;
use crate::sources::{ApiResult, Apis, Scope, Source};

/// A front-proxy that routes OpenAPI to specgate sends a forwarded request back once, and once more for a mount.
const MAX_OPENAPI_LOOPS: usize = 2;

/// Each worker thread has its own.
pub struct Handler {
    shared: Arc<Shared>,
    proxy: Proxy,
    scheduler: FairScheduler,
}

impl Handler {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { proxy: shared.new_proxy(), scheduler: FairScheduler::start(), shared }
    }

    pub async fn handle(
        &self,
        peer: &Peer,
        address: &Address<'_>,
        request: Request<Incoming>,
    ) -> Response<ResponseBody> {
        let (mut head, body) = request.into_parts();
        let route = Route::of(address, &head.method);
        let rewrite = match &route {
            Route::Proxy(info) if self.shared.config.paths.has_shards => Rewrite::prepare(info, &mut head),
            _ => None,
        };
        let caller = Caller::identify(peer, &head.headers);
        let mut context = RequestContext {
            shared: &self.shared,
            proxy: &self.proxy,
            scheduler: &self.scheduler,
            address,
            head,
            peer,
            caller,
            rewrite,
            upstream_time: Stopwatch::default(),
            pending_route: Some(route.label()),
            started: Instant::now(),
        };
        let outcome = answer(&context, &route, body).await;
        let mut response = outcome.unwrap_or_else(|status| status.into_response().map(ResponseBody::from));
        context.finish(&mut response);
        response
    }
}

/// Whether specgate answers the request itself instead of proxying it.
pub fn is_served_locally(shared: &Shared, address: &Address, method: &Method) -> bool {
    let is_index_page = || shared.loaded_source().is_ok_and(|source| IndexPage::at(source, address).is_some());
    matches!(Route::of(address, method), Route::Document(_)) || is_index_page()
}

async fn answer(context: &RequestContext<'_>, route: &Route<'_>, body: Incoming) -> Reply {
    let loop_count = headers::loop_count(&context.head.headers);
    let is_openapi = context.address.path().starts_with("/openapi/");
    let max_loops = if is_openapi { MAX_OPENAPI_LOOPS } else { 0 };
    if loop_count > max_loops {
        return Err(forwarding_loop());
    }
    let address = context.address;
    let source = context.shared.wait_for_source().await?;
    let index_page = if let Route::Proxy(_) = route { IndexPage::at(source, address) } else { None };
    if let Some(index_page @ (IndexPage::Top | IndexPage::Workspaces)) = index_page {
        return Box::pin(index_page.answer(context, source)).await;
    }
    let scope = scope_of(context, source, address.workspace.as_deref())?;
    if context.peer.connection.is_overflow() {
        context.peer.connection.admit(context.owner(&scope))?;
    }
    if let Some(repeated) = &address.repeated {
        require_same_workspace(context, source, &scope, repeated).await?;
    }
    let outcome = match index_page {
        Some(index_page) => Box::pin(index_page.answer(context, source)).await,
        None => handle_in_scope(context, &scope, route, loop_count, body).await,
    };
    if let Some(at_shard) = &scope.shard {
        let code = outcome.as_ref().map_or_else(|status| status.code, Response::status);
        *at_shard.shard.requests.lock().entry(code.as_u16()).or_default() += 1;
    }
    match outcome {
        Err(refusal) if matches!(scope.apis, Apis::Missing) && refusal.code == StatusCode::FORBIDDEN => {
            Err(Box::pin(index_pages::suggest_workspace(context, &scope, refusal)).await)
        }
        outcome => outcome,
    }
}

async fn handle_in_scope(
    context: &RequestContext<'_>,
    scope: &Scope<'_>,
    route: &Route<'_>,
    loop_count: usize,
    body: Incoming,
) -> Reply {
    // The forwarding futures are boxed, which keeps the future of a document request small.
    match (route, &scope.apis) {
        (Route::Document(document), Apis::Known(_) | Apis::OfExport(..)) => {
            handle_document(context, scope, document, body).await
        }
        _ if loop_count > 0 => {
            let destination = scope.direct_destination().ok_or_else(forwarding_loop)?;
            access::check_token_file(context, scope)?;
            let sending = Box::pin(send::send(context, scope, &destination, RequestInfo::default(), None, body));
            sending.await.map_err(|failure| failure.status)
        }
        (Route::Document(_), Apis::PassedOn) => {
            Box::pin(forward::forward(context, scope, RequestInfo::default(), body)).await
        }
        (Route::Document(document), _) => handle_document(context, scope, document, body).await,
        (Route::Proxy(info), _) => {
            access::check_token_file_at_export(context, scope)?;
            let Some(rewrite) = &context.rewrite else {
                return Box::pin(forward::forward(context, scope, *info, body)).await;
            };
            let forwarding = Box::pin(forward::forward(context, scope, *info, body));
            Box::pin(rewrite::around(context, scope, rewrite, *info, forwarding)).await
        }
    }
}

fn scope_of<'a>(
    context: &RequestContext<'a>,
    source: &'a dyn Source,
    name: Option<&'a str>,
) -> Result<Scope<'a>, Status> {
    let address = context.address;
    if let (Some(shard), Some(shards)) = (&address.shard, context.shared.shards.get()) {
        let export = address.export.as_ref();
        return shards
            .scope(source, &ShardRequest { shard: &shard.name, service: shard.service, export, cluster: name });
    }
    match (&address.export, name) {
        (Some(export), Some(name)) => source.export_scope(export, name),
        _ => source.scope(name),
    }
}

async fn handle_document(
    context: &RequestContext<'_>,
    scope: &Scope<'_>,
    document: &RequestedDocument,
    body: Incoming,
) -> Reply {
    let is_for_discovery = document.as_ref().is_ok_and(Document::is_discovery);
    let workspace = match access::authorized_apis(context, scope, is_for_discovery).await {
        Ok(ApiResult::Current(workspace)) => workspace,
        Ok(ApiResult::Failed(failure, last_good)) => {
            let answer = fallback::after_read_failure(context, scope, document, &failure, last_good.as_deref(), body);
            return Ok(Box::pin(answer).await);
        }
        Err(refusal) => return Box::pin(fallback::after_denial(context, scope, document, refusal)).await,
    };
    let apis = &workspace.apis.set;
    if document.as_ref().is_ok_and(|document| document.is_stale(apis)) {
        return Box::pin(fallback::for_stale_version(context, scope, body)).await;
    }
    documents::serve(context, scope, apis, document).await
}

fn forwarding_loop() -> Status {
    let message = "forwarding loop: this request has already passed through this specgate, so an upstream or endpoint URL leads back to it";
    Status::new(StatusCode::LOOP_DETECTED, message)
}

async fn require_same_workspace(
    context: &RequestContext<'_>,
    source: &dyn Source,
    scope: &Scope<'_>,
    other_name: &str,
) -> Result<(), Status> {
    let other = scope_of(context, source, Some(other_name))?;
    let is_same = other.workspace().is_some() && scope.workspace().is_some() && other.cluster() == scope.cluster();
    // Only an authorized caller may learn that two names refer to one workspace.
    if is_same && scope.shard.is_none() && access::authorize(context, scope).await.is_ok() {
        return Ok(());
    }
    Err(Status::not_found(format!(
        "the path names two workspaces, {} and {other_name}: kubectl 1.34 and later put the server URL's path before a --raw path, so use a server URL with the same workspace or with none",
        scope.name
    )))
}
