//! Whether a caller may learn anything of a workspace from specgate itself.

use http::StatusCode;

use super::as_caller::AsCaller;
use super::exchange::Exchange;
use crate::auth::{Caller, Policy};
use crate::fetch::{self, Failure};
use crate::sources::{Apis, Reading, ReadingRequest, Scope};
use crate::status::Status;

/// The workspace, for a caller who may read its documents.
pub async fn admit(exchange: &Exchange<'_>, scope: &Scope<'_>, is_for_discovery: bool) -> Result<Reading, Status> {
    let Apis::ReadAsCaller(reader, server) = &scope.apis else {
        authorize(exchange, scope).await?;
        return scope.workspace().cloned().map(Reading::Current).ok_or_else(Status::forbidden_workspace);
    };
    check_token_file(exchange, scope)?;
    let caller = exchange.caller.digest(&exchange.head.headers, scope.identity());
    let request = ReadingRequest { name: scope.name, caller, is_for_discovery };
    if let Some(reading) = reader.recent(&request).await {
        return Ok(reading);
    }
    Box::pin(async {
        let top = server.top();
        let reading = reader.read(&request, &AsCaller::new(exchange, server)?, &AsCaller::new(exchange, &top)?).await;
        reading.map_err(|failure| refusal(exchange, failure))
    })
    .await
}

/// Whether anybody may read the scope's documents, so that a shared cache may keep them.
pub fn is_public(exchange: &Exchange, scope: &Scope) -> bool {
    matches!(exchange.shared.policy, Policy::Open) && !matches!(scope.apis, Apis::ReadAsCaller(..))
}

pub async fn authorize(exchange: &Exchange<'_>, scope: &Scope<'_>) -> Result<(), Status> {
    let Policy::Delegate(decisions) = &exchange.shared.policy else { return check_token_file(exchange, scope) };
    let identity = if scope.name.is_empty() { ["", exchange.address.virtual_root()] } else { scope.identity() };
    let caller = exchange.caller.digest(&exchange.head.headers, identity);
    decisions.decide(caller, || ask_authorizers(exchange, scope)).await
}

/// Passes under any other policy.
pub fn check_token_file(exchange: &Exchange, scope: &Scope) -> Result<(), Status> {
    let Policy::TokenFile(tokens) = &exchange.shared.policy else { return Ok(()) };
    let path = scope.workspace().map_or(scope.name, |workspace| &workspace.path);
    // kcp puts a user's name into the path of their home as it is, so one with a colon spells somebody else's.
    let is_anothers = path.starts_with("user:") && !leads_to(exchange, path, scope);
    let path = if is_anothers { scope.cluster() } else { path };
    let token = Caller::bearer_token(&exchange.head.headers);
    tokens.load().check(token.as_deref(), &[path, scope.cluster()])
}

fn leads_to(exchange: &Exchange, path: &str, scope: &Scope) -> bool {
    let named = exchange.shared.loaded_source().and_then(|source| source.scope(Some(path)));
    named.is_ok_and(|named| named.cluster() == scope.cluster())
}

async fn ask_authorizers(exchange: &Exchange<'_>, scope: &Scope<'_>) -> Result<(), Status> {
    let mut last = Status::forbidden_workspace();
    for mut authorizer in scope.authorizers() {
        if scope.name.is_empty() {
            exchange.address.virtual_root().clone_into(&mut authorizer.root);
        }
        match fetch::body(&AsCaller::new(exchange, &authorizer)?, "/api").await {
            Ok(_) => return Ok(()),
            Err(failure) => last = refusal(exchange, failure),
        }
        if last.code.is_client_error() {
            break;
        }
    }
    Err(last)
}

/// Relays the upstream's refusal. Whatever else went wrong, nobody is let in.
fn refusal(exchange: &Exchange, failure: Failure) -> Status {
    if failure.is_denied() && !exchange.caller.has_credentials(&exchange.head.headers) {
        return Status::unauthorized();
    }
    match &failure {
        Failure::Refused(answer)
            if answer.status().is_client_error() || answer.status() == StatusCode::LOOP_DETECTED =>
        {
            Status::relay(answer)
        }
        _ => Status::unavailable(format!(
            "the upstream cannot say whether you may use this workspace, or what it has: {failure}"
        )),
    }
}
