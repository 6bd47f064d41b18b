//! Requests that specgate makes itself with the caller's credentials.

use std::time::Duration;

use http::header::VIA;
use http::{HeaderName, HeaderValue};

use super::context::RequestContext;
use crate::model::status::Status;
use crate::net::fetch::{BufferedResponse, Failure, Fetch};
use crate::net::proxy::UpstreamClient;
use crate::sources::ApiServer;
use crate::util::budget::Owner;

/// Shorter than client-go's discovery timeout of 32 seconds, so that the client receives the error.
const TIMEOUT: Duration = Duration::from_secs(25);

/// How long a request waits for a permit.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(5);

/// Forwarded in addition to the credentials.
static FORWARDED_HEADERS: [HeaderName; 3] =
    [VIA, HeaderName::from_static("traceparent"), HeaderName::from_static("tracestate")];

pub struct AsCaller<'a> {
    context: &'a RequestContext<'a>,
    client: UpstreamClient<'a>,
    owner: Owner,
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
        let client = UpstreamClient {
            proxy: context.proxy,
            target: &server.target,
            trust: server.trust,
            root: &server.root,
            headers,
            identified: context.caller.is_verified(),
            timeout: TIMEOUT.min(context.shared.config.upstream_timeout),
        };
        Ok(Self { context, client, owner: context.owner_in((&server.target, &server.root)) })
    }
}

impl Fetch for AsCaller<'_> {
    async fn get(&self, path: &str, if_none_match: Option<&HeaderValue>) -> Result<BufferedResponse, Failure> {
        let budgets = &self.context.shared.budgets;
        let mut permit = budgets.own_requests.share(self.owner);
        let waited = tokio::time::timeout(QUEUE_TIMEOUT, permit.hold(1)).await;
        waited.map_err(|_| Failure::other("this workspace has too many requests waiting for the upstream"))?;
        let _waiting = self.context.upstream_time.start();
        let answer = self.client.read(path, if_none_match, Some(budgets.own_responses.share(self.owner))).await;
        answer.map_err(|error| Failure::other(self.context.upstream_failure(self.client.target, &error).message()))
    }
}
