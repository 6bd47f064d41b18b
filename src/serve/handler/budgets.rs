//! Limits on upstream requests, so that unauthorized callers cannot starve a tenant, and no tenant can starve others.

use std::sync::Arc;

use crate::util::budget::{Budget, Owner, Share};
use crate::util::weak_map::WeakMap;

const LARGE_COPIES: usize = 192 << 20;
const SMALL_COPIES: usize = 64 << 20;
const OWN_RESPONSES: usize = 512 << 20;
const MAX_REQUESTS: usize = 32_768;
const MAX_OWN_REQUESTS_PER_OWNER: usize = 64;

/// Each request to an HTTP/1.1 upstream uses a file descriptor, so the totals depend on the descriptor limit.
pub struct UpstreamBudgets {
    /// Requests from callers who have not been authorized yet.
    pub(super) unchecked_requests: Arc<Budget>,
    /// Further requests, from authorized callers.
    pub(super) checked_requests: Arc<Budget>,
    /// Divides each workspace's authorized requests among its callers.
    checked_by_workspace: WeakMap<Owner, Budget>,
    max_checked_per_workspace: usize,
    /// Requests that specgate makes itself with a caller's credentials.
    pub(super) own_requests: Arc<Budget>,
    /// The bytes of the responses to those requests.
    pub(super) own_responses: Arc<Budget>,
    /// Watches, logs and tunnels that occupy a whole connection.
    pub(super) stream_connections: Arc<Budget>,
    /// The bytes of request bodies copied for retries. Large ones are apart, so they cannot starve small ones.
    pub(super) large_copies: Arc<Budget>,
    pub(super) small_copies: Arc<Budget>,
}

impl UpstreamBudgets {
    pub fn new(requests_per_workspace: usize, descriptors: usize) -> Self {
        let requests = MAX_REQUESTS.max(requests_per_workspace.saturating_mul(2)).min(descriptors / 8).max(16);
        let max_unchecked = requests_per_workspace / 4;
        Self {
            unchecked_requests: Budget::with_owner_limit(requests / 4, max_unchecked.max(1)),
            checked_requests: Budget::new(requests),
            checked_by_workspace: WeakMap::default(),
            max_checked_per_workspace: requests_per_workspace - max_unchecked,
            own_requests: Budget::with_owner_limit(requests / 2, MAX_OWN_REQUESTS_PER_OWNER),
            own_responses: Budget::new(OWN_RESPONSES),
            stream_connections: Budget::new(descriptors / 2),
            large_copies: Budget::new(LARGE_COPIES),
            small_copies: Budget::new(SMALL_COPIES),
        }
    }

    pub(super) fn checked_requests_of(&self, workspace: Owner) -> Arc<Budget> {
        self.checked_by_workspace.get_or_insert_with(workspace, || Budget::new(self.max_checked_per_workspace))
    }
}

pub struct UpstreamPermit {
    pub _global: Share,
    /// The caller's share within the workspace, because many users can share one plain cluster or virtual workspace.
    pub _workspace: Option<Share>,
}
