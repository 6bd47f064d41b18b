//! One downstream connection, from its handshake to its close.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use futures_util::stream::{FuturesUnordered, StreamExt};
use http::header::{CONNECTION, CONTENT_LENGTH};
use http::{HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body::Body as _;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::Server;
use super::activity::{Activity, Lapse, TrackedBody, TrackedSocket};
use crate::auth::Peer;
use crate::gateway::{Body, Gateway};
use crate::proxy::headers::Hop;
use crate::status::Status;

const LARGEST_HEADERS: usize = 256 << 10;
/// Where hyper stops reading headers, and refuses with no Status.
const LARGEST_BUFFER: usize = 2 * LARGEST_HEADERS;
const MOST_HEADERS: usize = 500;
/// In a drain, how long an idle connection may still bring a request that was already on its way.
const LAST_CALL: Duration = Duration::from_secs(1);

struct Connection {
    server: Arc<Server>,
    gateway: Arc<Gateway>,
    peer: Peer,
    activity: Arc<Activity>,
    beyond_limit: bool,
}

pub async fn serve(
    server: &Arc<Server>,
    gateway: Arc<Gateway>,
    socket: std::net::TcpStream,
    from: SocketAddr,
    beyond_limit: bool,
) -> anyhow::Result<()> {
    socket.set_nodelay(true)?;
    let settings = &server.settings;
    let activity = Arc::<Activity>::default();
    let address = from.ip().to_canonical();
    let socket = TrackedSocket { socket: TcpStream::from_std(socket)?, activity: activity.clone() };
    let hop = Hop {
        address,
        tls: settings.tls.is_some(),
        is_trusted: settings.trusted_proxies.iter().any(|proxies| proxies.contains(&address)),
    };
    let mut connection =
        Connection { server: server.clone(), gateway, peer: Peer { hop, proof: None }, activity, beyond_limit };
    let Some(acceptor) = settings.tls.as_ref().map(|tls| tls.load_full()) else {
        return Box::pin(connection.speak_http(socket)).await;
    };

    let handshake = Box::pin(TlsAcceptor::from(acceptor.config.clone()).accept(socket));
    let socket = timeout(settings.header_timeout, handshake).await.context("the TLS handshake is too slow")??;
    connection.peer.proof = socket.get_ref().1.peer_certificates().and_then(|chain| acceptor.examine(chain));
    Box::pin(connection.speak_http(socket)).await
}

fn protocols() -> Builder<TokioExecutor> {
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().max_buf_size(LARGEST_BUFFER).max_headers(MOST_HEADERS).header_read_timeout(None);
    // The connection's window has room for many uploads that a slow upstream holds up.
    let mut http2 = builder.http2();
    http2
        .max_header_list_size(LARGEST_BUFFER as u32)
        .max_concurrent_streams(1000)
        .max_pending_accept_reset_streams(1000);
    http2.initial_stream_window_size(256 << 10).initial_connection_window_size(32 << 20);
    builder
}

impl Connection {
    async fn speak_http(self, socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> anyhow::Result<()> {
        let this = Arc::new(self);
        let answering = this.clone();
        let protocols = protocols();
        let service = service_fn(move |request| answering.clone().answer(request));
        let mut served = pin!(protocols.serve_connection_with_upgrades(TokioIo::new(socket), service));
        let header_timeout = this.server.settings.header_timeout;
        let drained = async {
            if !this.beyond_limit {
                this.server.draining.cancelled().await;
            }
            sleep(LAST_CALL).await;
        };
        // These are polled apart from the connection, which wakes far more often than they do.
        let mut closing = FuturesUnordered::from_iter([async {
            tokio::select! {
                lapse = this.activity.lapse(header_timeout) => lapse,
                () = drained => Lapse::Idle,
            }
        }]);
        tokio::select! {
            biased;
            ended = served.as_mut() => return ended.map_err(|error| anyhow!(error)),
            lapse = closing.next() => if lapse == Some(Lapse::SlowHeaders) {
                bail!("its headers took longer than {header_timeout:?}");
            },
        }
        served.as_mut().graceful_shutdown();
        tokio::select! {
            ended = served => ended.map_err(|error| anyhow!(error)),
            _ = this.activity.lapse(header_timeout) => bail!("it does not take its last response"),
        }
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<TrackedBody>, Infallible> {
        let is_http2 = request.version() == Version::HTTP_2;
        let is_head = request.method() == Method::HEAD;
        let in_flight = self.activity.start_request(is_http2);
        let refusal = self.refusal(&request);
        let is_refused = refusal.is_some();
        let mut response = match refusal {
            Some(status) => status.into_response().map(Body::from),
            None => self.gateway.handle(&self.peer, request).await,
        };
        // hyper drops the body of a HEAD only over HTTP/1.1.
        if let Some(length) = response.body().size_hint().exact().filter(|length| is_head && *length > 0) {
            response.headers_mut().insert(CONTENT_LENGTH, length.into());
            *response.body_mut() = Body::default();
        }
        // Told in a response, a proxy in front stops using the connection before it is closed.
        let is_last = is_refused || self.server.shared.stopping.is_cancelled();
        if is_last && !is_http2 && response.status() != StatusCode::SWITCHING_PROTOCOLS {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response.map(|body| TrackedBody { body, _request: in_flight }))
    }

    fn refusal(&self, request: &Request<Incoming>) -> Option<Status> {
        if self.beyond_limit {
            let message =
                format!("specgate has reached its limit of {} connections", self.server.settings.max_connections);
            return Some(Status::new(StatusCode::TOO_MANY_REQUESTS, message).retry_soon());
        }
        let size: usize = request.headers().iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
        (size > LARGEST_HEADERS).then(|| {
            Status::new(
                StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
                format!("the headers are larger than the limit of {LARGEST_HEADERS} bytes"),
            )
        })
    }
}
