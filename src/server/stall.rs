//! Ends what a client has stopped reading: a connection whose socket takes nothing, or one HTTP/2 stream of many.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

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
    pub fn has_run_out(&mut self, context: &mut Context) -> bool {
        self.running.get_or_insert_with(|| Box::pin(sleep(self.timeout))).as_mut().poll(context).is_ready()
    }
}

/// What a response's body last answered to hyper.
#[derive(Clone, Copy, PartialEq)]
pub enum BodyAnswer {
    /// hyper asks again once the client has room for it.
    Frame,
    /// As an idle watch does.
    NothingYet,
}

thread_local! {
    /// hyper shows nothing of a stream but its task, so this is how a body tells the task that is polling it.
    static LAST_ANSWER: Cell<Option<BodyAnswer>> = const { Cell::new(None) };
}

pub fn note(answer: BodyAnswer) {
    LAST_ANSWER.set(Some(answer));
}

/// Runs each HTTP/2 stream, and resets it once it has stalled. Its connection may carry other tenants' streams.
#[derive(Clone)]
pub struct StreamExecutor {
    pub stall_timeout: Duration,
}

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for StreamExecutor {
    fn execute(&self, stream: F) {
        tokio::spawn(until_stalled(stream, self.stall_timeout));
    }
}

async fn until_stalled(stream: impl Future, timeout: Duration) {
    let mut stream = pin!(stream);
    let mut timer = StallTimer::new(timeout);
    let mut waits_for_client = false;
    poll_fn(|context| {
        LAST_ANSWER.set(None);
        if stream.as_mut().poll(context).is_ready() {
            return Poll::Ready(());
        }
        if let Some(answer) = LAST_ANSWER.get() {
            timer.stop();
            waits_for_client = answer == BodyAnswer::Frame;
        }
        if waits_for_client && timer.has_run_out(context) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}
