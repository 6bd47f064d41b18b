//! What is answered for a document when specgate has no good one of its own: never less than the upstream would.

use http::header::{CACHE_CONTROL, CONTENT_TYPE, EXPIRES};
use http::{HeaderValue, Method, Response};
use hyper::body::Incoming;

use super::as_caller::AsCaller;
use super::body::ResponseBody;
use super::context::RequestContext;
use super::request_info::RequestInfo;
use super::route::RequestedDocument;
use super::{documents, forward};
use crate::catalog::Workspace;
use crate::documents::Document;
use crate::model::status::Status;
use crate::net::{fetch, headers};
use crate::serve::auth::Policy;
use crate::sources::{ReadFailure, Scope};

/// The workspace's APIs cannot be read now.
pub async fn after_read_failure(
    context: &mut RequestContext<'_>,
    scope: &Scope<'_>,
    document: &RequestedDocument,
    failure: &ReadFailure,
    last_good: Option<&Workspace>,
    body: Incoming,
) -> Response<ResponseBody> {
    let standard = document.as_ref().ok().filter(|document| document.is_standard());
    let is_discovery = standard.is_some_and(Document::is_discovery);
    let last_good = last_good.map(|workspace| &workspace.apis.set).filter(|apis| {
        let upstream_knows_better = is_discovery || standard.is_some_and(|document| document.digest(apis).is_err());
        failure.is_upstream_down || !upstream_knows_better
    });
    let (answer, consequence) = match last_good {
        Some(apis) => (documents::serve(context, scope, apis, document).await, "this is the last good document"),
        None if is_discovery => (pass_on(context, scope, body).await, "this is the upstream's own discovery"),
        None if standard.is_some() => {
            let answer = pass_on(context, scope, body).await.map(with_no_store);
            (answer, "this is the upstream's own answer, which may lack every custom kind")
        }
        None => (Err(Status::unavailable(failure.cause.as_ref())), "there is nothing to make this document from"),
    };
    let mut response = answer.unwrap_or_else(|status| status.into_response().map(ResponseBody::from));
    headers::warn(response.headers_mut(), &format!("{}; {consequence}", failure.cause));
    response
}

/// The upstream may tell its version to a caller whom it tells nothing else.
pub async fn after_refusal(
    context: &RequestContext<'_>,
    scope: &Scope<'_>,
    document: &RequestedDocument,
    refusal: Status,
) -> Result<Response<ResponseBody>, Status> {
    let is_read = matches!(context.head.method, Method::GET | Method::HEAD);
    let is_from_upstream = refusal.is_denial() && !matches!(context.shared.policy, Policy::TokenFile(_));
    if !is_read || !is_from_upstream || scope.export.is_some() || *document != Ok(Document::Version) {
        return Err(refusal);
    }
    let Some(authorizer) = scope.authorizers().into_iter().next() else { return Err(refusal) };
    let Ok(version) = fetch::body(&AsCaller::new(context, &authorizer)?, "/version").await else {
        return Err(refusal);
    };
    let mut response = Response::new(ResponseBody::from(version));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, private"));
    Ok(response)
}

/// An aggregated server has not answered specgate. It may answer a caller whom the upstream knows.
pub async fn for_stale_version(
    context: &mut RequestContext<'_>,
    scope: &Scope<'_>,
    body: Incoming,
) -> Result<Response<ResponseBody>, Status> {
    if matches!(context.shared.policy, Policy::Delegate(_)) {
        return pass_on(context, scope, body).await;
    }
    Err(Status::unavailable("the aggregated server of this API version does not answer"))
}

async fn pass_on(
    context: &mut RequestContext<'_>,
    scope: &Scope<'_>,
    body: Incoming,
) -> Result<Response<ResponseBody>, Status> {
    forward::forward(context, scope, RequestInfo::default(), body).await
}

fn with_no_store(mut response: Response<ResponseBody>) -> Response<ResponseBody> {
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().remove(EXPIRES);
    response
}
