//! Sends requests to one endpoint as the caller. It owns its data, because a merged list outlives the handler.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, WARNING};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::model::path::WILDCARD;
use crate::model::status::Status;
use crate::model::target::Target;
use crate::net::headers;
use crate::net::merge::EndpointId;
use crate::net::proxy::{self, BufferedBody, Outbound, Proxy, RequestBody, Sender, UpstreamBody};
use crate::net::tls::client::Trust;
use crate::serve::handler::body::{ResponseBody, json_response};
use crate::serve::handler::context::RequestContext;
use crate::serve::handler::request_info::RequestInfo;
use crate::serve::handler::send;
use crate::serve::handler::shared::Shared;
use crate::sources::Destination;
use crate::util::text;

const JSON: &str = "application/json";
const MAX_ERROR_BYTES: usize = 64 << 10;

pub struct Endpoint {
    pub id: EndpointId,
    pub target: Arc<Target>,
    trust: Trust,
    proxy: Proxy,
    path: String,
    headers: HeaderMap,
    identified: bool,
    sender: Sender,
    /// Shared by the endpoints of one merged request.
    evicted: CancellationToken,
    timeout: Duration,
    shared: Arc<Shared>,
}

/// Keeps only the JSON types of the request's `Accept`, because other formats cannot be merged.
pub fn json_only(requested: &HeaderMap) -> Result<HeaderValue, Status> {
    let is_json = |item: &&str| {
        let media_type = item.split(';').next().unwrap_or_default().trim();
        [JSON, "application/*", "*/*"].contains(&media_type)
    };
    let items: Vec<&str> = headers::items(requested, ACCEPT).filter(|item| !item.is_empty()).collect();
    if items.is_empty() {
        return Ok(HeaderValue::from_static(JSON));
    }
    let json: Vec<&str> = items.into_iter().filter(is_json).collect();
    let accept = HeaderValue::from_str(&json.join(",")).ok().filter(|accept| !accept.is_empty());
    accept.ok_or_else(|| Status::new(StatusCode::NOT_ACCEPTABLE, "`*` is served only as application/json"))
}

/// A merged response with an empty body, and the `Content-Type` and warnings of the endpoints' responses.
pub fn response<'a>(responses: impl Iterator<Item = &'a HeaderMap> + Clone) -> Response<ResponseBody> {
    let mut response = json_response(ResponseBody::default());
    let headers = response.headers_mut();
    if let Some(content_type) = responses.clone().next().and_then(|first| first.get(CONTENT_TYPE)) {
        headers.insert(CONTENT_TYPE, content_type.clone());
    }
    for warning in responses.flat_map(|upstream| upstream.get_all(WARNING)) {
        if !headers.get_all(WARNING).iter().any(|known| known == warning) {
            headers.append(WARNING, warning.clone());
        }
    }
    response
}

impl Endpoint {
    pub fn new(
        context: &RequestContext,
        destination: &Destination,
        info: RequestInfo,
        accept: &HeaderValue,
        sender: Sender,
        evicted: &CancellationToken,
    ) -> Result<Self, Status> {
        context.require_proxy_certificate(destination.trust)?;
        let mut headers = send::upstream_headers(context, None);
        headers.insert(ACCEPT, accept.clone());
        headers.remove(ACCEPT_ENCODING);
        headers.remove(CONTENT_LENGTH);
        Ok(Self {
            id: EndpointId::of(&destination.target),
            target: destination.target.clone(),
            trust: destination.trust.clone(),
            proxy: context.proxy.clone(),
            path: send::upstream_path(destination, WILDCARD, context.address),
            headers,
            identified: context.caller.is_verified(),
            sender,
            evicted: evicted.clone(),
            timeout: send::upstream_timeout(context, info),
            shared: context.shared.clone(),
        })
    }

    pub fn ids(endpoints: &[Self]) -> Vec<EndpointId> {
        endpoints.iter().map(|endpoint| endpoint.id.clone()).collect()
    }

    /// Anything but a 200 is an error that names the endpoint.
    pub async fn open(&self, query: String) -> Result<Response<BufferedBody>, Status> {
        let outbound = Outbound {
            target: &self.target,
            trust: &self.trust,
            method: Method::GET,
            path: send::with_query(self.path.clone(), Some(query.as_str()).filter(|query| !query.is_empty()))?,
            headers: self.headers.clone(),
            body: RequestBody::default(),
            identified: self.identified,
            upgrade: false,
            sender: self.sender,
            timeout: Some(self.timeout),
        };
        let response = self.evicted.run_until_cancelled(self.proxy.send(outbound)).await;
        let response = response.ok_or_else(|| self.failure(&proxy::Error::Evicted))?;
        let response = response.map_err(|failure| self.failure(&failure.error))?;
        if response.status() != StatusCode::OK {
            return Err(self.refusal(response).await);
        }
        let owner = self.sender.owner;
        response.body().charge_to(owner);
        let buffer = self.shared.limits.buffers.evictable_share(owner, &self.evicted);
        Ok(response.map(|body| BufferedBody::start(body, buffer, self.evicted.clone(), ())))
    }

    /// Returns `None` at the end of the body. Fails if the endpoint pauses for longer than the timeout.
    pub async fn next_chunk(&self, body: &mut BufferedBody) -> Result<Option<Bytes>, Status> {
        let frame = tokio::time::timeout(self.timeout, body.frame()).await;
        let frame = frame.map_or(Err(proxy::Error::Timeout(self.timeout)), Option::transpose);
        Ok(frame.map_err(|error| self.failure(&error))?.map(|frame| frame.into_data().unwrap_or_default()))
    }

    async fn refusal(&self, response: Response<UpstreamBody>) -> Status {
        let (head, body) = response.into_parts();
        let body = tokio::time::timeout(self.timeout, Limited::new(body, MAX_ERROR_BYTES).collect()).await;
        let body = body.ok().and_then(Result::ok).map(|body| body.to_bytes()).unwrap_or_default();
        let mut status: Value = serde_json::from_slice(&body).unwrap_or_default();
        if status["kind"] != "Status" {
            let message = format!("{}: {}", head.status, text::excerpt(&String::from_utf8_lossy(&body)));
            status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": message});
        }
        status["code"] = head.status.as_u16().into();
        let status = self.relayed_status(status);
        if head.headers.contains_key(RETRY_AFTER) { status.retry_soon() } else { status }
    }

    pub fn relayed_status(&self, status: Value) -> Status {
        Status::relay_from(&format!("the endpoint {}", self.target), status)
    }

    /// Logs and counts the failure, because a reset after the headers cannot tell the client which endpoint failed.
    pub fn report_broken_response(&self, status: &Status) {
        if self.evicted.is_cancelled() {
            return;
        }
        tracing::warn!("a merged response was cut off by {}: {:?}", self.target, status.message());
        self.shared.metrics.count_broken_merge(&self.target);
    }

    /// The error for a response that violates the Kubernetes API.
    pub fn protocol_error(&self, cause: impl Display) -> Status {
        self.failure(&proxy::Error::Broken(format!("{cause:#}")))
    }

    fn failure(&self, error: &proxy::Error) -> Status {
        self.shared.metrics.count_upstream_error(error.cause());
        error.to_status(format!("the endpoint {} {error}", self.target))
    }
}
