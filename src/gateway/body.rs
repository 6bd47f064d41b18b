//! The body of a response.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::vec;

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use tokio::time::{Instant, Sleep};

use super::shared::Shared;
use super::streams::OpenStream;
use crate::documents::Chunks;
use crate::proxy::{Error, Relay};

pub struct Body(Content);

enum Content {
    Ready { parts: vec::IntoIter<Bytes>, remaining: usize },
    Relayed(Box<Relayed>),
}

pub(super) struct Relayed {
    relay: Relay,
    stream: Option<OpenStream>,
    /// How long the upstream may pause, unless this is a stream.
    patience: Duration,
    pause: Option<Pin<Box<Sleep>>>,
    is_paused: bool,
    shared: Arc<Shared>,
}

impl Relayed {
    pub fn new(relay: Relay, stream: Option<OpenStream>, patience: Duration, shared: Arc<Shared>) -> Self {
        Self { relay, stream, patience, pause: None, is_paused: false, shared }
    }

    /// An error makes the server break the stream or connection off, so that a short body never looks whole.
    fn poll(&mut self, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        if self.stream.as_mut().is_some_and(|stream| stream.should_end(context)) {
            return Poll::Ready(None);
        }
        let frame = match http_body::Body::poll_frame(Pin::new(&mut self.relay), context) {
            Poll::Ready(frame) => frame,
            Poll::Pending if self.stream.is_some() => return Poll::Pending,
            Poll::Pending => {
                let pause = self.pause.get_or_insert_with(|| Box::pin(tokio::time::sleep(self.patience)));
                if !self.is_paused {
                    self.is_paused = true;
                    pause.as_mut().reset(Instant::now() + self.patience);
                }
                ready!(pause.as_mut().poll(context));
                Some(Err(Error::Timeout(self.patience)))
            }
        };
        self.is_paused = false;
        if let Some(Err(error)) = &frame {
            self.shared.metrics.count_upstream_error(error.cause());
        }
        if let Some(stream) = &mut self.stream
            && let Some(Ok(frame)) = &frame
            && let Some(data) = frame.data_ref()
        {
            stream.passed(data);
        }
        Poll::Ready(frame)
    }
}

impl Default for Body {
    fn default() -> Self {
        Chunks::default().into()
    }
}

impl From<Chunks> for Body {
    fn from(chunks: Chunks) -> Self {
        Self(Content::Ready { parts: chunks.parts.into_iter(), remaining: chunks.length })
    }
}

impl From<Bytes> for Body {
    fn from(bytes: Bytes) -> Self {
        Chunks::from(bytes).into()
    }
}

impl From<Relayed> for Body {
    fn from(relayed: Relayed) -> Self {
        Self(Content::Relayed(relayed.into()))
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        match &mut self.0 {
            Content::Ready { parts, remaining } => {
                let Some(part) = parts.next() else { return Poll::Ready(None) };
                *remaining -= part.len();
                Poll::Ready(Some(Ok(Frame::data(part))))
            }
            Content::Relayed(relayed) => relayed.poll(context),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Content::Ready { remaining, .. } => *remaining == 0,
            Content::Relayed(relayed) => relayed.relay.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Content::Ready { remaining, .. } => SizeHint::with_exact(*remaining as u64),
            Content::Relayed(relayed) => relayed.relay.size_hint(),
        }
    }
}
