//! `*` at an export that only the upstream knows. The upstream answers for one shard, which may not be all.

use http::Response;
use http::header::HOST;
use hyper::body::Incoming;
use serde_json::Value;

use crate::fetch;
use crate::gateway::as_caller::AsCaller;
use crate::gateway::body::Body;
use crate::gateway::exchange::Exchange;
use crate::gateway::request_info::RequestInfo;
use crate::gateway::send::{SendFailure, send};
use crate::headers;
use crate::model::path::WILDCARD;
use crate::model::target::Target;
use crate::openapi::json::{elements, text};
use crate::sources::{ApiServer, Destination, Scope};
use crate::status::Status;

const SLICES: &str = "/apis/apis.kcp.io/v1alpha1/apiexportendpointslices";

pub fn is_passed_on(scope: &Scope, info: RequestInfo) -> bool {
    scope.export.is_some() && scope.name == WILDCARD && (info.is_list || info.is_watch)
}

/// Refuses if the export's slices show that the answer would be a part.
pub async fn pass_on(
    exchange: &mut Exchange<'_>,
    scope: &Scope<'_>,
    upstream: &Destination<'_>,
    info: RequestInfo<'_>,
    body: Incoming,
) -> Result<Response<Body>, SendFailure> {
    let endpoints = listed_endpoints(exchange, scope, upstream).await?;
    // A client that follows a slice's URL to this host means that one shard.
    if endpoints.len() > 1 && !endpoints.iter().any(|endpoint| is_requested_host(exchange, endpoint)) {
        let urls: Vec<String> = endpoints.iter().map(ToString::to_string).collect();
        let message = format!(
            "the export has consumers on several shards, and the upstream would answer for one. Use a mirror or --apiexport-ref, which merge them, or ask each of {}",
            urls.join(", ")
        );
        return Err(Status::unavailable(message).into());
    }
    send(exchange, scope, upstream, info, None, body).await
}

/// Empty if the caller may not read the slices.
async fn listed_endpoints(
    exchange: &Exchange<'_>,
    scope: &Scope<'_>,
    upstream: &Destination<'_>,
) -> Result<Vec<Target>, Status> {
    let Some(export) = &scope.export else { return Ok(Vec::new()) };
    let workspace = ApiServer::at(&upstream.target, upstream.trust).in_cluster(&export.cluster);
    let workspace = AsCaller::new(exchange, &workspace)?;
    let mut list = fetch::body(&workspace, SLICES).await;
    if list.as_ref().is_err_and(fetch::Failure::is_denial) {
        // A role may grant just the slice that is named after the export.
        list = fetch::body(&workspace, &format!("{SLICES}?fieldSelector=metadata.name%3D{}", export.name)).await;
    }
    let list: Value = match list {
        Ok(body) => serde_json::from_slice(&body).unwrap_or_default(),
        Err(failure) if failure.is_transient() => {
            return Err(Status::unavailable(format!("the export's slices cannot be read: {failure}")));
        }
        Err(_) => return Ok(Vec::new()),
    };
    let address = format!("/services/apiexport/{}/{}", export.cluster, export.name);
    let listed = elements(&list["items"]).iter().flat_map(|slice| elements(&slice["status"]["endpoints"]));
    let mut urls: Vec<&str> = listed.map(|it| text(&it["url"])).filter(|url| url.ends_with(&address)).collect();
    urls.sort_unstable();
    urls.dedup();
    Ok(urls.into_iter().filter_map(|url| url.parse().ok()).collect())
}

fn is_requested_host(exchange: &Exchange, endpoint: &Target) -> bool {
    let head = &exchange.head;
    let mut hosts = headers::items(&head.headers, HOST)
        .chain(headers::items(&head.headers, headers::FORWARDED_HOST))
        .chain(head.uri.authority().map(|authority| authority.as_str()));
    hosts.any(|host| host.parse().is_ok_and(|authority| endpoint.is_under(&Target { authority, ..endpoint.clone() })))
}
