//! Limits concurrent upstream requests, so that neither strangers nor one busy caller can starve a workspace's others.

use tokio_util::sync::CancellationToken;

use super::access;
use super::context::RequestContext;
use crate::model::status::Status;
use crate::net::proxy::Sender;
use crate::serve::auth::Policy;
use crate::serve::limits::QUEUE_TIMEOUT;
use crate::sources::Scope;
use crate::util::budget::Share;

pub struct UpstreamPermit {
    _requests: Share,
    _unchecked: Option<Share>,
}

/// Takes a permit for `count` requests. `evicted` is given for reads, which are safe to cancel.
///
/// An unknown caller is authorized first only if many such requests are in progress, which saves an access check.
pub async fn acquire(
    context: &RequestContext<'_>,
    scope: &Scope<'_>,
    sender: &mut Sender,
    count: usize,
    evicted: Option<&CancellationToken>,
) -> Result<UpstreamPermit, Status> {
    let limits = &context.shared.limits;
    let count = count.min(limits.requests.max_per_workspace());
    let share = |owner| match evicted {
        Some(token) => limits.requests.evictable_share(owner, token),
        None => limits.requests.share(owner),
    };
    let acquire = async {
        let (mut owner, mut unchecked) = (sender.owner, None);
        if !sender.is_known {
            // Anonymous callers are apart, so that they cannot use up the share of callers with a new token.
            let pooled = sender.owner.workspace().with_caller(context.has_credentials());
            let mut share = limits.unchecked_requests.share(pooled);
            if share.try_hold(1) || Box::pin(access::authorize(context, scope)).await.is_err() {
                share.hold(1).await;
                (owner, unchecked) = (pooled, Some(share));
            } else if matches!(context.shared.policy, Policy::Delegate(_)) {
                limits.known_callers.insert(sender.owner, ());
                sender.is_known = true;
            }
        }
        let mut requests = share(owner);
        if !requests.try_hold_free(count) {
            Box::pin(requests.hold(count)).await;
        }
        UpstreamPermit { _requests: requests, _unchecked: unchecked }
    };
    tokio::time::timeout(QUEUE_TIMEOUT, acquire).await.map_err(|_| {
        let message = "you, or this workspace's callers together, have too many requests waiting for the upstream";
        Status::too_many_requests(message)
    })
}
