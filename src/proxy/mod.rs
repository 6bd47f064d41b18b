//! Sends requests upstream and streams the answers back. Knows nothing of workspaces.

mod balancer;
mod body;
mod error;
pub mod headers;
mod http2;
mod pool;
mod relay;

use std::sync::Arc;
use std::time::Duration;

pub use balancer::Balancer;
pub use body::RequestBody;
pub use error::Error;
use http::uri::PathAndQuery;
use http::{HeaderMap, Method, Response};
pub use relay::Relay;

use self::pool::{Attempt, Pool};
use crate::model::target::Target;
use crate::reload::Reloading;
use crate::tls::client::Configs;

/// A request, ready to be sent.
pub struct Outbound<'a> {
    pub target: &'a Target,
    pub method: Method,
    /// With the target's prefix.
    pub path: PathAndQuery,
    pub headers: HeaderMap,
    pub body: RequestBody,
    /// The headers name a user, so it must travel over the proxy client certificate. No other request may.
    pub identified: bool,
    pub upgrade: bool,
    /// For the response's headers.
    pub timeout: Option<Duration>,
}

/// Each worker thread has its own, so that a request and its connection stay on one thread.
pub struct Proxy {
    pool: Arc<Pool>,
    balancer: Arc<Balancer>,
}

impl Proxy {
    pub fn new(tls: Reloading<Configs>, balancer: Arc<Balancer>) -> Self {
        Self { pool: Pool::start(tls), balancer }
    }

    pub async fn send(&self, outbound: Outbound<'_>) -> Result<Response<Relay>, Error> {
        match outbound.timeout {
            Some(timeout) => {
                tokio::time::timeout(timeout, self.try_replicas(outbound)).await.unwrap_or(Err(Error::Timeout(timeout)))
            }
            None => self.try_replicas(outbound).await,
        }
    }

    /// Repeats only what was never sent, or is a read that has had no answer. A write never runs twice.
    async fn try_replicas(&self, mut outbound: Outbound<'_>) -> Result<Response<Relay>, Error> {
        let is_read =
            matches!(outbound.method, Method::GET | Method::HEAD) && !outbound.upgrade && outbound.body.is_empty();
        let mut last_error = Error::NoReplica;
        for candidate in self.balancer.candidates(&outbound)? {
            // A kept connection may have been closed unseen, which says nothing of its replica.
            for fresh in [false, true] {
                let Attempt { error, sent, reused } = match self.pool.send(&candidate, &mut outbound, fresh).await {
                    Ok(response) => return Ok(response),
                    Err(attempt) => attempt,
                };
                if !reused && !error.is_callers_fault() {
                    self.balancer.pass_over(&candidate);
                }
                if (sent && !is_read) || error.is_callers_fault() {
                    return Err(error);
                }
                last_error = error;
                if !reused {
                    break;
                }
            }
        }
        Err(last_error)
    }
}
