//! Takes one request to an answer, over as many connections and replicas as is safe.

use std::sync::Arc;
use std::time::Duration;

use http::Response;
use prometheus_client::metrics::counter::Counter;

use super::balancer::{Balancer, Candidate};
use super::error::{Error, Unanswered};
use super::outbound::Outbound;
use super::pool::{FailedAttempt, Pool, Reuse};
use super::relay::Relay;

/// How often one replica may turn a request away. A busy connection's GOAWAY hits every request that is on its way.
const MOST_TURNS_AWAY: u32 = 16;
/// Times the turns so far.
const PAUSE_AFTER_TURN: Duration = Duration::from_millis(4);

/// Each worker thread has its own, so that a request and its connection stay on one thread.
#[derive(Clone)]
pub struct Proxy {
    pool: Arc<Pool>,
    balancer: Arc<Balancer>,
    /// Counts the attempts that follow one that was turned away.
    repeats: Counter,
}

impl Proxy {
    pub fn new(balancer: Arc<Balancer>, repeats: Counter) -> Self {
        Self { pool: Pool::start(), balancer, repeats }
    }

    pub async fn send(&self, outbound: Outbound<'_>) -> Result<Response<Relay>, Unanswered> {
        let Some(timeout) = outbound.timeout else { return self.try_replicas(outbound).await };
        let outcome = tokio::time::timeout(timeout, self.try_replicas(outbound)).await;
        outcome.unwrap_or(Err(Unanswered::sent(Error::Timeout(timeout))))
    }

    async fn try_replicas(&self, mut outbound: Outbound<'_>) -> Result<Response<Relay>, Unanswered> {
        let mut last_failure = Unanswered::unsent(Error::NoReplica);
        for candidate in self.balancer.candidates(&outbound).map_err(Unanswered::unsent)? {
            match self.try_replica(&candidate, &mut outbound).await {
                Err(failure) if outbound.may_be_repeated(&failure) => last_failure = failure,
                outcome => return outcome,
            }
        }
        Err(last_failure)
    }

    async fn try_replica(
        &self,
        candidate: &Candidate,
        outbound: &mut Outbound<'_>,
    ) -> Result<Response<Relay>, Unanswered> {
        let mut reuse = Reuse::Allowed;
        let mut turns_away = 0;
        loop {
            let FailedAttempt { failure, was_reused } = match self.pool.send(candidate, outbound, reuse).await {
                Ok(response) => return Ok(response),
                Err(attempt) => attempt,
            };
            let is_turned_away = matches!(failure.error, Error::TurnedAway) && turns_away < MOST_TURNS_AWAY;
            // A kept connection may have been closed unseen, which says nothing of its replica.
            let has_replica_failed = !is_turned_away && !was_reused && !failure.error.is_callers_fault();
            if has_replica_failed {
                self.balancer.pass_over(candidate);
            }
            if has_replica_failed || !outbound.may_be_repeated(&failure) {
                return Err(failure);
            }
            if is_turned_away {
                Box::pin(tokio::time::sleep(PAUSE_AFTER_TURN * turns_away)).await;
                turns_away += 1;
                self.repeats.inc();
            } else {
                reuse = Reuse::Never;
            }
        }
    }
}
