//! Requests that specgate makes itself, as the caller.

use std::time::Duration;

use http::header::{ACCEPT, IF_NONE_MATCH, USER_AGENT, VIA};
use http::{HeaderMap, HeaderValue, Method, Response};
use http_body_util::{BodyExt, Limited};

use super::exchange::Exchange;
use crate::fetch::{Answer, Failure, Fetch};
use crate::proxy::{self, Outbound, RequestBody};
use crate::sources::ApiServer;
use crate::status::Status;

const LARGEST_ANSWER: usize = 256 << 20;
/// Shorter than the 32 seconds that client-go gives discovery, so that the client hears the cause.
const TIMEOUT: Duration = Duration::from_secs(25);

pub struct AsCaller<'a> {
    exchange: &'a Exchange<'a>,
    server: &'a ApiServer<'a>,
    headers: HeaderMap,
}

impl<'a> AsCaller<'a> {
    pub fn new(exchange: &'a Exchange<'a>, server: &'a ApiServer<'a>) -> Result<Self, Status> {
        exchange.require_means_to_identify(server.trust)?;
        let mut headers = exchange.caller.credentials(&exchange.head.headers);
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        headers.insert(USER_AGENT, HeaderValue::from_static(crate::USER_AGENT));
        for hop in exchange.head.headers.get_all(VIA) {
            headers.append(VIA, hop.clone());
        }
        exchange.peer.hop.record(&mut headers, None);
        Ok(Self { exchange, server, headers })
    }

    async fn send(&self, outbound: Outbound<'_>) -> Result<Answer, proxy::Error> {
        let response = self.exchange.proxy.send(outbound).await.map_err(|failure| failure.error)?;
        let (head, body) = response.into_parts();
        let body = Limited::new(body, LARGEST_ANSWER).collect().await;
        let body = body.map_err(|error| proxy::Error::from_chain(&*error))?;
        Ok(Response::from_parts(head, body.to_bytes()))
    }
}

impl Fetch for AsCaller<'_> {
    async fn get(&self, path: &str, if_none_match: Option<&HeaderValue>) -> Result<Answer, Failure> {
        let ApiServer { target, trust, root } = self.server;
        let mut headers = self.headers.clone();
        if let Some(etag) = if_none_match {
            headers.insert(IF_NONE_MATCH, etag.clone());
        }
        let outbound = Outbound {
            target,
            trust,
            method: Method::GET,
            path: [&target.prefix, root, path].concat().try_into().map_err(Failure::other)?,
            headers,
            body: RequestBody::default(),
            identified: self.exchange.caller.is_verified(),
            upgrade: false,
            timeout: None,
        };
        let timeout = TIMEOUT.min(self.exchange.shared.settings.upstream_timeout);
        let answer =
            tokio::time::timeout(timeout, self.send(outbound)).await.unwrap_or(Err(proxy::Error::Timeout(timeout)));
        answer.map_err(|error| Failure::other(self.exchange.upstream_failure(target, &error).message()))
    }
}
