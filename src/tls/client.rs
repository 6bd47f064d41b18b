//! TLS towards upstreams.

use std::hash::{Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::danger::{ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, RootCertStore};

use super::{KeyPair, PROVIDER, certificates, root_store, verify_signatures};
use crate::reload::{Reloading, reloading};

#[derive(Clone, Default)]
pub struct Settings {
    pub ca_file: Option<PathBuf>,
    /// What the kubeconfig trusts, for when there is no `ca_file`. With neither, the system's roots.
    pub default_roots: Option<Vec<Vec<u8>>>,
    /// The kubeconfig's `insecure-skip-tls-verify`.
    pub trust_anything: bool,
    /// A host, and the kubeconfig's `tls-server-name` for it.
    pub server_name: Option<(String, String)>,
    pub proxy_certificate: Option<KeyPair>,
}

/// Whom specgate trusts at one upstream and its endpoints, and the certificate that it can show them.
/// Clones are equal, and connections are shared only under equal trust.
#[derive(Clone)]
pub struct Trust(Reloading<Configs>);

impl Trust {
    pub fn load(settings: Settings) -> anyhow::Result<Self> {
        let files =
            settings.proxy_certificate.iter().flat_map(KeyPair::files).chain(settings.ca_file.clone()).collect();
        reloading(files, move || Configs::new(&settings)).map(Self)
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
    anonymous: ByProtocol,
    identified: Option<ByProtocol>,
    server_name: Option<(String, String)>,
}

struct ByProtocol {
    only_http1: Arc<ClientConfig>,
    with_http2: Arc<ClientConfig>,
}

impl ByProtocol {
    fn new(config: ClientConfig) -> Self {
        let mut only_http1 = config.clone();
        only_http1.alpn_protocols = vec![b"http/1.1".to_vec()];
        let mut with_http2 = config;
        with_http2.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Self { only_http1: Arc::new(only_http1), with_http2: Arc::new(with_http2) }
    }
}

impl Configs {
    fn new(settings: &Settings) -> anyhow::Result<Self> {
        let trusted = match (&settings.ca_file, &settings.default_roots) {
            (Some(file), _) => certificates(file)?,
            (None, Some(roots)) => roots.iter().cloned().map(CertificateDer::from).collect(),
            (None, None) => rustls_native_certs::load_native_certs().certs,
        };
        let trust_anything = settings.trust_anything && settings.ca_file.is_none();
        let verifier = Arc::new(Verifier { roots: root_store(&trusted), trusted, trust_anything });
        let builder = ClientConfig::builder_with_provider(PROVIDER.clone()).with_safe_default_protocol_versions()?;
        let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
        let key = settings.proxy_certificate.as_ref().map(KeyPair::load).transpose()?;
        // Built apart, the two share no session cache, so no anonymous connection resumes an identified one.
        let identified = key.map(|key| {
            let resolver = Arc::new(SingleCertAndKey::from(key));
            ByProtocol::new(builder.clone().with_client_cert_resolver(resolver))
        });
        let anonymous = ByProtocol::new(builder.with_no_client_auth());
        Ok(Self { anonymous, identified, server_name: settings.server_name.clone() })
    }

    pub fn can_identify(&self) -> bool {
        self.identified.is_some()
    }

    /// `identified`: with the proxy client certificate, if there is one.
    pub fn get(&self, identified: bool, offer_http2: bool) -> Arc<ClientConfig> {
        let configs = match &self.identified {
            Some(with_certificate) if identified => with_certificate,
            _ => &self.anonymous,
        };
        if offer_http2 { configs.with_http2.clone() } else { configs.only_http1.clone() }
    }

    pub fn server_name<'a>(&'a self, host: &'a str) -> &'a str {
        self.server_name.as_ref().filter(|(renamed, _)| renamed == host).map_or(host, |(_, name)| name)
    }
}

/// `roots` are in DER.
pub fn verifier(roots: &[Vec<u8>]) -> Arc<dyn ServerCertVerifier> {
    let trusted = Vec::from_iter(roots.iter().cloned().map(CertificateDer::from));
    Arc::new(Verifier { roots: root_store(&trusted), trusted, trust_anything: false })
}

#[derive(Debug)]
struct Verifier {
    trusted: Vec<CertificateDer<'static>>,
    roots: Arc<RootCertStore>,
    trust_anything: bool,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if !self.trust_anything {
            let parsed = ParsedCertificate::try_from(own)?;
            // Like Go, and unlike webpki, accept a server whose own certificate is the trusted one.
            let is_current = || {
                x509_parser::parse_x509_certificate(own).is_ok_and(|(_, certificate)| certificate.validity().is_valid())
            };
            if !(self.trusted.contains(own) && is_current()) {
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    &self.roots,
                    chain,
                    now,
                    PROVIDER.signature_verification_algorithms.all,
                )?;
            }
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    verify_signatures!();
}
