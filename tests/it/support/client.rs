use std::error::Error;
use std::io::Read;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::ClientConfig;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{Authority, DEADLINE, Identity, provider};

type Headers<'a> = &'a [(&'a str, &'a str)];
type Failure = Box<dyn Error + Send + Sync>;

/// Opens a connection for each request.
#[derive(Clone)]
pub struct Client {
    address: SocketAddr,
    tls: Option<ClientConfig>,
    http2: bool,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub trailers: Option<HeaderMap>,
}

/// A response whose body has not been read.
pub struct Stream {
    pub status: u16,
    headers: HeaderMap,
    body: Incoming,
}

impl Client {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, tls: None, http2: false }
    }

    pub fn http2(self) -> Self {
        Self { http2: true, ..self }
    }

    pub fn tls(self, trusted: &Authority, identity: Option<&Identity>) -> Self {
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(trusted.roots());
        let config = match identity.map(Identity::der) {
            Some((chain, key)) => builder.with_client_auth_cert(chain, key).unwrap(),
            None => builder.with_no_client_auth(),
        };
        Self { tls: Some(config), ..self }
    }

    pub async fn get(&self, path: &str, headers: Headers<'_>) -> Answer {
        self.send("GET", path, headers, "").await
    }

    pub async fn send(&self, method: &str, path: &str, headers: Headers<'_>, body: impl Into<Bytes>) -> Answer {
        self.open(method, path, headers, body).await.unwrap().collect().await.unwrap()
    }

    pub async fn watch(&self, path: &str) -> Stream {
        self.open("GET", &format!("{path}?watch=true"), &[], "").await.unwrap()
    }

    pub async fn open(
        &self,
        method: &str,
        path: &str,
        headers: Headers<'_>,
        body: impl Into<Bytes>,
    ) -> Result<Stream, Failure> {
        let mut request = Request::builder().method(method);
        request = if self.http2 {
            request.uri(format!("http://front.test{path}"))
        } else {
            request.uri(path).header("host", "front.test")
        };
        let request = headers
            .iter()
            .fold(request, |request, (name, value)| request.header(*name, *value))
            .body(Full::new(body.into()))?;
        let socket = TcpStream::connect(self.address).await?;
        let Some(mut config) = self.tls.clone() else { return self.exchange(socket, request).await };
        config.alpn_protocols = vec![if self.http2 { b"h2".into() } else { b"http/1.1".into() }];
        let socket =
            tokio_rustls::TlsConnector::from(Arc::new(config)).connect(self.address.ip().into(), socket).await?;
        self.exchange(socket, request).await
    }

    async fn exchange(
        &self,
        socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        request: Request<Full<Bytes>>,
    ) -> Result<Stream, Failure> {
        let response = if self.http2 {
            let (mut sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(socket)).await?;
            tokio::spawn(connection);
            timeout(DEADLINE, sender.send_request(request)).await??
        } else {
            let (mut sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
            tokio::spawn(connection);
            timeout(DEADLINE, sender.send_request(request)).await??
        };
        let (head, body) = response.into_parts();
        Ok(Stream { status: head.status.as_u16(), headers: head.headers, body })
    }

    /// Sends bytes as they are, and returns all that comes back until the connection closes.
    pub async fn raw(&self, request: impl AsRef<[u8]>) -> String {
        let mut socket = TcpStream::connect(self.address).await.unwrap();
        let mut answer = Vec::new();
        let _ = socket.write_all(request.as_ref()).await;
        let _ = timeout(DEADLINE, socket.read_to_end(&mut answer)).await.expect("the connection stays open");
        String::from_utf8_lossy(&answer).into_owned()
    }
}

impl Stream {
    /// The next data, or `None` at a clean end.
    pub async fn next(&mut self) -> Option<Result<Bytes, hyper::Error>> {
        let frame = timeout(DEADLINE, self.body.frame()).await.expect("the stream is silent")?;
        frame.map(|frame| frame.into_data().ok().filter(|data| !data.is_empty())).transpose()
    }

    pub async fn collect(self) -> Result<Answer, Failure> {
        let collected = timeout(DEADLINE, self.body.collect()).await.expect("the body never ends")?;
        Ok(Answer {
            status: self.status,
            headers: self.headers,
            trailers: collected.trailers().cloned(),
            body: collected.to_bytes(),
        })
    }
}

impl Answer {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn inflated(&self) -> Vec<u8> {
        let mut plain = Vec::new();
        flate2::read::GzDecoder::new(&self.body[..]).read_to_end(&mut plain).unwrap();
        plain
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text());
        serde_json::from_slice(&self.body).unwrap()
    }

    #[track_caller]
    pub fn assert_status(&self, code: u16, mentions: &[&str]) {
        let status: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        assert_eq!(
            (self.status, &status["kind"], &status["code"]),
            (code, &"Status".into(), &code.into()),
            "{}",
            self.text()
        );
        let message = status["message"].as_str().unwrap();
        for text in mentions {
            assert!(message.contains(text), "{text:?} is not in {message:?}");
        }
    }
}

/// One HTTP/2 connection, whose streams get no data beyond a window until they are read.
pub struct Multiplexed(h2::client::SendRequest<Bytes>);

impl Multiplexed {
    pub async fn connect(address: SocketAddr, window: u32) -> Self {
        let socket = TcpStream::connect(address).await.unwrap();
        let mut builder = h2::client::Builder::new();
        builder.initial_window_size(window).initial_connection_window_size(1 << 30);
        let (sender, connection) = builder.handshake(socket).await.unwrap();
        tokio::spawn(connection);
        Self(sender)
    }

    pub fn start(&mut self, path: &str, token: Option<&str>) -> h2::client::ResponseFuture {
        let mut request = Request::get(format!("http://front.test{path}"));
        if let Some(token) = token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        self.0.clone().send_request(request.body(()).unwrap(), true).unwrap().0
    }
}
