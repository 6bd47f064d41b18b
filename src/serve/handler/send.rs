//! Sends a request to one destination: what happens to it and to its response on the way.

use std::time::Duration;

use http::header::{CONTENT_LENGTH, LOCATION, TRAILER, UPGRADE};
use http::{HeaderValue, Response, StatusCode, Version};
use http_body::Body as _;
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::body::{ProxiedBody, ResponseBody, ResponsePermit};
use super::exchange::RequestContext;
use super::place::acquire_permit;
use super::request_info::RequestInfo;
use super::{outgoing, streams};
use crate::catalog::EndpointWatch;
use crate::model::status::Status;
use crate::net::headers;
use crate::net::proxy::{self, Outbound, RequestBody, SMALL_BODY_BYTES, SendError, UpstreamBody};
use crate::sources::{Destination, Scope};
use crate::util::budget::Owner;

/// Why a request has no answer from upstream.
pub struct SendFailure {
    pub status: Status,
    /// It is a write that the upstream may have carried out.
    pub may_have_written: bool,
}

impl From<Status> for SendFailure {
    fn from(status: Status) -> Self {
        Self { status, may_have_written: false }
    }
}

/// A watch ends when `endpoints` are outdated.
pub async fn send(
    context: &mut RequestContext<'_>,
    scope: &Scope<'_>,
    destination: &Destination<'_>,
    info: RequestInfo<'_>,
    endpoints: Option<EndpointWatch>,
    body: Incoming,
) -> Result<Response<ResponseBody>, SendFailure> {
    context.require_proxy_certificate(destination.trust)?;
    let shared = context.shared;
    let limit = if info.is_open_ended() { u64::MAX } else { shared.config.max_body_size };
    require_within(&body, limit)?;
    let upgrade = match context.head.version {
        Version::HTTP_11 => headers::requested_upgrade(&context.head.headers),
        _ => None,
    };
    let is_stream = info.is_watch || info.is_open_ended() || upgrade.is_some();
    let owner = Owner::of(scope.tenant());
    if is_stream {
        shared.streams.check_capacity(scope.tenant(), info.is_watch)?;
    }
    if upgrade.is_some() && !shared.budgets.stream_connections.share(owner).try_hold(1) {
        return Err(streams::connection_limit_reached().into());
    }
    let permit = acquire_permit(context, scope).await?;
    let timeout = outgoing::timeout(context, info);
    let path = outgoing::path(destination, scope.cluster(), context.address);

    let outbound = Outbound {
        target: &destination.target,
        trust: destination.trust,
        method: context.head.method.clone(),
        path: outgoing::with_query(path, context.address.query)?,
        headers: outgoing::headers(context, upgrade.clone()),
        body: replayable_body(body, limit, context, scope),
        identified: context.caller.is_verified(),
        upgrade: upgrade.is_some(),
        timeout: if info.is_open_ended() { None } else { Some(timeout) },
    };
    let is_write = !outbound.is_read();
    let waiting = context.upstream_time.start();
    let response = context.proxy.send(outbound).await;
    let failure = |unanswered: SendError| SendFailure {
        status: context.upstream_failure(&destination.target, &unanswered.error),
        may_have_written: is_write && unanswered.maybe_processed,
    };
    let response = response.and_then(|response| for_downstream(response, upgrade).map_err(SendError::sent));
    let mut response = response.map_err(failure)?;
    if let Some(location) = response.headers_mut().get_mut(LOCATION)
        && let Some(public) = outgoing::public_location(location, destination, scope.cluster(), context)
    {
        *location = public;
    }
    if is_short_error(&response) {
        return Box::pin(collected(response, timeout)).await.map_err(|error| failure(SendError::sent(error)));
    }
    drop(waiting);
    if !is_stream || response.status().as_u16() >= 300 {
        return Ok(response.map(|upstream| {
            ProxiedBody::new(upstream, ResponsePermit::Request(permit), timeout, shared.clone()).into()
        }));
    }

    let has_connection = response.body().has_own_connection();
    let connection = has_connection.then(|| shared.budgets.stream_connections.share(owner));
    let permit = shared.streams.open(scope.tenant(), connection, is_write)?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        if let Some(downstream) = context.head.extensions.remove() {
            permit.tunnel(downstream, hyper::upgrade::on(&mut response), info.is_watch);
        }
        return Ok(response.map(|_| ResponseBody::default()));
    }
    let (head, upstream) = response.into_parts();
    let stream = ResponsePermit::Stream(permit.relay(&head, info.is_watch, endpoints));
    Ok(Response::from_parts(head, ProxiedBody::new(upstream, stream, timeout, shared.clone()).into()))
}

/// That is all that a stranger gets. It is read at once, so that leaving it unread holds nothing upstream.
fn is_short_error(response: &Response<UpstreamBody>) -> bool {
    const MAX_BYTES: usize = 16 << 10;
    let length = || response.headers().get(CONTENT_LENGTH)?.to_str().ok()?.parse::<usize>().ok();
    response.status().as_u16() >= 400 && length().is_some_and(|length| length <= MAX_BYTES)
}

async fn collected(
    response: Response<UpstreamBody>,
    timeout: Duration,
) -> Result<Response<ResponseBody>, proxy::Error> {
    let (head, upstream) = response.into_parts();
    let body =
        tokio::time::timeout(timeout, upstream.collect()).await.map_err(|_| proxy::Error::Timeout(timeout))??;
    Ok(Response::from_parts(head, body.to_bytes().into()))
}

/// Copies are charged to their caller: a plain cluster is one workspace for all of its users.
fn replayable_body(body: Incoming, limit: u64, context: &RequestContext, scope: &Scope) -> RequestBody {
    let budgets = &context.shared.budgets;
    let is_small = body.size_hint().upper().is_some_and(|size| size <= SMALL_BODY_BYTES as u64);
    let budget = if is_small { &budgets.small_copies } else { &budgets.large_copies };
    RequestBody::new(body, limit, context.shared.config.stall_timeout, || budget.share(context.caller_in(scope)))
}

fn require_within(body: &Incoming, limit: u64) -> Result<(), Status> {
    if body.size_hint().lower() > limit {
        let message = format!("the request's body is larger than the limit of {limit} bytes");
        return Err(Status::new(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    Ok(())
}

/// Takes what belongs to the upstream's hop out of its response. `upgrade` is what the request asked for.
fn for_downstream(
    mut response: Response<UpstreamBody>,
    upgrade: Option<HeaderValue>,
) -> Result<Response<UpstreamBody>, proxy::Error> {
    let status = response.status();
    let has_switched = status == StatusCode::SWITCHING_PROTOCOLS;
    if has_switched != upgrade.is_some() && status.as_u16() < 400 {
        return Err(proxy::Error::Broken(format!(
            "it answered {status} where the request's upgrade did not call for it"
        )));
    }
    let protocol = if has_switched { response.headers().get(UPGRADE).cloned().or(upgrade) } else { None };
    headers::remove_hop_by_hop(response.headers_mut(), protocol);
    // HTTP/1.1 has trailers only after a chunked body.
    if response.headers().contains_key(TRAILER) {
        response.headers_mut().remove(CONTENT_LENGTH);
    }
    *response.version_mut() = Version::default();
    Ok(response)
}
