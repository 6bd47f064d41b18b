//! The explorer and the landing page. They hold nothing of any workspace, so they need no credentials.

use axum::Router;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::header::{ACCEPT, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, LOCATION, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderMap, Method, StatusCode};

use crate::gateway::address::Address;
use crate::headers::items;
use crate::status::Status;

/// Nothing but the page's own files runs or loads, whatever a description holds.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const HTML: &str = "text/html; charset=utf-8";
/// The explorer's relative links would be one level off here.
const EXPLORER_WITH_SLASH: &str = "/openapi/ui/";

/// A file that every workspace has.
struct File {
    path: &'static str,
    content_type: &'static str,
    content: &'static str,
}

static FILES: [File; 3] = [
    File { path: "/openapi/ui", content_type: HTML, content: include_str!("ui.html") },
    File { path: "/openapi/ui.js", content_type: "text/javascript; charset=utf-8", content: include_str!("ui.js") },
    File { path: "/openapi/ui.css", content_type: "text/css; charset=utf-8", content: include_str!("ui.css") },
];

pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let mut router = Router::new()
        .route("/", get(async || page(HTML, include_str!("landing.html"))))
        .route(EXPLORER_WITH_SLASH, get(async || (StatusCode::FOUND, [(LOCATION, "../ui")], text(""))));
    for file in &FILES {
        router = router.route(file.path, get(move || async { page(file.content_type, file.content) }));
    }
    router.method_not_allowed_fallback(async |method: Method| Status::read_only(&method))
}

pub fn path_of(address: &Address, headers: &HeaderMap) -> Option<&'static str> {
    if address.rest == EXPLORER_WITH_SLASH {
        return Some(EXPLORER_WITH_SLASH);
    }
    if address.workspace.is_none() && address.path().is_empty() {
        let is_browser = items(headers, ACCEPT).any(|item| item.starts_with("text/html"));
        return if is_browser { Some("/") } else { None };
    }
    FILES.iter().map(|file| file.path).find(|path| *path == address.path())
}

pub fn text(text: &'static str) -> Response {
    page("text/plain; charset=utf-8", text)
}

fn page(content_type: &'static str, content: &'static str) -> Response {
    let headers = [
        (CONTENT_TYPE, content_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-cache"),
    ];
    (headers, content).into_response()
}
