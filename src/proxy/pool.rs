//! Connections to upstreams: kept for reuse, and as many as their stream limits make necessary.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use http::header::HOST;
use http::{HeaderValue, Request, Response};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::balancer::{Candidate, Protocol};
use super::http2::{self, Stream};
use super::{Error, Outbound, Relay, RequestBody};
use crate::reload::Reloading;
use crate::tls::client::Configs;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Shorter than the idle timeouts of Kubernetes and nginx, so that it is never the upstream that closes under a write.
const IDLE_TIMEOUT: Duration = Duration::from_secs(45);
const MOST_IDLE: usize = 256;

/// A request that got no response.
pub struct Attempt {
    pub error: Error,
    /// The upstream may have acted on it.
    pub sent: bool,
    pub reused: bool,
}

pub struct Pool {
    hosts: Mutex<HashMap<Candidate, Arc<Host>>>,
    tls: Reloading<Configs>,
}

#[derive(Default)]
struct Host {
    idle: Mutex<Vec<(http1::SendRequest<RequestBody>, Instant)>>,
    multiplexed: Mutex<Vec<Arc<http2::Connection>>>,
    /// While a new connection may turn out to have room for everyone, only one is opened at a time.
    dialling: tokio::sync::Mutex<()>,
    chose_http1: AtomicBool,
}

enum Channel {
    Http1(http1::SendRequest<RequestBody>),
    Http2(Stream),
}

/// An HTTP/1.1 connection that is busy with a response.
pub struct Lease {
    sender: http1::SendRequest<RequestBody>,
    host: Arc<Host>,
}

impl Lease {
    /// Only for when the response has been read to its end.
    pub fn give_back(self) {
        let mut idle = self.host.idle.lock();
        if idle.len() < MOST_IDLE {
            idle.push((self.sender, Instant::now()));
        }
    }
}

impl Host {
    fn take(&self) -> Option<Channel> {
        let mut multiplexed = self.multiplexed.lock();
        multiplexed.retain(|connection| connection.is_open());
        if let Some(stream) = multiplexed.iter().find_map(http2::Connection::reserve) {
            return Some(Channel::Http2(stream));
        }
        let mut idle = self.idle.lock();
        let ready = idle.iter().rposition(|(sender, _)| sender.is_ready())?;
        Some(Channel::Http1(idle.remove(ready).0))
    }
}

impl Pool {
    pub fn start(tls: Reloading<Configs>) -> Arc<Self> {
        let pool = Arc::new(Self { hosts: Mutex::default(), tls });
        tokio::spawn(close_idle_connections(Arc::downgrade(&pool)));
        pool
    }

    /// With `fresh`, on a connection that was not already there.
    pub async fn send(
        &self,
        candidate: &Candidate,
        outbound: &mut Outbound<'_>,
        fresh: bool,
    ) -> Result<Response<Relay>, Attempt> {
        let host = self.hosts.lock().entry(candidate.clone()).or_default().clone();
        let fresh = fresh || outbound.upgrade;
        let (channel, reused) = match if fresh { None } else { host.take() } {
            Some(channel) => (channel, true),
            None => {
                let opened =
                    tokio::time::timeout(CONNECT_TIMEOUT, Box::pin(self.open(&host, candidate, outbound, fresh))).await;
                opened.unwrap_or(Err(Error::Timeout(CONNECT_TIMEOUT))).map_err(|error| Attempt {
                    error,
                    sent: false,
                    reused: false,
                })?
            }
        };
        let mut sender = match channel {
            Channel::Http2(stream) => {
                return stream.send(candidate, outbound).await.map_err(|(error, sent)| Attempt { error, sent, reused });
            }
            Channel::Http1(sender) => sender,
        };
        let mut request = Request::new(std::mem::take(&mut outbound.body));
        *request.method_mut() = outbound.method.clone();
        *request.uri_mut() = outbound.path.clone().into();
        *request.headers_mut() = outbound.headers.clone();
        request.headers_mut().extend(HeaderValue::from_str(candidate.authority.as_str()).ok().map(|host| (HOST, host)));
        match sender.try_send_request(request).await {
            Ok(response) => {
                Ok(response.map(|body| Relay::http1(body, (!outbound.upgrade).then_some(Lease { sender, host }))))
            }
            Err(mut failure) => {
                let unsent = failure.take_message().map(|request| outbound.body = request.into_body());
                Err(Attempt { error: Error::from_chain(&failure.into_error()), sent: unsent.is_none(), reused })
            }
        }
    }

    /// Also tells whether the channel is on a connection that another request opened meanwhile.
    async fn open(
        &self,
        host: &Host,
        candidate: &Candidate,
        outbound: &Outbound<'_>,
        fresh: bool,
    ) -> Result<(Channel, bool), Error> {
        let may_multiplex = || candidate.protocol != Protocol::Http1 && !host.chose_http1.load(Relaxed);
        let turn = if may_multiplex() { Some(host.dialling.lock().await) } else { None };
        let _turn = turn.filter(|_| may_multiplex());
        if let Some(channel) = if fresh { None } else { host.take() } {
            return Ok((channel, true));
        }
        let target = outbound.target;
        let socket = match candidate.address {
            Some(address) => TcpStream::connect(address).await,
            None => TcpStream::connect((target.host(), target.port())).await,
        };
        let socket = socket.and_then(|socket| socket.set_nodelay(true).map(|()| socket)).map_err(Error::Connect)?;
        if !candidate.tls {
            return Ok((handshake(host, socket, candidate.protocol == Protocol::Http2).await?, false));
        }
        let tls = self.tls.load_full();
        let name = ServerName::try_from(tls.server_name(target.host()).to_owned())
            .map_err(|error| Error::Tls(io::Error::other(error)))?;
        let connector = TlsConnector::from(tls.get(candidate.identified, candidate.protocol == Protocol::Negotiated));
        let socket = connector.connect(name, socket).await.map_err(Error::Tls)?;
        let is_http2 = socket.get_ref().1.alpn_protocol() == Some(b"h2");
        host.chose_http1.store(!is_http2, Relaxed);
        Ok((handshake(host, socket, is_http2).await?, false))
    }
}

async fn handshake(
    host: &Host,
    socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    is_http2: bool,
) -> Result<Channel, Error> {
    if is_http2 {
        let connection = http2::Connection::start(socket).await?;
        let stream = connection.reserve().ok_or_else(|| Error::Broken("it allows no HTTP/2 stream".into()))?;
        host.multiplexed.lock().push(connection);
        return Ok(Channel::Http2(stream));
    }
    let handshake = http1::Builder::new().handshake(TokioIo::new(socket)).await;
    let (sender, connection) = handshake.map_err(|error| Error::from_chain(&error))?;
    tokio::spawn(connection.with_upgrades());
    Ok(Channel::Http1(sender))
}

async fn close_idle_connections(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(IDLE_TIMEOUT / 9).await;
        let Some(pool) = pool.upgrade() else { return };
        pool.hosts.lock().retain(|_, host| {
            let mut multiplexed = host.multiplexed.lock();
            let mut idle = host.idle.lock();
            multiplexed.retain(|connection| connection.is_open() && connection.idle_for() < IDLE_TIMEOUT);
            idle.retain(|(sender, since)| !sender.is_closed() && since.elapsed() < IDLE_TIMEOUT);
            !multiplexed.is_empty() || !idle.is_empty() || Arc::strong_count(host) > 1
        });
    }
}
