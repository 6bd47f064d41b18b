//! Polls a server for its built-in APIs and `/version`, and keeps them current in a store.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::sync::Mutex;

use super::client::retry_transient;
use crate::model::builtins::Builtins;
use crate::net::fetch::Failure;
use crate::sources::health::{FeedHealth, Health};
use crate::sources::shared_store::SharedStore;

const POLL_INTERVAL: Duration = Duration::from_secs(2);

pub trait BuiltinsReader: Send + 'static {
    /// `None` if they have not changed.
    fn read(&mut self) -> impl Future<Output = Result<Option<Arc<Builtins>>, Failure>> + Send;

    /// Why the last read, although it succeeded, lacks some APIs.
    fn partial_failure(&self) -> Option<Failure> {
        None
    }

    /// Returns when there is a reason to read again before the next poll.
    fn changed(&mut self) -> impl Future<Output = ()> + Send {
        std::future::pending()
    }
}

/// Returns once the store has the built-ins, and keeps polling in the background.
pub async fn follow(reader: impl BuiltinsReader, store: SharedStore, health: &Arc<Health>) -> anyhow::Result<()> {
    let reader = Mutex::new(reader);
    let first = retry_transient(health, || async { refresh(&mut *reader.lock().await, &store).await }).await;
    let mut reader = reader.into_inner();
    first.context("cannot read the discovery and OpenAPI of the kubeconfig's server")?;
    let health = health.feed("built-in APIs");
    report(Ok(()), &reader, &health);
    tokio::spawn(async move {
        loop {
            let _ = tokio::time::timeout(POLL_INTERVAL, reader.changed()).await;
            report(refresh(&mut reader, &store).await, &reader, &health);
        }
    });
    Ok(())
}

fn report(outcome: Result<(), Failure>, reader: &impl BuiltinsReader, health: &FeedHealth) {
    match outcome.err().or_else(|| reader.partial_failure()) {
        Some(failure) => health.failed(failure),
        None => health.succeeded(),
    }
}

async fn refresh(reader: &mut impl BuiltinsReader, store: &SharedStore) -> Result<(), Failure> {
    let Some(builtins) = reader.read().await? else { return Ok(()) };
    store.spawn_blocking(|store| store.update(|store| store.set_builtins(builtins))).await.map_err(Failure::other)
}
