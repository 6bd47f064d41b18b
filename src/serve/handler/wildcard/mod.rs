//! Handles a wildcard request, for all of an export's consumers, by merging its endpoints' responses.

mod endpoint;
mod list;
mod pass_through;
mod query;
mod watch;

use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderValue, Method, Response, StatusCode};
use hyper::body::Incoming;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use self::endpoint::Endpoint;
pub use self::pass_through::{is_pass_through, pass_through, require_one_shard};
use self::query::Query;
use super::body::{Reply, ResponseBody, json_response};
use super::context::RequestContext;
use super::request_info::RequestInfo;
use super::send::{SendFailure, send};
use super::{access, negotiate, permit, streams};
use crate::documents::kinds;
use crate::model::discovery::api_version;
use crate::model::status::Status;
use crate::net::headers;
use crate::net::merge::{ObjectType, Versions};
use crate::openapi::json;
use crate::sources::{ApiResult, Scope, Wildcard};

pub async fn answer(
    context: &RequestContext<'_>,
    scope: &Scope<'_>,
    wildcard: Wildcard<'_>,
    info: RequestInfo<'_>,
    body: Incoming,
) -> Reply<SendFailure> {
    let set = &wildcard.watch.set;
    if let Some(gap) = &set.gap {
        let status = Status::unavailable(gap.to_string());
        // With Retry-After, a client retries its watch without listing again.
        return Err(if info.is_watch { status.retry_soon() } else { status }.into());
    }
    let is_non_resource = info.resource.plural.is_empty();
    // With several shards, even a single endpoint needs merged versions, because another endpoint may replace it.
    let needs_no_merged_versions = set.is_single_shard && !set.has_had_several() && !query::is_merged(context.address);
    let is_passed_through = needs_no_merged_versions || !(info.is_list || info.is_watch);
    match wildcard.endpoints.as_slice() {
        [only] if is_passed_through => {
            send(context, scope, only, info, Some(streams::until_outdated(wildcard.watch).boxed()), body).await
        }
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
) -> Reply {
    if !info.is_list && !info.is_watch {
        let message = "`*` can only be listed and watched: an object is at /clusters/<its kcp.io/cluster annotation>";
        return Err(Status::new(StatusCode::METHOD_NOT_ALLOWED, message));
    }
    if headers::requested_upgrade(&context.head.headers).is_some() {
        return Err(Status::bad_request("a merged watch is served as plain HTTP, and not over a WebSocket"));
    }
    let accept = endpoint::json_only(&context.head.headers)?;
    let (limits, mut sender, evicted) = (&context.shared.limits, context.sender(scope), CancellationToken::new());
    let endpoint = |destination| Endpoint::new(context, destination, info, &accept, sender, &evicted);
    let endpoints: Vec<Endpoint> = wildcard.endpoints.iter().map(endpoint).collect::<Result<_, _>>()?;
    let query = Query::of(context.address, &Endpoint::ids(&endpoints), wildcard.watch.set.has_had_several())?;
    let mut object_type = ObjectType::default();
    if endpoints.is_empty() {
        object_type = type_without_endpoint(context, scope, info, &accept).await?;
        if !info.is_watch {
            return Ok(empty_list(&object_type));
        }
    }
    if info.is_watch {
        context.shared.streams.check_capacity(limits, sender.owner, true)?;
    }
    let permit = permit::acquire(context, scope, &mut sender, endpoints.len(), Some(&evicted)).await?;
    let _waiting = context.upstream_time.start();
    let reply = if info.is_watch {
        watch::answer(context, endpoints, query, wildcard, object_type, sender, &evicted).await
    } else {
        let mut compressor = limits.buffers.evictable_share(sender.payer(), &evicted);
        let gzip = negotiate::accepts_gzip(&context.head.headers) && compressor.try_hold(list::GZIP_BYTES);
        list::answer(endpoints, query, permit, gzip.then_some(compressor)).await
    };
    context.learn_from_response(&mut sender, reply.as_ref().map_or_else(|status| status.code, Response::status));
    let mut response = reply?;
    response.extensions_mut().insert(evicted);
    Ok(response)
}

const TABLE: &str = "Table";
const METADATA: &str = "PartialObjectMetadata";
const METADATA_LIST: &str = "PartialObjectMetadataList";

/// The type of a watch's objects, or of a list. An export with no consumer has no endpoint that could authorize the
/// caller or name the type, so specgate does both.
async fn type_without_endpoint(
    context: &RequestContext<'_>,
    scope: &Scope<'_>,
    info: RequestInfo<'_>,
    accept: &HeaderValue,
) -> Result<ObjectType, Status> {
    let ApiResult::Current(workspace) = access::authorized_apis(context, scope, false).await? else {
        return Err(scope.forbidden());
    };
    let all = kinds(&workspace.apis.set);
    let wanted = (info.resource.group, info.version, info.resource.plural);
    let Some(kind) = all.iter().find(|kind| (kind.group, kind.version, kind.plural) == wanted) else {
        let message = format!("the export neither offers nor claims {} in {}", info.resource.describe(), info.version);
        return Err(Status::not_found(message));
    };
    let preferred = accept.to_str().unwrap_or_default().split(',').next().unwrap_or_default();
    let parameter = |name: &str| preferred.split(';').find_map(|part| part.trim().strip_prefix(name));
    let meta_version = || format!("meta.k8s.io/{}", parameter("v=").unwrap_or("v1"));
    let (api_version, object, list) = match parameter("as=") {
        Some(TABLE) => (meta_version(), TABLE, TABLE.to_owned()),
        Some(METADATA | METADATA_LIST) => (meta_version(), METADATA, METADATA_LIST.to_owned()),
        _ => {
            let list = kind.custom.map_or(format!("{}List", kind.name), |(api, _)| api.names.list_kind.clone());
            (api_version(kind.group, kind.version), kind.name, list)
        }
    };
    Ok(ObjectType { api_version, kind: if info.is_watch { object.to_owned() } else { list } })
}

fn empty_list(ObjectType { api_version, kind }: &ObjectType) -> Response<ResponseBody> {
    let metadata = json!({"resourceVersion": Versions::default().encode()});
    let mut list = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    let is_table = kind == TABLE && api_version.starts_with("meta.k8s.io/");
    let arrays: &[&str] = if is_table { &["columnDefinitions", "rows"] } else { &["items"] };
    for array in arrays {
        list[array] = json!([]);
    }
    json_response(Bytes::from(json::to_vec(&list)))
}
