//! Requests that specgate makes itself, as the caller.

use std::time::Duration;

use http::header::VIA;
use http::{HeaderName, HeaderValue};

use super::exchange::Exchange;
use crate::model::status::Status;
use crate::net::fetch::{Answer, Failure, Fetch};
use crate::net::proxy::Client;
use crate::sources::ApiServer;
use crate::util::budget::Owner;

/// Shorter than the 32 seconds that client-go gives discovery, so that the client hears the cause.
const TIMEOUT: Duration = Duration::from_secs(25);

/// For a place among the requests that are at the upstream.
const PATIENCE: Duration = Duration::from_secs(5);

/// Besides the credentials.
static PASSED_ON: [HeaderName; 3] =
    [VIA, HeaderName::from_static("traceparent"), HeaderName::from_static("tracestate")];

pub struct AsCaller<'a> {
    exchange: &'a Exchange<'a>,
    client: Client<'a>,
    owner: Owner,
}

impl<'a> AsCaller<'a> {
    pub fn new(exchange: &'a Exchange<'a>, server: &'a ApiServer<'a>) -> Result<Self, Status> {
        exchange.require_means_to_identify(server.trust)?;
        let mut headers = exchange.caller.credentials(&exchange.head.headers);
        for name in &PASSED_ON {
            for value in exchange.head.headers.get_all(name) {
                headers.append(name, value.clone());
            }
        }
        exchange.peer.hop.record(&mut headers, None);
        let client = Client {
            proxy: exchange.proxy,
            target: &server.target,
            trust: server.trust,
            root: &server.root,
            headers,
            identified: exchange.caller.is_verified(),
            timeout: TIMEOUT.min(exchange.shared.settings.upstream_timeout),
        };
        Ok(Self { exchange, client, owner: exchange.owner_in((&server.target, &server.root)) })
    }
}

impl Fetch for AsCaller<'_> {
    async fn get(&self, path: &str, if_none_match: Option<&HeaderValue>) -> Result<Answer, Failure> {
        let budgets = &self.exchange.shared.budgets;
        let mut place = budgets.own_requests.share(self.owner);
        let waited = tokio::time::timeout(PATIENCE, place.hold(1)).await;
        waited.map_err(|_| Failure::other("this workspace has too many questions waiting for the upstream"))?;
        let _waiting = self.exchange.upstream_time.start();
        let answer = self.client.read(path, if_none_match, Some(budgets.own_answers.share(self.owner))).await;
        answer.map_err(|error| Failure::other(self.exchange.upstream_failure(self.client.target, &error).message()))
    }
}
