//! Gets a request its place among those that are at an upstream.

use std::time::Duration;

use http::StatusCode;

use super::access;
use super::exchange::Exchange;
use crate::model::status::Status;
use crate::sources::Scope;
use crate::util::budget::Share;

const PATIENCE: Duration = Duration::from_secs(5);

pub struct Place {
    _among_all: Share,
    /// A plain cluster is one workspace for all of its users, and a virtual workspace may be for all tenants.
    _in_workspace: Option<Share>,
}

/// Only a busy workspace's callers are checked first, so most requests cost the upstream nothing more.
pub async fn wait_for_place(exchange: &Exchange<'_>, scope: &Scope<'_>) -> Result<Place, Status> {
    let budgets = &exchange.shared.budgets;
    let owner = exchange.owner_in(if scope.name.is_empty() { exchange.address.virtual_root() } else { scope.tenant() });
    let mut unchecked = budgets.unchecked_requests.share(owner);
    if unchecked.try_hold(1) {
        return Ok(Place { _among_all: unchecked, _in_workspace: None });
    }
    let wait = async {
        if access::authorize(exchange, scope).await.is_err() {
            unchecked.hold(1).await;
            return Place { _among_all: unchecked, _in_workspace: None };
        }
        let mut in_workspace = budgets.checked_requests_of(owner).share(exchange.caller_in(scope));
        in_workspace.hold(1).await;
        let mut among_all = budgets.checked_requests.share(owner);
        among_all.hold(1).await;
        Place { _among_all: among_all, _in_workspace: Some(in_workspace) }
    };
    Box::pin(tokio::time::timeout(PATIENCE, wait)).await.map_err(|_| {
        let message = "you, or this workspace's callers together, have too many requests waiting for the upstream";
        Status::new(StatusCode::TOO_MANY_REQUESTS, message).retry_soon()
    })
}
