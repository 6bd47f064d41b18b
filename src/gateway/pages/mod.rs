//! The explorer and the landing page. They hold nothing of any workspace, so they need no credentials.

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, LOCATION, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Response, StatusCode};

use super::documents::require_read;
use super::{Body, Exchange};
use crate::status::Status;

/// Nothing but the page's own files runs or loads, whatever a description holds.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

#[derive(Clone, Copy)]
pub enum Page {
    Landing,
    Explorer,
    /// Its relative links would be one level off.
    ExplorerWithSlash,
    Script,
    Style,
}

pub(super) fn serve(page: Page, exchange: &Exchange) -> Result<Response<Body>, Status> {
    const HTML: &str = "text/html; charset=utf-8";
    require_read(&exchange.head.method)?;
    Ok(match page {
        Page::Landing => respond(HTML, include_str!("landing.html")),
        Page::Explorer => respond(HTML, include_str!("ui.html")),
        Page::Script => respond("text/javascript; charset=utf-8", include_str!("ui.js")),
        Page::Style => respond("text/css; charset=utf-8", include_str!("ui.css")),
        Page::ExplorerWithSlash => {
            let mut response = text("");
            *response.status_mut() = StatusCode::FOUND;
            response.headers_mut().insert(LOCATION, HeaderValue::from_static("../ui"));
            response
        }
    })
}

pub fn text(text: &'static str) -> Response<Body> {
    respond("text/plain; charset=utf-8", text)
}

fn respond(content_type: &'static str, content: &'static str) -> Response<Body> {
    let mut response = Response::new(Bytes::from_static(content.as_bytes()).into());
    let headers = [
        (CONTENT_TYPE, content_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-cache"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
