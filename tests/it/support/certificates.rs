use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::RootCertStore;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::Folder;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

pub struct Identity {
    certificate: rcgen::Certificate,
    key: KeyPair,
}

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap())
    }

    /// Good for a client, and for a server on loopback or at `backend.default.svc`.
    pub fn issue(&self, name: &str, group: &str) -> Identity {
        let mut parameters = CertificateParams::new(["127.0.0.1".into(), "backend.default.svc".into()]).unwrap();
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters.distinguished_name.push(DnType::OrganizationName, group);
        let key = KeyPair::generate().unwrap();
        Identity { certificate: parameters.signed_by(&key, &self.0).unwrap(), key }
    }

    pub fn roots(&self) -> Arc<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        roots.into()
    }

    pub fn write(&self, folder: &Folder, name: &str) -> String {
        folder.write(name, self.0.pem())
    }
}

impl Identity {
    pub fn der(&self) -> (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) {
        (vec![self.certificate.der().clone()], self.key.serialize_der().try_into().unwrap())
    }

    /// The files of the certificate and of the key.
    pub fn write(&self, folder: &Folder, name: &str) -> [String; 2] {
        [
            folder.write(&format!("{name}.crt"), self.certificate.pem()),
            folder.write(&format!("{name}.key"), self.key.serialize_pem()),
        ]
    }
}

pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}
