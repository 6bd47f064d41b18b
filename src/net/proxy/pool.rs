//! The connection pool. It opens as many connections to an upstream as its stream limit requires.

use std::io;
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use h2::FlowControl;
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
use crate::util::budget::{Budget, Owner, Share};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Shorter than the idle timeouts of Kubernetes and nginx, so that an upstream never closes during a write.
const IDLE_TIMEOUT: Duration = Duration::from_secs(45);
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

pub struct Pool {
    descriptors: Arc<Budget>,
    hosts: Mutex<HashMap<Candidate, Arc<Host>>>,
}

/// The connections to one candidate.
#[derive(Default)]
struct Host {
    idle: IdleConnections,
    multiplexed: Mutex<Vec<Arc<Http2Connection>>>,
    /// Allows one dial at a time, because a new HTTP/2 connection may serve all waiting requests.
    dialling: tokio::sync::Mutex<()>,
    chose_http1: AtomicBool,
}

enum Channel {
    Http1(Http1Connection),
    Http2(Stream),
}

impl Pool {
    pub fn start(descriptors: Arc<Budget>) -> Arc<Self> {
        let pool = Arc::new(Self { descriptors, hosts: Mutex::default() });
        tokio::spawn(close_idle_connections(Arc::downgrade(&pool)));
        pool
    }

    pub async fn send(
        &self,
        candidate: &Candidate,
        outbound: &mut Outbound<'_>,
        may_reuse: bool,
    ) -> Result<Response<UpstreamBody>, SendError> {
        let host = self.host(candidate);
        // An upgrade takes over its connection, so it gets a new one.
        let may_reuse = may_reuse && !outbound.upgrade;
        let (channel, was_reused) = match host.pooled(may_reuse) {
            Some(channel) => (channel, true),
            None => {
                // Boxed, so that requests which find a pooled connection do not carry a handshake's state.
                let descriptor = self.descriptors.share(outbound.sender.payer());
                let connecting = Box::pin(host.pooled_or_new(candidate, outbound.target, may_reuse, descriptor));
                let connected = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await;
                connected.unwrap_or(Err(Error::Timeout(CONNECT_TIMEOUT))).map_err(SendError::unsent)?
            }
        };
        let response = match channel {
            Channel::Http1(connection) => {
                connection.send(outbound, &host.idle).await.map(|sent| sent.map(UpstreamBody::Http1))
            }
            Channel::Http2(stream) => stream.send(candidate, outbound).await.map(|sent| sent.map(UpstreamBody::Http2)),
        };
        response.map_err(|failure| SendError { was_reused, ..failure })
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
    fn pooled(&self, may_reuse: bool) -> Option<Channel> {
        if !may_reuse {
            return None;
        }
        let mut multiplexed = self.multiplexed.lock();
        multiplexed.retain(|connection| connection.is_open());
        let stream = multiplexed.iter().find_map(Http2Connection::reserve);
        stream.map(Channel::Http2).or_else(|| self.idle.take().map(Channel::Http1))
    }

    /// Also returns whether the connection came from the pool.
    async fn pooled_or_new(
        &self,
        to: &Candidate,
        target: &Target,
        may_reuse: bool,
        descriptor: Share,
    ) -> Result<(Channel, bool), Error> {
        let _guard = self.lock_dialling(to).await;
        // The previous holder of the lock may have opened a connection with free streams.
        match self.pooled(may_reuse) {
            Some(channel) => Ok((channel, true)),
            None => Ok((self.dial(to, target, descriptor).await?, false)),
        }
    }

    async fn dial(&self, candidate: &Candidate, target: &Target, mut descriptor: Share) -> Result<Channel, Error> {
        if !descriptor.try_hold(1) {
            return Err(Error::NoDescriptor);
        }
        let socket = connect(candidate, target).await.map_err(Error::Connect)?;
        if !candidate.tls {
            return self.handshake(socket, candidate.protocol == Protocol::Http2, descriptor).await;
        }
        let tls = candidate.trust.current();
        let name = tls.cluster.server_name(target.host()).to_owned();
        let name = ServerName::try_from(name).map_err(|error| Error::Tls(io::Error::other(error)))?;
        let config = tls.get(candidate.identified, candidate.protocol == Protocol::Negotiated);
        let socket = TlsConnector::from(config).connect(name, socket).await.map_err(Error::Tls)?;
        let (_, session) = socket.get_ref();
        let is_http2 = session.alpn_protocol() == Some(b"h2");
        self.handshake(socket, is_http2, descriptor).await
    }

    async fn handshake<S>(&self, socket: S, is_http2: bool, descriptor: Share) -> Result<Channel, Error>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        if !is_http2 {
            let connection = Http1Connection::start(socket, descriptor).await?;
            self.chose_http1.store(true, Relaxed);
            return Ok(Channel::Http1(connection));
        }
        let connection = Http2Connection::start(socket, descriptor).await?;
        self.chose_http1.store(false, Relaxed);
        let stream = connection.reserve().ok_or_else(|| Error::Broken("it allows no HTTP/2 stream".into()))?;
        self.multiplexed.lock().push(connection);
        Ok(Channel::Http2(stream))
    }

    /// Takes no lock for HTTP/1.1, where each request needs its own connection.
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

/// Dropping it before the end cancels the upstream request.
pub enum UpstreamBody {
    Http1(Http1Body),
    Http2(Http2Body),
}

impl UpstreamBody {
    /// Charges an HTTP/1.1 connection to `owner`.
    pub fn charge_to(&self, owner: Owner) {
        if let Self::Http1(http1) = self {
            http1.descriptor.charge_to(owner);
        }
    }

    /// Resolves if an HTTP/1.1 connection must be closed to free its descriptor.
    pub async fn connection_evicted(&self) {
        match self {
            Self::Http1(http1) => http1.descriptor.evicted.cancelled().await,
            Self::Http2(_) => std::future::pending().await,
        }
    }

    /// From now on the holder of the result must open the HTTP/2 window.
    pub(super) fn take_flow_control(&mut self) -> Option<FlowControl> {
        let Self::Http2(http2) = self else { return None };
        http2.opens_window = false;
        Some(http2.body.flow_control().clone())
    }
}

impl Body for UpstreamBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        match self.get_mut() {
            Self::Http1(http1) => http1.poll_frame(context),
            Self::Http2(http2) => http2.poll_frame(context),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Http1(http1) => http1.body.is_end_stream(),
            Self::Http2(http2) => http2.body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Http1(http1) => http1.body.size_hint(),
            Self::Http2(_) => SizeHint::default(),
        }
    }
}
