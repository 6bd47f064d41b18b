//! Retries with backoff. The start waits for a server that is down, but not for one that refuses a request.

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;

use super::client::KubeClient;
use crate::net::fetch::{self, Failure};
use crate::sources::health::Health;

pub struct Backoff(Duration);

impl Default for Backoff {
    fn default() -> Self {
        Self(Duration::from_millis(200))
    }
}

impl Backoff {
    pub async fn wait(&mut self) {
        tokio::time::sleep(self.0.mul_f64(0.75 + fastrand::f64() / 2.0)).await;
        self.0 = (self.0 * 2).min(Duration::from_secs(5));
    }
}

/// Repeats `step` until it succeeds or fails in a way that a retry cannot fix.
pub async fn retry_transient<T, F: Future<Output = Result<T, Failure>>>(
    health: &Arc<Health>,
    step: impl Fn() -> F,
) -> Result<T, Failure> {
    let health = health.feed("start");
    let mut backoff = Backoff::default();
    loop {
        match step().await {
            Err(failure) if failure.is_transient() => {
                health.failed(failure);
                backoff.wait().await;
            }
            outcome => {
                health.forget();
                return outcome;
            }
        }
    }
}

/// Fails with `advice` unless the credentials may list `path`.
pub async fn require_list(client: &KubeClient, path: &str, advice: &str, health: &Arc<Health>) -> anyhow::Result<()> {
    let path = format!("{path}?limit=1");
    match retry_transient(health, || fetch::body(client, &path)).await {
        Ok(_) => Ok(()),
        Err(refusal) => bail!("cannot list {}{path}: {refusal}\n{advice}", client.url()),
    }
}
