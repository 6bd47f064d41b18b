//! One downstream connection, from its handshake to its close.

use std::convert::Infallible;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use futures_util::stream::{FuturesUnordered, StreamExt};
use http::header::{CONNECTION, CONTENT_LENGTH};
use http::{HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body::Body as _;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto::Builder;
use ipnet::IpNet;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower::{BoxError, ServiceExt};

use super::activity::{Activity, StreamExecutor, Timeout, TrackedBody, TrackedSocket};
use super::batch::BatchedSocket;
use crate::model::status::Status;
use crate::net::headers::Hop;
use crate::net::tls::server::Acceptor;
use crate::serve::auth::Peer;
use crate::serve::middleware::{BoxedBody, RequestService};
use crate::util::reload::Reloading;

const MAX_HEADERS_BYTES: usize = 256 << 10;
/// Beyond this, hyper itself rejects the headers, without a Status body.
const MAX_BUFFER_BYTES: usize = 2 * MAX_HEADERS_BYTES;
const MAX_HEADERS: usize = 500;
/// During a drain, how long an idle connection stays open for a request that is already in transit.
const DRAIN_GRACE_PERIOD: Duration = Duration::from_secs(1);

pub struct ListenerConfig {
    pub tls: Option<Reloading<Acceptor>>,
    pub trusted_proxies: Vec<IpNet>,
    pub header_timeout: Duration,
    pub stall_timeout: Duration,
    pub max_connections: usize,
    /// Cancelled when the process has been told to stop.
    pub stopping: CancellationToken,
    /// Cancelled after the shutdown delay, when the listener stops accepting connections.
    pub draining: CancellationToken,
}

struct Downstream {
    config: Arc<ListenerConfig>,
    service: RequestService,
    peer: Arc<Peer>,
    activity: Arc<Activity>,
    is_over_limit: bool,
}

/// If `is_over_limit`, every request on the connection gets a 429.
pub async fn serve(
    socket: std::net::TcpStream,
    from: SocketAddr,
    is_over_limit: bool,
    config: Arc<ListenerConfig>,
    service: RequestService,
) -> anyhow::Result<()> {
    socket.set_nodelay(true)?;
    let activity = Arc::<Activity>::default();
    let socket = TrackedSocket::new(TcpStream::from_std(socket)?, activity.clone(), config.stall_timeout);
    let address = from.ip().to_canonical();
    let is_trusted = config.trusted_proxies.iter().any(|proxies| proxies.contains(&address));
    let hop = Hop { address, tls: config.tls.is_some(), is_trusted };
    let acceptor = config.tls.as_ref().map(|tls| tls.load_full());
    let header_timeout = config.header_timeout;
    let downstream = |certificate| Downstream {
        config,
        service,
        peer: Arc::new(Peer { hop, certificate }),
        activity,
        is_over_limit,
    };
    let Some(acceptor) = acceptor else { return Box::pin(downstream(None).serve_http(socket)).await };

    let handshake = Box::pin(TlsAcceptor::from(acceptor.config.clone()).accept(socket));
    let socket = timeout(header_timeout, handshake).await.context("the TLS handshake is too slow")??;
    let (_, session) = socket.get_ref();
    let certificate = session.peer_certificates().and_then(|chain| acceptor.verify_client(chain));
    Box::pin(downstream(certificate).serve_http(socket)).await
}

fn protocols(stall_timeout: Duration) -> Builder<StreamExecutor> {
    let mut builder = Builder::new(StreamExecutor { stall_timeout });
    builder.http1().max_buf_size(MAX_BUFFER_BYTES).max_headers(MAX_HEADERS).header_read_timeout(None);
    // The connection window is large, so that uploads blocked by a slow upstream do not block other streams.
    let mut http2 = builder.http2();
    http2
        .max_header_list_size(MAX_BUFFER_BYTES as u32)
        .max_concurrent_streams(1000)
        .max_pending_accept_reset_streams(1000);
    http2.initial_stream_window_size(256 << 10).initial_connection_window_size(32 << 20);
    builder
}

async fn drive_connection(
    mut served: Pin<&mut impl Future<Output = Result<(), BoxError>>>,
    socket: &BatchedSocket<impl AsyncWrite + Unpin>,
) -> anyhow::Result<()> {
    poll_fn(|context| {
        if let Poll::Ready(ended) = served.as_mut().poll(context) {
            return Poll::Ready(ended.map_err(|error| anyhow!(error)));
        }
        ready!(socket.poll_flush_batch(context))?;
        Poll::Pending
    })
    .await
}

impl Downstream {
    async fn serve_http(self, socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> anyhow::Result<()> {
        let this = Arc::new(self);
        let downstream = this.clone();
        let protocols = protocols(this.config.stall_timeout);
        let service = service_fn(move |request| downstream.clone().answer(request));
        let [socket, flusher] = BatchedSocket::pair(socket, &this.activity);
        let mut served = pin!(protocols.serve_connection_with_upgrades(TokioIo::new(socket), service));
        let header_timeout = this.config.header_timeout;
        let drained = async {
            if !this.is_over_limit {
                this.config.draining.cancelled().await;
            }
            sleep(DRAIN_GRACE_PERIOD).await;
        };
        // `FuturesUnordered` polls these timers only when they wake, not each time the connection does.
        let mut closing = FuturesUnordered::from_iter([async {
            tokio::select! {
                timed_out = this.activity.timed_out(header_timeout) => timed_out,
                () = drained => Timeout::Idle,
            }
        }]);
        tokio::select! {
            biased;
            ended = drive_connection(served.as_mut(), &flusher) => return ended,
            timed_out = closing.next() => if timed_out == Some(Timeout::SlowHeaders) {
                bail!("its headers took longer than {header_timeout:?}");
            },
        }
        served.as_mut().graceful_shutdown();
        tokio::select! {
            ended = drive_connection(served, &flusher) => ended,
            _ = this.activity.timed_out(header_timeout) => bail!("the client did not read its last response"),
        }
    }

    async fn answer(self: Arc<Self>, mut request: Request<Incoming>) -> Result<Response<TrackedBody>, Infallible> {
        let is_http2 = request.version() == Version::HTTP_2;
        let is_head = request.method() == Method::HEAD;
        let in_flight = self.activity.start_request(is_http2);
        let refusal = self.refusal(&request);
        let is_refused = refusal.is_some();
        let mut response = match refusal {
            Some(status) => status.into_response().map(|body| BoxedBody::new(Full::new(body).map_err(BoxError::from))),
            None => {
                request.extensions_mut().insert(self.peer.clone());
                self.service.clone().oneshot(request).await?
            }
        };
        // hyper drops the body of a HEAD only over HTTP/1.1.
        if is_head && let Some(length @ 1..) = response.body().size_hint().exact() {
            response.headers_mut().insert(CONTENT_LENGTH, length.into());
            *response.body_mut() = BoxedBody::default();
        }
        // `Connection: close` tells a downstream proxy to stop using the connection before specgate closes it.
        let is_last = is_refused || self.config.stopping.is_cancelled();
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            self.activity.start_tunnel();
        } else if is_last && !is_http2 {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response.map(|body| TrackedBody::new(body, in_flight)))
    }

    fn refusal(&self, request: &Request<Incoming>) -> Option<Status> {
        if self.is_over_limit {
            let message = format!("specgate has reached its limit of {} connections", self.config.max_connections);
            return Some(Status::too_many_requests(message));
        }
        let size: usize = request.headers().iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
        if size > MAX_HEADERS_BYTES {
            let message = format!("the headers are larger than the limit of {MAX_HEADERS_BYTES} bytes");
            return Some(Status::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, message));
        }
        None
    }
}
