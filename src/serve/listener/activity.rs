//! Tracks a connection's requests, reads and writes, to time out idle connections and slow clients.

use std::cell::Cell;
use std::convert::identity;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http_body::{Body, Frame, SizeHint};
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep};
use tokio_util::sync::CancellationToken;
use tower::BoxError;

use crate::serve::limits::{Buffered, ConnectionShare};
use crate::serve::middleware::BoxedBody;
use crate::util::budget::with_guard;

/// Longer than the idle timeouts of nginx and client-go, so that specgate never closes as a request arrives.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// An HTTP/2 client's progress is visible only when hyper polls for the next chunk, so chunks must be small.
const MAX_HTTP2_CHUNK: usize = 48 << 10;

/// What hyper keeps for each chunk, or for a finished stream whose last chunk is unread.
const CHUNK_OVERHEAD: usize = 512;
/// hyper's read buffer starts at this size, and grows for large headers.
const INITIAL_READ_BUFFER: usize = 8 << 10;
/// Beyond this, hyper itself rejects the headers, without a Status body.
pub const MAX_BUFFER_BYTES: usize = 512 << 10;

#[derive(Default)]
pub struct Activity {
    started: AtomicUsize,
    finished: AtomicUsize,
    read_since_last_response: AtomicBool,
    /// HTTP/2 pings are reads too, and must not start the header timeout.
    is_http2: AtomicBool,
    /// A tunnel may pause for any length of time, so it has no stall timeout.
    is_tunnel: AtomicBool,
}

#[derive(PartialEq)]
pub enum Timeout {
    SlowHeaders,
    Idle,
}

/// Marks a request as in flight until hyper has taken its whole response body.
pub struct InFlight(Arc<Activity>);

impl Activity {
    pub fn start_request(self: &Arc<Self>, is_http2: bool) -> InFlight {
        self.started.fetch_add(1, Relaxed);
        self.is_http2.store(is_http2, Relaxed);
        InFlight(self.clone())
    }

    /// False until the first request.
    pub fn is_http2(&self) -> bool {
        self.is_http2.load(Relaxed)
    }

    pub fn start_tunnel(&self) {
        self.is_tunnel.store(true, Relaxed);
    }

    /// Checks periodically, which is cheaper than a timer for each request.
    pub async fn timed_out(&self, header_timeout: Duration) -> Timeout {
        let mut last_started = 0;
        let mut idle_since = Instant::now();
        let mut reading_since = Instant::now();
        loop {
            sleep(header_timeout / 4).await;
            let started = self.started.load(Relaxed);
            let now = Instant::now();
            let has_been_busy = started != self.finished.load(Relaxed) || started != last_started;
            last_started = started;
            if has_been_busy {
                idle_since = now;
                reading_since = now;
            }
            if started > 0 && (self.is_http2() || !self.read_since_last_response.load(Relaxed)) {
                reading_since = now;
            }
            if now - reading_since >= header_timeout {
                return Timeout::SlowHeaders;
            }
            if now - idle_since >= IDLE_TIMEOUT {
                return Timeout::Idle;
            }
        }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.finished.fetch_add(1, Relaxed);
        self.0.read_since_last_response.store(false, Relaxed);
    }
}

pub struct TrackedBody {
    body: BoxedBody,
    /// What is left of a frame that was split.
    rest: Bytes,
    request: InFlight,
    connection: Arc<ConnectionShare>,
}

impl TrackedBody {
    pub fn new(body: BoxedBody, request: InFlight, connection: Arc<ConnectionShare>) -> Self {
        Self { body, rest: Bytes::new(), request, connection }
    }

    fn poll_split_frame(&mut self, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if self.rest.is_empty() {
            let frame = ready!(Pin::new(&mut self.body).poll_frame(context)?);
            let charged = |data: Bytes| {
                let buffered = self.connection.buffer(data.len() + CHUNK_OVERHEAD);
                with_guard(data, buffered)
            };
            match frame.map(|frame| frame.into_data().map(charged)) {
                Some(Ok(data)) if data.len() > MAX_HTTP2_CHUNK && self.request.0.is_http2() => self.rest = data,
                frame => return Poll::Ready(frame.map(|frame| Ok(frame.map_or_else(identity, Frame::data)))),
            }
        }
        Poll::Ready(Some(Ok(Frame::data(self.rest.split_to(self.rest.len().min(MAX_HTTP2_CHUNK))))))
    }
}

impl Body for TrackedBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let frame = self.poll_split_frame(context);
        BODY_WAS_READY.set(Some(frame.is_ready()));
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let exact = self.body.size_hint().exact();
        exact.map(|length| SizeHint::with_exact(length + self.rest.len() as u64)).unwrap_or_default()
    }
}

/// How many writes to a full socket are attempted within one stall timeout.
const STALL_PROBES: u32 = 4;

pub struct TrackedSocket {
    socket: TcpStream,
    activity: Arc<Activity>,
    next_probe: StallTimer,
    failed_probes: u32,
    connection: Arc<ConnectionShare>,
    /// How many requests had started when the current headers began.
    requests_before_headers: usize,
    header_bytes: usize,
    /// The size that hyper's read buffer has grown to.
    read_buffer_size: usize,
    _read_buffer_charge: Option<Buffered>,
}

impl TrackedSocket {
    pub fn new(
        socket: TcpStream,
        activity: Arc<Activity>,
        connection: Arc<ConnectionShare>,
        stall_timeout: Duration,
    ) -> Self {
        let next_probe = StallTimer::new(stall_timeout / STALL_PROBES);
        Self {
            socket,
            activity,
            next_probe,
            failed_probes: 0,
            connection,
            requests_before_headers: 0,
            header_bytes: 0,
            read_buffer_size: INITIAL_READ_BUFFER,
            _read_buffer_charge: None,
        }
    }

    /// Charges for hyper's read buffer, which grows for large headers and HTTP/1.1 uploads, and never shrinks.
    fn count_read(&mut self, bytes: usize) {
        self.activity.read_since_last_response.store(true, Relaxed);
        let started = self.activity.started.load(Relaxed);
        let needed = if started == self.activity.finished.load(Relaxed) {
            if self.requests_before_headers != started {
                (self.requests_before_headers, self.header_bytes) = (started, 0);
            }
            self.header_bytes += bytes;
            self.header_bytes
        } else if self.activity.is_http2() {
            0
        } else {
            bytes
        };
        if needed > self.read_buffer_size && !self.activity.is_tunnel.load(Relaxed) {
            self.read_buffer_size = needed.next_power_of_two().min(MAX_BUFFER_BYTES);
            self._read_buffer_charge = Some(self.connection.buffer(self.read_buffer_size));
        }
    }

    /// Linux reports a socket as writable only when a third of its buffer is free, which can take a slow reader
    /// minutes. So this retries a pending write periodically, and fails only if the client has read nothing.
    fn poll_write_until_stalled(&mut self, context: &mut Context, data: &[IoSlice]) -> Poll<io::Result<usize>> {
        let mut written = Pin::new(&mut self.socket).poll_write_vectored(context, data);
        while written.is_pending() && !self.activity.is_tunnel.load(Relaxed) {
            if !self.next_probe.poll_expired(context) {
                return Poll::Pending;
            }
            self.next_probe.stop();
            let socket = SockRef::from(&self.socket);
            match socket.send_vectored(data) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.failed_probes += 1,
                outcome => written = Poll::Ready(outcome),
            }
            if self.failed_probes >= STALL_PROBES {
                // Reset the connection, or the kernel would keep trying to send its buffer.
                let _ = socket.set_linger(Some(Duration::ZERO));
                written = Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, "the client has stopped reading")));
            }
        }
        self.next_probe.stop();
        self.failed_probes = 0;
        written
    }
}

impl AsyncRead for TrackedSocket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        Pin::new(&mut self.socket)
            .poll_read(context, buffer)
            .map_ok(|()| self.count_read(buffer.filled().len() - before))
    }
}

impl AsyncWrite for TrackedSocket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, data: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(data)])
    }

    fn poll_write_vectored(self: Pin<&mut Self>, context: &mut Context, data: &[IoSlice]) -> Poll<io::Result<usize>> {
        self.get_mut().poll_write_until_stalled(context, data)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

/// Runs only while the client is not reading, so most responses never create a timer.
struct StallTimer {
    timeout: Duration,
    running: Option<Pin<Box<Sleep>>>,
}

impl StallTimer {
    fn new(timeout: Duration) -> Self {
        Self { timeout, running: None }
    }

    fn stop(&mut self) {
        self.running = None;
    }

    /// Starts the timer unless it is running.
    fn poll_expired(&mut self, context: &mut Context) -> bool {
        self.running.get_or_insert_with(|| Box::pin(sleep(self.timeout))).as_mut().poll(context).is_ready()
    }
}

thread_local! {
    /// Whether the body that was polled last returned a frame. hyper exposes only a stream's task, so the body tells
    /// that task through this. After a frame, hyper polls again only once the client has read enough.
    static BODY_WAS_READY: Cell<Option<bool>> = const { Cell::new(None) };
    /// Passes a response's eviction token to its stream's task in the same way.
    static EVICTED: Cell<Option<CancellationToken>> = const { Cell::new(None) };
}

/// Resets the current HTTP/2 stream if it is evicted while it waits for the client, which frees its last chunk.
pub fn reset_stream_when(evicted: CancellationToken) {
    EVICTED.set(Some(evicted));
}

/// Runs each HTTP/2 stream, and resets only that stream if it stalls or panics, since tenants may share a connection.
#[derive(Clone)]
pub struct StreamExecutor {
    pub stall_timeout: Duration,
}

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for StreamExecutor {
    fn execute(&self, stream: F) {
        let mut stream = Box::pin(AssertUnwindSafe(stream).catch_unwind());
        let mut timer = StallTimer::new(self.stall_timeout);
        let (mut waits_for_client, mut evicted) = (false, None);
        let mut stream = poll_fn(move |context| {
            BODY_WAS_READY.set(None);
            let is_done = stream.poll_unpin(context).is_ready();
            if let Some(token) = EVICTED.take() {
                evicted = Some(Box::pin(token.cancelled_owned()));
            }
            if is_done {
                return Poll::Ready(());
            }
            if let Some(was_ready) = BODY_WAS_READY.get() {
                timer.stop();
                waits_for_client = was_ready;
            }
            let mut is_evicted =
                |context: &mut Context| evicted.as_mut().is_some_and(|it| it.poll_unpin(context).is_ready());
            if waits_for_client && (timer.poll_expired(context) || is_evicted(context)) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        });
        // A cached document completes in the first poll and needs no task. Other streams are spawned and polled again.
        if stream.poll_unpin(&mut Context::from_waker(Waker::noop())).is_pending() {
            tokio::spawn(stream);
        }
    }
}
