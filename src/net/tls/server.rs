//! TLS towards clients, and verification of client certificates.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{DistinguishedName, ServerConfig};

use super::{KeyPair, PROVIDER, certificates, parse_certificate, root_store, verify_signatures};
use crate::util::reload::{Reloading, reloading};

#[derive(Clone)]
pub enum Certificate {
    Files(KeyPair),
    Generated(CertifiedKey),
}

#[derive(Clone)]
pub struct ServerTlsConfig {
    pub certificate: Certificate,
    pub clients: ClientAuthorities,
}

#[derive(Clone)]
pub struct ClientAuthorities {
    pub client_ca: Option<PathBuf>,
    pub request_header_ca: Option<PathBuf>,
    /// The common names that may send `X-Remote-*` headers. If empty, any name may.
    pub request_header_names: Vec<String>,
}

pub struct Acceptor {
    pub config: Arc<ServerConfig>,
    clients: ClientVerifiers,
}

pub struct ClientVerifiers {
    users: Option<Arc<dyn ClientCertVerifier>>,
    front_proxies: Option<Arc<dyn ClientCertVerifier>>,
    front_proxy_names: Vec<String>,
}

/// A client certificate that a configured CA has signed.
pub struct VerifiedCertificate {
    pub common_name: String,
    pub organizations: Vec<String>,
    /// Its holder may name other users in `X-Remote-*` headers.
    pub is_front_proxy: bool,
    /// A Unix timestamp. A connection can stay open past it.
    pub expires: i64,
}

impl ClientAuthorities {
    pub fn load(&self) -> anyhow::Result<ClientVerifiers> {
        let users = self.client_ca.as_deref().map(certificates).transpose()?;
        let proxies = self.request_header_ca.as_deref().map(certificates).transpose()?;
        let overlap = users.iter().flatten().any(|ca| proxies.iter().flatten().any(|other| other == ca));
        ensure!(
            !overlap || !self.request_header_names.is_empty(),
            "--client-ca and --requestheader-client-ca share a CA, so any user could pose as any other: set --requestheader-allowed-names"
        );
        let verifier = |trusted: Vec<_>| {
            WebPkiClientVerifier::builder_with_provider(root_store(&trusted), PROVIDER.clone()).build()
        };
        let users = users.map(verifier).transpose().context("cannot use a client CA")?;
        let front_proxies = proxies.map(verifier).transpose().context("cannot use a client CA")?;
        Ok(ClientVerifiers { users, front_proxies, front_proxy_names: self.request_header_names.clone() })
    }
}

impl Acceptor {
    pub fn load(options: ServerTlsConfig) -> anyhow::Result<Reloading<Self>> {
        let mut files: Vec<PathBuf> =
            [&options.clients.client_ca, &options.clients.request_header_ca].into_iter().flatten().cloned().collect();
        if let Certificate::Files(pair) = &options.certificate {
            files.extend(pair.files());
        }
        reloading(move || files.clone(), move || Self::new(&options))
    }

    fn new(options: &ServerTlsConfig) -> anyhow::Result<Self> {
        let clients = options.clients.load()?;
        let verifiers = clients.users.iter().chain(&clients.front_proxies);
        let issuers: Vec<_> = verifiers.flat_map(|verifier| verifier.root_hint_subjects()).cloned().collect();
        let key = match &options.certificate {
            Certificate::Files(pair) => pair.load()?,
            Certificate::Generated(key) => key.clone(),
        };
        let mut config = ServerConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(Arc::new(AnyCertificate(issuers)))
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(key)));
        config.alpn_protocols = super::alpn_protocols(true);
        Ok(Self { config: config.into(), clients })
    }

    pub fn verify_client(&self, chain: &[CertificateDer]) -> Option<VerifiedCertificate> {
        let (leaf, intermediates) = chain.split_first()?;
        let is_signed_by = |ca: &Option<Arc<dyn ClientCertVerifier>>| {
            ca.as_ref().is_some_and(|ca| ca.verify_client_cert(leaf, intermediates, UnixTime::now()).is_ok())
        };
        let certificate = parse_certificate(leaf)?;
        let subject = certificate.subject();
        let common_name =
            subject.iter_common_name().last().and_then(|name| name.as_str().ok()).unwrap_or_default().to_owned();
        let ClientVerifiers { users, front_proxies, front_proxy_names } = &self.clients;
        let is_allowed = front_proxy_names.is_empty() || front_proxy_names.contains(&common_name);
        let is_front_proxy = is_allowed && is_signed_by(front_proxies);
        let organizations =
            subject.iter_organization().filter_map(|name| Some(name.as_str().ok()?.to_owned())).collect();
        let expires = certificate.validity().not_after.timestamp();
        if !is_front_proxy && !is_signed_by(users) {
            return None;
        }
        Some(VerifiedCertificate { common_name, organizations, is_front_proxy, expires })
    }
}

/// Accepts any certificate in the handshake, as kube-apiserver does, because a client with an invalid one may still
/// have a valid token. [`Acceptor::verify_client`] checks the certificate afterwards.
#[derive(Debug)]
struct AnyCertificate(Vec<DistinguishedName>);

impl ClientCertVerifier for AnyCertificate {
    fn offer_client_auth(&self) -> bool {
        !self.0.is_empty()
    }

    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.0
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    verify_signatures!();
}
