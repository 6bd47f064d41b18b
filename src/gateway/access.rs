//! Whether a caller may learn anything of a workspace from specgate itself.

use std::sync::Arc;

use http::StatusCode;

use super::upstream::AsCaller;
use super::{Exchange, Gateway, Scope};
use crate::auth::{Caller, Policy};
use crate::catalog::Workspace;
use crate::model::target::Target;
use crate::sources::Mode;
use crate::sources::survey::{self, Failure};
use crate::status::Status;

impl Gateway {
    /// The workspace, for a caller who may read its documents.
    pub(super) async fn admit(&self, exchange: &Exchange<'_>, scope: &Scope<'_>) -> Result<Arc<Workspace>, Status> {
        let Mode::OnDemand { upstream, reader } = &scope.source.mode else {
            self.authorize(exchange, scope).await?;
            return scope.workspace.clone().ok_or_else(Status::forbidden_workspace);
        };
        self.check_token_file(exchange, scope)?;
        let caller = exchange.caller.digest(&exchange.head.headers, [scope.name, ""]);
        if let Some(workspace) = reader.current(scope.name, caller).await {
            return Ok(workspace);
        }
        let server = self.as_caller(exchange, upstream, format!("/clusters/{}", scope.name))?;
        Box::pin(reader.read(scope.name, caller, &server)).await.map_err(|failure| refusal(exchange, failure))
    }

    pub(super) async fn authorize(&self, exchange: &Exchange<'_>, scope: &Scope<'_>) -> Result<(), Status> {
        let Policy::Delegate(decisions) = &self.shared.policy else { return self.check_token_file(exchange, scope) };
        // A path that is deleted and made again is another cluster, and inherits no decision.
        let cluster = scope.workspace.as_ref().map_or("", |workspace| &workspace.cluster);
        let caller = exchange.caller.digest(&exchange.head.headers, [scope.name, cluster]);
        decisions.decide(caller, || self.ask_upstream(exchange, scope)).await
    }

    /// Passes under any other policy.
    pub(super) fn check_token_file(&self, exchange: &Exchange<'_>, scope: &Scope<'_>) -> Result<(), Status> {
        let Policy::TokenFile(tokens) = &self.shared.policy else { return Ok(()) };
        let names = scope.workspace.as_ref().map_or([scope.name; 2], |workspace| [&workspace.path, &workspace.cluster]);
        tokens.load().check(Caller::bearer_token(&exchange.head.headers).as_deref(), &names)
    }

    async fn ask_upstream(&self, exchange: &Exchange<'_>, scope: &Scope<'_>) -> Result<(), Status> {
        let mut last = Status::forbidden_workspace();
        for (target, root) in judges(scope) {
            let server: AsCaller = self.as_caller(exchange, &target, root)?;
            match survey::body(&server, "/api").await {
                Ok(_) => return Ok(()),
                Err(failure) => last = refusal(exchange, failure),
            }
            if last.code.is_client_error() {
                break;
            }
        }
        Err(last)
    }
}

/// Where `/api` is asked for as the caller. The first that answers decides.
fn judges(scope: &Scope) -> Vec<(Arc<Target>, String)> {
    let by_name = format!("/clusters/{}", scope.name);
    match &scope.source.mode {
        Mode::Manifests { upstream } => {
            let root = scope.workspace.as_ref().map_or(by_name, |workspace| format!("/clusters/{}", workspace.cluster));
            upstream.iter().map(|upstream| (upstream.clone(), root.clone())).collect()
        }
        Mode::OnDemand { upstream, .. } | Mode::Mirror { upstream, .. } => vec![(upstream.clone(), by_name)],
        Mode::Cluster { upstream } => vec![(upstream.clone(), String::new())],
        Mode::Export { home } => {
            let routing = scope.source.catalog.routing();
            let shard = scope.workspace.as_ref().and_then(|workspace| workspace.shard.as_deref());
            let endpoints = routing.exports.values().flat_map(|export| &export.endpoints).map(|endpoint| &endpoint.url);
            let serving = endpoints.filter(|url| shard.is_none_or(|shard| url.to_string() == shard));
            let judges: Vec<_> = serving.map(|url| (url.clone(), by_name.clone())).collect();
            // An export has no endpoint until it has a consumer.
            if judges.is_empty() { vec![(home.clone(), String::new())] } else { judges }
        }
    }
}

/// Relays the upstream's refusal. Whatever else went wrong, nobody is let in.
fn refusal(exchange: &Exchange, failure: Failure) -> Status {
    match &failure {
        _ if failure.is_denied() && !exchange.caller.has_credentials(&exchange.head.headers) => Status::unauthorized(),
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
