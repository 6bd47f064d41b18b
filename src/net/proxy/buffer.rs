//! Reads a response from the upstream as it arrives, and charges what waits for the client to the caller.
//!
//! Left to itself, h2 would keep a whole stream window for a stalled reader, where nothing counts it. Each small chunk
//! would also keep alive the connection's large read buffer, so chunks are copied.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use futures_util::FutureExt;
use h2::FlowControl;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::error::Error;
use super::pool::UpstreamBody;
use crate::util::budget::Share;

/// HTTP/1.1 has no window, so reading stops at this much.
const MAX_HTTP1_READ_AHEAD: usize = 64 << 10;
/// A stalled reader's connection holds one chunk, which its caller may not be paying for.
const MAX_CHUNK_BYTES: usize = 32 << 10;
const FRAME_OVERHEAD: usize = 128;

/// Dropping it before the end cancels the upstream request.
pub struct BufferedBody {
    buffer: Arc<Mutex<Buffer>>,
    remaining: Option<u64>,
    _task: AbortOnDropHandle<()>,
}

struct Buffer {
    frames: VecDeque<Frame<Bytes>>,
    /// Set when the upstream has nothing more. An error is returned after the frames.
    end: Option<Result<(), Error>>,
    /// The size of `frames`.
    queued: usize,
    /// The size of hyper's read buffers, which grow with the largest chunk.
    http1_buffers: usize,
    /// What the reader has taken and still holds.
    retained: usize,
    share: Share,
    window: Option<FlowControl>,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

impl BufferedBody {
    /// Cancelling `evicted` frees the buffer at once. `permit` is dropped when the upstream has sent everything.
    pub fn start(
        mut body: UpstreamBody,
        share: Share,
        evicted: CancellationToken,
        permit: impl Send + 'static,
    ) -> Self {
        let remaining = body.size_hint().exact();
        let buffer = Arc::new(Mutex::new(Buffer {
            frames: VecDeque::new(),
            end: None,
            queued: 0,
            http1_buffers: 0,
            retained: 0,
            share,
            window: body.take_flow_control(),
            reader: None,
            writer: None,
        }));
        let shared = buffer.clone();
        let mut task = Box::pin(async move {
            if let Some(end) = evicted.run_until_cancelled(fill(&shared, body)).await {
                drop(permit);
                shared.lock().finish(end);
                evicted.cancelled().await;
            }
            shared.lock().discard();
        });
        // What has already arrived can then go out in the same write as the headers.
        let is_pending = task.as_mut().now_or_never().is_none();
        let task = tokio::spawn(async move {
            if is_pending {
                task.await;
            }
        });
        Self { buffer, remaining, _task: AbortOnDropHandle::new(task) }
    }

    /// Also charges `bytes` that the reader has taken and still holds, such as the start of a large event.
    pub fn set_retained(&self, bytes: usize) {
        let mut buffer = self.buffer.lock();
        buffer.retained = bytes;
        buffer.charge();
    }
}

async fn fill(buffer: &Mutex<Buffer>, mut body: UpstreamBody) -> Result<(), Error> {
    let is_http1 = matches!(body, UpstreamBody::Http1(_));
    while let Some(frame) = body.frame().await {
        buffer.lock().push(frame?, is_http1)?;
        if body.is_end_stream() {
            break;
        }
        poll_fn(|context| buffer.lock().poll_room(context, is_http1)).await;
    }
    Ok(())
}

fn data_len(frame: &Frame<Bytes>) -> usize {
    frame.data_ref().map_or(0, Bytes::len)
}

impl Buffer {
    fn push(&mut self, frame: Frame<Bytes>, is_http1: bool) -> Result<(), Error> {
        // A frame after discarded ones would leave a gap in the response.
        if self.end.is_some() {
            return Err(Error::Evicted);
        }
        if is_http1 && data_len(&frame) > 16 << 10 {
            self.http1_buffers = self.http1_buffers.max(data_len(&frame) * 2);
        }
        let copy = |chunk: &[u8]| Frame::data(Bytes::copy_from_slice(chunk));
        match frame.into_data() {
            Ok(data) => data.chunks(MAX_CHUNK_BYTES).map(copy).for_each(|chunk| self.enqueue(chunk)),
            Err(trailers) => self.enqueue(trailers),
        }
        self.charge();
        self.reader.take().into_iter().for_each(Waker::wake);
        Ok(())
    }

    fn enqueue(&mut self, frame: Frame<Bytes>) {
        self.queued += data_len(&frame) + FRAME_OVERHEAD;
        self.frames.push_back(frame);
    }

    fn charge(&mut self) {
        if !self.share.try_resize(self.queued + self.http1_buffers + self.retained) {
            self.share.evict();
            self.discard();
        }
    }

    fn poll_room(&mut self, context: &mut Context, is_http1: bool) -> Poll<()> {
        if is_http1 && self.queued >= MAX_HTTP1_READ_AHEAD {
            self.writer = Some(context.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    fn finish(&mut self, end: Result<(), Error>) {
        self.end.get_or_insert(end);
        (self.window, self.http1_buffers) = (None, 0);
        self.reader.take().into_iter().for_each(Waker::wake);
    }

    /// Fails the response, unless the reader already has all of it.
    fn discard(&mut self) {
        if !self.frames.is_empty() {
            self.end = None;
        }
        (self.frames, self.queued) = (VecDeque::new(), 0);
        self.finish(Err(Error::Evicted));
    }
}

impl Body for BufferedBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let this = self.get_mut();
        let mut buffer = this.buffer.lock();
        let Some(frame) = buffer.frames.pop_front() else {
            buffer.frames.shrink_to(4);
            let Some(end) = &mut buffer.end else {
                buffer.reader = Some(context.waker().clone());
                return Poll::Pending;
            };
            // A failed response stays failed, so that it can never look complete.
            return Poll::Ready(end.as_mut().err().map(|error| Err(std::mem::replace(error, Error::Evicted))));
        };
        let length = data_len(&frame);
        this.remaining = this.remaining.map(|remaining| remaining.saturating_sub(length as u64));
        buffer.queued -= length + FRAME_OVERHEAD;
        buffer.charge();
        // The window opens only as the client reads, which applies backpressure to the upstream.
        if let Some(window) = &mut buffer.window {
            let _ = window.release_capacity(length);
        }
        buffer.writer.take().into_iter().for_each(Waker::wake);
        Poll::Ready(Some(Ok(frame)))
    }

    fn is_end_stream(&self) -> bool {
        let buffer = self.buffer.lock();
        buffer.frames.is_empty() && matches!(buffer.end, Some(Ok(())))
    }

    fn size_hint(&self) -> SizeHint {
        self.remaining.map(SizeHint::with_exact).unwrap_or_default()
    }
}
