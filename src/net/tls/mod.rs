//! Server and client TLS. Certificates are reloaded when their files change.

pub mod client;
pub mod self_signed;
pub mod server;

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, ensure};
use rustls::RootCertStore;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use x509_parser::certificate::{Validity, X509Certificate};

use crate::util::text;

static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    let mut provider = aws_lc_rs::default_provider();
    // Prefer AES-128, as Go does: it is secure enough and about 25% faster.
    provider.cipher_suites.sort_by_key(|suite| suite.suite() != rustls::CipherSuite::TLS13_AES_128_GCM_SHA256);
    provider.into()
});

/// The files of a certificate chain and its key.
#[derive(Clone)]
pub struct KeyPair {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl KeyPair {
    fn files(&self) -> [PathBuf; 2] {
        [self.certificate.clone(), self.key.clone()]
    }

    pub fn load(&self) -> anyhow::Result<CertifiedKey> {
        let key = private_key(&self.key)?;
        certified_key(certificates(&self.certificate)?, key)
            .with_context(|| format!("cannot use {} with {}", self.certificate.display(), self.key.display()))
    }
}

/// Unlike rustls's constructor, this accepts an X.509 version 1 certificate, as Go does.
pub fn certified_key(chain: Vec<CertificateDer<'static>>, key: PrivateKeyDer<'static>) -> anyhow::Result<CertifiedKey> {
    let key = PROVIDER.key_provider.load_private_key(key)?;
    let leaf = chain.first().and_then(parse_certificate).context("the certificate is missing or damaged")?;
    let is_its_key = key.public_key().is_none_or(|public| public.as_ref() == leaf.public_key().raw);
    ensure!(is_its_key, "the key is not the certificate's");
    Ok(CertifiedKey::new(chain, key))
}

fn parse_certificate<'a>(der: &'a CertificateDer) -> Option<X509Certificate<'a>> {
    x509_parser::parse_x509_certificate(der).ok().map(|(_, certificate)| certificate)
}

fn alpn_protocols(offer_http2: bool) -> Vec<Vec<u8>> {
    if offer_http2 { vec![b"h2".to_vec(), b"http/1.1".to_vec()] } else { vec![b"http/1.1".to_vec()] }
}

fn read(file: &Path) -> anyhow::Result<String> {
    text::read(file).with_context(|| format!("cannot read {}", file.display()))
}

pub fn private_key(file: &Path) -> anyhow::Result<PrivateKeyDer<'static>> {
    let key = PrivateKeyDer::from_pem_slice(read(file)?.as_bytes());
    key.ok().with_context(|| format!("{} holds no unencrypted PEM private key", file.display()))
}

/// Checks the validity period of the file's first certificate.
pub fn require_current(file: &Path) -> anyhow::Result<()> {
    let chain = certificates(file)?;
    let parsed = chain.first().and_then(parse_certificate);
    let certificate = parsed.with_context(|| format!("{} holds a damaged certificate", file.display()))?;
    let Validity { not_before, not_after } = certificate.validity();
    ensure!(certificate.validity().is_valid(), "{} is valid only from {not_before} to {not_after}", file.display());
    Ok(())
}

pub fn certificates(file: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(read(file)?.as_bytes()).collect();
    let found = found.with_context(|| format!("{} is not valid PEM", file.display()))?;
    ensure!(!found.is_empty(), "{} holds no PEM certificate", file.display());
    Ok(found)
}

/// Fails on a damaged CA certificate, which `serve` would silently skip.
pub fn require_authorities(file: &Path) -> anyhow::Result<()> {
    let found = certificates(file)?;
    ensure!(root_store(&found).len() == found.len(), "{} holds a damaged certificate", file.display());
    Ok(())
}

fn root_store(certificates: &[CertificateDer<'static>]) -> Arc<RootCertStore> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(certificates.iter().cloned());
    store.into()
}

/// The signature checks that rustls's client and server verifier traits have in common.
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &rustls::DigitallySignedStruct,
        ) -> Result<rustls::client::danger::HandshakeSignatureValid, rustls::Error> {
            let algorithms = &PROVIDER.signature_verification_algorithms;
            rustls::crypto::verify_tls12_signature(message, certificate, signature, algorithms)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &rustls::DigitallySignedStruct,
        ) -> Result<rustls::client::danger::HandshakeSignatureValid, rustls::Error> {
            let algorithms = &PROVIDER.signature_verification_algorithms;
            rustls::crypto::verify_tls13_signature(message, certificate, signature, algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
            PROVIDER.signature_verification_algorithms.supported_schemes()
        }
    };
}
use verify_signatures;
