//! Bounds what requests take towards upstreams, so that a stranger cannot use up a tenant's share, nor a tenant everyone's.

use std::sync::Arc;

use crate::util::budget::{Budget, Owner, Share};
use crate::util::weak_map::WeakMap;

const LARGE_COPIES: usize = 192 << 20;
const SMALL_COPIES: usize = 64 << 20;
const OWN_ANSWERS: usize = 512 << 20;
const MAX_REQUESTS: usize = 32_768;
const MAX_OWN_REQUESTS_PER_OWNER: usize = 64;

/// Towards an HTTP/1.1 upstream each request takes a descriptor, so the totals follow how many there are.
pub struct UpstreamBudgets {
    /// Requests from anybody. Until the upstream answers, nothing says who has sent one.
    pub(super) unchecked_requests: Arc<Budget>,
    /// Those beyond that, from callers who have passed the access check.
    pub(super) checked_requests: Arc<Budget>,
    /// The same within each workspace, by caller.
    checked_by_workspace: WeakMap<Owner, Budget>,
    max_checked_per_workspace: usize,
    /// Those that specgate makes itself, as a caller.
    pub(super) own_requests: Arc<Budget>,
    /// The bytes of their answers.
    pub(super) own_answers: Arc<Budget>,
    /// Watches, logs and tunnels that have a connection to themselves.
    pub(super) stream_connections: Arc<Budget>,
    /// The bytes of request bodies that are kept for sending again. Large ones cannot crowd out the usual ones.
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
            own_answers: Budget::new(OWN_ANSWERS),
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
    /// A plain cluster is one workspace for all of its users, and a virtual workspace may be for all tenants.
    pub _workspace: Option<Share>,
}
