//! Long-running requests: watches, logs and tunnels. This counts them, and ends watches at shutdown.

use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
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
use crate::model::status::Status;
use crate::net::merge;
use crate::net::proxy::{Sender, UpstreamBody};
use crate::serve::limits::{self, ConnectionShare, Limits, STREAM_BYTES};
use crate::util::budget::{Owner, Share};
use crate::util::metrics::GaugeGuard;

/// client-go lists everything again after a watch that had no event and lasted less than a second.
const MIN_WATCH_DURATION: Duration = Duration::from_millis(1200);

/// The two copy buffers of a tunnel.
const TUNNEL_BYTES: usize = 16 << 10;

#[derive(Clone)]
pub struct Streams {
    pub gauge: Gauge,
    /// Cancelled when watches must end.
    pub draining: CancellationToken,
    /// Shutdown waits for these tasks.
    pub tasks: TaskTracker,
}

/// Counts one open stream against the limits.
pub struct StreamPermit {
    streams: Streams,
    evicted: CancellationToken,
    bytes: Share,
    _count: Share,
    _gauge: GaugeGuard,
}

impl Streams {
    /// Reserves nothing, because the upstream has not yet authorized the caller for this workspace.
    pub(super) fn check_capacity(&self, limits: &Limits, owner: Owner, is_watch: bool) -> Result<(), Status> {
        if is_watch && self.draining.is_cancelled() {
            // Only after a 429 does client-go keep resuming a watch without listing again.
            return Err(Status::too_many_requests("this replica is stopping"));
        }
        if limits.streams.would_grant(owner, 1) { Ok(()) } else { Err(too_many_streams(limits)) }
    }

    /// Opens a stream over `upstreams` responses. A request that has already `taken_effect` is never refused.
    pub(super) fn open(
        &self,
        limits: &Limits,
        sender: Sender,
        upstreams: usize,
        evicted: &CancellationToken,
        taken_effect: bool,
    ) -> Result<StreamPermit, Status> {
        let mut count = limits.streams.evictable_share(sender.owner, evicted);
        let mut bytes = limits.buffers.evictable_share(sender.payer(), evicted);
        if !count.try_hold(1) && !taken_effect {
            return Err(too_many_streams(limits));
        }
        if !bytes.try_hold(STREAM_BYTES * upstreams.max(1)) && !taken_effect {
            return Err(limits::refusal("buffered bytes"));
        }
        let gauge = GaugeGuard::new(&self.gauge);
        Ok(StreamPermit { streams: self.clone(), evicted: evicted.clone(), bytes, _count: count, _gauge: gauge })
    }
}

fn too_many_streams(limits: &Limits) -> Status {
    limits::refusal(&format!("{} open watches and streams", limits.streams.max_per_workspace()))
}

/// How a merged or rewritten watch ends.
pub(super) enum End {
    Clean,
    /// With an ERROR event, which the client acts on.
    WithError(Status),
    /// The stream is reset, so that it does not look complete.
    Broken(Status),
}

/// Ends an evicted watch. client-go resumes it after a pause, without listing again.
pub(super) fn evicted_watch() -> Status {
    Status::too_many_requests("specgate ended this watch because it has reached a limit, of which you hold the most")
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

impl StreamPermit {
    /// Copies in both directions until both sides close. Shutdown ends a watch at once, but lets an `exec` finish.
    pub(super) fn tunnel(
        mut self,
        (downstream, connection): (OnUpgrade, Arc<ConnectionShare>),
        (upstream, body): (OnUpgrade, UpstreamBody),
        is_watch: bool,
    ) {
        self.bytes.try_hold(STREAM_BYTES + TUNNEL_BYTES);
        self.streams.tasks.clone().spawn(async move {
            let Ok((downstream, upstream)) = tokio::try_join!(downstream, upstream) else { return };
            let mut downstream = TokioIo::new(downstream);
            let mut upstream = TokioIo::new(upstream);
            tokio::select! {
                _ = tokio::io::copy_bidirectional(&mut downstream, &mut upstream) => {}
                () = self.streams.draining.cancelled(), if is_watch => drop(downstream.shutdown().await),
                () = self.evicted.cancelled() => {}
                () = connection.evicted.cancelled() => {}
                () = body.connection_evicted() => {}
            }
            drop(self);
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
        outdated: Option<BoxFuture<'static, Status>>,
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
        let outdated = outdated.filter(|_| is_watch);
        ActiveStream { _permit: self, draining, outdated, framing, has_ended: false }
    }
}

pub struct ActiveStream {
    _permit: StreamPermit,
    /// Shutdown ends only watches early, because clients resume them. A truncated log would look complete.
    draining: Option<BoxFuture<'static, ()>>,
    /// Resolves when the watch's destination no longer serves it, or no longer has all its objects.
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

    /// The ERROR event that ends an evicted watch. `None` if there can be none, and the response must be reset.
    pub fn end_evicted_watch(&mut self) -> Option<Bytes> {
        self.has_ended = self.draining.is_some() && matches!(self.framing, Framing::Lines { complete: true });
        self.has_ended.then(|| merge::error_event(&evicted_watch()))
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
