//! Sends a request to one destination: takes a permit, rewrites the request, and passes the response back.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{CONTENT_LENGTH, EXPECT, HOST, LOCATION, TRAILER, UPGRADE};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Response, StatusCode, Version};
use http_body::Body as _;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;

use super::address::Address;
use super::body::{Reply, ResponseBody};
use super::context::RequestContext;
use super::permit;
use super::request_info::RequestInfo;
use crate::model::status::Status;
use crate::model::target::Target;
use crate::net::headers;
use crate::net::proxy::{self, BufferedBody, Outbound, RequestBody, SendError, UpstreamBody};
use crate::sources::{Addressing, Destination, Scope};

/// Why a request got no response from the upstream.
pub struct SendFailure {
    pub status: Status,
    /// The request is a write, and the upstream may have processed it.
    pub may_have_written: bool,
}

impl From<Status> for SendFailure {
    fn from(status: Status) -> Self {
        Self { status, may_have_written: false }
    }
}

/// A watch ends with the Status that `outdated` resolves to.
pub async fn send(
    context: &RequestContext<'_>,
    scope: &Scope<'_>,
    destination: &Destination<'_>,
    info: RequestInfo<'_>,
    outdated: Option<BoxFuture<'static, Status>>,
    body: Incoming,
) -> Reply<SendFailure> {
    context.require_proxy_certificate(destination.trust)?;
    let shared = context.shared;
    let limit = if info.is_open_ended() { u64::MAX } else { shared.config.max_body_size };
    if body.size_hint().lower() > limit {
        let message = format!("the request's body is larger than the limit of {limit} bytes");
        return Err(Status::new(StatusCode::PAYLOAD_TOO_LARGE, message).into());
    }
    let upgrade = match context.head.version {
        Version::HTTP_11 => headers::requested_upgrade(&context.head.headers),
        _ => None,
    };
    let is_stream = info.is_watch || info.is_open_ended() || upgrade.is_some();
    let (limits, mut sender) = (&shared.limits, context.sender(scope));
    if is_stream {
        shared.streams.check_capacity(limits, sender.owner, info.is_watch)?;
    }
    let is_write = !proxy::is_read(&context.head.method, upgrade.is_some(), !body.is_end_stream());
    let evicted = CancellationToken::new();
    let permit = permit::acquire(context, scope, &mut sender, 1, (!is_write).then_some(&evicted)).await?;
    let timeout = upstream_timeout(context, info);
    let path = upstream_path(destination, scope.cluster(), context.address);

    let mut outbound = Outbound {
        target: &destination.target,
        trust: destination.trust,
        method: context.head.method.clone(),
        path: with_query(path, context.address.query)?,
        headers: upstream_headers(context, upgrade.clone()),
        body: RequestBody::new(body, limit, shared.config.stall_timeout, || limits.buffers.share(sender.owner)),
        identified: context.caller.is_verified(),
        upgrade: upgrade.is_some(),
        sender,
        timeout: if info.is_open_ended() { None } else { Some(timeout) },
    };
    if let (Some(rewrite), Some(shards)) = (&context.rewrite, shared.shards.get()) {
        Box::pin(rewrite.restore_urls(&mut outbound, shards, &shared.build_pool)).await?;
    }
    let waiting = context.upstream_time.start();
    // Pinned in place, because each wrapper would copy these large futures.
    let response = evicted.run_until_cancelled(pin!(context.proxy.send(outbound))).await;
    let response = response.unwrap_or(Err(SendError::sent(proxy::Error::Evicted)));
    let failure = |failed: SendError| SendFailure {
        status: context.upstream_failure(&destination.target, &failed.error),
        may_have_written: is_write && failed.maybe_processed,
    };
    let response = response.and_then(|response| for_downstream(response, upgrade).map_err(SendError::sent));
    let mut response = response.map_err(failure)?;
    context.learn_from_response(&mut sender, response.status());
    if let Some(location) = response.headers_mut().get_mut(LOCATION)
        && let Some(public) = public_location(location, destination, scope.cluster(), context)
    {
        *location = public;
    }
    let is_stream = is_stream && response.status().as_u16() < 300;
    if !is_stream && is_short(&response) {
        let response = evicted.run_until_cancelled(pin!(read_whole(response, timeout))).await;
        let error = match response.unwrap_or(Err(proxy::Error::Evicted)) {
            Ok(response) => return Ok(response),
            // A 429 would make the client repeat the write.
            Err(proxy::Error::Evicted) if is_write => proxy::Error::Broken("its connection was evicted".into()),
            Err(error) => error,
        };
        return Err(failure(SendError::sent(error)));
    }
    drop(waiting);
    response.body().charge_to(sender.payer());
    response.extensions_mut().insert(evicted.clone());
    let buffer = limits.buffers.evictable_share(sender.payer(), &evicted);
    if !is_stream {
        let buffered = |body| BufferedBody::start(body, buffer, evicted, permit);
        return Ok(response.map(|body| ResponseBody::proxied(buffered(body), None, timeout, shared.clone())));
    }

    drop(permit);
    let stream = shared.streams.open(limits, sender, 1, &evicted, is_write)?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let upstream = hyper::upgrade::on(&mut response);
        let (head, body) = response.into_parts();
        if let Some(downstream) = context.head.extensions.get().cloned() {
            stream.tunnel((downstream, context.peer.connection.clone()), (upstream, body), info.is_watch);
        }
        return Ok(Response::from_parts(head, ResponseBody::default()));
    }
    let (head, body) = response.into_parts();
    let stream = stream.relay(&head, info.is_watch, outdated);
    let body = BufferedBody::start(body, buffer, evicted, ());
    Ok(Response::from_parts(head, ResponseBody::proxied(body, Some(stream), timeout, shared.clone())))
}

/// A short response is read whole, which is cheaper than a task to buffer it.
fn is_short(response: &Response<UpstreamBody>) -> bool {
    const MAX_BYTES: usize = 16 << 10;
    let length = || response.headers().get(CONTENT_LENGTH)?.to_str().ok()?.parse::<usize>().ok();
    response.body().is_end_stream() || length().is_some_and(|length| length <= MAX_BYTES)
}

async fn read_whole(response: Response<UpstreamBody>, timeout: Duration) -> Reply<proxy::Error> {
    let (head, upstream) = response.into_parts();
    let body =
        tokio::time::timeout(timeout, upstream.collect()).await.map_err(|_| proxy::Error::Timeout(timeout))??;
    if body.trailers().is_some() {
        return Ok(Response::from_parts(head, ResponseBody::WithTrailers(body.into())));
    }
    // Copied, so that it does not keep the connection's read buffer alive.
    Ok(Response::from_parts(head, Bytes::copy_from_slice(&body.to_bytes()).into()))
}

/// Removes the response's hop-by-hop headers. `upgrade` is the protocol that the request asked for.
fn for_downstream(
    mut response: Response<UpstreamBody>,
    upgrade: Option<HeaderValue>,
) -> Result<Response<UpstreamBody>, proxy::Error> {
    let status = response.status();
    let has_switched = status == StatusCode::SWITCHING_PROTOCOLS;
    if has_switched != upgrade.is_some() && status.as_u16() < 400 {
        return Err(proxy::Error::Broken(format!("its status {status} does not match the request's Upgrade header")));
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

/// Added to the client's `?timeout=`, so that the upstream's own timeout response arrives first.
const TIMEOUT_MARGIN: Duration = Duration::from_secs(2);

pub fn upstream_timeout(context: &RequestContext, info: RequestInfo) -> Duration {
    let max_timeout = context.shared.config.upstream_timeout;
    info.timeout.map_or(max_timeout, |requested| max_timeout.min(requested.saturating_add(TIMEOUT_MARGIN)))
}

pub fn upstream_path(destination: &Destination, cluster: &str, address: &Address) -> String {
    let mut path = workspace_path(destination, cluster, address);
    path.push_str(address.raw_rest);
    if path.is_empty() {
        path.push('/');
    }
    path
}

/// The workspace's path at the destination.
fn workspace_path(destination: &Destination, cluster: &str, address: &Address) -> String {
    const TYPICAL_LEN: usize = 256;
    let mut path = String::with_capacity(TYPICAL_LEN);
    path.push_str(&destination.target.prefix);
    match destination.addressing {
        Addressing::Unchanged => path.push_str(address.raw_workspace),
        Addressing::ByClusterName => path.extend(["/clusters/", cluster]),
        Addressing::Dropped => {}
    }
    path
}

/// Rewrites an upstream's `Location` to point at specgate. `None` if it is relative or points at another server.
pub fn public_location(
    location: &HeaderValue,
    destination: &Destination,
    cluster: &str,
    context: &RequestContext,
) -> Option<HeaderValue> {
    fn below<'a>(url: &'a str, base: &str) -> Option<&'a str> {
        url.strip_prefix(base).filter(|rest| rest.is_empty() || rest.starts_with(['/', '?', '#']))
    }
    let (location, target) = (location.to_str().ok()?, &destination.target);
    let origin = Target { prefix: String::new(), ..Target::clone(target) }.to_string();
    let is_path = location.starts_with('/') && !has_host(location);
    let path = below(location, &origin).or(is_path.then_some(location))?;
    let below_prefix = below(path, &target.prefix).unwrap_or(path);
    let has_workspace = !matches!(destination.addressing, Addressing::Dropped)
        && ["/clusters/", "/services/"].iter().any(|start| below_prefix.starts_with(start));
    let (workspace, rest) = match below(path, &workspace_path(destination, cluster, context.address)) {
        Some(rest) => (context.address.raw_workspace, rest),
        None if has_workspace => ("", below_prefix),
        // kcp's own redirects leave the workspace out.
        None => (context.address.raw_workspace, below_prefix),
    };
    let shard = context.address.shard.as_ref().map_or("", |shard| shard.raw);
    let public = [&context.shared.config.paths.prefix, shard, workspace, rest].concat();
    let public = if public.starts_with('/') { public } else { format!("/{public}") };
    HeaderValue::try_from(&public).ok().filter(|_| !has_host(&public))
}

/// Whether a browser would read the reference as starting with a host.
fn has_host(reference: &str) -> bool {
    reference.starts_with("//") || reference.starts_with("/\\")
}

pub fn with_query(mut path: String, query: Option<&str>) -> Result<PathAndQuery, Status> {
    if let Some(query) = query {
        path.extend(["?", query]);
    }
    path.try_into().map_err(|_| Status::new(StatusCode::URI_TOO_LONG, "the URL is too long to forward"))
}

pub fn upstream_headers(context: &RequestContext, upgrade: Option<HeaderValue>) -> HeaderMap {
    // With room for the headers that are added below.
    let mut forwarded = HeaderMap::try_with_capacity(context.head.headers.len() + 5).unwrap_or_default();
    for (name, value) in &context.head.headers {
        forwarded.append(name, value.clone());
    }
    let authority = || HeaderValue::from_str(context.head.uri.authority()?.as_str()).ok();
    let host = forwarded.remove(HOST).or_else(authority);
    // hyper sends `100 Continue` itself when the body is first read.
    forwarded.remove(EXPECT);
    // Do this first, so that a client's `Connection` header cannot remove the headers added below.
    headers::remove_hop_by_hop(&mut forwarded, upgrade);
    context.peer.hop.record(&mut forwarded, host);
    context.caller.set_remote_headers(&mut forwarded);
    forwarded
}
