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

use super::budgets::UpstreamPermit;
use super::scheduler::FairScheduler;
use super::shared::Shared;
use super::streams::ActiveStream;
use crate::documents::Content;
use crate::model::status::Status;
use crate::net::proxy::{Error, UpstreamBody};
use crate::util::budget::Owner;

/// After this much of a document, the thread's other connections have their turn.
const BYTES_PER_SLICE: usize = 128 << 10;

pub struct ResponseBody(BodyKind);

enum BodyKind {
    Own { content: Content, slice: Option<TimeSlice> },
    Proxied(Box<ProxiedBody>),
    Merged(BoxStream<'static, Result<Bytes, Status>>),
}

struct TimeSlice {
    scheduler: FairScheduler,
    owner: Owner,
    bytes_in_slice: usize,
    schedule: Option<oneshot::Receiver<()>>,
}

impl TimeSlice {
    fn poll_ready(&mut self, context: &mut Context) -> Poll<()> {
        if self.bytes_in_slice >= BYTES_PER_SLICE {
            let turn = self.schedule.get_or_insert_with(|| self.scheduler.schedule(self.owner));
            let _ = ready!(Pin::new(turn).poll(context));
            self.schedule = None;
            self.bytes_in_slice = 0;
        }
        Poll::Ready(())
    }
}

/// What a relayed response counts against.
pub(super) enum ResponsePermit {
    Request(UpstreamPermit),
    Stream(ActiveStream),
}

pub(super) struct ProxiedBody {
    upstream: UpstreamBody,
    stream: Option<ActiveStream>,
    _permit: Option<UpstreamPermit>,
    /// How long the upstream may pause, unless this is a stream.
    idle_timeout: Duration,
    idle_timer: Option<Pin<Box<Sleep>>>,
    is_idle: bool,
    shared: Arc<Shared>,
}

impl ProxiedBody {
    pub fn new(upstream: UpstreamBody, holding: ResponsePermit, idle_timeout: Duration, shared: Arc<Shared>) -> Self {
        let (permit, stream) = match holding {
            ResponsePermit::Request(permit) => (Some(permit), None),
            ResponsePermit::Stream(stream) => (None, Some(stream)),
        };
        Self { upstream, stream, _permit: permit, idle_timeout, idle_timer: None, is_idle: false, shared }
    }

    /// An error makes the server break the stream or connection off, so that a short body never looks whole.
    fn poll(&mut self, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        if let Some(stream) = &mut self.stream
            && let Poll::Ready(last_event) = stream.poll_early_end(context)
        {
            return Poll::Ready(last_event.map(|event| Ok(Frame::data(event))));
        }
        let frame = match http_body::Body::poll_frame(Pin::new(&mut self.upstream), context) {
            Poll::Ready(frame) => frame,
            Poll::Pending if self.stream.is_some() => return Poll::Pending,
            Poll::Pending => {
                let idle_timer = self.idle_timer.get_or_insert_with(|| Box::pin(tokio::time::sleep(self.idle_timeout)));
                if !self.is_idle {
                    self.is_idle = true;
                    idle_timer.as_mut().reset(Instant::now() + self.idle_timeout);
                }
                ready!(idle_timer.as_mut().poll(context));
                Some(Err(Error::Timeout(self.idle_timeout)))
            }
        };
        self.is_idle = false;
        if let Some(Err(error)) = &frame {
            self.shared.metrics.count_upstream_error(error.cause());
        }
        if let Some(stream) = &mut self.stream
            && let Some(Ok(frame)) = &frame
            && let Some(data) = frame.data_ref()
        {
            stream.advance(data);
        }
        Poll::Ready(frame)
    }
}

impl ResponseBody {
    pub(super) fn scheduled(content: Content, scheduler: &FairScheduler, owner: Owner) -> Self {
        let is_long = content.remaining().is_none_or(|length| length > BYTES_PER_SLICE);
        let slice =
            is_long.then(|| TimeSlice { scheduler: scheduler.clone(), owner, bytes_in_slice: 0, schedule: None });
        Self(BodyKind::Own { content, slice })
    }

    /// An error breaks the response off.
    pub(super) fn merged(chunks: impl Stream<Item = Result<Bytes, Status>> + Send + 'static) -> Self {
        Self(BodyKind::Merged(chunks.boxed()))
    }
}

impl Default for ResponseBody {
    fn default() -> Self {
        Content::default().into()
    }
}

impl From<Content> for ResponseBody {
    fn from(content: Content) -> Self {
        Self(BodyKind::Own { content, slice: None })
    }
}

impl From<Bytes> for ResponseBody {
    fn from(bytes: Bytes) -> Self {
        Content::from(bytes).into()
    }
}

impl From<ProxiedBody> for ResponseBody {
    fn from(proxied: ProxiedBody) -> Self {
        Self(BodyKind::Proxied(proxied.into()))
    }
}

impl http_body::Body for ResponseBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match &mut self.0 {
            BodyKind::Own { content, slice } => {
                if let Some(slice) = slice {
                    ready!(slice.poll_ready(context));
                }
                let Some(chunk) = ready!(content.poll_chunk(context)?) else { return Poll::Ready(None) };
                if let Some(slice) = slice {
                    slice.bytes_in_slice += chunk.len();
                }
                Poll::Ready(Some(Ok(Frame::data(chunk))))
            }
            BodyKind::Proxied(proxied) => proxied.poll(context).map_err(BoxError::from),
            BodyKind::Merged(chunks) => {
                let chunk = ready!(chunks.poll_next_unpin(context));
                Poll::Ready(chunk.map(|chunk| chunk.map(Frame::data).map_err(|status| status.message().into())))
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            BodyKind::Own { content, .. } => content.remaining() == Some(0),
            BodyKind::Proxied(proxied) => proxied.upstream.is_end_stream(),
            BodyKind::Merged(_) => false,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            BodyKind::Own { content, .. } => {
                content.remaining().map(|length| SizeHint::with_exact(length as u64)).unwrap_or_default()
            }
            BodyKind::Proxied(proxied) => proxied.upstream.size_hint(),
            BodyKind::Merged(_) => SizeHint::default(),
        }
    }
}
