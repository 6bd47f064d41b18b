//! Sends a request on: what happens to it and to its response on the way.

use std::time::Duration;

use http::header::{CONTENT_LENGTH, EXPECT, HOST, TRAILER, UPGRADE};
use http::{HeaderValue, Response, StatusCode, Version};
use http_body::Body as _;
use hyper::body::Incoming;

use super::address::Address;
use super::body::Relayed;
use super::route::Resource;
use super::{Body, Exchange, Gateway, Scope};
use crate::proxy::{self, Outbound, RequestBody, headers};
use crate::sources::destination::{Addressing, Destination};
use crate::status::Status;

/// An upstream that honours the client's `?timeout=` gets this long to say so itself.
const TIMEOUT_MARGIN: Duration = Duration::from_secs(2);

impl Gateway {
    pub(super) async fn forward(
        &self,
        exchange: &mut Exchange<'_>,
        scope: &Scope<'_>,
        address: &Address<'_>,
        resource: Resource<'_>,
        body: Incoming,
    ) -> Result<Response<Body>, Status> {
        self.check_token_file(exchange, scope)?;
        let (status, tells_of_workspace) = match scope.source.destination(
            scope.workspace.as_deref(),
            resource.group,
            resource.plural,
            resource.subresource,
        ) {
            Ok(destination) => match self.send(exchange, &destination, scope, address, resource, body).await {
                Ok(response) => return Ok(response),
                Err(status) => (status, destination.is_endpoint),
            },
            Err(status) => (status, true),
        };
        // The upstream has not seen this caller, and the answer would tell what the workspace binds.
        if tells_of_workspace {
            self.authorize(exchange, scope).await?;
        }
        Err(status)
    }

    async fn send(
        &self,
        exchange: &mut Exchange<'_>,
        destination: &Destination,
        scope: &Scope<'_>,
        address: &Address<'_>,
        resource: Resource<'_>,
        body: Incoming,
    ) -> Result<Response<Body>, Status> {
        self.require_means_to_identify(exchange)?;
        let settings = &self.shared.settings;
        let limit = if resource.is_open_ended() { u64::MAX } else { settings.max_body_size };
        if body.size_hint().lower() > limit {
            return Err(Status::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the request's body is larger than the limit of {limit} bytes"),
            ));
        }
        let upgrade =
            headers::requested_upgrade(&exchange.head.headers).filter(|_| exchange.head.version == Version::HTTP_11);
        let is_stream = resource.is_watch || resource.is_open_ended() || upgrade.is_some();
        let cluster = scope.workspace.as_ref().map_or(scope.name, |workspace| &workspace.cluster);
        let stream = is_stream.then(|| self.shared.streams.open(cluster)).transpose()?;
        let timeout = resource.timeout.map_or(settings.upstream_timeout, |asked| {
            asked.saturating_add(TIMEOUT_MARGIN).min(settings.upstream_timeout)
        });

        let outbound = Outbound {
            target: &destination.target,
            method: exchange.head.method.clone(),
            path: path(destination, cluster, address)
                .try_into()
                .map_err(|_| Status::new(StatusCode::URI_TOO_LONG, "the URL is too long to send on"))?,
            headers: upstream_headers(exchange, upgrade.clone()),
            body: RequestBody::new(body, limit),
            identified: exchange.caller.is_verified(),
            upgrade: upgrade.is_some(),
            timeout: (!resource.is_open_ended()).then_some(timeout),
        };
        let failure = |error| self.upstream_failure(&destination.target, &error);
        let mut response = self.proxy.send(outbound).await.map_err(failure)?;
        let switched = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        if switched != upgrade.is_some() && response.status().as_u16() < 400 {
            return Err(failure(proxy::Error::Broken(format!(
                "it answered {} where the request's upgrade did not call for it",
                response.status()
            ))));
        }
        let protocol = response.headers().get(UPGRADE).cloned().or(upgrade).filter(|_| switched);
        headers::remove_hop_by_hop(response.headers_mut(), protocol);
        // HTTP/1.1 has trailers only after a chunked body.
        if response.headers().contains_key(TRAILER) {
            response.headers_mut().remove(CONTENT_LENGTH);
        }
        *response.version_mut() = Version::default();
        match stream {
            Some(stream) if switched => {
                stream.tunnel(exchange.head.extensions.remove(), hyper::upgrade::on(&mut response), resource.is_watch);
                Ok(response.map(|_| Body::default()))
            }
            _ => {
                let (head, relay) = response.into_parts();
                let stream = stream.map(|stream| stream.relay(&head, resource.is_watch));
                let body = Relayed::new(relay, stream, timeout, self.shared.clone());
                Ok(Response::from_parts(head, body.into()))
            }
        }
    }
}

fn path(destination: &Destination, cluster: &str, address: &Address) -> String {
    let workspace = match destination.addressing {
        Addressing::AsItCame => [address.raw_workspace, ""],
        Addressing::ByClusterName => ["/clusters/", cluster],
        Addressing::Dropped => ["", ""],
    };
    let path = [destination.target.prefix.as_str(), workspace[0], workspace[1], address.raw_rest];
    let root = if path.iter().all(|part| part.is_empty()) { "/" } else { "" };
    let query = address.query.map_or(["", ""], |query| ["?", query]);
    [path[0], path[1], path[2], path[3], root, query[0], query[1]].concat()
}

fn upstream_headers(exchange: &Exchange, upgrade: Option<HeaderValue>) -> http::HeaderMap {
    let mut forwarded = exchange.head.headers.clone();
    let authority = || HeaderValue::from_str(exchange.head.uri.authority()?.as_str()).ok();
    let host = forwarded.remove(HOST).or_else(authority);
    // The client is told to continue when its body is first read.
    forwarded.remove(EXPECT);
    // First, so that `Connection` cannot name, and so remove, what is added next.
    headers::remove_hop_by_hop(&mut forwarded, upgrade);
    exchange.peer.hop.record(&mut forwarded, host);
    exchange.caller.add_to(&mut forwarded);
    forwarded
}
