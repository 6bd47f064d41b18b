//! The body of a request on its way upstream.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::error::Error;

#[derive(Default)]
pub struct RequestBody {
    incoming: Option<Incoming>,
    limit: u64,
    sent: u64,
}

impl RequestBody {
    pub fn new(incoming: Incoming, limit: u64) -> Self {
        let incoming = if incoming.is_end_stream() { None } else { Some(incoming) };
        Self { incoming, limit, sent: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.incoming.is_none()
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let Some(incoming) = &mut self.incoming else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(incoming).poll_frame(context)).map(|frame| {
            let frame = frame.map_err(|_| Error::BodyBroken)?;
            self.sent += frame.data_ref().map_or(0, |data| data.len() as u64);
            if self.sent > self.limit { Err(Error::BodyTooLarge(self.limit)) } else { Ok(frame) }
        });
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.incoming.as_ref().is_none_or(Incoming::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.as_ref().map_or(SizeHint::with_exact(0), Incoming::size_hint)
    }
}
