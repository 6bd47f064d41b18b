//! The body of a response.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};
use http_body::{Frame, SizeHint};
use tokio::sync::oneshot;
use tokio::time::{Instant, Sleep};
use tower::BoxError;

use super::pacer::Pacer;
use super::place::Place;
use super::shared::Shared;
use super::streams::OpenStream;
use crate::documents::Content;
use crate::model::status::Status;
use crate::net::proxy::{Error, Relay};
use crate::util::budget::Owner;

/// After this much of a document, the thread's other connections have their turn.
const BYTES_A_TURN: usize = 128 << 10;

pub struct Body(Origin);

enum Origin {
    Own { content: Content, pace: Option<Pace> },
    Relayed(Box<Relayed>),
    Merged(BoxStream<'static, Result<Bytes, Status>>),
}

struct Pace {
    pacer: Pacer,
    owner: Owner,
    bytes_this_turn: usize,
    next_turn: Option<oneshot::Receiver<()>>,
}

impl Pace {
    fn poll_turn(&mut self, context: &mut Context) -> Poll<()> {
        if self.bytes_this_turn >= BYTES_A_TURN {
            let turn = self.next_turn.get_or_insert_with(|| self.pacer.next_turn(self.owner));
            let _ = ready!(Pin::new(turn).poll(context));
            self.next_turn = None;
            self.bytes_this_turn = 0;
        }
        Poll::Ready(())
    }
}

/// What a relayed response counts against.
pub(super) enum Holding {
    Place(Place),
    Stream(OpenStream),
}

pub(super) struct Relayed {
    relay: Relay,
    stream: Option<OpenStream>,
    _place: Option<Place>,
    /// How long the upstream may pause, unless this is a stream.
    patience: Duration,
    pause: Option<Pin<Box<Sleep>>>,
    is_paused: bool,
    shared: Arc<Shared>,
}

impl Relayed {
    pub fn new(relay: Relay, holding: Holding, patience: Duration, shared: Arc<Shared>) -> Self {
        let (place, stream) = match holding {
            Holding::Place(place) => (Some(place), None),
            Holding::Stream(stream) => (None, Some(stream)),
        };
        Self { relay, stream, _place: place, patience, pause: None, is_paused: false, shared }
    }

    /// An error makes the server break the stream or connection off, so that a short body never looks whole.
    fn poll(&mut self, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        if let Some(stream) = &mut self.stream
            && let Poll::Ready(last_event) = stream.poll_early_end(context)
        {
            return Poll::Ready(last_event.map(|event| Ok(Frame::data(event))));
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

impl Body {
    pub(super) fn paced(content: Content, pacer: &Pacer, owner: Owner) -> Self {
        let is_long = content.remaining().is_none_or(|length| length > BYTES_A_TURN);
        let pace = is_long.then(|| Pace { pacer: pacer.clone(), owner, bytes_this_turn: 0, next_turn: None });
        Self(Origin::Own { content, pace })
    }

    /// An error breaks the response off.
    pub(super) fn merged(chunks: impl Stream<Item = Result<Bytes, Status>> + Send + 'static) -> Self {
        Self(Origin::Merged(chunks.boxed()))
    }
}

impl Default for Body {
    fn default() -> Self {
        Content::default().into()
    }
}

impl From<Content> for Body {
    fn from(content: Content) -> Self {
        Self(Origin::Own { content, pace: None })
    }
}

impl From<Bytes> for Body {
    fn from(bytes: Bytes) -> Self {
        Content::from(bytes).into()
    }
}

impl From<Relayed> for Body {
    fn from(relayed: Relayed) -> Self {
        Self(Origin::Relayed(relayed.into()))
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match &mut self.0 {
            Origin::Own { content, pace } => {
                if let Some(pace) = pace {
                    ready!(pace.poll_turn(context));
                }
                let Some(chunk) = ready!(content.poll_chunk(context)?) else { return Poll::Ready(None) };
                if let Some(pace) = pace {
                    pace.bytes_this_turn += chunk.len();
                }
                Poll::Ready(Some(Ok(Frame::data(chunk))))
            }
            Origin::Relayed(relayed) => relayed.poll(context).map_err(BoxError::from),
            Origin::Merged(chunks) => {
                let chunk = ready!(chunks.poll_next_unpin(context));
                Poll::Ready(chunk.map(|chunk| chunk.map(Frame::data).map_err(|status| status.message().into())))
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Origin::Own { content, .. } => content.remaining() == Some(0),
            Origin::Relayed(relayed) => relayed.relay.is_end_stream(),
            Origin::Merged(_) => false,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Origin::Own { content, .. } => {
                content.remaining().map(|length| SizeHint::with_exact(length as u64)).unwrap_or_default()
            }
            Origin::Relayed(relayed) => relayed.relay.size_hint(),
            Origin::Merged(_) => SizeHint::default(),
        }
    }
}
