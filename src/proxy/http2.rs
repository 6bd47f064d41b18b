//! One HTTP/2 connection to an upstream. It uses h2 directly, because hyper hides the peer's
//! stream limit and whether a failed request was ever sent.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::client::SendRequest;
use h2::{Ping, Reason, SendStream};
use http::uri::Scheme;
use http::{Request, Response, Uri, Version};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::task::AbortOnDropHandle;

use super::balancer::Candidate;
use super::{Error, Outbound, Relay, RequestBody};

/// The most that is buffered for one stalled reader.
const STREAM_WINDOW: u32 = 1 << 20;
const MOST_STREAMS: usize = 250;
/// Larger than all stream windows together, so that stalled readers cannot use it up.
const CONNECTION_WINDOW: u32 = STREAM_WINDOW * (MOST_STREAMS as u32 + 16);
const PING_INTERVAL: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Connection {
    sender: Mutex<SendRequest<Bytes>>,
    streams: AtomicUsize,
    last_used: Mutex<Instant>,
}

/// One of a connection's streams, reserved.
pub struct Stream {
    connection: Arc<Connection>,
    /// Sends the request body.
    upload: Option<AbortOnDropHandle<Result<(), Error>>>,
}

fn broken(error: impl std::error::Error + 'static) -> Error {
    Error::from_chain(&error)
}

impl Connection {
    pub async fn start(socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Result<Arc<Self>, Error> {
        let mut builder = h2::client::Builder::new();
        builder.initial_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW).enable_push(false);
        builder
            .max_frame_size(STREAM_WINDOW / 4)
            .max_header_list_size(1 << 20)
            .max_concurrent_reset_streams(MOST_STREAMS * 4);
        let (sender, mut connection) = builder.handshake(socket).await.map_err(broken)?;
        let mut pings = connection.ping_pong().ok_or_else(|| Error::Broken("it cannot be pinged".into()))?;
        // The peer's settings, and so its stream limit, come before its answer to a ping.
        tokio::select! {
            pong = pings.ping(Ping::opaque()) => pong.map_err(broken)?,
            ended = &mut connection => return Err(ended.map_or_else(broken, |()| Error::Broken("it closed the connection".into()))),
        };
        tokio::spawn(async move {
            let keep_alive = async {
                tokio::time::sleep(PING_INTERVAL).await;
                while let Ok(Ok(_)) = tokio::time::timeout(PING_TIMEOUT, pings.ping(Ping::opaque())).await {
                    tokio::time::sleep(PING_INTERVAL).await;
                }
            };
            tokio::select! { biased; _ = connection => {}, () = keep_alive => {} }
        });
        Ok(Arc::new(Self { sender: sender.into(), streams: AtomicUsize::new(0), last_used: Instant::now().into() }))
    }

    /// False once it has failed, or the upstream has said that it is going away.
    pub fn is_open(&self) -> bool {
        !matches!(self.sender.lock().poll_ready(&mut Context::from_waker(Waker::noop())), Poll::Ready(Err(_)))
    }

    pub fn idle_for(&self) -> Duration {
        if self.streams.load(Relaxed) == 0 { self.last_used.lock().elapsed() } else { Duration::ZERO }
    }

    pub fn reserve(self: &Arc<Self>) -> Option<Stream> {
        let limit = self.sender.lock().current_max_send_streams().min(MOST_STREAMS);
        self.streams.fetch_update(Relaxed, Relaxed, |open| (open < limit).then_some(open + 1)).ok()?;
        Some(Stream { connection: self.clone(), upload: None })
    }
}

impl Stream {
    /// On failure, also tells whether the upstream may have acted on the request.
    pub async fn send(
        mut self,
        candidate: &Candidate,
        outbound: &mut Outbound<'_>,
    ) -> Result<Response<Relay>, (Error, bool)> {
        let uri = Uri::builder()
            .scheme(if candidate.tls { Scheme::HTTPS } else { Scheme::HTTP })
            .authority(candidate.authority.clone());
        let mut request = Request::new(());
        *request.uri_mut() =
            uri.path_and_query(outbound.path.clone()).build().map_err(|error| (broken(error), false))?;
        *request.method_mut() = outbound.method.clone();
        *request.version_mut() = Version::HTTP_2;
        *request.headers_mut() = outbound.headers.clone();

        let has_body = !outbound.body.is_empty();
        let mut sender = self.connection.sender.lock().clone();
        let (response, stream) = sender.send_request(request, !has_body).map_err(|error| (broken(error), false))?;
        if has_body {
            self.upload =
                Some(AbortOnDropHandle::new(tokio::spawn(upload(std::mem::take(&mut outbound.body), stream))));
        }
        match response.await {
            Ok(response) => Ok(response.map(|body| Relay::http2(body, self))),
            Err(error) => {
                let was_refused = error.is_remote() && error.reason() == Some(Reason::REFUSED_STREAM);
                let own_fault = match self.upload.take().filter(|_| !error.is_remote() && error.is_reset()) {
                    Some(upload) => upload.await.ok().and_then(Result::err),
                    None => None,
                };
                Err((own_fault.unwrap_or_else(|| broken(error)), has_body || !was_refused))
            }
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.connection.streams.fetch_sub(1, Relaxed);
        *self.connection.last_used.lock() = Instant::now();
    }
}

/// Fails only if the body does. What goes wrong with the stream shows in the response.
async fn upload(mut body: RequestBody, mut stream: SendStream<Bytes>) -> Result<(), Error> {
    while let Some(frame) = body.frame().await {
        let mut data = match frame.inspect_err(|_| stream.send_reset(Reason::CANCEL))?.into_data() {
            Ok(data) => data,
            Err(trailers) => {
                let _ = trailers.into_trailers().map(|trailers| stream.send_trailers(trailers));
                return Ok(());
            }
        };
        // Sending no more than the upstream has room for is what slows the client down.
        while !data.is_empty() {
            stream.reserve_capacity(data.len());
            let room = match stream.capacity() {
                0 => poll_fn(|context| stream.poll_capacity(context)).await,
                room => Some(Ok(room)),
            };
            let Some(Ok(room)) = room else { return Ok(()) };
            if stream.send_data(data.split_to(room.min(data.len())), false).is_err() {
                return Ok(());
            }
        }
    }
    let _ = stream.send_data(Bytes::new(), true);
    Ok(())
}
