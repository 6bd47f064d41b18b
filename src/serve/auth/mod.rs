//! Who a caller is, and whether they may see a workspace.

mod caller;
mod token_file;

use std::time::Duration;

use foldhash::fast::RandomState;
use moka::future::Cache;

pub use self::caller::{Caller, Peer};
pub use self::token_file::Tokens;
use crate::model::digest::Digest;
use crate::model::status::Status;
use crate::util::reload::Reloading;

pub enum Policy {
    Open,
    TokenFile(Reloading<Tokens>),
    /// The upstream decides.
    Delegate(AccessCache),
}

const ALLOW_TTL: Duration = Duration::from_secs(10);
const DENY_TTL: Duration = Duration::from_secs(1);

/// Refusals have their own cache, so that a flood of bad tokens cannot evict allowed callers.
pub struct AccessCache {
    allowed: Cache<Digest, (), RandomState>,
    refused: Cache<Digest, Status, RandomState>,
}

impl Default for AccessCache {
    fn default() -> Self {
        Self { allowed: cache(100_000, ALLOW_TTL), refused: cache(2_000, DENY_TTL) }
    }
}

fn cache<V: Clone + Send + Sync + 'static>(capacity: u64, ttl: Duration) -> Cache<Digest, V, RandomState> {
    Cache::builder().max_capacity(capacity).time_to_live(ttl).build_with_hasher(RandomState::default())
}

impl AccessCache {
    /// Runs `ask` unless a decision for `caller` is cached. An upstream failure refuses the caller, but is not cached.
    pub async fn decide<F: Future<Output = Result<(), Status>>>(
        &self,
        caller: Digest,
        ask: impl FnOnce() -> F,
    ) -> Result<(), Status> {
        if self.allowed.contains_key(&caller) {
            return Ok(());
        }
        Box::pin(async {
            if let Some(refusal) = self.refused.get(&caller).await {
                return Err(refusal);
            }
            let Err(refusal) = self.allowed.try_get_with(caller, ask()).await else { return Ok(()) };
            if refusal.is_denial() {
                self.refused.insert(caller, Status::clone(&refusal)).await;
            }
            Err(Status::clone(&refusal))
        })
        .await
    }
}
