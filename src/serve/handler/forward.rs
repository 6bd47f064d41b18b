//! Forwards a request to its scope's destination, and hides the details of a failure from unauthorized callers.

use futures_util::FutureExt;
use http::StatusCode;
use hyper::body::Incoming;

use super::body::Reply;
use super::context::RequestContext;
use super::request_info::RequestInfo;
use super::send::{SendFailure, send};
use super::{access, wildcard};
use crate::model::status::Status;
use crate::sources::{Apis, Destination, Scope};

pub async fn forward(context: &RequestContext<'_>, scope: &Scope<'_>, info: RequestInfo<'_>, body: Incoming) -> Reply {
    access::check_token_file(context, scope)?;
    // Under a virtual workspace's path, kcp would serve the whole shard's `/metrics` and `/debug/pprof` to a provider.
    if (scope.shard.is_some() || scope.export.is_some()) && !context.address.is_api_path() {
        return Err(Status::not_found("a shard's virtual workspace has only /api, /apis, /openapi and /version"));
    }
    if let Some(shard) = scope.shard_destination() {
        return Box::pin(forward_to_shard(context, scope, &shard, info, body)).await;
    }
    let outcome = match scope.wildcard(info.resource) {
        Some(wildcard) => Box::pin(wildcard::answer(context, scope, wildcard, info, body)).await,
        None => match scope.destination(info.resource) {
            Ok(upstream) if wildcard::is_pass_through(scope, info) => {
                wildcard::require_one_shard(context, scope)?;
                Box::pin(wildcard::pass_through(context, scope, &upstream, info, body)).await
            }
            Ok(destination) => match send(context, scope, &destination, info, None, body).await {
                Err(failure) if !destination.is_endpoint && scope.export.is_none() => return Err(failure.status),
                outcome => outcome,
            },
            // specgate knows nothing about this scope, so the error reveals nothing.
            Err(status) if matches!(scope.apis, Apis::PassedOn) && scope.export.is_none() => return Err(status),
            Err(status) => Err(status.into()),
        },
    };
    match outcome {
        Ok(response) if reveals_export(scope, response.status()) => match access::authorize(context, scope).await {
            Err(refusal) if refusal.is_denial() => Err(refusal),
            _ => Ok(response),
        },
        Ok(response) => Ok(response),
        Err(failure) => Err(redact_failure(context, scope, failure).await),
    }
}

/// The response is the shard's own, errors included. specgate's errors name the shard, but nothing that it holds.
async fn forward_to_shard(
    context: &RequestContext<'_>,
    scope: &Scope<'_>,
    destination: &Destination<'_>,
    info: RequestInfo<'_>,
    body: Incoming,
) -> Reply {
    let shard = scope.shard.as_ref().zip(context.shared.shards.get()).filter(|_| info.is_watch);
    let gone = shard.map(|(at_shard, shards)| shards.until_gone(at_shard.shard.clone()));
    let expired = |()| Status::expired("the shard has been removed or has a new URL, so list again");
    let outdated = gone.map(|gone| gone.map(expired).boxed());
    send(context, scope, destination, info, outdated, body).await.map_err(|failure| failure.status)
}

/// kcp's error differs by whether the export exists.
fn reveals_export(scope: &Scope, code: StatusCode) -> bool {
    let is_unknown = matches!(scope.apis, Apis::PassedOn | Apis::ReadAsCaller(..));
    scope.export.is_some() && (matches!(code.as_u16(), 401 | 403) || (is_unknown && code.as_u16() >= 400))
}

/// The error would reveal what the workspace binds, and no upstream has authorized this caller, so check first.
async fn redact_failure(context: &RequestContext<'_>, scope: &Scope<'_>, failure: SendFailure) -> Status {
    match access::authorize(context, scope).await {
        Ok(()) => failure.status,
        // Returning the refusal would imply that the write did not happen, and the client might repeat it.
        Err(_) if failure.may_have_written => {
            Status::new(failure.status.code, "the upstream did not respond, and may have processed the request")
        }
        Err(refusal) => refusal,
    }
}
