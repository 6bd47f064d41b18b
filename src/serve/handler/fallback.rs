//! Responses for when specgate cannot build a current document. They are never worse than the upstream's own.

use http::header::{CACHE_CONTROL, EXPIRES};
use http::{HeaderValue, Response};
use hyper::body::Incoming;

use super::as_caller::AsCaller;
use super::body::{Reply, ResponseBody, json_response};
use super::context::RequestContext;
use super::documents;
use super::forward::forward;
use super::request_info::RequestInfo;
use super::route::RequestedDocument;
use crate::catalog::Workspace;
use crate::documents::Document;
use crate::model::status::Status;
use crate::net::{fetch, headers};
use crate::serve::auth::Policy;
use crate::sources::{ReadFailure, Scope};

/// Serves the last good document or the upstream's own, when the workspace's APIs cannot be read.
pub async fn after_read_failure(
    context: &RequestContext<'_>,
    scope: &Scope<'_>,
    document: &RequestedDocument,
    failure: &ReadFailure,
    last_good: Option<&Workspace>,
    body: Incoming,
) -> Response<ResponseBody> {
    let standard = document.as_ref().ok().filter(|document| document.is_standard());
    let is_discovery = standard.is_some_and(Document::is_discovery);
    let last_good = last_good.map(|workspace| &workspace.apis.set).filter(|apis| {
        let prefers_upstream = is_discovery || standard.is_some_and(|document| document.digest(apis).is_err());
        failure.is_upstream_down || !prefers_upstream
    });
    let (answer, consequence) = match last_good {
        Some(apis) => (documents::serve(context, scope, apis, document).await, "this is the last good document"),
        None if is_discovery => {
            (forward(context, scope, RequestInfo::default(), body).await, "this is the upstream's own discovery")
        }
        None if standard.is_some() => {
            let answer = forward(context, scope, RequestInfo::default(), body).await.map(with_no_store);
            (answer, "this is the upstream's own answer, which may lack every custom kind")
        }
        None => (Err(Status::unavailable(failure.cause.as_ref())), "there is nothing to make this document from"),
    };
    let mut response = answer.unwrap_or_else(|status| status.into_response().map(ResponseBody::from));
    headers::warn(response.headers_mut(), &format!("{}; {consequence}", failure.cause));
    response
}

/// Tries the upstream for `/version`, which it may serve even to callers who cannot read anything else.
pub async fn after_denial(
    context: &RequestContext<'_>,
    scope: &Scope<'_>,
    document: &RequestedDocument,
    refusal: Status,
) -> Reply {
    let is_from_upstream = refusal.is_denial() && !matches!(context.shared.policy, Policy::TokenFile(_));
    let is_version = matches!(document, Ok(Document::Version)) && context.require_read().is_ok();
    if !is_version || !is_from_upstream || scope.export.is_some() {
        return Err(refusal);
    }
    let Some(authorizer) = scope.authorizers().into_iter().next() else { return Err(refusal) };
    let version = fetch::body(&AsCaller::new(context, &authorizer)?, "/version").await;
    version.map(json_response).map_err(|_| refusal)
}

/// An aggregated server did not respond to specgate, but it may respond to a caller whom the upstream authenticates.
pub async fn for_stale_version(context: &RequestContext<'_>, scope: &Scope<'_>, body: Incoming) -> Reply {
    if matches!(context.shared.policy, Policy::Delegate(_)) {
        return forward(context, scope, RequestInfo::default(), body).await;
    }
    Err(Status::unavailable("the aggregated server of this API version does not answer"))
}

fn with_no_store(mut response: Response<ResponseBody>) -> Response<ResponseBody> {
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().remove(EXPIRES);
    response
}
