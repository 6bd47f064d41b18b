//! TLS towards upstreams, and the forward proxy that a kubeconfig may name.

use std::hash::{Hash, Hasher};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustls::client::danger::{ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tower::ServiceExt;

use super::{KeyPair, PROVIDER, certificates, parse_certificate, root_store, verify_signatures};
use crate::util::reload::{Reloading, reloading};

#[derive(Clone, Default)]
pub struct UpstreamTlsConfig {
    /// Replaces the kubeconfig's CA certificates.
    pub ca_file: Option<PathBuf>,
    pub proxy_certificate: Option<KeyPair>,
}

/// A kubeconfig's settings for connecting to its cluster.
#[derive(Default)]
pub struct ClusterTlsConfig {
    /// `None` means the system's CA certificates.
    pub roots: Option<Vec<CertificateDer<'static>>>,
    /// `insecure-skip-tls-verify`
    pub skip_verify: bool,
    /// A host, and the `tls-server-name` for it.
    pub server_name: Option<(String, String)>,
    pub proxy: Option<ForwardProxy>,
}

impl ClusterTlsConfig {
    pub fn server_name<'a>(&'a self, host: &'a str) -> &'a str {
        self.server_name.as_ref().filter(|(renamed, _)| renamed == host).map_or(host, |(_, name)| name)
    }

    /// Each config has its own session cache, so an anonymous connection never resumes an authenticated session.
    pub fn client_config(&self, certificate: Option<CertifiedKey>) -> anyhow::Result<ClientConfig> {
        let trusted = self.roots.clone().unwrap_or_else(|| rustls_native_certs::load_native_certs().certs);
        let verifier = Verifier { roots: root_store(&trusted), trusted, skip_verify: self.skip_verify };
        let builder = ClientConfig::builder_with_provider(PROVIDER.clone()).with_safe_default_protocol_versions()?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        Ok(match certificate {
            Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
            None => builder.with_no_client_auth(),
        })
    }
}

/// The CA certificates and the proxy client certificate for one upstream and its endpoints. Only clones are equal, and
/// requests share a connection only if their `Trust` is equal.
#[derive(Clone)]
pub struct Trust(Reloading<Configs>);

impl Trust {
    pub fn load(options: UpstreamTlsConfig) -> anyhow::Result<Self> {
        Self::with_cluster(options, Vec::new, || Ok(ClusterTlsConfig::default()))
    }

    /// `cluster` is read again when one of `cluster_files` changes.
    pub fn with_cluster(
        options: UpstreamTlsConfig,
        cluster_files: impl Fn() -> Vec<PathBuf> + Send + 'static,
        cluster: impl Fn() -> anyhow::Result<ClusterTlsConfig> + Send + 'static,
    ) -> anyhow::Result<Self> {
        let roots = options.ca_file.clone().or_else(|| openssl_probe::probe().cert_file);
        let files: Vec<PathBuf> = options.proxy_certificate.iter().flat_map(KeyPair::files).chain(roots).collect();
        reloading(move || [cluster_files(), files.clone()].concat(), move || Configs::new(&options, cluster()?))
            .map(Self)
    }

    pub fn current(&self) -> Arc<Configs> {
        self.0.load_full()
    }
}

impl PartialEq for Trust {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Trust {}

impl Hash for Trust {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

pub struct Configs {
    anonymous: ClientConfig,
    identified: Option<ClientConfig>,
    pub cluster: ClusterTlsConfig,
}

impl Configs {
    fn new(options: &UpstreamTlsConfig, mut cluster: ClusterTlsConfig) -> anyhow::Result<Self> {
        if let Some(file) = &options.ca_file {
            cluster.roots = Some(certificates(file)?);
            cluster.skip_verify = false;
        }
        let identified = options.proxy_certificate.as_ref().map(|pair| cluster.client_config(Some(pair.load()?)));
        Ok(Self { identified: identified.transpose()?, anonymous: cluster.client_config(None)?, cluster })
    }

    pub fn can_identify(&self) -> bool {
        self.identified.is_some()
    }

    /// If `identified`, the config presents the proxy client certificate, if there is one.
    pub fn get(&self, identified: bool, offer_http2: bool) -> Arc<ClientConfig> {
        let mut config = self.identified.as_ref().filter(|_| identified).unwrap_or(&self.anonymous).clone();
        config.alpn_protocols = super::alpn_protocols(offer_http2);
        config.into()
    }
}

#[derive(Debug)]
struct Verifier {
    trusted: Vec<CertificateDer<'static>>,
    roots: Arc<RootCertStore>,
    skip_verify: bool,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if !self.skip_verify {
            let parsed = ParsedCertificate::try_from(leaf)?;
            // Like Go, and unlike webpki, accept a server certificate that is itself in the trusted set.
            let is_current = || parse_certificate(leaf).is_some_and(|leaf| leaf.validity().is_valid());
            if !(self.trusted.contains(leaf) && is_current()) {
                let algorithms = PROVIDER.signature_verification_algorithms.all;
                verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, chain, now, algorithms)?;
            }
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    verify_signatures!();
}

#[derive(Clone)]
pub struct ForwardProxy(Intercept);

impl ForwardProxy {
    /// Errors do not quote the URL, because it may hold a password.
    pub fn parse(url: &str) -> anyhow::Result<Self> {
        ensure!(url.starts_with("http://") || url.starts_with("socks5://"), "it must start with http:// or socks5://");
        let for_any_server = Matcher::builder().all(url).build().intercept(&Uri::from_static("https://server"));
        for_any_server.map(Self).context("it is not a URL")
    }

    /// Opens a tunnel to `server`. The proxy resolves its name.
    pub async fn connect(&self, server: Uri) -> io::Result<TcpStream> {
        let proxy = self.0.uri();
        let mut connector = HttpConnector::new();
        connector.enforce_http(false);
        let socket = if proxy.scheme_str() == Some("socks5") {
            let mut socks = SocksV5::new(proxy.clone(), connector);
            if let Some((user, password)) = self.0.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            socks.oneshot(server).await.map_err(anyhow::Error::from)
        } else {
            let mut tunnel = Tunnel::new(proxy.clone(), connector);
            if let Some(credentials) = self.0.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            tunnel.oneshot(server).await.map_err(anyhow::Error::from)
        };
        let failed = |error| io::Error::other(format!("through the kubeconfig's proxy-url {proxy}: {error:#}"));
        socket.map(|socket| socket.into_inner()).map_err(failed)
    }
}
