//! Requests with specgate's own credentials, which no caller's request ever carries.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use http::header::{ACCEPT, IF_NONE_MATCH, USER_AGENT};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::plugin::{self, Credential, Plugin};
use super::transport;
use crate::fetch::{Answer, Failure, Fetch};
use crate::model::target::Target;
use crate::tls;
use crate::tls::client::Trust;

const TIMEOUT: Duration = Duration::from_secs(75);
const LARGEST_ANSWER: usize = 512 << 20;

#[derive(Clone)]
pub enum Credentials {
    Kubeconfig {
        file: PathBuf,
        context: Option<String>,
    },
    /// That of `$KUBECONFIG` or `~/.kube/config`, as kubectl finds it.
    UsualKubeconfig {
        context: Option<String>,
    },
    InCluster,
}

impl Credentials {
    /// In place of a file, it stands for the pod's service account.
    pub const IN_CLUSTER: &'static str = "in-cluster";

    pub fn new(file: PathBuf, context: Option<String>) -> Self {
        if file.as_os_str() == Self::IN_CLUSTER { Self::InCluster } else { Self::Kubeconfig { file, context } }
    }

    pub async fn load(&self) -> anyhow::Result<kube::Config> {
        let (kubeconfig, context) = match self {
            Self::InCluster => return kube::Config::incluster().context("cannot read the pod's service account"),
            Self::Kubeconfig { file, context } => (read_kubeconfig(file)?, context),
            Self::UsualKubeconfig { context } => {
                let kubeconfig = Kubeconfig::read().map_err(without_quotation).context("cannot read a kubeconfig")?;
                (kubeconfig, context)
            }
        };
        let options = KubeConfigOptions { context: context.clone(), ..KubeConfigOptions::default() };
        let config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await;
        config.map_err(|error| self.unusable(error.into()))
    }

    /// Reads all that a client would, but runs no plugin and asks no server. Returns the server.
    pub async fn rehearse(&self) -> anyhow::Result<Target> {
        let mut config = self.load().await?;
        if let Some(exec) = config.auth_info.exec.take() {
            plugin::require_installed(&exec).map_err(|error| self.unusable(error))?;
        }
        // This one provider runs a command.
        config.auth_info.auth_provider.take_if(|provider| provider.name == "gcp");
        transport::client(&config).map_err(|error| self.unusable(error))?;
        server_of(&config)
    }

    /// Many of kube's errors quote their causes, which are then not said again.
    fn unusable(&self, error: anyhow::Error) -> anyhow::Error {
        let mut message = match self {
            Self::InCluster => "cannot use the pod's service account".into(),
            Self::Kubeconfig { file, .. } => format!("cannot use the kubeconfig {}", file.display()),
            Self::UsualKubeconfig { .. } => "cannot use the kubeconfig that kubectl would".into(),
        };
        for cause in error.chain().map(ToString::to_string) {
            if !message.contains(&cause) {
                message += &format!(": {cause}");
            }
        }
        anyhow::Error::msg(message)
    }

    /// Adds to `settings` what the kubeconfig trusts, and none of its credentials.
    pub async fn trust(&self, mut settings: tls::client::Settings) -> anyhow::Result<Trust> {
        let kubeconfig = self.load().await?;
        let host = kubeconfig.cluster_url.host().map(|host| host.trim_matches(['[', ']']).to_owned());
        settings.server_name = host.zip(kubeconfig.tls_server_name);
        settings.default_roots = kubeconfig.root_cert;
        settings.trust_anything = kubeconfig.accept_invalid_certs;
        if settings.default_roots.is_none()
            && let Some(file) = kubeconfig.root_cert_file
        {
            settings.ca_file.get_or_insert(file);
        }
        Trust::load(settings)
    }
}

fn server_of(config: &kube::Config) -> anyhow::Result<Target> {
    config.cluster_url.to_string().parse().map_err(anyhow::Error::msg).context("the kubeconfig's server")
}

pub fn read_kubeconfig(file: &Path) -> anyhow::Result<Kubeconfig> {
    let kubeconfig = Kubeconfig::read_from(file).map_err(without_quotation);
    kubeconfig.with_context(|| format!("cannot use the kubeconfig {}", file.display()))
}

/// The parser's message would quote the file, credentials and all.
fn without_quotation(error: KubeconfigError) -> anyhow::Error {
    anyhow::anyhow!("{}", error.to_string().lines().next().unwrap_or_default())
}

#[derive(Clone)]
pub struct KubeClient {
    credentials: Credentials,
    url: Target,
    /// DER certificates that are trusted besides the kubeconfig's.
    more_roots: Arc<[Vec<u8>]>,
    plugin: Plugin,
    /// Its answers may be an aggregated server's, whose 401 says nothing of the credentials.
    is_relayed: bool,
    /// Dropped when a request fails, so that rotated tokens and certificates are read anew.
    inner: Arc<Mutex<Option<Inner>>>,
}

#[derive(Clone)]
struct Inner {
    client: kube::Client,
    /// What the kubeconfig's plugin gave, if it has one.
    credential: Option<Arc<Credential>>,
}

impl KubeClient {
    /// Fails unless the credentials can be used.
    pub async fn open(credentials: Credentials, more_roots: Option<&Path>) -> anyhow::Result<Self> {
        let client = Self::new(credentials, more_roots).await?;
        client.inner().await?;
        Ok(client)
    }

    pub async fn new(credentials: Credentials, more_roots: Option<&Path>) -> anyhow::Result<Self> {
        let more_roots = more_roots.map(tls::certificates).transpose()?.unwrap_or_default();
        let url = server_of(&credentials.load().await?)?;
        Ok(Self {
            credentials,
            url,
            more_roots: more_roots.iter().map(|root| root.to_vec()).collect(),
            plugin: Plugin::default(),
            is_relayed: false,
            inner: Arc::default(),
        })
    }

    /// A load opens many, and each keeps the buffer of its largest answer.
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

    /// For what the server may pass on to an aggregated one.
    pub fn relayed(&self) -> Self {
        Self { is_relayed: true, ..self.clone() }
    }

    fn refuses_credentials(&self, response: &Response<Body>) -> bool {
        response.status() == StatusCode::UNAUTHORIZED && !self.is_relayed
    }

    pub fn below(&self, path: &str) -> Self {
        self.at(Target { prefix: format!("{}{path}", self.url.prefix), ..self.url.clone() })
    }

    async fn inner(&self) -> anyhow::Result<Inner> {
        let mut kept = self.inner.lock().await;
        kept.take_if(|inner| inner.credential.as_ref().is_some_and(|credential| !credential.is_usable()));
        match &*kept {
            Some(inner) => Ok(inner.clone()),
            None => Ok(kept.insert(self.build().await?).clone()),
        }
    }

    async fn build(&self) -> anyhow::Result<Inner> {
        let mut config = self.credentials.load().await?;
        let mut credential = None;
        if let Some(exec) = config.auth_info.exec.take() {
            credential.insert(self.plugin.credential(exec).await?).put_into(&mut config.auth_info);
        }
        if config.cluster_url.host() != Some(self.url.authority.host()) {
            config.tls_server_name = None;
        }
        config.cluster_url = self.url.to_string().parse()?;
        if !self.more_roots.is_empty() {
            config.root_cert.get_or_insert_default().extend_from_slice(&self.more_roots);
            config.root_cert_file = None;
        }
        let client = spawn_blocking(move || transport::client(&config)).await?;
        Ok(Inner { client: client.map_err(|error| self.credentials.unusable(error))?, credential })
    }

    async fn send(&self, request: Request<Body>) -> anyhow::Result<Response<Body>> {
        let inner = self.inner().await?;
        let response = inner.client.send(request).await?;
        if self.refuses_credentials(&response)
            && let Some(credential) = inner.credential
        {
            credential.reject();
        }
        Ok(response)
    }

    /// Returns when the headers have come.
    pub async fn open_stream(
        &self,
        path: &str,
        if_none_match: Option<&HeaderValue>,
    ) -> Result<Response<Body>, Failure> {
        let mut request = Request::get(path).header(ACCEPT, "application/json").header(USER_AGENT, crate::USER_AGENT);
        if let Some(etag) = if_none_match {
            request = request.header(IF_NONE_MATCH, etag);
        }
        let request = request.body(Body::empty()).map_err(Failure::other)?;
        let response =
            tokio::time::timeout(TIMEOUT, self.send(request)).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        let has_failed = !response.as_ref().is_ok_and(|response| !self.refuses_credentials(response));
        // Whoever holds the lock is building a new one already.
        if has_failed && let Ok(mut kept) = self.inner.try_lock() {
            *kept = None;
        }
        response.map_err(|error| Failure::Other(format!("{}: {}", self.url, error.root_cause())))
    }

    pub async fn collect(&self, response: Response<Body>) -> Result<Answer, Failure> {
        let (parts, body) = response.into_parts();
        let collected = tokio::time::timeout(TIMEOUT, Limited::new(body, LARGEST_ANSWER).collect()).await;
        let collected = collected.unwrap_or_else(|elapsed| Err(elapsed.into()));
        let body = collected.map_err(|error| Failure::Other(format!("{} broke off: {error}", self.url)))?;
        Ok(Response::from_parts(parts, body.to_bytes()))
    }
}

impl Fetch for KubeClient {
    async fn get(&self, path: &str, if_none_match: Option<&HeaderValue>) -> Result<Answer, Failure> {
        self.collect(self.open_stream(path, if_none_match).await?).await
    }
}
