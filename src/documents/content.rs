//! The body of a document response.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::fragment::Fragment;
use crate::util::budget::Share;

/// Small enough that a reader's progress is visible and other responses get a turn.
const MAX_CHUNK_BYTES: usize = 64 << 10;

/// Keeps fragments alive, so that no request rebuilds them, together with the budget share that pays for them.
pub(super) struct Held {
    pub _fragments: Vec<Arc<Fragment>>,
    pub _share: Share,
}

/// A complete body in memory, shared by all responses that are sending it.
pub(super) struct Pinned {
    pub chunks: Vec<Bytes>,
    pub length: usize,
    pub _held: Held,
}

pub struct Content {
    body: Body,
    /// `None` if the length is not known.
    remaining: Option<usize>,
}

enum Body {
    /// Bytes that are not charged to a budget, because they are small or in memory anyway.
    Uncharged(Bytes),
    /// Sent from memory without a copy.
    Pinned { pinned: Arc<Pinned>, next_part: usize, current: Bytes },
    /// Written by a task, which stops when the response is dropped.
    Streamed { chunks: mpsc::Receiver<io::Result<Bytes>>, _task: AbortOnDropHandle<()> },
}

/// Bytes with a guard that lives until the connection drops them from its buffer.
pub(super) struct WithGuard<B, T>(pub B, pub T);

impl<B: AsRef<[u8]>, T> AsRef<[u8]> for WithGuard<B, T> {
    fn as_ref(&self) -> &[u8] {
        self.0.as_ref()
    }
}

impl From<Bytes> for Content {
    fn from(bytes: Bytes) -> Self {
        Self { remaining: Some(bytes.len()), body: Body::Uncharged(bytes) }
    }
}

impl Default for Content {
    fn default() -> Self {
        Bytes::new().into()
    }
}

impl Content {
    pub(super) fn pinned(pinned: Arc<Pinned>) -> Self {
        let remaining = Some(pinned.length);
        Self { body: Body::Pinned { pinned, next_part: 0, current: Bytes::new() }, remaining }
    }

    pub(super) fn streamed(
        chunks: mpsc::Receiver<io::Result<Bytes>>,
        task: AbortOnDropHandle<()>,
        length: Option<usize>,
    ) -> Self {
        Self { body: Body::Streamed { chunks, _task: task }, remaining: length }
    }

    pub fn remaining(&self) -> Option<usize> {
        self.remaining
    }

    pub fn poll_chunk(&mut self, context: &mut Context) -> Poll<Option<io::Result<Bytes>>> {
        if self.remaining() == Some(0) {
            return Poll::Ready(None);
        }
        let chunk = match &mut self.body {
            Body::Uncharged(bytes) => first_chunk_of(bytes),
            Body::Pinned { pinned, next_part, current } => {
                if current.is_empty() {
                    *current = pinned.chunks.get(*next_part).cloned().unwrap_or_default();
                    *next_part += 1;
                }
                let chunk = first_chunk_of(current);
                // The body is dropped before its last chunk is sent, so that chunk keeps the memory charged.
                let is_last = self.remaining == Some(chunk.len());
                if is_last { Bytes::from_owner(WithGuard(chunk, pinned.clone())) } else { chunk }
            }
            Body::Streamed { chunks, .. } => match ready!(chunks.poll_recv(context)) {
                Some(Ok(chunk)) => chunk,
                ending => return Poll::Ready(ending),
            },
        };
        self.remaining = self.remaining.map(|remaining| remaining.saturating_sub(chunk.len()));
        Poll::Ready(Some(Ok(chunk)))
    }

    pub async fn collect(mut self) -> io::Result<Vec<u8>> {
        let mut all = Vec::new();
        while let Some(chunk) = std::future::poll_fn(|context| self.poll_chunk(context)).await {
            all.extend_from_slice(&chunk?);
        }
        Ok(all)
    }
}

fn first_chunk_of(bytes: &mut Bytes) -> Bytes {
    if bytes.len() <= MAX_CHUNK_BYTES { std::mem::take(bytes) } else { bytes.split_to(MAX_CHUNK_BYTES) }
}
