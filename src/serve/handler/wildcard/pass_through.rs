//! Forwards a wildcard request for an export that specgate does not know. The upstream covers only one shard.

use std::collections::BTreeSet;

use http::header::HOST;
use hyper::body::Incoming;
use serde_json::Value;

use crate::model::path::WILDCARD;
use crate::model::status::Status;
use crate::model::target::Target;
use crate::net::{fetch, headers};
use crate::openapi::json::{elements, text};
use crate::serve::handler::as_caller::AsCaller;
use crate::serve::handler::body::Reply;
use crate::serve::handler::context::RequestContext;
use crate::serve::handler::request_info::RequestInfo;
use crate::serve::handler::send::{SendFailure, send};
use crate::sources::{ApiServer, Destination, Scope};

const EXPORTS: &str = "/apis/apis.kcp.io/v1alpha1/apiexports";
const SLICES: &str = "/apis/apis.kcp.io/v1alpha1/apiexportendpointslices";

pub fn is_pass_through(scope: &Scope, info: RequestInfo) -> bool {
    scope.export.is_some() && scope.name == WILDCARD && (info.is_list || info.is_watch)
}

/// Returns a 503 that lists the shards' addresses if there are several. It repeats only what the request names.
pub fn require_one_shard(context: &RequestContext, scope: &Scope) -> Result<(), Status> {
    let shards = context.shared.shards.get().map(|shards| shards.current());
    let Some((shards, export)) = shards.filter(|shards| shards.iter().len() > 1).zip(scope.export.as_ref()) else {
        return Ok(());
    };
    let (cluster, name) = (&export.cluster, &export.name);
    let addresses = shards.iter().map(|shard| format!("{}/services/apiexport/{cluster}/{name}", shard.address));
    Err(Status::unavailable(format!(
        "kcp has several shards, and the upstream would answer for one. Ask each of {}",
        Vec::from_iter(addresses).join(", ")
    )))
}

/// Returns a 503 if the export's endpoint slices show that the response would be incomplete.
pub async fn pass_through(
    context: &RequestContext<'_>,
    scope: &Scope<'_>,
    upstream: &Destination<'_>,
    info: RequestInfo<'_>,
    body: Incoming,
) -> Reply<SendFailure> {
    if let Some(published) = read_endpoints(context, scope, upstream).await?
        // A client that uses an endpoint's own host wants only that shard.
        && !published.endpoints.iter().any(|endpoint| is_requested_host(context, endpoint))
    {
        if published.endpoints.len() > 1 {
            let urls: Vec<String> = published.endpoints.iter().map(ToString::to_string).collect();
            let message = format!(
                "the export has consumers on several shards, and the upstream would answer for one. Use a mirror or --apiexport-ref, which merge them, or ask each of {}",
                urls.join(", ")
            );
            return Err(Status::unavailable(message).into());
        }
        if !published.is_complete {
            let message = "the upstream answers for one shard, and the export has no valid APIExportEndpointSlice without a Partition to show that its consumers are all there";
            return Err(Status::unavailable(message).into());
        }
    }
    send(context, scope, upstream, info, None, body).await
}

struct PublishedEndpoints {
    endpoints: Vec<Target>,
    is_complete: bool,
}

/// `None` if the caller may not read the slices.
async fn read_endpoints(
    context: &RequestContext<'_>,
    scope: &Scope<'_>,
    upstream: &Destination<'_>,
) -> Result<Option<PublishedEndpoints>, Status> {
    let Some(export) = &scope.export else { return Ok(None) };
    let workspace = ApiServer::at(&upstream.target, upstream.trust).in_cluster(&export.cluster);
    let workspace = AsCaller::new(context, &workspace)?;
    let mut list = fetch::json::<Value>(&workspace, SLICES).await;
    if list.as_ref().is_err_and(fetch::Failure::is_denial) {
        // A role may grant just the slice that is named after the export.
        list = fetch::json(&workspace, &format!("{SLICES}?fieldSelector=metadata.name%3D{}", export.name)).await;
    }
    let list = match list {
        Ok(list) if list["items"].is_array() => list,
        Err(failure) if failure.is_transient() => {
            return Err(Status::unavailable(format!("the export's slices cannot be read: {failure}")));
        }
        _ => return Ok(None),
    };
    let slices = || elements(&list["items"]).iter().filter(|slice| slice["spec"]["export"]["name"] == *export.name);
    let is_unpartitioned = |slice: &Value| {
        let (conditions, endpoints) =
            (elements(&slice["status"]["conditions"]), elements(&slice["status"]["endpoints"]));
        let is_valid = conditions.iter().all(|condition| condition["status"] == "True");
        is_valid && !(conditions.is_empty() && endpoints.is_empty()) && text(&slice["spec"]["partition"]).is_empty()
    };
    let mut is_complete = slices().any(is_unpartitioned);
    let mut listed: Vec<Value> = slices().flat_map(|slice| elements(&slice["status"]["endpoints"])).cloned().collect();
    // Before kcp 0.28, an export has its endpoints in its status.
    if !is_complete && let Ok(object) = fetch::json::<Value>(&workspace, &format!("{EXPORTS}/{}", export.name)).await {
        let in_status = elements(&object["status"]["virtualWorkspaces"]);
        is_complete = !in_status.is_empty();
        listed.extend_from_slice(in_status);
    }
    let address = format!("/services/apiexport/{}/{}", export.cluster, export.name);
    let urls: BTreeSet<&str> = listed.iter().map(|it| text(&it["url"])).filter(|url| url.ends_with(&address)).collect();
    let endpoints = urls.into_iter().filter_map(|url| url.parse().ok()).collect();
    Ok(Some(PublishedEndpoints { endpoints, is_complete }))
}

fn is_requested_host(context: &RequestContext, endpoint: &Target) -> bool {
    let head = &context.head;
    let mut hosts = headers::items(&head.headers, HOST)
        .chain(headers::items(&head.headers, headers::FORWARDED_HOST))
        .chain(head.uri.authority().map(|authority| authority.as_str()));
    hosts.any(|host| host.parse().is_ok_and(|authority| endpoint.is_under(&Target { authority, ..endpoint.clone() })))
}
