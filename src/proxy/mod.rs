//! Sends requests upstream and streams the answers back. Knows nothing of workspaces.

mod balancer;
mod body;
mod dial;
mod error;
mod http1;
mod http2;
mod outbound;
mod pool;
mod relay;

use std::sync::Arc;

use http::Response;

pub use self::balancer::Balancer;
pub use self::body::RequestBody;
pub use self::error::Error;
pub use self::outbound::Outbound;
use self::pool::{FailedAttempt, Pool, Reuse};
pub use self::relay::Relay;

/// Each worker thread has its own, so that a request and its connection stay on one thread.
pub struct Proxy {
    pool: Arc<Pool>,
    balancer: Arc<Balancer>,
}

impl Proxy {
    pub fn new(balancer: Arc<Balancer>) -> Self {
        Self { pool: Pool::start(), balancer }
    }

    pub async fn send(&self, outbound: Outbound<'_>) -> Result<Response<Relay>, Error> {
        let Some(timeout) = outbound.timeout else { return self.try_replicas(outbound).await };
        tokio::time::timeout(timeout, self.try_replicas(outbound)).await.unwrap_or(Err(Error::Timeout(timeout)))
    }

    /// Repeats only what was never sent, or is a read that has had no answer. A write never runs twice.
    async fn try_replicas(&self, mut outbound: Outbound<'_>) -> Result<Response<Relay>, Error> {
        let is_read = outbound.is_read();
        let mut last_error = Error::NoReplica;
        for candidate in self.balancer.candidates(&outbound)? {
            // A kept connection may have been closed unseen, which says nothing of its replica.
            for reuse in [Reuse::Allowed, Reuse::Never] {
                let FailedAttempt { failure, was_reused } = match self.pool.send(&candidate, &mut outbound, reuse).await
                {
                    Ok(response) => return Ok(response),
                    Err(attempt) => attempt,
                };
                if failure.error.is_callers_fault() {
                    return Err(failure.error);
                }
                if !was_reused {
                    self.balancer.pass_over(&candidate);
                }
                if failure.may_be_processed && !is_read {
                    return Err(failure.error);
                }
                last_error = failure.error;
                if !was_reused {
                    break;
                }
            }
        }
        Err(last_error)
    }
}
