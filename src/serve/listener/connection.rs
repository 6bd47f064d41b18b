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

use super::activity::{
    Activity, MAX_BUFFER_BYTES, StreamExecutor, Timeout, TrackedBody, TrackedSocket, reset_stream_when,
};
use super::batch::BatchedSocket;
use crate::model::status::Status;
use crate::net::headers::Hop;
use crate::net::tls::server::Acceptor;
use crate::serve::auth::Peer;
use crate::serve::limits::{Buffered, ConnectionShare};
use crate::serve::middleware::pages::HEALTH_PATHS;
use crate::serve::middleware::{BoxedBody, RequestService};
use crate::util::reload::Reloading;

const MAX_HEADERS_BYTES: usize = 256 << 10;
const MAX_HEADERS: usize = 500;
/// How much of a request's body an HTTP/2 client may send before specgate reads it.
const STREAM_WINDOW: u32 = 256 << 10;
/// During a drain, how long an idle connection stays open for a request that is already in transit.
const DRAIN_GRACE_PERIOD: Duration = Duration::from_secs(1);

pub struct ListenerConfig {
    pub tls: Option<Reloading<Acceptor>>,
    pub trusted_proxies: Vec<IpNet>,
    pub path_prefix: String,
    pub header_timeout: Duration,
    pub stall_timeout: Duration,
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
    over_max_connections: Option<usize>,
}

/// If `over_max_connections` has the limit that this connection exceeds, only its health checks are served.
pub async fn serve(
    socket: std::net::TcpStream,
    from: SocketAddr,
    share: Arc<ConnectionShare>,
    over_max_connections: Option<usize>,
    config: Arc<ListenerConfig>,
    service: RequestService,
) -> anyhow::Result<()> {
    socket.set_nodelay(true)?;
    let activity = Arc::<Activity>::default();
    let socket =
        TrackedSocket::new(TcpStream::from_std(socket)?, activity.clone(), share.clone(), config.stall_timeout);
    let address = from.ip().to_canonical();
    let is_trusted = config.trusted_proxies.iter().any(|proxies| proxies.contains(&address));
    let hop = Hop::new(address, config.tls.is_some(), is_trusted);
    let acceptor = config.tls.as_ref().map(|tls| tls.load_full());
    let header_timeout = config.header_timeout;
    let downstream = |certificate| Downstream {
        config,
        service,
        peer: Arc::new(Peer { hop, certificate, connection: share }),
        activity,
        over_max_connections,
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
    http2.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(32 << 20);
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
            // An overflow connection is closed soon, unless its first request has made room for it.
            if this.peer.connection.is_overflow() {
                sleep(DRAIN_GRACE_PERIOD).await;
            }
            if !this.peer.connection.is_overflow() {
                this.config.draining.cancelled().await;
                sleep(DRAIN_GRACE_PERIOD).await;
            }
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
        let admitted = self.admit(&request);
        let is_refused = admitted.is_err();
        let mut response = match admitted {
            Err(status) => status.into_response().map(|body| BoxedBody::new(Full::new(body).map_err(BoxError::from))),
            Ok(_buffered) => {
                request.extensions_mut().insert(self.peer.clone());
                self.service.clone().oneshot(request).await?
            }
        };
        if is_http2 && let Some(evicted) = response.extensions_mut().remove() {
            reset_stream_when(evicted);
        }
        // hyper drops the body of a HEAD only over HTTP/1.1.
        if is_head && let Some(length @ 1..) = response.body().size_hint().exact() {
            response.headers_mut().insert(CONTENT_LENGTH, length.into());
            *response.body_mut() = BoxedBody::default();
        }
        // `Connection: close` tells a downstream proxy to stop using the connection before specgate closes it.
        let is_last = is_refused || self.peer.connection.is_overflow() || self.config.stopping.is_cancelled();
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            self.activity.start_tunnel();
        } else if is_last && !is_http2 {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response.map(|body| TrackedBody::new(body, in_flight, self.peer.connection.clone())))
    }

    fn admit(&self, request: &Request<Incoming>) -> Result<Option<Buffered>, Status> {
        let size: usize = request.headers().iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
        if size > MAX_HEADERS_BYTES {
            let message = format!("the headers are larger than the limit of {MAX_HEADERS_BYTES} bytes");
            return Err(Status::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, message));
        }
        let path = request.uri().path_and_query().map_or("", |path| path.as_str());
        let below_prefix = path.strip_prefix(&self.config.path_prefix).unwrap_or(path);
        if request.method() == Method::GET && HEALTH_PATHS.iter().any(|health| [path, below_prefix].contains(health)) {
            return Ok(None);
        }
        if let Some(max) = self.over_max_connections {
            return Err(Status::too_many_requests(format!("specgate has reached its limit of {max} connections")));
        }
        let upload = request.body().size_hint().upper().unwrap_or(u64::MAX).min(STREAM_WINDOW.into());
        self.peer.connection.start_request(size + path.len() + upload as usize).map(Some)
    }
}
