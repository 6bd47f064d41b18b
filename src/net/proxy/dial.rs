//! Opens one connection to an upstream.

use std::io;
use std::sync::Arc;

use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::balancer::{Candidate, Protocol};
use super::error::Error;
use super::http1::Http1Connection;
use super::http2::Http2Connection;
use crate::model::target::Target;
use crate::net::keepalive;

pub enum Dialled {
    Http1(Http1Connection),
    Http2(Arc<Http2Connection>),
}

pub async fn dial(candidate: &Candidate, target: &Target) -> Result<Dialled, Error> {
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
    keepalive::enable(&socket)?;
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
