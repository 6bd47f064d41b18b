//! The axum routes: the explorer, the landing page and health checks. They are public and hold no workspace data.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use http::header::{
    ACCEPT, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH, LOCATION, VARY,
    X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderMap, Method, StatusCode, Uri};

use crate::model::status::Status;
use crate::net::headers::{items, loop_count};
use crate::serve::explorer;
use crate::serve::handler::address::Address;
use crate::serve::handler::{Shared, negotiate};
use crate::util::metrics::RouteLabel;

/// Allows only the page's own files, so that a schema's description cannot inject a script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const HTML: &str = "text/html; charset=utf-8";
const EXPLORER: &str = "/openapi/ui";
/// Redirected, because the trailing slash would break the explorer's relative links.
const EXPLORER_WITH_SLASH: &str = "/openapi/ui/";
pub const HEALTH_PATHS: [&str; 3] = ["/livez", "/readyz", "/healthz"];
const FILES_ETAG: &str = concat!("\"", env!("SPECGATE_SOURCE_DIGEST"), "\"");

pub fn router() -> Router<Arc<Shared>> {
    Router::new()
        .route("/", get(landing))
        .route(EXPLORER, get(async || page(HTML, explorer::live_page())))
        .route(EXPLORER_WITH_SLASH, get(async || (StatusCode::FOUND, [(LOCATION, "../ui")], text(""))))
        .route("/files/{*path}", get(file))
        .method_not_allowed_fallback(async |method: Method| Status::read_only(&method))
}

/// The normalised path for the axum routers, if the request is for one. A route table cannot match every form of a
/// page's path, which may be percent-encoded and follow a prefix and workspaces.
pub fn route_of(address: &Address, headers: &HeaderMap) -> Option<(Uri, RouteLabel)> {
    let route = match HEALTH_PATHS.into_iter().find(|path| *path == address.path()) {
        // Below a workspace, these paths are proxied to the upstream.
        Some(path) if address.workspace.is_none() => (Uri::from_static(path), RouteLabel("health")),
        _ => (page_path(address, headers)?, RouteLabel("ui")),
    };
    // Leave a forwarding loop to the handler, which rejects it.
    (loop_count(headers) == 0).then_some(route)
}

fn page_path(address: &Address, headers: &HeaderMap) -> Option<Uri> {
    if address.workspace.is_none() && address.path().is_empty() {
        let is_browser = items(headers, ACCEPT).any(|item| item.starts_with("text/html"));
        return is_browser.then(|| Uri::from_static("/"));
    }
    let path = address.path().strip_prefix("/openapi/").filter(|path| path.starts_with("ui"))?;
    match path {
        "ui" if address.rest.ends_with('/') => Some(Uri::from_static(EXPLORER_WITH_SLASH)),
        "ui" => Some(Uri::from_static(EXPLORER)),
        _ => explorer::file(path).and_then(|_| format!("/files/{path}").parse().ok()),
    }
}

async fn landing(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    ([(VARY, "Accept")], page(HTML, explorer::landing_page(&shared.config.paths.prefix)))
}

async fn file(Path(path): Path<String>, headers: HeaderMap) -> Response {
    let Some(content) = explorer::file(&path) else { return StatusCode::NOT_FOUND.into_response() };
    let validator = [(ETAG, FILES_ETAG)];
    if negotiate::lists_etag(&headers, IF_NONE_MATCH, FILES_ETAG.as_bytes()) {
        return (StatusCode::NOT_MODIFIED, validator).into_response();
    }
    let content_type =
        if path.ends_with(".css") { "text/css; charset=utf-8" } else { "text/javascript; charset=utf-8" };
    (validator, page(content_type, content)).into_response()
}

fn text(text: &'static str) -> Response {
    page("text/plain; charset=utf-8", text)
}

fn page(content_type: &'static str, content: impl IntoResponse) -> Response {
    let headers = [
        (CONTENT_TYPE, content_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-cache"),
    ];
    (headers, content).into_response()
}

pub fn health_router() -> Router<Arc<Shared>> {
    Router::new().route("/livez", any(async || text("ok"))).route("/readyz", any(ready)).route("/healthz", any(ready))
}

async fn ready(State(shared): State<Arc<Shared>>) -> Result<Response, Status> {
    shared.readiness()?;
    Ok(text("ok"))
}
