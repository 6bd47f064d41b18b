//! One HTTP/2 connection to an upstream. `docs/architecture.md` says why it uses h2 and not hyper's client.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::client::SendRequest;
use h2::{Ping, PingPong, Reason, RecvStream, SendStream};
use http::uri::Scheme;
use http::{Response, Uri, Version};
use http_body::Frame;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::balancer::Candidate;
use super::error::{Error, SendError};
use super::request::{BodyReader, Outbound};
use crate::util::budget::{Owner, Share};

/// The most bytes that are buffered for one stalled reader.
const STREAM_WINDOW: u32 = 1 << 20;
const MAX_STREAMS: usize = 250;
/// Larger than all stream windows together, so that stalled readers cannot use it up.
const CONNECTION_WINDOW: u32 = STREAM_WINDOW * (MAX_STREAMS as u32 + 16);
const PING_INTERVAL: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Http2Connection {
    sender: Mutex<SendRequest<Bytes>>,
    streams: AtomicUsize,
    last_used: Mutex<Instant>,
    /// Many callers use an open connection, so it can be evicted only once it is draining.
    descriptor: Arc<Mutex<Share>>,
    evicted: CancellationToken,
}

/// A reserved stream of a connection.
pub struct Stream {
    connection: Arc<Http2Connection>,
    /// Sends the request body.
    upload: Option<AbortOnDropHandle<Result<(), Error>>>,
}

/// h2 reports a GOAWAY only to streams above its last stream ID. The others get the connection's own error.
fn is_unprocessed(error: &h2::Error) -> bool {
    error.is_remote() && (error.is_go_away() || error.reason() == Some(Reason::REFUSED_STREAM))
}

fn unsent(error: h2::Error) -> Error {
    if is_unprocessed(&error) { Error::Unprocessed } else { Error::from_chain(error) }
}

impl Http2Connection {
    pub async fn start(
        socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        descriptor: Share,
    ) -> Result<Arc<Self>, Error> {
        let mut builder = h2::client::Builder::new();
        builder.initial_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW).enable_push(false);
        builder
            .max_frame_size(STREAM_WINDOW / 4)
            .max_header_list_size(1 << 20)
            .max_concurrent_reset_streams(MAX_STREAMS * 4);
        let (sender, mut connection) = builder.handshake(socket).await.map_err(Error::from_chain)?;
        let mut pings = connection.ping_pong().ok_or_else(|| Error::Broken("it cannot be pinged".into()))?;
        // Wait for a pong, because the peer's SETTINGS, with its stream limit, arrive before it.
        tokio::select! {
            pong = pings.ping(Ping::opaque()) => pong.map_err(unsent)?,
            ended = &mut connection => return Err(ended.map_or_else(unsent, |()| Error::Broken("it closed the connection".into()))),
        };
        let (descriptor, evicted) = (Arc::new(Mutex::new(descriptor)), CancellationToken::new());
        let held = descriptor.clone();
        tokio::spawn(evicted.clone().run_until_cancelled_owned(async move {
            tokio::select! {
                biased;
                _ = connection => {}
                () = until_ping_fails(pings) => {}
            }
            drop(held);
        }));
        let (streams, last_used) = (AtomicUsize::new(0), Instant::now().into());
        Ok(Arc::new(Self { sender: sender.into(), streams, last_used, descriptor, evicted }))
    }

    /// False once the connection has failed or received a GOAWAY. From then on it can be evicted.
    pub fn is_open(&self) -> bool {
        let is_closed =
            matches!(self.sender.lock().poll_ready(&mut Context::from_waker(Waker::noop())), Poll::Ready(Err(_)));
        if is_closed {
            self.descriptor.lock().transfer(Owner::of("draining connections"), &self.evicted);
        }
        !is_closed
    }

    pub fn idle_for(&self) -> Duration {
        if self.streams.load(Relaxed) == 0 { self.last_used.lock().elapsed() } else { Duration::ZERO }
    }

    pub fn reserve(self: &Arc<Self>) -> Option<Stream> {
        let limit = self.sender.lock().current_max_send_streams().min(MAX_STREAMS);
        let one_more = |open| if open < limit { Some(open + 1) } else { None };
        self.streams.fetch_update(Relaxed, Relaxed, one_more).ok()?;
        Some(Stream { connection: self.clone(), upload: None })
    }
}

async fn until_ping_fails(mut pings: PingPong) {
    loop {
        tokio::time::sleep(PING_INTERVAL).await;
        let pong = tokio::time::timeout(PING_TIMEOUT, pings.ping(Ping::opaque())).await;
        if !matches!(pong, Ok(Ok(_))) {
            return;
        }
    }
}

impl Stream {
    pub async fn send(
        mut self,
        candidate: &Candidate,
        outbound: &mut Outbound<'_>,
    ) -> Result<Response<Http2Body>, SendError> {
        let scheme = if candidate.tls { Scheme::HTTPS } else { Scheme::HTTP };
        let uri =
            Uri::builder().scheme(scheme).authority(candidate.authority.clone()).path_and_query(outbound.path.clone());
        let uri = uri.build().map_err(|error| SendError::unsent(Error::from_chain(error)))?;
        let mut request = outbound.request(uri, ());
        *request.version_mut() = Version::HTTP_2;

        let has_body = !outbound.body.is_empty();
        if has_body {
            Box::pin(outbound.body.start_copy()).await;
        }
        let mut sender = self.connection.sender.lock().clone();
        let (response, stream) =
            sender.send_request(request, !has_body).map_err(|error| SendError::unsent(unsent(error)))?;
        if has_body {
            let body = outbound.body.reader();
            self.upload = Some(AbortOnDropHandle::new(tokio::spawn(upload(body, stream))));
        }
        let error = match response.await {
            Ok(response) => return Ok(response.map(|body| Http2Body { body, opens_window: true, _stream: self })),
            Err(error) => error,
        };
        if is_unprocessed(&error) {
            return Err(SendError::unsent(Error::Unprocessed));
        }
        Err(SendError::sent(self.cause(error).await))
    }

    /// Returns the request body's error if that caused the reset, and `error` otherwise.
    async fn cause(mut self, error: h2::Error) -> Error {
        if error.is_reset()
            && !error.is_remote()
            && let Some(upload) = self.upload.take()
            && let Ok(Err(body_error)) = upload.await
        {
            return body_error;
        }
        Error::from_chain(error)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.connection.streams.fetch_sub(1, Relaxed);
        *self.connection.last_used.lock() = Instant::now();
    }
}

/// Returns only errors of the body. The response future reports errors of the stream.
async fn upload(mut body: BodyReader, mut stream: SendStream<Bytes>) -> Result<(), Error> {
    while let Some(frame) = body.frame().await {
        let frame = frame.inspect_err(|_| stream.send_reset(Reason::CANCEL))?;
        let mut data = match frame.into_data() {
            Ok(data) => data,
            Err(other) => {
                if let Ok(trailers) = other.into_trailers() {
                    let _ = stream.send_trailers(trailers);
                }
                return Ok(());
            }
        };
        // Sending only within the flow-control window applies backpressure to the client.
        while !data.is_empty() {
            stream.reserve_capacity(data.len());
            let capacity = match stream.capacity() {
                0 => poll_fn(|context| stream.poll_capacity(context)).await,
                capacity => Some(Ok(capacity)),
            };
            let Some(Ok(capacity)) = capacity else { return Ok(()) };
            if stream.send_data(data.split_to(capacity.min(data.len())), false).is_err() {
                return Ok(());
            }
        }
    }
    let _ = stream.send_data(Bytes::new(), true);
    Ok(())
}

pub struct Http2Body {
    pub body: RecvStream,
    pub opens_window: bool,
    _stream: Stream,
}

impl Http2Body {
    pub fn poll_frame(&mut self, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let frame = match ready!(self.body.poll_data(context)) {
            Some(Ok(data)) => {
                if self.opens_window {
                    let _ = self.body.flow_control().release_capacity(data.len());
                }
                Ok(Some(Frame::data(data)))
            }
            Some(Err(error)) => Err(error),
            None => ready!(self.body.poll_trailers(context)).map(|trailers| trailers.map(Frame::trailers)),
        };
        Poll::Ready(frame.map_err(Error::from_chain).transpose())
    }
}
