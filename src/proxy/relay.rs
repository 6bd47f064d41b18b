//! The body of an upstream's response, passed on frame by frame as the client takes it.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::Error;
use super::http2::Stream;
use super::pool::Lease;

/// Dropping it before its end cancels the request upstream.
pub struct Relay(Inner);

enum Inner {
    Http1 { body: Incoming, lease: Option<Lease>, ended: bool },
    Http2 { body: h2::RecvStream, _stream: Stream },
}

impl Relay {
    pub(super) fn http1(body: Incoming, lease: Option<Lease>) -> Self {
        Self(Inner::Http1 { body, lease, ended: false })
    }

    pub(super) fn http2(body: h2::RecvStream, stream: Stream) -> Self {
        Self(Inner::Http2 { body, _stream: stream })
    }
}

impl Body for Relay {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        Poll::Ready(match &mut self.0 {
            Inner::Http1 { body, ended, .. } => {
                let frame = ready!(Pin::new(body).poll_frame(context));
                *ended |= frame.as_ref().is_none_or(|frame| frame.as_ref().is_ok_and(Frame::is_trailers));
                frame.map(|frame| frame.map_err(|error| Error::from_chain(&error)))
            }
            Inner::Http2 { body, .. } => {
                let frame = match ready!(body.poll_data(context)) {
                    // The upstream may send more only as the client takes it.
                    Some(data) => {
                        Some(data.inspect(|data| _ = body.flow_control().release_capacity(data.len())).map(Frame::data))
                    }
                    None => {
                        ready!(body.poll_trailers(context)).transpose().map(|trailers| trailers.map(Frame::trailers))
                    }
                };
                frame.map(|frame| frame.map_err(|error| Error::from_chain(&error)))
            }
        })
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Inner::Http1 { body, .. } => body.is_end_stream(),
            Inner::Http2 { body, .. } => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Inner::Http1 { body, .. } => body.size_hint(),
            Inner::Http2 { .. } => SizeHint::default(),
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Inner::Http1 { body, lease, ended } = &mut self.0
            && let Some(lease) = lease.take().filter(|_| *ended || body.is_end_stream())
        {
            lease.give_back();
        }
    }
}
