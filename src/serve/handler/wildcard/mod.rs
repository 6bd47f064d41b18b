//! Answers a request for all of an export's consumers, from as many endpoints as it has.

mod endpoint;
mod list;
mod no_endpoint;
mod passed_on;
mod query;
mod watch;

use http::{Method, Response, StatusCode};
use hyper::body::Incoming;

use self::endpoint::Endpoint;
pub use self::passed_on::{is_passed_on, pass_on};
use self::query::Query;
use super::body::ResponseBody;
use super::exchange::RequestContext;
use super::negotiate;
use super::place::acquire_permit;
use super::request_info::RequestInfo;
use super::send::{SendFailure, send};
use crate::model::status::Status;
use crate::net::headers;
use crate::net::merge::ObjectType;
use crate::sources::{Scope, Wildcard};

pub async fn answer(
    context: &mut RequestContext<'_>,
    scope: &Scope<'_>,
    wildcard: Wildcard<'_>,
    info: RequestInfo<'_>,
    body: Incoming,
) -> Result<Response<ResponseBody>, SendFailure> {
    let set = &wildcard.watch.set;
    if let Some(gap) = &set.gap {
        let status = Status::unavailable(gap.to_string());
        // If the gap closes soon, a client that retries its watch need not list again.
        return Err(if info.is_watch { status.retry_soon() } else { status }.into());
    }
    let is_non_resource = info.resource.plural.is_empty();
    // With several shards, even a lone endpoint's versions are marked as its own, as another may take its place.
    let needs_no_merged_versions = set.is_single_shard && !set.has_had_several() && !query::is_merged(context.address);
    let is_passed_through = needs_no_merged_versions || !(info.is_list || info.is_watch);
    match wildcard.endpoints.as_slice() {
        [only] if is_passed_through => send(context, scope, only, info, Some(wildcard.watch), body).await,
        [first, ..] if is_non_resource && context.head.method == Method::GET => {
            send(context, scope, first, info, None, body).await
        }
        [] if is_non_resource => Err(Status::unavailable("the export has no endpoint").into()),
        _ => Ok(merge(context, scope, wildcard, info).await?),
    }
}

async fn merge(
    context: &RequestContext<'_>,
    scope: &Scope<'_>,
    wildcard: Wildcard<'_>,
    info: RequestInfo<'_>,
) -> Result<Response<ResponseBody>, Status> {
    if !info.is_list && !info.is_watch {
        let message = "`*` can only be listed and watched: an object is at /clusters/<its kcp.io/cluster annotation>";
        return Err(Status::new(StatusCode::METHOD_NOT_ALLOWED, message));
    }
    if headers::requested_upgrade(&context.head.headers).is_some() {
        return Err(Status::bad_request("a merged watch is served as plain HTTP, and not over a WebSocket"));
    }
    let accept = endpoint::json_only(&context.head.headers)?;
    let endpoint = |destination| Endpoint::new(context, destination, info, &accept);
    let endpoints: Vec<Endpoint> = wildcard.endpoints.iter().map(endpoint).collect::<Result<_, _>>()?;
    let query = Query::of(context.address, &Endpoint::ids(&endpoints), wildcard.watch.set.has_had_several())?;
    let mut object_type = ObjectType::default();
    if endpoints.is_empty() {
        let types = no_endpoint::types(context, scope, info, &accept).await?;
        if !info.is_watch {
            return Ok(no_endpoint::empty_list(&types.list));
        }
        object_type = types.object;
    }
    if info.is_watch {
        context.shared.streams.check_capacity(scope.tenant(), true)?;
    }
    let permit = acquire_permit(context, scope).await?;
    let _waiting = context.upstream_time.start();
    if info.is_watch {
        watch::answer(context, scope, endpoints, query, wildcard, object_type).await
    } else {
        list::answer(endpoints, query, permit, negotiate::accepts_gzip(&context.head.headers)).await
    }
}
