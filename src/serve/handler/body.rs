//! The body of a response.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Response};
use http_body::{Frame, SizeHint};
use http_body_util::Collected;
use tokio::sync::oneshot;
use tokio::time::{Instant, Sleep};
use tower::BoxError;

use super::scheduler::FairScheduler;
use super::shared::Shared;
use super::streams::ActiveStream;
use crate::documents::Content;
use crate::model::status::Status;
use crate::net::proxy::{BufferedBody, Error};
use crate::util::budget::Owner;

/// After sending this much of a document, a response yields to the thread's other workspaces.
const BYTES_PER_SLICE: usize = 128 << 10;

pub type Reply<E = Status> = Result<Response<ResponseBody>, E>;

pub fn json_response(body: impl Into<ResponseBody>) -> Response<ResponseBody> {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, private"));
    response
}

pub enum ResponseBody {
    Own {
        content: Content,
        slice: Option<TimeSlice>,
    },
    Proxied(Box<ProxiedBody>),
    WithTrailers(Box<Collected<Bytes>>),
    /// A merged or rewritten response. An error resets it.
    Stream(BoxStream<'static, Result<Bytes, Status>>),
}

pub struct TimeSlice {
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

pub struct ProxiedBody {
    upstream: BufferedBody,
    stream: Option<ActiveStream>,
    /// How long the upstream may pause, unless this is a stream.
    idle_timeout: Duration,
    idle_timer: Option<Pin<Box<Sleep>>>,
    is_idle: bool,
    shared: Arc<Shared>,
}

impl ProxiedBody {
    /// An error resets the stream or closes the connection, so that a truncated body never looks complete.
    fn poll(&mut self, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        if let Some(stream) = &mut self.stream
            && let Poll::Ready(last_event) = stream.poll_early_end(context)
        {
            return Poll::Ready(last_event.map(|event| Ok(Frame::data(event))));
        }
        let frame = match http_body::Body::poll_frame(Pin::new(&mut self.upstream), context) {
            Poll::Ready(Some(Err(Error::Evicted)))
                if let Some(last_event) = self.stream.as_mut().and_then(ActiveStream::end_evicted_watch) =>
            {
                return Poll::Ready(Some(Ok(Frame::data(last_event))));
            }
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
        Self::Own { content, slice }
    }

    /// `stream` is given for a watch, a log or another response that may pause for any length of time.
    pub(super) fn proxied(
        upstream: BufferedBody,
        stream: Option<ActiveStream>,
        idle_timeout: Duration,
        shared: Arc<Shared>,
    ) -> Self {
        let body = ProxiedBody { upstream, stream, idle_timeout, idle_timer: None, is_idle: false, shared };
        Self::Proxied(body.into())
    }
}

impl Default for ResponseBody {
    fn default() -> Self {
        Self::Own { content: Content::default(), slice: None }
    }
}

impl From<Bytes> for ResponseBody {
    fn from(bytes: Bytes) -> Self {
        Self::Own { content: bytes.into(), slice: None }
    }
}

impl http_body::Body for ResponseBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match self.get_mut() {
            Self::Own { content, slice } => {
                if let Some(slice) = slice {
                    ready!(slice.poll_ready(context));
                }
                let Some(chunk) = ready!(content.poll_chunk(context)?) else { return Poll::Ready(None) };
                if let Some(slice) = slice {
                    slice.bytes_in_slice += chunk.len();
                }
                Poll::Ready(Some(Ok(Frame::data(chunk))))
            }
            Self::Proxied(proxied) => proxied.poll(context).map_err(BoxError::from),
            Self::WithTrailers(body) => Pin::new(&mut **body).poll_frame(context).map_err(BoxError::from),
            Self::Stream(chunks) => {
                let chunk = ready!(chunks.poll_next_unpin(context));
                Poll::Ready(chunk.map(|chunk| chunk.map(Frame::data).map_err(|status| status.message().into())))
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Own { content, .. } => content.remaining() == Some(0),
            Self::Proxied(proxied) => proxied.upstream.is_end_stream(),
            Self::Stream(_) | Self::WithTrailers(_) => false,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Own { content, .. } => {
                content.remaining().map(|length| SizeHint::with_exact(length as u64)).unwrap_or_default()
            }
            Self::Proxied(proxied) => proxied.upstream.size_hint(),
            Self::Stream(_) | Self::WithTrailers(_) => SizeHint::default(),
        }
    }
}
