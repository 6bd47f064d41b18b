//! Sends a request, and retries it on other connections and replicas when that is safe.

use std::sync::Arc;
use std::time::Duration;

use http::{Response, StatusCode};
use prometheus_client::metrics::counter::Counter;

use super::balancer::{Balancer, Candidate};
use super::error::{Error, SendError};
use super::pool::{Pool, UpstreamBody};
use super::request::Outbound;
use crate::model::target::Target;
use crate::util::LogRateLimit;
use crate::util::budget::Budget;

/// The retries for each replica after a GOAWAY or REFUSED_STREAM. A busy connection's GOAWAY fails many requests.
const MAX_RETRIES: u32 = 16;
/// The delay before a retry is this times the number of earlier retries.
const BACKOFF_STEP: Duration = Duration::from_millis(4);

/// Each worker thread has its own `Proxy`, so that a request and its connection stay on one thread.
#[derive(Clone)]
pub struct Proxy {
    pool: Arc<Pool>,
    balancer: Arc<Balancer>,
    /// Counts the retries after a GOAWAY or REFUSED_STREAM.
    retry_counter: Counter,
}

impl Proxy {
    pub fn new(balancer: Arc<Balancer>, retry_counter: Counter, descriptors: Arc<Budget>) -> Self {
        Self { pool: Pool::start(descriptors), balancer, retry_counter }
    }

    pub async fn send(&self, outbound: Outbound<'_>) -> Result<Response<UpstreamBody>, SendError> {
        let identified_at = outbound.identified.then_some(outbound.target);
        let timed_out = outbound.body.until_timeout(outbound.timeout.unwrap_or(Duration::MAX));
        let has_timeout = outbound.timeout.is_some();
        let response = tokio::select! {
            biased;
            response = self.try_replicas(outbound) => response?,
            error = timed_out, if has_timeout => return Err(SendError::sent(error)),
        };
        if let Some(target) = identified_at.filter(|_| response.status() == StatusCode::UNAUTHORIZED) {
            warn_certificate_rejected(target);
        }
        Ok(response)
    }

    async fn try_replicas(&self, mut outbound: Outbound<'_>) -> Result<Response<UpstreamBody>, SendError> {
        let mut last_failure = SendError::unsent(Error::NoReplica);
        for candidate in self.balancer.candidates(&outbound).map_err(SendError::unsent)? {
            match self.try_replica(&candidate, &mut outbound).await {
                Err(failure) if outbound.is_retryable(&failure) => last_failure = failure,
                outcome => return outcome,
            }
        }
        Err(last_failure)
    }

    async fn try_replica(
        &self,
        candidate: &Candidate,
        outbound: &mut Outbound<'_>,
    ) -> Result<Response<UpstreamBody>, SendError> {
        let mut may_reuse = true;
        let mut retries = 0;
        loop {
            let failure = match self.pool.send(candidate, outbound, may_reuse).await {
                Ok(response) => return Ok(response),
                Err(failure) => failure,
            };
            let is_unprocessed = matches!(failure.error, Error::Unprocessed) && retries < MAX_RETRIES;
            // A pooled connection may have been closed while idle, which does not mean that the replica is down.
            let has_replica_failed = !is_unprocessed && !failure.was_reused && !failure.error.is_client_error();
            if has_replica_failed {
                self.balancer.eject(candidate);
            }
            if has_replica_failed || !outbound.is_retryable(&failure) {
                return Err(failure);
            }
            if is_unprocessed {
                Box::pin(tokio::time::sleep(BACKOFF_STEP * retries)).await;
                retries += 1;
                self.retry_counter.inc();
            } else {
                may_reuse = false;
            }
        }
    }
}

/// Tells the operator, because the upstream's 401 gives no reason and the caller cannot fix it.
fn warn_certificate_rejected(target: &Target) {
    static WARNINGS: LogRateLimit = LogRateLimit::new();
    if WARNINGS.allows() {
        tracing::warn!(
            "the upstream {} answered 401 for a user whom specgate had verified. Most likely it does not accept --proxy-client-cert: its --requestheader-allowed-names must have the certificate's common name, and its --requestheader-client-ca-file the certificate's CA",
            target.authority
        );
    }
}
