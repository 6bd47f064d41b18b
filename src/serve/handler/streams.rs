//! Long-running requests: watches, logs and tunnels. This counts them, and ends watches at shutdown.

use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use dashmap::DashMap;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{StatusCode, response};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use prometheus_client::metrics::gauge::Gauge;
use tokio::io::AsyncWriteExt;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::catalog::{EndpointWatch, Gap};
use crate::model::path::Name;
use crate::model::status::Status;
use crate::net::merge;
use crate::util::budget::Share;

/// client-go lists everything again after a watch that had no event and lasted less than a second.
const MIN_WATCH_DURATION: Duration = Duration::from_millis(1200);

pub struct Streams {
    open: DashMap<Name, usize>,
    max_per_workspace: usize,
    gauge: Gauge,
    /// Cancelled when watches must end.
    draining: CancellationToken,
    /// Shutdown waits for these tasks.
    tasks: TaskTracker,
}

/// Counts one open stream against its workspace's limit.
pub struct StreamPermit {
    streams: Arc<Streams>,
    tenant: Name,
    _connections: Option<Share>,
}

impl Streams {
    pub fn new(max_per_workspace: usize, gauge: Gauge, draining: CancellationToken, tasks: TaskTracker) -> Arc<Self> {
        Arc::new(Self { open: DashMap::new(), max_per_workspace, gauge, draining, tasks })
    }

    /// Reserves nothing, because the upstream has not yet authorized the caller for this workspace.
    pub(super) fn check_capacity(&self, tenant: &str, is_watch: bool) -> Result<(), Status> {
        if is_watch && self.draining.is_cancelled() {
            // Only after a 429 does client-go keep resuming a watch without listing again.
            return Err(Status::too_many_requests("this replica is stopping"));
        }
        if self.open.get(tenant).is_some_and(|count| *count >= self.max_per_workspace) {
            return Err(self.refusal());
        }
        Ok(())
    }

    /// The permit keeps `connections` while the stream is open. Set `ignore_limits` for a request that has taken effect.
    pub(super) fn open(
        self: &Arc<Self>,
        tenant: &str,
        connections: Option<Share>,
        ignore_limits: bool,
    ) -> Result<StreamPermit, Status> {
        let mut count = self.open.entry(tenant.into()).or_default();
        if *count >= self.max_per_workspace && !ignore_limits {
            return Err(self.refusal());
        }
        *count += 1;
        self.gauge.inc();
        Ok(StreamPermit { streams: self.clone(), tenant: count.key().clone(), _connections: connections })
    }

    fn refusal(&self) -> Status {
        let limit = self.max_per_workspace;
        Status::too_many_requests(format!("this workspace has reached the limit of {limit} open watches and streams"))
    }
}

pub(super) fn connection_limit_reached() -> Status {
    Status::too_many_requests("this workspace's watches and streams have reached their limit of upstream connections")
}

/// Waits until the endpoints change, and returns the Status that ends the watch.
pub(super) async fn until_outdated(endpoints: EndpointWatch) -> Status {
    match endpoints.outdated().await {
        Some(gap @ Gap::Unknown(_)) => Status::unavailable(gap.to_string()),
        // A resumed watch would report the old shard's deletions of objects that still exist.
        Some(gap @ Gap::Migration(_)) => Status::expired(format!("{gap}, so list again")),
        None => Status::expired("the export's set of endpoints has changed, so list again"),
    }
}

impl Drop for StreamPermit {
    fn drop(&mut self) {
        self.streams.gauge.dec();
        self.streams.open.remove_if_mut(&self.tenant, |_, count| {
            *count -= 1;
            *count == 0
        });
    }
}

impl StreamPermit {
    /// Copies in both directions until both sides close. Shutdown ends a watch at once, but lets an `exec` finish.
    pub(super) fn tunnel(self, downstream: OnUpgrade, upstream: OnUpgrade, is_watch: bool) {
        self.streams.tasks.clone().spawn(async move {
            let Ok((downstream, upstream)) = tokio::try_join!(downstream, upstream) else { return };
            let mut downstream = TokioIo::new(downstream);
            let mut upstream = TokioIo::new(upstream);
            tokio::select! {
                _ = tokio::io::copy_bidirectional(&mut downstream, &mut upstream) => {}
                () = self.streams.draining.cancelled(), if is_watch => drop(downstream.shutdown().await),
            }
        });
    }

    /// Resolves when shutdown should end this watch.
    pub(super) fn draining(&self) -> impl Future<Output = ()> + use<> {
        let draining = self.streams.draining.clone();
        let earliest_end = Instant::now() + MIN_WATCH_DURATION;
        async move {
            draining.cancelled().await;
            tokio::time::sleep_until(earliest_end).await;
        }
    }

    pub(super) fn relay(
        self,
        head: &response::Parts,
        is_watch: bool,
        endpoints: Option<EndpointWatch>,
    ) -> ActiveStream {
        let content_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let framing = if head.headers.contains_key(CONTENT_ENCODING) || content_type.contains("cbor") {
            Framing::Unknown
        } else if content_type.contains("protobuf") {
            Framing::LengthPrefixed { header: Vec::new(), remaining: 0 }
        } else {
            Framing::Lines { complete: true }
        };
        let is_watch = is_watch && head.status == StatusCode::OK;
        let draining = is_watch.then(|| self.draining().boxed());
        let outdated = endpoints.filter(|_| is_watch).map(|endpoints| until_outdated(endpoints).boxed());
        ActiveStream { _permit: self, draining, outdated, framing, has_ended: false }
    }
}

pub struct ActiveStream {
    _permit: StreamPermit,
    /// Shutdown ends only watches early, because clients resume them. A truncated log would look complete.
    draining: Option<BoxFuture<'static, ()>>,
    /// Set for a wildcard watch that is proxied to a single shard.
    outdated: Option<BoxFuture<'static, Status>>,
    framing: Framing,
    has_ended: bool,
}

/// Tracks the boundaries between watch events.
enum Framing {
    Lines { complete: bool },
    LengthPrefixed { header: Vec<u8>, remaining: usize },
    Unknown,
}

impl ActiveStream {
    /// Ready when specgate ends the stream itself. Yields a final ERROR event first, if there is one.
    pub fn poll_early_end(&mut self, context: &mut Context) -> Poll<Option<Bytes>> {
        if !self.framing.is_between_events() {
            return Poll::Pending;
        }
        if self.has_ended || self.draining.as_mut().is_some_and(|draining| draining.poll_unpin(context).is_ready()) {
            self.has_ended = true;
            return Poll::Ready(None);
        }
        let Some(outdated) = &mut self.outdated else { return Poll::Pending };
        let status = ready!(outdated.poll_unpin(context));
        self.has_ended = true;
        // In other formats the watch just ends, and the client gets the error when it resumes.
        let is_json = matches!(self.framing, Framing::Lines { .. });
        Poll::Ready(is_json.then(|| merge::error_event(&status)))
    }

    pub fn advance(&mut self, data: &[u8]) {
        self.framing.advance(data);
    }
}

impl Framing {
    fn is_between_events(&self) -> bool {
        match self {
            Self::Lines { complete } => *complete,
            Self::LengthPrefixed { header, remaining } => header.is_empty() && *remaining == 0,
            Self::Unknown => true,
        }
    }

    fn advance(&mut self, mut data: &[u8]) {
        match self {
            Self::Lines { complete } => *complete = data.last().map_or(*complete, |last| *last == b'\n'),
            Self::LengthPrefixed { header, remaining } => loop {
                let skipped = data.len().min(*remaining);
                *remaining -= skipped;
                let Some((byte, rest)) = data[skipped..].split_first() else { return };
                header.push(*byte);
                data = rest;
                if let Ok(length) = header.as_slice().try_into() {
                    *remaining = u32::from_be_bytes(length) as usize;
                    header.clear();
                }
            },
            Self::Unknown => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn protobuf_event_boundaries_are_found_for_any_chunk_size() {
        let stream = [&[0, 0, 0, 3][..], b"abc", &[0, 0, 1, 0], &[7; 256]].concat();
        for chunk_size in [1, 2, 5, 7, 300] {
            let mut framing = Framing::LengthPrefixed { header: Vec::new(), remaining: 0 };
            let mut offset = 0;
            for chunk in stream.chunks(chunk_size) {
                framing.advance(chunk);
                offset += chunk.len();
                assert_eq!(framing.is_between_events(), offset == 7 || offset == stream.len());
            }
        }
    }
}
