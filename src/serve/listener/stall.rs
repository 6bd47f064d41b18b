//! Ends what a client has stopped reading: a connection whose socket takes nothing, or one HTTP/2 stream of many.

use std::cell::Cell;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Sleep, sleep};

/// Runs only while there is something that the client does not take, so most responses never make a timer.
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

    /// Starts it, unless it is running.
    pub fn poll_expired(&mut self, context: &mut Context) -> bool {
        self.running.get_or_insert_with(|| Box::pin(sleep(self.timeout))).as_mut().poll(context).is_ready()
    }
}

/// What a response's body last answered to hyper.
#[derive(Clone, Copy, PartialEq)]
pub enum BodyPoll {
    /// hyper asks again once the client has room for it.
    Frame,
    /// As an idle watch does.
    Pending,
}

thread_local! {
    /// hyper shows nothing of a stream but its task, so this is how a body tells the task that is polling it.
    static LAST_POLL: Cell<Option<BodyPoll>> = const { Cell::new(None) };
}

pub fn record_poll(outcome: BodyPoll) {
    LAST_POLL.set(Some(outcome));
}

/// Runs each HTTP/2 stream, and resets it once it has stalled or panicked. Its connection may carry other tenants' streams.
#[derive(Clone)]
pub struct StreamExecutor {
    pub stall_timeout: Duration,
}

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for StreamExecutor {
    fn execute(&self, stream: F) {
        let stream = Box::pin(AssertUnwindSafe(stream).catch_unwind());
        let mut stream = UntilStalled { stream, timer: StallTimer::new(self.stall_timeout), waits_for_client: false };
        // A warm document is answered at the first poll, and needs no task. Any other stream's task polls it again.
        if stream.poll_unpin(&mut Context::from_waker(Waker::noop())).is_pending() {
            tokio::spawn(stream);
        }
    }
}

struct UntilStalled<F> {
    stream: F,
    timer: StallTimer,
    waits_for_client: bool,
}

impl<F: Future + Unpin> Future for UntilStalled<F> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        LAST_POLL.set(None);
        if self.stream.poll_unpin(context).is_ready() {
            return Poll::Ready(());
        }
        if let Some(outcome) = LAST_POLL.get() {
            self.timer.stop();
            self.waits_for_client = outcome == BodyPoll::Frame;
        }
        if self.waits_for_client && self.timer.poll_expired(context) { Poll::Ready(()) } else { Poll::Pending }
    }
}
