//! Streams a document that is too large to pin. It copies small chunks, and fetches each fragment when it is needed.

use std::io;
use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::content::{Content, Held, WithGuard};
use super::fragment::{BodyState, Fragment, Section};
use super::plan::{FragmentInfo, Plan};
use crate::util::budget::{Budget, Owner, Share};

/// A stalled reader holds no more than one chunk.
pub const CHUNK_SIZE: usize = 32 << 10;
/// If a reader pauses for longer, the fragments that were held for it are released.
const HOLD_TIMEOUT: Duration = Duration::from_secs(1);

/// The shorter timeout for a fragment that did not fit in the budget.
const BRIEF_HOLD_TIMEOUT: Duration = Duration::from_millis(50);
const MAX_HELD_BRIEFLY: usize = 8;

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
        let held_briefly = Budget::with_owner_limit(MAX_HELD_BRIEFLY, 1);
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
        Content::streamed(chunks, AbortOnDropHandle::new(task), length)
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
        state.delimiter(layout.end, &mut self.buffer);
        state.finish(&mut self.buffer);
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
        let chunk = Bytes::from_owner(WithGuard(std::mem::take(&mut self.buffer), (in_use, self.permit.clone())));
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
