//! Opens connections to upstreams and keeps them for reuse, as many as their stream limits require.

use std::io;
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use http::Response;
use http_body::{Body, Frame, SizeHint};
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::balancer::{Candidate, Protocol};
use super::error::{Error, SendError};
use super::http1::{Http1Body, Http1Connection, IdleConnections};
use super::http2::{Http2Body, Http2Connection, Stream};
use super::request::Outbound;
use crate::model::target::Target;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Shorter than the idle timeouts of Kubernetes and nginx, so that it is never the upstream that closes under a write.
const IDLE_TIMEOUT: Duration = Duration::from_secs(45);
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

/// Whether a request may go over a connection that is already there.
#[derive(Clone, Copy, PartialEq)]
pub enum Reuse {
    Allowed,
    Never,
}

pub struct FailedAttempt {
    pub failure: SendError,
    pub was_reused: bool,
}

#[derive(Default)]
pub struct Pool {
    hosts: Mutex<HashMap<Candidate, Arc<Host>>>,
}

/// The connections to one candidate.
#[derive(Default)]
struct Host {
    idle: IdleConnections,
    multiplexed: Mutex<Vec<Arc<Http2Connection>>>,
    /// While a new connection may turn out to have room for everyone, only one is opened at a time.
    dialling: tokio::sync::Mutex<()>,
    chose_http1: AtomicBool,
}

/// Room for one request.
struct Lease {
    channel: Channel,
    is_reused: bool,
}

enum Channel {
    Http1(Http1Connection),
    Http2(Stream),
}

impl Pool {
    pub fn start() -> Arc<Self> {
        let pool = Arc::default();
        tokio::spawn(close_idle_connections(Arc::downgrade(&pool)));
        pool
    }

    pub async fn send(
        &self,
        candidate: &Candidate,
        outbound: &mut Outbound<'_>,
        reuse: Reuse,
    ) -> Result<Response<UpstreamBody>, FailedAttempt> {
        let host = self.host(candidate);
        // A tunnel takes its connection for good.
        let reuse = if outbound.upgrade { Reuse::Never } else { reuse };
        let lease = host.lease(candidate, outbound.target, reuse).await;
        let lease = lease.map_err(|error| FailedAttempt { failure: SendError::unsent(error), was_reused: false })?;
        let response = match lease.channel {
            Channel::Http1(connection) => {
                connection.send(outbound, &host.idle).await.map(|sent| sent.map(UpstreamBody::Http1))
            }
            Channel::Http2(stream) => stream.send(candidate, outbound).await.map(|sent| sent.map(UpstreamBody::Http2)),
        };
        response.map_err(|failure| FailedAttempt { failure, was_reused: lease.is_reused })
    }

    fn host(&self, candidate: &Candidate) -> Arc<Host> {
        let mut hosts = self.hosts.lock();
        match hosts.get(candidate) {
            Some(host) => host.clone(),
            None => hosts.entry(candidate.clone()).or_default().clone(),
        }
    }
}

impl Host {
    async fn lease(&self, candidate: &Candidate, target: &Target, reuse: Reuse) -> Result<Lease, Error> {
        if let Some(lease) = self.lease_pooled(reuse) {
            return Ok(lease);
        }
        // Boxed, so that the requests that find a connection do not carry a handshake's state.
        let new = Box::pin(self.lease_new(candidate, target, reuse));
        tokio::time::timeout(CONNECT_TIMEOUT, new).await.unwrap_or(Err(Error::Timeout(CONNECT_TIMEOUT)))
    }

    fn lease_pooled(&self, reuse: Reuse) -> Option<Lease> {
        if reuse == Reuse::Never {
            return None;
        }
        let mut multiplexed = self.multiplexed.lock();
        multiplexed.retain(|connection| connection.is_open());
        let channel = match multiplexed.iter().find_map(Http2Connection::reserve) {
            Some(stream) => Channel::Http2(stream),
            None => Channel::Http1(self.idle.take()?),
        };
        Some(Lease { channel, is_reused: true })
    }

    async fn lease_new(&self, candidate: &Candidate, target: &Target, reuse: Reuse) -> Result<Lease, Error> {
        let _guard = self.lock_dialling(candidate).await;
        // Whoever had the turn before may have opened a connection with room.
        if let Some(lease) = self.lease_pooled(reuse) {
            return Ok(lease);
        }
        let dialled = dial(candidate, target).await?;
        self.chose_http1.store(matches!(dialled, Dialled::Http1(_)), Relaxed);
        let channel = match dialled {
            Dialled::Http1(connection) => Channel::Http1(connection),
            Dialled::Http2(connection) => {
                let stream = connection.reserve().ok_or_else(|| Error::Broken("it allows no HTTP/2 stream".into()))?;
                self.multiplexed.lock().push(connection);
                Channel::Http2(stream)
            }
        };
        Ok(Lease { channel, is_reused: false })
    }

    /// `None` if each request needs a connection of its own anyway.
    async fn lock_dialling(&self, candidate: &Candidate) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        let may_multiplex = || candidate.protocol != Protocol::Http1 && !self.chose_http1.load(Relaxed);
        if !may_multiplex() {
            return None;
        }
        let guard = self.dialling.lock().await;
        // The upstream may have chosen HTTP/1.1 during the wait.
        if may_multiplex() { Some(guard) } else { None }
    }

    fn close_idle(&self) {
        self.multiplexed.lock().retain(|connection| connection.is_open() && connection.idle_for() < IDLE_TIMEOUT);
        self.idle.close_older_than(IDLE_TIMEOUT);
    }

    fn is_unused(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) == 1 && self.multiplexed.lock().is_empty() && self.idle.is_unused()
    }
}

async fn close_idle_connections(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let Some(pool) = pool.upgrade() else { return };
        pool.hosts.lock().retain(|_, host| {
            host.close_idle();
            !host.is_unused()
        });
    }
}

enum Dialled {
    Http1(Http1Connection),
    Http2(Arc<Http2Connection>),
}

async fn dial(candidate: &Candidate, target: &Target) -> Result<Dialled, Error> {
    let socket = connect(candidate, target).await.map_err(Error::Connect)?;
    if !candidate.tls {
        return start_http(socket, candidate.protocol == Protocol::Http2).await;
    }
    let tls = candidate.trust.current();
    let name = tls.cluster.server_name(target.host()).to_owned();
    let name = ServerName::try_from(name).map_err(|error| Error::Tls(io::Error::other(error)))?;
    let config = tls.get(candidate.identified, candidate.protocol == Protocol::Negotiated);
    let socket = TlsConnector::from(config).connect(name, socket).await.map_err(Error::Tls)?;
    let (_, session) = socket.get_ref();
    let is_http2 = session.alpn_protocol() == Some(b"h2");
    start_http(socket, is_http2).await
}

async fn connect(candidate: &Candidate, target: &Target) -> io::Result<TcpStream> {
    let socket = match (candidate.address, &candidate.trust.current().cluster.proxy) {
        (Some(address), _) => TcpStream::connect(address).await?,
        (None, Some(proxy)) => proxy.connect(target.to_string().parse().map_err(io::Error::other)?).await?,
        (None, None) => TcpStream::connect((target.host(), target.port())).await?,
    };
    socket.set_nodelay(true)?;
    crate::net::enable_keepalive(&socket)?;
    Ok(socket)
}

async fn start_http(
    socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    is_http2: bool,
) -> Result<Dialled, Error> {
    if is_http2 {
        Http2Connection::start(socket).await.map(Dialled::Http2)
    } else {
        Http1Connection::start(socket).await.map(Dialled::Http1)
    }
}

/// Dropping it before its end cancels the request upstream.
pub enum UpstreamBody {
    Http1(Http1Body),
    Http2(Http2Body),
}

impl UpstreamBody {
    pub fn has_own_connection(&self) -> bool {
        matches!(self, Self::Http1(_))
    }
}

impl Body for UpstreamBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        match self.get_mut() {
            Self::Http1(body) => Pin::new(body).poll_frame(context),
            Self::Http2(body) => Pin::new(body).poll_frame(context),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Http1(body) => body.is_end_stream(),
            Self::Http2(body) => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Http1(body) => body.size_hint(),
            Self::Http2(body) => body.size_hint(),
        }
    }
}
