//! Checks that the flags of `serve` fit together, and says what they amount to.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};

use super::arguments::{AuthMode, Routing, Serve};
use crate::auth::{Decisions, Policy, Tokens};
use crate::model::target::Target;
use crate::sources::live::{self, Credentials, ExportRef};
use crate::tls::client::Trust;
use crate::tls::server::Certificate;
use crate::tls::{self, KeyPair};

pub enum SourcePlan {
    Demo,
    Manifests { folder: PathBuf, upstream: Option<Arc<Target>> },
    OnDemand { upstream: Arc<Target> },
    Live { credentials: Credentials, options: live::Options },
}

impl Serve {
    pub fn source(&self) -> anyhow::Result<SourcePlan> {
        let upstream = self.upstream()?.map(Arc::new);
        let export = match (&self.apiexportendpointslice_ref, &self.apiexport_ref) {
            (Some(_), Some(_)) => bail!("give only one of --apiexportendpointslice-ref and --apiexport-ref"),
            (slice, export) => slice.clone().map(ExportRef::Slice).or(export.clone().map(ExportRef::Export)),
        };
        let through_slices = self.route == Routing::EndpointSlice;
        if self.kubeconfig.is_none() {
            ensure!(export.is_none(), "--apiexportendpointslice-ref and --apiexport-ref need --kubeconfig");
            ensure!(self.context.is_none(), "--context needs --kubeconfig");
            ensure!(!through_slices || self.manifests.is_some(), "--route endpoint-slice needs --kubeconfig");
        }
        ensure!(
            export.is_none() || upstream.is_none(),
            "one export is served from its endpoints, so --upstream has no use"
        );
        Ok(match (self.manifests.clone(), self.kubeconfig.clone(), upstream) {
            (Some(_), Some(_), _) => bail!("give only one of --manifests and --kubeconfig"),
            (Some(folder), None, upstream) => SourcePlan::Manifests { folder, upstream },
            (None, Some(file), upstream) => SourcePlan::Live {
                credentials: Credentials::new(file, self.context.clone()),
                options: live::Options { upstream, through_slices, export },
            },
            (None, None, Some(upstream)) => SourcePlan::OnDemand { upstream },
            (None, None, None) => SourcePlan::Demo,
        })
    }

    pub fn policy(&self, source: &SourcePlan) -> anyhow::Result<Policy> {
        let is_live = matches!(source, SourcePlan::OnDemand { .. } | SourcePlan::Live { .. });
        let mode = match self.auth {
            Some(mode) => mode,
            None if self.token_file.is_some() => AuthMode::TokenFile,
            None if is_live => AuthMode::Delegate,
            None if self.listen.ip().is_loopback() => AuthMode::None,
            None => bail!(
                "{} is not loopback, so say who may read workspaces: --auth delegate, token-file or none",
                self.listen
            ),
        };
        ensure!(
            mode == AuthMode::TokenFile || self.token_file.is_none(),
            "--token-file has no use without --auth token-file"
        );
        Ok(match mode {
            AuthMode::None => Policy::Open,
            AuthMode::TokenFile => Policy::TokenFile(Tokens::load(
                self.token_file.clone().context("--auth token-file needs --token-file")?,
            )?),
            AuthMode::Delegate if is_live || self.upstream.is_some() => Policy::Delegate(Decisions::default()),
            AuthMode::Delegate => bail!("--auth delegate needs an --upstream to ask"),
        })
    }

    pub fn prefix(&self) -> String {
        let trimmed = self.path_prefix.as_deref().unwrap_or_default().trim_matches('/');
        if trimmed.is_empty() { String::new() } else { format!("/{trimmed}") }
    }

    pub fn server_tls(&self, bound: SocketAddr) -> anyhow::Result<Option<tls::server::Settings>> {
        let certificate =
            match (key_pair(&self.tls_cert, &self.tls_key, "--tls-cert and --tls-key")?, &self.tls_self_signed) {
                (Some(_), Some(_)) => bail!("give only one of --tls-cert and --tls-self-signed"),
                (Some(pair), None) => Certificate::Files(pair),
                (None, Some(kubeconfig)) => {
                    Certificate::Generated(tls::self_signed::generate(bound, &self.prefix(), kubeconfig)?)
                }
                (None, None) => {
                    ensure!(
                        self.client_ca.is_none() && self.requestheader_client_ca.is_none(),
                        "client certificates need --tls-cert and --tls-key"
                    );
                    return Ok(None);
                }
            };
        let client_ca = self.client_ca.clone();
        let request_header_ca = self.requestheader_client_ca.clone();
        Ok(Some(tls::server::Settings {
            certificate,
            client_ca,
            request_header_ca,
            request_header_names: self.requestheader_allowed_names.clone(),
        }))
    }

    /// Takes what the kubeconfig trusts, and none of its credentials.
    pub async fn trust(&self, source: &SourcePlan) -> anyhow::Result<Trust> {
        let proxy_certificate =
            key_pair(&self.proxy_client_cert, &self.proxy_client_key, "--proxy-client-cert and --proxy-client-key")?;
        let mut settings =
            tls::client::Settings { ca_file: self.upstream_ca.clone(), proxy_certificate, ..Default::default() };
        if let SourcePlan::Live { credentials, .. } = source {
            let kubeconfig = credentials.load().await?;
            let host = kubeconfig.cluster_url.host().map(|host| host.trim_matches(['[', ']']).to_owned());
            settings.server_name = host.zip(kubeconfig.tls_server_name);
            settings.default_roots = kubeconfig.root_cert;
            settings.trust_anything = kubeconfig.accept_invalid_certs;
            if settings.default_roots.is_none()
                && let Some(file) = kubeconfig.root_cert_file
            {
                settings.ca_file.get_or_insert(file);
            }
        }
        Trust::load(settings)
    }
}

fn key_pair(certificate: &Option<PathBuf>, key: &Option<PathBuf>, flags: &str) -> anyhow::Result<Option<KeyPair>> {
    ensure!(certificate.is_some() == key.is_some(), "{flags} go together");
    Ok(certificate.clone().zip(key.clone()).map(|(certificate, key)| KeyPair { certificate, key }))
}
