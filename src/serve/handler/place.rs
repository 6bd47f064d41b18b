//! Gets a request its place among those that are at an upstream.

use std::time::Duration;

use http::StatusCode;

use super::access;
use super::exchange::RequestContext;
use crate::model::status::Status;
use crate::sources::Scope;
use crate::util::budget::Share;

const QUEUE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct UpstreamPermit {
    _global: Share,
    /// A plain cluster is one workspace for all of its users, and a virtual workspace may be for all tenants.
    _workspace: Option<Share>,
}

/// Only a busy workspace's callers are checked first, so most requests cost the upstream nothing more.
pub async fn acquire_permit(context: &RequestContext<'_>, scope: &Scope<'_>) -> Result<UpstreamPermit, Status> {
    let budgets = &context.shared.budgets;
    let owner = context.owner_in(if scope.name.is_empty() { context.address.virtual_root() } else { scope.tenant() });
    let mut unchecked = budgets.unchecked_requests.share(owner);
    if unchecked.try_hold(1) {
        return Ok(UpstreamPermit { _global: unchecked, _workspace: None });
    }
    let wait = async {
        if access::authorize(context, scope).await.is_err() {
            unchecked.hold(1).await;
            return UpstreamPermit { _global: unchecked, _workspace: None };
        }
        let mut in_workspace = budgets.checked_requests_of(owner).share(context.caller_in(scope));
        in_workspace.hold(1).await;
        let mut global = budgets.checked_requests.share(owner);
        global.hold(1).await;
        UpstreamPermit { _global: global, _workspace: Some(in_workspace) }
    };
    Box::pin(tokio::time::timeout(QUEUE_TIMEOUT, wait)).await.map_err(|_| {
        let message = "you, or this workspace's callers together, have too many requests waiting for the upstream";
        Status::new(StatusCode::TOO_MANY_REQUESTS, message).retry_soon()
    })
}
