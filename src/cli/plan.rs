//! Checks that the flags of `serve` fit together, and says what they amount to.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};

use super::arguments::{AuthMode, Routing, Serve};
use crate::auth::{Decisions, Policy, Tokens};
use crate::model::path::{Name, ROOT, WILDCARD};
use crate::model::target::Target;
use crate::sources::live::{self, Contexts, Credentials, ExportRef};
use crate::tls::client::Trust;
use crate::tls::server::Certificate;
use crate::tls::{self, KeyPair};

pub enum SourcePlan {
    Demo,
    Manifests { folder: PathBuf, upstream: Option<Arc<Target>> },
    OnDemand { upstream: Arc<Target> },
    Live { credentials: Credentials, options: live::Options },
    Clusters(Contexts),
}

impl SourcePlan {
    /// The workspaces that are sure to be there, for a kubeconfig to lead to.
    fn first_workspaces(&self) -> Vec<Name> {
        match self {
            Self::Clusters(contexts) => contexts.workspaces(),
            Self::Live { options, .. } if options.export.is_some() => vec![WILDCARD.into()],
            Self::OnDemand { upstream } if upstream.prefix.contains("/services/apiexport/") => vec![WILDCARD.into()],
            _ => vec![ROOT],
        }
    }
}

impl Serve {
    pub fn source(&self) -> anyhow::Result<SourcePlan> {
        let upstream = self.upstream()?.map(Arc::new);
        let export = match (&self.apiexportendpointslice_ref, &self.apiexport_ref) {
            (Some(_), Some(_)) => bail!("give only one of --apiexportendpointslice-ref and --apiexport-ref"),
            (slice, export) => slice.clone().map(ExportRef::Slice).or(export.clone().map(ExportRef::Export)),
        };
        let through_slices = self.route == Routing::EndpointSlice;
        ensure!(self.builtins.is_none() || self.manifests.is_some(), "--builtins needs --manifests");
        if self.kubeconfig.is_none() {
            ensure!(export.is_none(), "--apiexportendpointslice-ref and --apiexport-ref need --kubeconfig");
            ensure!(self.context.is_empty(), "--context needs --kubeconfig");
            ensure!(!self.all_contexts, "--all-contexts needs --kubeconfig");
            ensure!(!through_slices || self.manifests.is_some(), "--route endpoint-slice needs --kubeconfig");
        }
        ensure!(
            export.is_none() || upstream.is_none(),
            "one export is served from its endpoints, so --upstream has no use"
        );
        Ok(match (self.manifests.clone(), self.kubeconfig.clone(), upstream) {
            (Some(_), Some(_), _) => bail!("give only one of --manifests and --kubeconfig"),
            (Some(folder), None, upstream) => SourcePlan::Manifests { folder, upstream },
            (None, Some(file), upstream) if self.all_contexts || self.context.len() > 1 => {
                ensure!(!self.all_contexts || self.context.is_empty(), "give only one of --all-contexts and --context");
                ensure!(file.as_os_str() != "in-cluster", "--kubeconfig in-cluster has no contexts");
                ensure!(
                    upstream.is_none() && export.is_none() && !through_slices,
                    "each of several contexts is a plain cluster at its own server, so --upstream, --route and an export have no use"
                );
                SourcePlan::Clusters(Contexts::read(file, &self.context)?)
            }
            (None, Some(file), upstream) => SourcePlan::Live {
                credentials: Credentials::new(file, self.context.first().cloned()),
                options: live::Options { upstream, through_slices, export },
            },
            (None, None, Some(upstream)) => SourcePlan::OnDemand { upstream },
            (None, None, None) => SourcePlan::Demo,
        })
    }

    pub fn policy(&self, source: &SourcePlan) -> anyhow::Result<Policy> {
        let is_live = !matches!(source, SourcePlan::Demo | SourcePlan::Manifests { .. });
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

    pub fn server_tls(&self, bound: SocketAddr, source: &SourcePlan) -> anyhow::Result<Option<tls::server::Settings>> {
        let certificate =
            match (key_pair(&self.tls_cert, &self.tls_key, "--tls-cert and --tls-key")?, &self.tls_self_signed) {
                (Some(_), Some(_)) => bail!("give only one of --tls-cert and --tls-self-signed"),
                (Some(pair), None) => Certificate::Files(pair),
                (None, Some(kubeconfig)) => {
                    let workspaces = source.first_workspaces();
                    Certificate::Generated(tls::self_signed::generate(bound, &self.prefix(), &workspaces, kubeconfig)?)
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

    pub fn client_tls(&self) -> anyhow::Result<tls::client::Settings> {
        let proxy_certificate =
            key_pair(&self.proxy_client_cert, &self.proxy_client_key, "--proxy-client-cert and --proxy-client-key")?;
        Ok(tls::client::Settings { ca_file: self.upstream_ca.clone(), proxy_certificate, ..Default::default() })
    }

    pub async fn trust(&self, source: &SourcePlan) -> anyhow::Result<Trust> {
        match source {
            SourcePlan::Live { credentials, .. } => credentials.trust(self.client_tls()?).await,
            _ => Trust::load(self.client_tls()?),
        }
    }
}

fn key_pair(certificate: &Option<PathBuf>, key: &Option<PathBuf>, flags: &str) -> anyhow::Result<Option<KeyPair>> {
    ensure!(certificate.is_some() == key.is_some(), "{flags} go together");
    Ok(certificate.clone().zip(key.clone()).map(|(certificate, key)| KeyPair { certificate, key }))
}
