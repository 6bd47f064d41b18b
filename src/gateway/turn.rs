//! Gets a request its place among those that are at an upstream.

use std::time::Duration;

use http::StatusCode;

use super::access;
use super::exchange::Exchange;
use crate::budget::{Owner, Share};
use crate::sources::Scope;
use crate::status::Status;

const PATIENCE: Duration = Duration::from_secs(5);

/// Only a busy workspace's callers are checked first, so most requests cost the upstream nothing more.
pub async fn wait_for_place(exchange: &Exchange<'_>, scope: &Scope<'_>) -> Result<Share, Status> {
    let owner = owner(exchange, scope);
    let mut unchecked = exchange.shared.budgets.unchecked_requests.share(owner);
    if unchecked.try_hold(1) {
        return Ok(unchecked);
    }
    let wait = async {
        let is_checked = !scope.name.is_empty() && access::authorize(exchange, scope).await.is_ok();
        let mut place = if is_checked { exchange.shared.budgets.checked_requests.share(owner) } else { unchecked };
        place.hold(1).await;
        place
    };
    Box::pin(tokio::time::timeout(PATIENCE, wait)).await.map_err(|_| {
        let message = "this workspace has too many requests waiting for the upstream";
        Status::new(StatusCode::TOO_MANY_REQUESTS, message).retry_soon()
    })
}

/// Without a workspace in the path, only the credentials tell one tenant from another.
fn owner(exchange: &Exchange, scope: &Scope) -> Owner {
    if scope.name.is_empty() { exchange.caller_in(scope) } else { exchange.owner_in(scope.cluster()) }
}
