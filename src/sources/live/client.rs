//! A client with specgate's own credentials, and its retries. Callers' requests never use it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::bail;
use http::header::{ACCEPT, IF_NONE_MATCH, USER_AGENT};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Incoming;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tower::ServiceExt;

use super::credentials::{Credentials, Loaded};
use super::plugin::{Credential, Plugin};
use super::transport;
use crate::model::target::Target;
use crate::net::fetch::{self, BufferedResponse, Failure, Fetch};
use crate::net::tls;
use crate::sources::health::Health;

const TIMEOUT: Duration = Duration::from_secs(75);
const MAX_ANSWER_BYTES: usize = 512 << 20;
/// A pod's token is replaced well before it expires, so reading it this often avoids any 401.
const TOKEN_FILE_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct KubeClient {
    credentials: Credentials,
    url: Target,
    /// Certificates that are trusted besides the kubeconfig's.
    extra_roots: Option<PathBuf>,
    plugin: Plugin,
    /// Responses may come from an aggregated server, whose 401 does not mean that the credentials are bad.
    is_relayed: bool,
    /// Dropped when a request fails, so that rotated tokens and certificates are read anew.
    inner: Arc<Mutex<Option<Inner>>>,
}

#[derive(Clone)]
struct Inner {
    client: transport::Client,
    /// What the kubeconfig's plugin gave, if it has one.
    credential: Option<Arc<Credential>>,
    token_file_read_at: Option<Instant>,
}

impl Inner {
    fn is_outdated(&self) -> bool {
        self.credential.as_ref().is_some_and(|credential| !credential.is_usable())
            || self.token_file_read_at.is_some_and(|time| time.elapsed() > TOKEN_FILE_INTERVAL)
    }
}

impl KubeClient {
    /// Fails unless the credentials can be used.
    pub async fn open(credentials: Credentials, extra_roots: Option<&Path>) -> anyhow::Result<Self> {
        let client = Self::new(credentials, extra_roots)?;
        client.inner().await?;
        Ok(client)
    }

    pub fn new(credentials: Credentials, extra_roots: Option<&Path>) -> anyhow::Result<Self> {
        Ok(Self {
            url: credentials.load()?.server,
            credentials,
            extra_roots: extra_roots.map(Into::into),
            plugin: Plugin::default(),
            is_relayed: false,
            inner: Arc::default(),
        })
    }

    /// Loading opens many connections, and each keeps a buffer as large as its largest response.
    pub async fn close_idle_connections(&self) {
        *self.inner.lock().await = None;
    }

    pub fn url(&self) -> &Target {
        &self.url
    }

    /// The same credentials for another URL.
    pub fn at(&self, url: Target) -> Self {
        Self { url, inner: Arc::default(), ..self.clone() }
    }

    /// A client for requests that the server may proxy to an aggregated server.
    pub fn relayed(&self) -> Self {
        Self { is_relayed: true, ..self.clone() }
    }

    pub fn below(&self, path: &str) -> Self {
        self.at(Target { prefix: format!("{}{path}", self.url.prefix), ..self.url.clone() })
    }

    async fn inner(&self) -> anyhow::Result<Inner> {
        let mut cached = self.inner.lock().await;
        cached.take_if(|inner| inner.is_outdated());
        match &*cached {
            Some(inner) => Ok(inner.clone()),
            None => Ok(cached.insert(self.build().await?).clone()),
        }
    }

    async fn build(&self) -> anyhow::Result<Inner> {
        let credentials = self.credentials.clone();
        let Loaded { mut cluster, mut user, .. } = spawn_blocking(move || credentials.load()).await??;
        let mut credential = None;
        if let Some(exec) = user.exec.take() {
            credential.insert(self.plugin.credential(exec).await?).put_into(&mut user);
        }
        if let Some(file) = &self.extra_roots {
            cluster.roots.get_or_insert_default().extend(tls::certificates(file)?);
        }
        let token_file_read_at = user.token_file.as_ref().map(|_| Instant::now());
        let url = self.url.clone();
        let client = spawn_blocking(move || transport::client(&url, cluster, user)).await?;
        Ok(Inner { client: client.map_err(|error| self.credentials.unusable(error))?, credential, token_file_read_at })
    }

    /// Returns when the headers have come.
    pub async fn open_stream(
        &self,
        path: &str,
        if_none_match: Option<&HeaderValue>,
    ) -> Result<Response<Incoming>, Failure> {
        let mut request = Request::get(format!("{}{path}", self.url))
            .header(ACCEPT, "application/json")
            .header(USER_AGENT, crate::USER_AGENT);
        if let Some(etag) = if_none_match {
            request = request.header(IF_NONE_MATCH, etag);
        }
        let request = request.body(Empty::new()).map_err(Failure::other)?;
        let send = async {
            let Inner { client, credential, .. } = self.inner().await?;
            anyhow::Ok((client.oneshot(request).await?, credential))
        };
        let sent = tokio::time::timeout(TIMEOUT, send).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        let is_refused = !self.is_relayed && sent.as_ref().is_ok_and(|(it, _)| it.status() == StatusCode::UNAUTHORIZED);
        if is_refused && let Ok((_, Some(credential))) = &sent {
            credential.reject();
        }
        // If the lock is taken, its holder is already building a new client.
        if (is_refused || sent.is_err())
            && let Ok(mut cached) = self.inner.try_lock()
        {
            *cached = None;
        }
        sent.map(|(response, _)| response)
            .map_err(|error| Failure::Other(format!("{}: {}", self.url, error.root_cause())))
    }

    pub async fn collect(&self, response: Response<Incoming>) -> Result<BufferedResponse, Failure> {
        let (parts, body) = response.into_parts();
        let collected = tokio::time::timeout(TIMEOUT, Limited::new(body, MAX_ANSWER_BYTES).collect()).await;
        let collected = collected.unwrap_or_else(|elapsed| Err(elapsed.into()));
        let body = collected.map_err(|error| Failure::Other(format!("{} broke off: {error}", self.url)))?;
        Ok(Response::from_parts(parts, body.to_bytes()))
    }
}

impl Fetch for KubeClient {
    async fn get(&self, path: &str, if_none_match: Option<&HeaderValue>) -> Result<BufferedResponse, Failure> {
        self.collect(self.open_stream(path, if_none_match).await?).await
    }
}

pub struct Backoff(Duration);

impl Default for Backoff {
    fn default() -> Self {
        Self(Duration::from_millis(200))
    }
}

impl Backoff {
    pub async fn wait(&mut self) {
        tokio::time::sleep(self.0.mul_f64(0.75 + fastrand::f64() / 2.0)).await;
        self.0 = (self.0 * 2).min(Duration::from_secs(5));
    }
}

/// Repeats `step` until it succeeds or fails in a way that a retry cannot fix.
pub async fn retry_transient<T, F: Future<Output = Result<T, Failure>>>(
    health: &Arc<Health>,
    step: impl Fn() -> F,
) -> Result<T, Failure> {
    let health = health.feed("start");
    let mut backoff = Backoff::default();
    loop {
        match step().await {
            Err(failure) if failure.is_transient() => {
                health.failed(failure);
                backoff.wait().await;
            }
            outcome => {
                health.forget();
                return outcome;
            }
        }
    }
}

/// Fails with `advice` unless the credentials may list `path`.
pub async fn require_list(client: &KubeClient, path: &str, advice: &str, health: &Arc<Health>) -> anyhow::Result<()> {
    let path = format!("{path}?limit=1");
    match retry_transient(health, || fetch::body(client, &path)).await {
        Ok(_) => Ok(()),
        Err(refusal) => bail!("cannot list {}{path}: {refusal}\n{advice}", client.url()),
    }
}
