//! Requests that specgate makes itself, as the caller.

use std::time::Duration;

use http::header::{ACCEPT, IF_NONE_MATCH, USER_AGENT, VIA};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use http_body_util::{BodyExt, Limited};

use super::{Exchange, Gateway};
use crate::model::target::Target;
use crate::proxy::{self, Outbound, RequestBody};
use crate::sources::survey::{Answer, Failure, Fetch};
use crate::status::Status;

const LARGEST_ANSWER: usize = 256 << 20;
/// Shorter than the 32 seconds that client-go gives discovery, so that the client hears the cause.
const TIMEOUT: Duration = Duration::from_secs(25);

pub struct AsCaller<'a> {
    gateway: &'a Gateway,
    target: &'a Target,
    /// What comes between the target and each path.
    root: String,
    headers: HeaderMap,
    identified: bool,
}

impl Gateway {
    pub(super) fn as_caller<'a>(
        &'a self,
        exchange: &Exchange,
        target: &'a Target,
        root: String,
    ) -> Result<AsCaller<'a>, Status> {
        self.require_means_to_identify(exchange)?;
        let mut headers = exchange.caller.credentials(&exchange.head.headers);
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        headers.insert(USER_AGENT, HeaderValue::from_static(crate::USER_AGENT));
        headers.extend(exchange.head.headers.get_all(VIA).iter().map(|hop| (VIA, hop.clone())));
        exchange.peer.hop.record(&mut headers, None);
        Ok(AsCaller { gateway: self, target, root, headers, identified: exchange.caller.is_verified() })
    }

    pub(super) fn require_means_to_identify(&self, exchange: &Exchange) -> Result<(), Status> {
        if exchange.caller.is_verified() && !self.shared.upstream_tls.load().can_identify() {
            let message = "specgate has verified who you are, but cannot tell the upstream: it has no --proxy-client-cert. A bearer token alone would work";
            return Err(Status::new(StatusCode::FORBIDDEN, message));
        }
        Ok(())
    }

    pub(super) fn upstream_failure(&self, target: &Target, error: &proxy::Error) -> Status {
        self.shared.metrics.count_upstream_error(error.cause());
        Status::new(error.status(), format!("the upstream {} {error}", target.authority))
    }
}

impl Fetch for AsCaller<'_> {
    async fn get(&self, path: &str, if_none_match: Option<&HeaderValue>) -> Result<Answer, Failure> {
        let mut headers = self.headers.clone();
        headers.extend(if_none_match.map(|etag| (IF_NONE_MATCH, etag.clone())));
        let outbound = Outbound {
            target: self.target,
            method: Method::GET,
            path: [&self.target.prefix, &self.root, path].concat().try_into().map_err(Failure::other)?,
            headers,
            body: RequestBody::default(),
            identified: self.identified,
            upgrade: false,
            timeout: None,
        };
        let fetch = async {
            let (head, body) = self.gateway.proxy.send(outbound).await?.into_parts();
            let body = Limited::new(body, LARGEST_ANSWER)
                .collect()
                .await
                .map_err(|error| proxy::Error::from_chain(&*error))?;
            Ok(Response::from_parts(head, body.to_bytes()))
        };
        let timeout = TIMEOUT.min(self.gateway.shared.settings.upstream_timeout);
        let answer = tokio::time::timeout(timeout, fetch).await.unwrap_or(Err(proxy::Error::Timeout(timeout)));
        answer.map_err(|error| Failure::other(self.gateway.upstream_failure(self.target, &error).message()))
    }
}
