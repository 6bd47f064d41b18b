//! Requests that specgate makes itself with the caller's credentials.

use std::time::Duration;

use http::header::VIA;
use http::{HeaderName, HeaderValue};

use super::context::RequestContext;
use crate::model::status::Status;
use crate::net::fetch::{BufferedResponse, Failure, Fetch};
use crate::net::proxy::{Sender, UpstreamClient};
use crate::serve::limits::QUEUE_TIMEOUT;
use crate::sources::ApiServer;
use crate::util::budget::Owner;

/// Shorter than client-go's discovery timeout of 32 seconds, so that the client receives the error.
const TIMEOUT: Duration = Duration::from_secs(25);

/// Forwarded in addition to the credentials.
static FORWARDED_HEADERS: [HeaderName; 3] =
    [VIA, HeaderName::from_static("traceparent"), HeaderName::from_static("tracestate")];

pub struct AsCaller<'a> {
    context: &'a RequestContext<'a>,
    client: UpstreamClient<'a>,
}

impl<'a> AsCaller<'a> {
    pub fn new(context: &'a RequestContext<'a>, server: &'a ApiServer<'a>) -> Result<Self, Status> {
        context.require_proxy_certificate(server.trust)?;
        let mut headers = context.caller.credentials(&context.head.headers);
        for name in &FORWARDED_HEADERS {
            for value in context.head.headers.get_all(name) {
                headers.append(name, value.clone());
            }
        }
        context.peer.hop.record(&mut headers, None);
        let owner = Owner::of((&server.target, &server.root)).with_caller(context.has_credentials());
        let client = UpstreamClient {
            proxy: context.proxy,
            target: &server.target,
            trust: server.trust,
            root: &server.root,
            headers,
            identified: context.caller.is_verified(),
            sender: Sender { owner, is_known: false },
            timeout: TIMEOUT.min(context.shared.config.upstream_timeout),
        };
        Ok(Self { context, client })
    }
}

impl Fetch for AsCaller<'_> {
    async fn get(&self, path: &str, if_none_match: Option<&HeaderValue>) -> Result<BufferedResponse, Failure> {
        let (limits, owner) = (&self.context.shared.limits, self.client.sender.owner);
        let mut permit = limits.own_requests.share(owner);
        let waited = tokio::time::timeout(QUEUE_TIMEOUT, permit.hold(1)).await;
        waited.map_err(|_| Failure::other("this workspace has too many requests waiting for the upstream"))?;
        let _waiting = self.context.upstream_time.start();
        let answer = self.client.read(path, if_none_match, Some(limits.buffers.share(owner))).await;
        answer.map_err(|error| Failure::other(self.context.upstream_failure(self.client.target, &error).message()))
    }
}
