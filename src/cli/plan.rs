//! Turns the flags of `serve` into the configuration of each part, after `conflicts` has checked them.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use super::arguments::{AuthMode, BuiltinSet, RouteMode, Serve};
use crate::model::builtins::Builtins;
use crate::model::embedded::Release;
use crate::model::path::{Name, ROOT, WILDCARD};
use crate::model::target::Target;
use crate::net::tls::client::{Trust, UpstreamTlsConfig};
use crate::net::tls::server::{Certificate, ClientAuthorities, ServerTlsConfig};
use crate::net::tls::{self, KeyPair};
use crate::serve::auth::{AccessCache, Policy, Tokens};
use crate::sources::live::{self, Contexts, Credentials, ExportRef};

pub enum SourcePlan {
    Demo,
    Manifests { folder: PathBuf, upstream: Option<Arc<Target>> },
    OnDemand { upstream: Arc<Target> },
    Live { credentials: Credentials, options: live::Options },
    Clusters(Contexts),
}

impl SourcePlan {
    /// Lists the workspaces that always exist, for the contexts of a generated kubeconfig.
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
        Ok(match (self.manifests.clone(), self.kubeconfig.clone(), upstream) {
            (Some(folder), _, upstream) => SourcePlan::Manifests { folder, upstream },
            (None, Some(file), _) if self.serves_many_clusters() => {
                SourcePlan::Clusters(Contexts::read(file, &self.context)?)
            }
            (None, Some(file), upstream) => SourcePlan::Live {
                credentials: Credentials::new(file, self.context.first().cloned()),
                options: live::Options {
                    upstream,
                    through_slices: self.route == RouteMode::EndpointSlice,
                    export: self.export(),
                    has_public_url: self.public_url.is_some(),
                },
            },
            (None, None, Some(upstream)) => SourcePlan::OnDemand { upstream },
            (None, None, None) => SourcePlan::Demo,
        })
    }

    pub fn serves_many_clusters(&self) -> bool {
        self.all_contexts || self.context.len() > 1
    }

    pub fn export(&self) -> Option<ExportRef> {
        let slice = self.apiexportendpointslice_ref.clone().map(ExportRef::Slice);
        slice.or(self.apiexport_ref.clone().map(ExportRef::Export))
    }

    pub fn builtins(&self) -> Arc<Builtins> {
        self.builtins.unwrap_or(BuiltinSet::Kcp).load(self.kubernetes_version.unwrap_or_else(Release::newest))
    }

    /// Returns `None` if the user must choose, because no default is safe.
    pub fn auth_mode(&self) -> Option<AuthMode> {
        let is_live = self.manifests.is_none() && (self.kubeconfig.is_some() || self.upstream.is_some());
        match self.auth {
            Some(mode) => Some(mode),
            None if self.token_file.is_some() => Some(AuthMode::TokenFile),
            None if is_live => Some(AuthMode::Delegate),
            None => self.listen.ip().is_loopback().then_some(AuthMode::None),
        }
    }

    pub fn policy(&self) -> anyhow::Result<Policy> {
        Ok(match (self.token_file.clone(), self.auth_mode()) {
            (Some(file), _) => Policy::TokenFile(Tokens::load(file)?),
            (None, Some(AuthMode::None)) => Policy::Open,
            (None, _) => Policy::Delegate(AccessCache::default()),
        })
    }

    pub fn prefix(&self) -> String {
        let trimmed = self.path_prefix.as_deref().unwrap_or_default().trim_matches('/');
        if trimmed.is_empty() { String::new() } else { format!("/{trimmed}") }
    }

    pub fn server_tls(&self, bound: SocketAddr, source: &SourcePlan) -> anyhow::Result<Option<ServerTlsConfig>> {
        let certificate = match (self.server_key_pair(), &self.tls_self_signed) {
            (Some(pair), _) => Certificate::Files(pair),
            (None, Some(kubeconfig)) => {
                let workspaces = source.first_workspaces();
                Certificate::Generated(tls::self_signed::generate(bound, &self.prefix(), &workspaces, kubeconfig)?)
            }
            (None, None) => return Ok(None),
        };
        Ok(Some(ServerTlsConfig { certificate, clients: self.client_authorities() }))
    }

    pub fn server_key_pair(&self) -> Option<KeyPair> {
        key_pair(&self.tls_cert, &self.tls_key)
    }

    pub fn client_authorities(&self) -> ClientAuthorities {
        ClientAuthorities {
            client_ca: self.client_ca.clone(),
            request_header_ca: self.requestheader_client_ca.clone(),
            request_header_names: self.requestheader_allowed_names.clone(),
        }
    }

    pub fn client_tls(&self) -> UpstreamTlsConfig {
        let proxy_certificate = key_pair(&self.proxy_client_cert, &self.proxy_client_key);
        UpstreamTlsConfig { ca_file: self.upstream_ca.clone(), proxy_certificate }
    }

    pub fn trust(&self, source: &SourcePlan) -> anyhow::Result<Trust> {
        match source {
            SourcePlan::Live { credentials, .. } => credentials.trust(self.client_tls()),
            _ => Trust::load(self.client_tls()),
        }
    }
}

fn key_pair(certificate: &Option<PathBuf>, key: &Option<PathBuf>) -> Option<KeyPair> {
    Some(KeyPair { certificate: certificate.clone()?, key: key.clone()? })
}
