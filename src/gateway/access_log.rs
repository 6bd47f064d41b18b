//! One log line for each request.

use std::time::Instant;

use http::{HeaderName, HeaderValue, Response};

use super::{Body, Exchange};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

pub struct AccessLog {
    id: HeaderValue,
    user: String,
    started: Instant,
}

impl AccessLog {
    /// Gives the request an ID, unless it has one, for the upstream to see too.
    pub fn start(exchange: &mut Exchange) -> Self {
        let new_id = || HeaderValue::from(fastrand::u64(..));
        let id = exchange.head.headers.entry(REQUEST_ID).or_insert_with(new_id).clone();
        Self { id, user: exchange.caller.name(&exchange.head.headers), started: Instant::now() }
    }

    /// The query is left out: it can hold a command line.
    pub fn finish(self, exchange: &Exchange, workspace: Option<&str>, response: &mut Response<Body>) {
        tracing::info!(
            target: "access",
            id = &*String::from_utf8_lossy(self.id.as_bytes()),
            user = self.user,
            workspace,
            method = exchange.head.method.as_str(),
            path = exchange.head.uri.path(),
            status = response.status().as_u16(),
            milliseconds = self.started.elapsed().as_micros() as f64 / 1000.0,
            client = %exchange.peer.hop.address,
        );
        response.headers_mut().insert(REQUEST_ID, self.id);
    }
}
