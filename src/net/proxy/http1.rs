//! HTTP/1.1 connections to an upstream. Each serves one request at a time, and is pooled between requests.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderValue, Response};
use http_body::{Body, Frame};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;

use super::error::{Error, SendError};
use super::request::{BodyReader, Outbound};
use crate::util::budget::{Owner, Share};

const MAX_IDLE: usize = 256;

pub struct Http1Connection {
    sender: SendRequest<BodyReader>,
    descriptor: Arc<Descriptor>,
}

/// A connection is charged to whoever used it last.
pub struct Descriptor {
    share: Mutex<Share>,
    pub evicted: CancellationToken,
}

impl Descriptor {
    pub fn charge_to(&self, owner: Owner) {
        self.share.lock().transfer(owner, &self.evicted);
    }
}

/// The idle connections to one candidate, each with the time when it became idle.
#[derive(Clone, Default)]
pub struct IdleConnections(Arc<Mutex<Vec<(Http1Connection, Instant)>>>);

impl IdleConnections {
    pub fn take(&self) -> Option<Http1Connection> {
        let mut idle = self.0.lock();
        let newest_ready = idle.iter().rposition(|(connection, _)| connection.sender.is_ready())?;
        let (connection, _) = idle.remove(newest_ready);
        Some(connection)
    }

    fn put(&self, connection: Http1Connection) {
        let mut idle = self.0.lock();
        if idle.len() < MAX_IDLE {
            idle.push((connection, Instant::now()));
        }
    }

    pub fn close_older_than(&self, timeout: Duration) {
        self.0.lock().retain(|(connection, since)| !connection.sender.is_closed() && since.elapsed() < timeout);
    }

    /// No connection is idle, and no response in progress will return one.
    pub fn is_unused(&self) -> bool {
        Arc::strong_count(&self.0) == 1 && self.0.lock().is_empty()
    }
}

impl Http1Connection {
    pub async fn start(
        socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        share: Share,
    ) -> Result<Self, Error> {
        let (sender, connection) = http1::handshake(TokioIo::new(socket)).await.map_err(Error::from_chain)?;
        let descriptor = Arc::new(Descriptor { share: share.into(), evicted: CancellationToken::new() });
        let held = descriptor.clone();
        tokio::spawn(async move { held.evicted.run_until_cancelled(connection.with_upgrades()).await });
        Ok(Self { sender, descriptor })
    }

    /// The connection goes to `idle` once the response has been read to its end.
    pub async fn send(
        mut self,
        outbound: &Outbound<'_>,
        idle: &IdleConnections,
    ) -> Result<Response<Http1Body>, SendError> {
        self.descriptor.charge_to(outbound.sender.payer());
        let mut request = outbound.request(outbound.path.clone().into(), outbound.body.reader());
        if let Ok(host) = HeaderValue::from_str(outbound.target.authority.as_str()) {
            request.headers_mut().insert(HOST, host);
        }
        let mut failure = match self.sender.try_send_request(request).await {
            Ok(response) => {
                let descriptor = self.descriptor.clone();
                let connection = if outbound.upgrade { None } else { Some(self) };
                return Ok(response.map(|body| Http1Body {
                    body,
                    descriptor,
                    connection,
                    idle: idle.clone(),
                    has_ended: false,
                }));
            }
            Err(failure) => failure,
        };
        let to_send_error = if failure.take_message().is_some() { SendError::unsent } else { SendError::sent };
        Err(to_send_error(Error::from_chain(failure.into_error())))
    }
}

pub struct Http1Body {
    pub body: Incoming,
    pub descriptor: Arc<Descriptor>,
    /// `None` if the connection cannot be reused.
    connection: Option<Http1Connection>,
    idle: IdleConnections,
    has_ended: bool,
}

impl Http1Body {
    pub fn poll_frame(&mut self, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        self.has_ended |= match &frame {
            None => true,
            Some(frame) => frame.as_ref().is_ok_and(Frame::is_trailers),
        };
        let cause =
            |error| if self.descriptor.evicted.is_cancelled() { Error::Evicted } else { Error::from_chain(error) };
        Poll::Ready(frame.map(|frame| frame.map_err(cause)))
    }
}

impl Drop for Http1Body {
    fn drop(&mut self) {
        let is_read = self.has_ended || self.body.is_end_stream();
        if is_read && let Some(connection) = self.connection.take() {
            self.idle.put(connection);
        }
    }
}
