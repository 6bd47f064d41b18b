//! Authorizes callers for the responses that specgate makes itself.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::StatusCode;

use super::as_caller::AsCaller;
use super::context::RequestContext;
use crate::model::path::WILDCARD;
use crate::model::status::Status;
use crate::net::fetch::{self, Failure};
use crate::serve::auth::{Caller, Policy, Tokens};
use crate::sources::{ApiRequest, ApiResult, ApiServer, Apis, Scope};

/// The delay before the next authorizer is asked too, so that one that hangs does not block callers.
const HEDGE_DELAY: Duration = Duration::from_millis(250);

/// Authorizes the caller to read the workspace's documents, and returns its APIs.
pub async fn authorized_apis(
    context: &RequestContext<'_>,
    scope: &Scope<'_>,
    is_for_discovery: bool,
) -> Result<ApiResult, Status> {
    let Apis::ReadAsCaller(reader, server) = &scope.apis else {
        authorize(context, scope).await?;
        return match &scope.apis {
            Apis::Known(workspace) => Ok(ApiResult::Current(workspace.clone())),
            Apis::OfExport(catalog, export) => {
                Box::pin(context.shared.export_apis.of(export, catalog)).await.map(ApiResult::Current)
            }
            _ => Err(scope.missing()),
        };
    };
    check_token_file(context, scope)?;
    let caller = context.caller.digest(&context.head.headers, scope.identity());
    let request = ApiRequest { name: scope.tenant(), caller, is_for_discovery, is_at_shard: scope.shard.is_some() };
    if let Some(reading) = reader.recent(&request).await {
        return Ok(reading);
    }
    Box::pin(async {
        let top = server.top();
        let reading = reader.read(&request, &AsCaller::new(context, server)?, &AsCaller::new(context, &top)?).await;
        reading.map_err(|failure| refusal(context, scope, failure))
    })
    .await
}

/// Whether anybody may read the scope's documents, so that a shared cache may keep them.
pub fn is_public(context: &RequestContext, scope: &Scope) -> bool {
    matches!(context.shared.policy, Policy::Open) && !matches!(scope.apis, Apis::ReadAsCaller(..))
}

pub async fn authorize(context: &RequestContext<'_>, scope: &Scope<'_>) -> Result<(), Status> {
    let Policy::Delegate(cache) = &context.shared.policy else { return check_token_file(context, scope) };
    let identity = if scope.name.is_empty() { ["", context.address.virtual_root()] } else { scope.identity() };
    let caller = context.caller.digest(&context.head.headers, identity);
    cache.decide(caller, || check_with_authorizers(context, scope)).await
}

/// Always succeeds if there is no token file.
pub fn check_token_file(context: &RequestContext, scope: &Scope) -> Result<(), Status> {
    let Policy::TokenFile(tokens) = &context.shared.policy else { return Ok(()) };
    let (path, cluster) = match &scope.export {
        Some(export) => (export.workspace_path.as_str(), export.cluster.as_str()),
        // Another virtual workspace is no workspace's own.
        None if scope.shard.is_some() => (WILDCARD, WILDCARD),
        None => (scope.workspace().map_or(scope.name, |workspace| &workspace.path), scope.cluster()),
    };
    // kcp does not escape the user's name in a home workspace's path, so a name with a colon can imitate another's.
    let is_spoofed = path.starts_with("user:") && !resolves_to(context, path, cluster);
    let path = if is_spoofed { cluster } else { path };
    require_token_for(context, scope, &tokens.load(), &[path, cluster])
}

/// A request to an export's address can reach every consumer's objects, so it needs a token for `*`.
pub fn check_token_file_at_export(context: &RequestContext, scope: &Scope) -> Result<(), Status> {
    match (&context.shared.policy, &scope.export) {
        (Policy::TokenFile(tokens), Some(_)) => require_token_for(context, scope, &tokens.load(), &[WILDCARD]),
        _ => Ok(()),
    }
}

fn require_token_for(context: &RequestContext, scope: &Scope, tokens: &Tokens, names: &[&str]) -> Result<(), Status> {
    let token = Caller::bearer_token(&context.head.headers);
    let checked = tokens.check(token.as_deref(), names);
    checked.map_err(|refusal| if refusal.code == StatusCode::FORBIDDEN { scope.forbidden() } else { refusal })
}

fn resolves_to(context: &RequestContext, path: &str, cluster: &str) -> bool {
    let named = context.shared.loaded_source().and_then(|source| source.scope(Some(path)));
    named.is_ok_and(|named| named.cluster() == cluster)
}

async fn check_with_authorizers(context: &RequestContext<'_>, scope: &Scope<'_>) -> Result<(), Status> {
    let mut authorizers = scope.authorizers();
    if scope.name.is_empty() {
        for authorizer in &mut authorizers {
            context.address.virtual_root().clone_into(&mut authorizer.root);
        }
    }
    let mut decisions = FuturesUnordered::new();
    for (position, authorizer) in (0..).zip(&authorizers) {
        decisions.push(async move {
            if position > 0 {
                tokio::time::sleep(HEDGE_DELAY * position).await;
            }
            ask(context, scope, authorizer, "/api").await
        });
    }
    let mut last = None;
    while let Some(decision) = decisions.next().await {
        match decision {
            Err(failure) if !failure.code.is_client_error() => last = Some(failure),
            decision => return decision,
        }
    }
    match (scope.export_object(), last) {
        (Some(export), _) => match ask(context, scope, &export, "").await {
            Err(refusal) if refusal.code == StatusCode::NOT_FOUND => Err(scope.forbidden()),
            decision => decision,
        },
        (None, Some(failure)) => Err(failure),
        (None, None) if context.has_credentials() => Err(scope.forbidden()),
        (None, None) => Err(Status::unauthorized()),
    }
}

async fn ask(
    context: &RequestContext<'_>,
    scope: &Scope<'_>,
    server: &ApiServer<'_>,
    path: &str,
) -> Result<(), Status> {
    let answer = fetch::body(&AsCaller::new(context, server)?, path).await;
    answer.map(drop).map_err(|failure| refusal(context, scope, failure))
}

/// Relays the upstream's refusal. Any other failure becomes a 503, so the check fails closed.
fn refusal(context: &RequestContext, scope: &Scope, failure: Failure) -> Status {
    if failure.is_denial() && !context.has_credentials() {
        return Status::unauthorized();
    }
    // The upstream's message would reveal whether the export exists.
    match failure.status().filter(|_| scope.export.is_some()) {
        Some(StatusCode::UNAUTHORIZED) => return Status::unauthorized(),
        Some(StatusCode::FORBIDDEN) => return Status::forbidden_export(),
        _ => {}
    }
    match &failure {
        Failure::Refused(answer)
            if answer.status().is_client_error() || answer.status() == StatusCode::LOOP_DETECTED =>
        {
            Status::relay(answer)
        }
        _ => Status::unavailable(format!(
            "the upstream cannot check your access or list this workspace's APIs: {failure}"
        )),
    }
}
