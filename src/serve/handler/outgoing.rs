//! The path, the headers and the timeout with which a request goes on, and where a redirect in its response leads.

use std::time::Duration;

use http::header::{EXPECT, HOST};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, StatusCode};

use super::address::Address;
use super::exchange::RequestContext;
use super::request_info::RequestInfo;
use crate::model::status::Status;
use crate::model::target::Target;
use crate::net::headers;
use crate::sources::{Addressing, Destination};

/// An upstream that honours the client's `?timeout=` gets this long to say so itself.
const TIMEOUT_MARGIN: Duration = Duration::from_secs(2);

pub fn timeout(context: &RequestContext, info: RequestInfo) -> Duration {
    let longest = context.shared.config.upstream_timeout;
    info.timeout.map_or(longest, |asked| longest.min(asked.saturating_add(TIMEOUT_MARGIN)))
}

pub fn path(destination: &Destination, cluster: &str, address: &Address) -> String {
    let mut path = workspace_path(destination, cluster, address);
    path.push_str(address.raw_rest);
    if path.is_empty() {
        path.push('/');
    }
    path
}

/// Where the destination has the request's workspace.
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

/// The same place as an upstream's `Location`, at specgate. `None` if it is relative or on another server.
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
    let names_its_workspace = !matches!(destination.addressing, Addressing::Dropped)
        && ["/clusters/", "/services/"].iter().any(|start| below_prefix.starts_with(start));
    let (workspace, rest) = match below(path, &workspace_path(destination, cluster, context.address)) {
        Some(rest) => (context.address.raw_workspace, rest),
        None if names_its_workspace => ("", below_prefix),
        // kcp's own redirects leave the workspace out.
        None => (context.address.raw_workspace, below_prefix),
    };
    let public = [&context.shared.config.path_prefix, workspace, rest].concat();
    let public = if public.starts_with('/') { public } else { format!("/{public}") };
    HeaderValue::try_from(&public).ok().filter(|_| !has_host(&public))
}

/// As a browser reads it.
fn has_host(reference: &str) -> bool {
    reference.starts_with("//") || reference.starts_with("/\\")
}

pub fn with_query(mut path: String, query: Option<&str>) -> Result<PathAndQuery, Status> {
    if let Some(query) = query {
        path.extend(["?", query]);
    }
    path.try_into().map_err(|_| Status::new(StatusCode::URI_TOO_LONG, "the URL is too long to send on"))
}

pub fn headers(context: &RequestContext, upgrade: Option<HeaderValue>) -> HeaderMap {
    let mut forwarded = context.head.headers.clone();
    let authority = || HeaderValue::from_str(context.head.uri.authority()?.as_str()).ok();
    let host = forwarded.remove(HOST).or_else(authority);
    // The client is told to continue when its body is first read.
    forwarded.remove(EXPECT);
    // First, so that `Connection` cannot name, and so remove, what is added next.
    headers::remove_hop_by_hop(&mut forwarded, upgrade);
    context.peer.hop.record(&mut forwarded, host);
    context.caller.set_remote_headers(&mut forwarded);
    forwarded
}
