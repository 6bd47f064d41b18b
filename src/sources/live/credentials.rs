//! specgate's own credentials. Each field of a kubeconfig works as in kubectl, or is refused by name.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use k8s_openapi::jiff::Timestamp;
use kube::config::{AuthInfo, AuthProviderConfig, Cluster, Kubeconfig, KubeconfigError};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{plugin, transport};
use crate::model::target::Target;
use crate::net::tls;
use crate::net::tls::client::{ClusterTlsConfig, ForwardProxy, Trust};

/// A kubeconfig context, which is read again each time that it is needed.
#[derive(Clone)]
pub struct Credentials {
    origin: Origin,
    /// Fixed at the first read, so that `kubectl config use-context` never sends one cluster's credentials to another.
    context: Arc<OnceLock<String>>,
    server: Arc<OnceLock<Target>>,
    /// The command runs for only seconds, so no token has to be refreshed.
    is_short_lived: bool,
}

#[derive(Clone)]
enum Origin {
    File(PathBuf),
    /// `$KUBECONFIG` or `~/.kube/config`, as kubectl finds it.
    DefaultFile,
    InCluster,
}

pub(super) struct Loaded {
    pub server: Target,
    pub cluster: ClusterTlsConfig,
    pub user: AuthInfo,
    ca_file: Option<PathBuf>,
}

impl Credentials {
    /// Given in place of a file name, this selects the pod's service account.
    pub const IN_CLUSTER: &'static str = "in-cluster";

    pub fn new(file: PathBuf, context: Option<String>) -> Self {
        let origin = if file.as_os_str() == Self::IN_CLUSTER { Origin::InCluster } else { Origin::File(file) };
        Self { origin, ..Self::usual(context) }
    }

    pub fn usual(context: Option<String>) -> Self {
        let context = context.map(OnceLock::from).unwrap_or_default().into();
        Self { origin: Origin::DefaultFile, context, server: Arc::default(), is_short_lived: false }
    }

    pub(super) fn short_lived(self) -> Self {
        Self { is_short_lived: true, ..self }
    }

    pub(super) fn load(&self) -> anyhow::Result<Loaded> {
        let loaded = match &self.origin {
            Origin::InCluster => kube::Config::incluster().map_err(Into::into).and_then(Loaded::of),
            Origin::File(file) => self.load_context(read_kubeconfig(file)?),
            Origin::DefaultFile => {
                self.load_context(Kubeconfig::read().map_err(first_line_only).context("cannot read a kubeconfig")?)
            }
        };
        loaded.map_err(|error| self.unusable(error))
    }

    fn load_context(&self, mut kubeconfig: Kubeconfig) -> anyhow::Result<Loaded> {
        let name = self.context.get().or(kubeconfig.current_context.as_ref()).context("it has no current-context")?;
        let name = self.context.get_or_init(|| name.clone()).clone();
        let context =
            kubeconfig.contexts.iter().find(|context| context.name == name).and_then(|it| it.context.as_ref());
        let cluster_name = &context.with_context(|| format!("it has no context {name:?}"))?.cluster;
        let cluster = kubeconfig.clusters.iter_mut().find(|cluster| cluster.name == *cluster_name);
        let cluster = cluster.and_then(|it| it.cluster.as_mut());
        let cluster = cluster.with_context(|| format!("it has no cluster {cluster_name:?}"))?;
        *cluster = without_empty_fields(cluster)?;
        let Cluster { proxy_url, certificate_authority, .. } = cluster.clone();

        kubeconfig.current_context = Some(name);
        let config = kube::Config::try_from(kubeconfig)?;
        ensure!(
            !config.accept_invalid_certs || config.root_cert.is_none(),
            "insecure-skip-tls-verify and a certificate-authority exclude each other"
        );
        let mut loaded = Loaded { ca_file: certificate_authority.map(Into::into), ..Loaded::of(config)? };
        loaded.cluster.proxy = proxy_url.as_deref().map(ForwardProxy::parse).transpose().context("proxy-url")?;
        loaded.user = self.checked_user(loaded.user)?;
        let first = self.server.get_or_init(|| loaded.server.clone());
        ensure!(
            *first == loaded.server,
            "its server has changed from {first} to {}, which takes a restart",
            loaded.server
        );
        Ok(loaded)
    }

    fn checked_user(&self, as_read: AuthInfo) -> anyhow::Result<AuthInfo> {
        let mut user = AuthInfo { exec: as_read.exec.clone(), ..without_empty_fields(&as_read)? };
        let has_password = user.username.is_some() || user.password.is_some();
        ensure!(!has_password || user.token.is_none(), "token and username or password exclude each other");
        ensure!(user.auth_provider.is_none() || user.exec.is_none(), "auth-provider and exec exclude each other");
        let has_as_details = user.impersonate_uid.is_some()
            || user.impersonate_groups.is_some()
            || user.impersonate_user_extra.is_some();
        ensure!(!has_as_details || user.impersonate.is_some(), "as-uid, as-groups and as-user-extra need as");
        if has_password {
            user.username.get_or_insert_default();
            user.password.get_or_insert_default();
        }
        if let Some(provider) = user.auth_provider.take() {
            user.token = Some(self.token_of(provider)?.into());
        }
        let has_certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
        if has_password || has_certificate || user.token.is_some() || user.token_file.is_some() {
            user.exec = None;
        }
        Ok(user)
    }

    /// Never refreshes: that can invalidate the refresh token, and specgate does not write a new one to the kubeconfig.
    fn token_of(&self, AuthProviderConfig { name, mut config, .. }: AuthProviderConfig) -> anyhow::Result<String> {
        ensure!(name == "oidc", "auth-provider {name:?} is not supported, as in kubectl: use an exec plugin");
        let needs_no_refresh = self.is_short_lived || config.get("refresh-token").is_none_or(String::is_empty);
        match config.remove("id-token") {
            Some(token) if needs_no_refresh && !has_expired(&token) => Ok(token),
            _ => bail!(
                "auth-provider \"oidc\" needs its id-token refreshed, which specgate does not do: use an exec plugin"
            ),
        }
    }

    /// Reads all that a client would, but runs no plugin and asks no server. Returns the server.
    pub fn dry_run(&self) -> anyhow::Result<Target> {
        let Loaded { server, cluster, mut user, .. } = self.load()?;
        if let Some(exec) = user.exec.take() {
            plugin::require_installed(&exec).map_err(|error| self.unusable(error))?;
        }
        transport::client(&server, cluster, user).map_err(|error| self.unusable(error))?;
        Ok(server)
    }

    /// Many of kube's errors already quote their causes, so repeated text is skipped.
    pub(super) fn unusable(&self, error: anyhow::Error) -> anyhow::Error {
        let mut message = match &self.origin {
            Origin::InCluster => "cannot use the pod's service account".into(),
            Origin::File(file) => format!("cannot use the kubeconfig {}", file.display()),
            Origin::DefaultFile => "cannot use the kubeconfig that kubectl would".into(),
        };
        for cause in error.chain().map(ToString::to_string) {
            if !message.contains(&cause) {
                message += &format!(": {cause}");
            }
        }
        anyhow::Error::msg(message)
    }

    /// The kubeconfig's TLS trust without its credentials. It is reloaded when the files change.
    pub fn trust(&self, settings: tls::client::UpstreamTlsConfig) -> anyhow::Result<Trust> {
        let (listing, loading) = (self.clone(), self.clone());
        Trust::with_cluster(settings, move || listing.trust_files(), move || Ok(loading.load()?.cluster))
    }

    fn trust_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::from_iter(self.load().ok().and_then(|loaded| loaded.ca_file));
        if let Origin::File(file) = &self.origin {
            files.push(file.clone());
        }
        files
    }
}

impl Loaded {
    fn of(config: kube::Config) -> anyhow::Result<Self> {
        let server = config.cluster_url.to_string().parse::<Target>().context("server")?;
        let cluster = ClusterTlsConfig {
            roots: config.root_cert.map(|roots| roots.into_iter().map(Into::into).collect()),
            skip_verify: config.accept_invalid_certs,
            server_name: config.tls_server_name.map(|name| (server.host().to_owned(), name)),
            proxy: None,
        };
        Ok(Self { server, cluster, user: config.auth_info, ca_file: config.root_cert_file })
    }
}

/// kubectl treats an empty field as absent. kube has by now resolved an empty path to the kubeconfig's folder.
fn without_empty_fields<T: Serialize + DeserializeOwned>(section: &T) -> anyhow::Result<T> {
    const PATHS: [&str; 4] = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];
    let mut fields: serde_json::Map<String, Value> = serde_json::from_value(serde_json::to_value(section)?)?;
    fields.retain(|name, value| match value {
        Value::String(text) if text.ends_with('/') => !PATHS.contains(&name.as_str()),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => !members.is_empty(),
        _ => true,
    });
    for path in PATHS.into_iter().filter(|path| fields.contains_key(*path)) {
        ensure!(!fields.contains_key(&format!("{path}-data")), "{path} and {path}-data exclude each other");
    }
    Ok(serde_json::from_value(fields.into())?)
}

fn has_expired(jwt: &str) -> bool {
    let claims = jwt.split('.').nth(1).and_then(|claims| URL_SAFE_NO_PAD.decode(claims).ok()).unwrap_or_default();
    let claims: Value = serde_json::from_slice(&claims).unwrap_or_default();
    claims["exp"].as_i64().is_some_and(|expiry| expiry <= Timestamp::now().as_second())
}

pub fn read_kubeconfig(file: &Path) -> anyhow::Result<Kubeconfig> {
    let kubeconfig = Kubeconfig::read_from(file).map_err(first_line_only);
    kubeconfig.with_context(|| format!("cannot use the kubeconfig {}", file.display()))
}

/// The parser's message would quote the file, credentials and all.
fn first_line_only(error: KubeconfigError) -> anyhow::Error {
    anyhow::anyhow!("{}", error.to_string().lines().next().unwrap_or_default())
}
