//! Finds flags of `serve` that conflict with each other.

use super::arguments::{AuthMode, RouteMode, Serve};
use crate::gocompat::names::NameRule;
use crate::sources::live::Credentials;

/// Whether the flags conflict, and the message if they do.
type Rule = (bool, &'static str);

impl Serve {
    /// Lists the errors in the flags and the `--config` file, without reading any other file.
    pub fn errors(&self) -> Vec<String> {
        let rules = [self.source_rules(), self.shard_rules(), self.identity_rules(), self.serving_rules()].concat();
        let mut errors = self.config_errors.clone();
        let invalid_urls = [self.upstream().err(), self.public_url().err(), self.shards().err()];
        errors.extend(invalid_urls.iter().flatten().map(ToString::to_string));
        errors.extend(rules.into_iter().filter(|(is_broken, _)| *is_broken).map(|(_, error)| error.to_owned()));
        errors
    }

    fn source_rules(&self) -> Vec<Rule> {
        let has_manifests = self.manifests.is_some();
        let has_kubeconfig = self.kubeconfig.is_some();
        let has_upstream = self.upstream.is_some();
        let has_export = self.export().is_some();
        let export_names = Vec::from_iter(self.apiexportendpointslice_ref.iter().chain(&self.apiexport_ref));
        let has_invalid_name = !export_names.iter().all(|name| NameRule::Subdomain.accepts(name));
        let through_slices = self.route == RouteMode::EndpointSlice;
        let has_clusters = has_kubeconfig && self.serves_many_clusters();
        let is_in_cluster = self.kubeconfig.as_ref().is_some_and(|file| file.as_os_str() == Credentials::IN_CLUSTER);
        vec![
            (has_manifests && has_kubeconfig, "give only one of --manifests and --kubeconfig"),
            (self.builtins.is_some() && !has_manifests, "--builtins needs --manifests"),
            (self.kubernetes_version.is_some() && !has_manifests, "--kubernetes-version needs --manifests"),
            (export_names.len() > 1, "give only one of --apiexportendpointslice-ref and --apiexport-ref"),
            (has_export && !has_kubeconfig, "--apiexportendpointslice-ref and --apiexport-ref need --kubeconfig"),
            (has_invalid_name, "an export's or slice's name must be a lower-case domain name"),
            (has_export && has_upstream, "one export is served from its endpoints, so --upstream has no use"),
            (!self.context.is_empty() && !has_kubeconfig, "--context needs --kubeconfig"),
            (self.all_contexts && !has_kubeconfig, "--all-contexts needs --kubeconfig"),
            (self.all_contexts && !self.context.is_empty(), "give only one of --all-contexts and --context"),
            (through_slices && !has_kubeconfig && !has_manifests, "--route endpoint-slice needs --kubeconfig"),
            (has_clusters && is_in_cluster, "--kubeconfig in-cluster has no contexts"),
            (
                has_clusters && (has_upstream || has_export || through_slices),
                "each of several contexts is a plain cluster at its own server, so --upstream, --route and an export have no use",
            ),
        ]
    }

    fn shard_rules(&self) -> Vec<Rule> {
        let (is_public, names_shards) = (self.public_url.is_some(), !self.shard.is_empty());
        let reads_shards = self.manifests.is_some() || (self.kubeconfig.is_some() && self.export().is_none());
        let is_demo = self.manifests.is_none() && self.kubeconfig.is_none() && self.upstream.is_none();
        let has_no_kcp = is_demo || self.serves_many_clusters();
        vec![
            (names_shards && !is_public, "--shard needs --public-url"),
            (is_public && has_no_kcp, "--public-url needs kcp as the source"),
            (names_shards && reads_shards, "a mirror and manifests have the Shard objects, so --shard has no use"),
            (
                is_public && !names_shards && !reads_shards && !has_no_kcp,
                "on demand and for one export, --public-url needs a --shard NAME=URL for each shard",
            ),
        ]
    }

    fn identity_rules(&self) -> Vec<Rule> {
        let mode = self.auth_mode();
        let has_half_a_key_pair = self.proxy_client_cert.is_some() != self.proxy_client_key.is_some();
        let has_tokens = self.token_file.is_some();
        let has_no_upstream = self.kubeconfig.is_none() && self.upstream.is_none();
        vec![
            (
                mode.is_none(),
                "--listen is not loopback, so say who may read workspaces: --auth delegate, token-file or none",
            ),
            (has_tokens && mode != Some(AuthMode::TokenFile), "--token-file has no use without --auth token-file"),
            (!has_tokens && mode == Some(AuthMode::TokenFile), "--auth token-file needs --token-file"),
            (has_no_upstream && mode == Some(AuthMode::Delegate), "--auth delegate needs an --upstream to ask"),
            (has_half_a_key_pair, "--proxy-client-cert and --proxy-client-key go together"),
        ]
    }

    fn serving_rules(&self) -> Vec<Rule> {
        let has_certificate = self.tls_cert.is_some();
        let is_self_signed = self.tls_self_signed.is_some();
        let verifies_clients = self.client_ca.is_some() || self.requestheader_client_ca.is_some();
        let shares_a_port = self.admin_listen.is_some_and(|admin| {
            let overlaps = admin.ip() == self.listen.ip()
                || (admin.is_ipv4() == self.listen.is_ipv4()
                    && (admin.ip().is_unspecified() || self.listen.ip().is_unspecified()));
            overlaps && admin.port() == self.listen.port() && admin.port() != 0
        });
        vec![
            (has_certificate != self.tls_key.is_some(), "--tls-cert and --tls-key go together"),
            (has_certificate && is_self_signed, "give only one of --tls-cert and --tls-self-signed"),
            (
                verifies_clients && !has_certificate && !is_self_signed,
                "client certificates need --tls-cert and --tls-key",
            ),
            (shares_a_port, "--listen and --admin-listen need different ports"),
        ]
    }
}
