//! Resets HTTP/2 streams that the client has stopped reading.

use std::cell::Cell;
use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Sleep, sleep};

/// Runs only while the client is not reading, so most responses never create a timer.
pub struct StallTimer {
    timeout: Duration,
    running: Option<Pin<Box<Sleep>>>,
}

impl StallTimer {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, running: None }
    }

    pub fn stop(&mut self) {
        self.running = None;
    }

    /// Starts the timer unless it is running.
    pub fn poll_expired(&mut self, context: &mut Context) -> bool {
        self.running.get_or_insert_with(|| Box::pin(sleep(self.timeout))).as_mut().poll(context).is_ready()
    }
}

thread_local! {
    /// Whether the body that was polled last returned a frame. hyper exposes only a stream's task, so the body tells
    /// that task through this. After a frame, hyper polls again only once the client has read enough.
    static BODY_WAS_READY: Cell<Option<bool>> = const { Cell::new(None) };
}

pub fn record_poll(was_ready: bool) {
    BODY_WAS_READY.set(Some(was_ready));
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
        let mut waits_for_client = false;
        let mut stream = poll_fn(move |context| {
            BODY_WAS_READY.set(None);
            if stream.poll_unpin(context).is_ready() {
                return Poll::Ready(());
            }
            if let Some(was_ready) = BODY_WAS_READY.get() {
                timer.stop();
                waits_for_client = was_ready;
            }
            if waits_for_client && timer.poll_expired(context) { Poll::Ready(()) } else { Poll::Pending }
        });
        // A cached document completes in the first poll and needs no task. Other streams are spawned and polled again.
        if stream.poll_unpin(&mut Context::from_waker(Waker::noop())).is_pending() {
            tokio::spawn(stream);
        }
    }
}
