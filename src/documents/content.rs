//! The body of a document response. It is either pinned in memory, or streamed in small copies with each fragment
//! fetched when it is needed.

use std::io;
use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::fragment::{BodyState, Fragment, FragmentInfo, Section};
use super::plan::Plan;
use crate::util::budget::{Budget, Owner, Share, with_guard};

/// Small enough that a reader's progress is visible and other responses get a turn.
const MAX_CHUNK_BYTES: usize = 64 << 10;
/// A stalled reader holds no more than one chunk.
pub const CHUNK_SIZE: usize = 32 << 10;
/// If a reader pauses for longer, the fragments that were held for it are released.
const HOLD_TIMEOUT: Duration = Duration::from_secs(1);
/// The shorter timeout for a fragment that did not fit in the budget.
const BRIEF_HOLD_TIMEOUT: Duration = Duration::from_millis(50);
const MAX_HELD_BRIEFLY: usize = 8;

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
        Self { remaining: Some(pinned.length), body: Body::Pinned { pinned, next_part: 0, current: Bytes::new() } }
    }

    /// Returns the number of bytes left, if it is known.
    pub fn remaining(&self) -> Option<usize> {
        self.remaining
    }

    pub fn poll_chunk(&mut self, context: &mut Context) -> Poll<Option<io::Result<Bytes>>> {
        if self.remaining == Some(0) {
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
                if is_last { with_guard(chunk, pinned.clone()) } else { chunk }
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
        let mut bytes = Vec::new();
        while let Some(chunk) = std::future::poll_fn(|context| self.poll_chunk(context)).await {
            bytes.extend_from_slice(&chunk?);
        }
        Ok(bytes)
    }
}

fn first_chunk_of(bytes: &mut Bytes) -> Bytes {
    if bytes.len() <= MAX_CHUNK_BYTES { std::mem::take(bytes) } else { bytes.split_to(MAX_CHUNK_BYTES) }
}

/// Starts streamed responses, and charges each for its current fragment if the cache has not kept that fragment.
#[derive(Clone)]
pub struct Streamer {
    budget: Arc<Budget>,
    /// Caps the charge, so that a fragment larger than the budget can still be written.
    max_charge: usize,
    /// Lets each workspace briefly hold one fragment over the budget, so that slow readers cannot block a fast one.
    held_briefly: Arc<Budget>,
    stall_timeout: Duration,
}

impl Streamer {
    pub fn new(bytes: usize, stall_timeout: Duration) -> Self {
        let held_briefly = Budget::with_workspace_limit(MAX_HELD_BRIEFLY, 1);
        Self { budget: Budget::new(bytes), max_charge: bytes / 4, held_briefly, stall_timeout }
    }

    /// `precompiled` has the fragments that were compiled before the budget ran out. `permit` counts this response.
    pub fn start(
        &self,
        plan: Plan,
        owner: Owner,
        length: Option<usize>,
        precompiled: Option<Held>,
        permit: Share,
    ) -> Content {
        let (sender, chunks) = mpsc::channel(1);
        let streamer = self.clone();
        let task = tokio::spawn(async move {
            let mut writer = Writer {
                plan: &plan,
                owner,
                streamer,
                precompiled,
                current: None,
                hold_timeout: HOLD_TIMEOUT,
                last_built: None,
                buffer: Vec::new(),
                sender,
                permit: Arc::new(permit),
            };
            if let Err(error) = writer.write().await {
                let _ = writer.sender.send(Err(error)).await;
            }
        });
        Content { body: Body::Streamed { chunks, _task: AbortOnDropHandle::new(task) }, remaining: length }
    }
}

struct Writer<'a> {
    plan: &'a Plan,
    owner: Owner,
    streamer: Streamer,
    precompiled: Option<Held>,
    current: Option<Held>,
    /// How long the reader may pause before `current` is released.
    hold_timeout: Duration,
    /// The number and the charge of the fragment that this response last had to build.
    last_built: Option<(usize, usize)>,
    buffer: Vec<u8>,
    sender: mpsc::Sender<io::Result<Bytes>>,
    permit: Arc<Share>,
}

impl Writer<'_> {
    async fn write(&mut self) -> io::Result<()> {
        let layout = &self.plan.layout;
        let mut state = BodyState::start(layout.gzip, &mut self.buffer);
        for list in &layout.lists {
            state.delimiter(&list.prefix(|_| FragmentInfo::default()), &mut self.buffer);
            for number in list.numbers.clone() {
                let info = self.fragment(number).await?.piece(list.section).info;
                self.copy(number, list.section, state.piece(&info)).await?;
                self.current = None;
            }
        }
        state.finish(layout.end, &mut self.buffer);
        self.flush().await
    }

    async fn copy(&mut self, number: usize, section: Section, mut range: Range<usize>) -> io::Result<()> {
        while !range.is_empty() {
            if self.buffer.len() >= CHUNK_SIZE {
                self.flush().await?;
            }
            let end = range.end.min(range.start + CHUNK_SIZE - self.buffer.len());
            let fragment = self.fragment(number).await?;
            let bytes = fragment.piece(section).bytes.get(range.start..end);
            self.buffer.reserve_exact(CHUNK_SIZE - self.buffer.len());
            self.buffer.extend_from_slice(bytes.ok_or_else(|| io::Error::other("a fragment has changed"))?);
            range.start = end;
        }
        Ok(())
    }

    /// The caller must not hold the result across an await, because it may not be charged to any budget.
    async fn fragment(&mut self, number: usize) -> io::Result<Arc<Fragment>> {
        if let Some(fragment) = self.plan.cache.peek(&self.plan.parts.key(number)) {
            return Ok(fragment);
        }
        let mut share = self.streamer.budget.share(self.owner);
        // Waiting for room to keep the fragment is cheaper than rebuilding it for each chunk.
        if let Some((_, charge)) = self.last_built.filter(|(last, _)| *last == number) {
            let _ = tokio::time::timeout(HOLD_TIMEOUT, share.hold(charge)).await;
        }
        let fragment = self.plan.fragment(number, self.owner).await?;
        let charge = fragment.size().min(self.streamer.max_charge);
        self.last_built = Some((number, charge));
        self.hold_timeout = HOLD_TIMEOUT;
        if !share.try_hold(charge) {
            self.hold_timeout = BRIEF_HOLD_TIMEOUT;
            share = self.streamer.held_briefly.share(self.owner);
            if !share.try_hold(1) {
                return Ok(fragment);
            }
        }
        self.current = Some(Held { _fragments: vec![fragment.clone()], _share: share });
        Ok(fragment)
    }

    /// Sends the buffer and waits until the connection drops it, so that chunks never pile up in its buffers.
    async fn flush(&mut self) -> io::Result<()> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        let (in_use, released) = oneshot::channel::<()>();
        let chunk = with_guard(std::mem::take(&mut self.buffer), (in_use, self.permit.clone()));
        self.sender.send(Ok(chunk)).await.map_err(|_| io::ErrorKind::BrokenPipe)?;
        let mut released = pin!(released);
        if tokio::time::timeout(self.hold_timeout, released.as_mut()).await.is_err() {
            self.precompiled = None;
            self.current = None;
            let stall_timeout = self.streamer.stall_timeout;
            let _ = tokio::time::timeout(stall_timeout, released).await.map_err(|_| io::ErrorKind::TimedOut)?;
        }
        Ok(())
    }
}
