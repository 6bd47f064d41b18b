use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Request, Response, Version};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::server::WebPkiClientVerifier;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::{Authority, provider};

pub type Reply = Response<UnsyncBoxBody<Bytes, io::Error>>;
type Script = Arc<dyn Fn(&Seen) -> Option<Reply> + Send + Sync>;

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    /// With the query.
    pub path: String,
    pub version: Version,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub has_client_certificate: bool,
}

impl Seen {
    /// All values of a header, joined by `|`.
    pub fn header(&self, name: &str) -> String {
        self.headers
            .get_all(name)
            .iter()
            .map(|value| str::from_utf8(value.as_bytes()).unwrap())
            .collect::<Vec<_>>()
            .join("|")
    }
}

pub fn reply(status: u16, body: impl ToString) -> Option<Reply> {
    let body = Full::from(body.to_string()).map_err(|never| match never {}).boxed_unsync();
    Response::builder().status(status).header("content-type", "application/json").body(body).ok()
}

/// A response whose frames the test sends. Dropping the sender ends it cleanly.
pub fn streamed() -> (mpsc::Sender<io::Result<Frame<Bytes>>>, Reply) {
    let (sender, mut frames) = mpsc::channel(1);
    let body = StreamBody::new(futures_util::stream::poll_fn(move |context| frames.poll_recv(context)));
    (sender, Response::builder().header("content-type", "application/json").body(body.boxed_unsync()).unwrap())
}

/// Speaks HTTP/1.1 and HTTP/2, with 100 streams a connection. Dropping it breaks every connection.
pub struct Upstream {
    pub address: SocketAddr,
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    _task: AbortOnDropHandle<()>,
}

impl Upstream {
    /// Where `script` gives `None`, the request hangs.
    pub async fn start(script: impl Fn(&Seen) -> Option<Reply> + Send + Sync + 'static) -> Self {
        Self::listen(None, Arc::new(script)).await
    }

    pub async fn ok() -> Self {
        Self::start(|_| reply(200, "{}")).await
    }

    pub async fn start_tls(
        authority: &Authority,
        script: impl Fn(&Seen) -> Option<Reply> + Send + Sync + 'static,
    ) -> Self {
        Self::listen(Some(acceptor(authority)), Arc::new(script)).await
    }

    async fn listen(tls: Option<tokio_rustls::TlsAcceptor>, script: Script) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let seen = Arc::<Mutex<Vec<Seen>>>::default();
        let url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        let log = seen.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                let tls = tls.clone();
                let script = script.clone();
                let log = log.clone();
                connections.spawn(async move {
                    let Some(tls) = tls else { return serve(socket, false, script, log).await };
                    let Ok(socket) = tls.accept(socket).await else { return };
                    let has_certificate = socket.get_ref().1.peer_certificates().is_some();
                    serve(socket, has_certificate, script, log).await;
                });
            }
        });
        Self { address, url, seen, _task: AbortOnDropHandle::new(task) }
    }

    /// Without the probes of on demand, which come at any time.
    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().iter().filter(|seen| !seen.path.ends_with("/readyz")).cloned().collect()
    }

    pub fn last(&self) -> Seen {
        self.seen().pop().expect("the upstream has had no request")
    }
}

pub(super) fn acceptor(authority: &Authority) -> tokio_rustls::TlsAcceptor {
    let verifier = WebPkiClientVerifier::builder_with_provider(authority.roots(), provider())
        .allow_unauthenticated()
        .build()
        .unwrap();
    let (chain, key) = authority.issue("upstream", "servers").der();
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain, key)
        .unwrap();
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Arc::new(config).into()
}

async fn serve(
    socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    has_client_certificate: bool,
    script: Script,
    log: Arc<Mutex<Vec<Seen>>>,
) {
    let service = hyper::service::service_fn(move |request: Request<Incoming>| {
        let script = script.clone();
        let log = log.clone();
        async move {
            let (head, body) = request.into_parts();
            let Ok(body) = body.collect().await.map(|body| body.to_bytes()) else {
                return std::future::pending().await;
            };
            let method = head.method.to_string();
            let path = head.uri.path_and_query().unwrap().to_string();
            let seen =
                Seen { method, path, version: head.version, headers: head.headers, body, has_client_certificate };
            log.lock().push(seen.clone());
            match script(&seen) {
                Some(reply) => Ok::<_, Infallible>(reply),
                None => std::future::pending().await,
            }
        }
    });
    let mut builder = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new());
    builder.http2().max_concurrent_streams(100);
    let _ = builder.serve_connection(TokioIo::new(socket), service).await;
}
