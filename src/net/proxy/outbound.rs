//! A request, ready to be sent.

use std::time::Duration;

use http::uri::PathAndQuery;
use http::{HeaderMap, Method, Request, Uri};

use super::body::RequestBody;
use super::error::SendError;
use crate::model::target::Target;
use crate::net::tls::client::Trust;

pub struct Outbound<'a> {
    pub target: &'a Target,
    pub trust: &'a Trust,
    pub method: Method,
    /// With the target's prefix.
    pub path: PathAndQuery,
    pub headers: HeaderMap,
    pub body: RequestBody,
    /// The headers name a user, so it must travel over the proxy client certificate. No other request may.
    pub identified: bool,
    pub upgrade: bool,
    /// For the response's headers.
    pub timeout: Option<Duration>,
}

impl Outbound<'_> {
    /// Only what was never processed, or is a read. A write never runs twice.
    pub(super) fn is_retryable(&self, failure: &SendError) -> bool {
        let is_harmless = !failure.maybe_processed || self.is_read();
        is_harmless && !failure.error.is_client_error() && self.body.is_replayable()
    }

    pub fn is_read(&self) -> bool {
        matches!(self.method, Method::GET | Method::HEAD) && !self.upgrade && self.body.is_empty()
    }

    /// The request for one attempt.
    pub(super) fn request<B>(&self, uri: Uri, body: B) -> Request<B> {
        let mut request = Request::new(body);
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = uri;
        *request.headers_mut() = self.headers.clone();
        request
    }
}
