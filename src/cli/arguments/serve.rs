//! The flags of `serve`.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use bytesize::ByteSize;
use clap::builder::{BoolishValueParser, RangedU64ValueParser};
use clap::{Arg, ArgAction, Args, ValueEnum};
use ipnet::IpNet;
use regex::Regex;

use crate::gocompat::names::NameRule;
use crate::model::builtins::Builtins;
use crate::model::embedded::{self, Release, Server};
use crate::model::path::Name;
use crate::model::target::Target;

#[derive(Args)]
#[command(mut_args = allow_switch_value)]
pub struct Serve {
    /// A YAML file with any of these flags as keys. Flags override variables, and variables override the file
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Load the configuration and the files that it names, report every problem, and exit
    #[arg(long)]
    pub dry_run: bool,
    /// The errors in the `--config` file. Its valid keys still apply.
    #[arg(skip)]
    pub config_errors: Vec<String>,

    /// Serve the manifests in this folder, which is the workspace `root`
    #[arg(long, value_name = "DIR", help_heading = "Source")]
    pub manifests: Option<PathBuf>,
    /// The built-in APIs of each workspace of --manifests [default: kcp]
    #[arg(long, value_name = "SET", help_heading = "Source")]
    pub builtins: Option<BuiltinSet>,
    /// The Kubernetes release of those built-in APIs, such as 1.34 [default: the newest]
    #[arg(long, value_name = "RELEASE", help_heading = "Source")]
    pub kubernetes_version: Option<Release>,
    /// The server to forward requests to. Without another source, its APIs are read on demand with the caller's credentials
    #[arg(long, value_name = "URL", help_heading = "Source")]
    pub upstream: Option<String>,
    /// Mirror the kcp or cluster of this kubeconfig; `in-cluster` for the pod's own
    #[arg(long, value_name = "FILE", help_heading = "Source")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use. If repeated, each context is served as the workspace root:<NAME>
    #[arg(long, value_name = "NAME", help_heading = "Source")]
    pub context: Vec<String>,
    /// Serve every context of the kubeconfig as a plain cluster, in the workspace root:<NAME>
    #[arg(long, help_heading = "Source")]
    pub all_contexts: bool,
    /// Serve only the export of this APIExportEndpointSlice in the kubeconfig's workspace
    #[arg(long, value_name = "NAME", help_heading = "Source")]
    pub apiexportendpointslice_ref: Option<String>,
    /// Serve only this APIExport in the kubeconfig's workspace
    #[arg(long, value_name = "NAME", help_heading = "Source")]
    pub apiexport_ref: Option<String>,
    /// Where a mirror sends requests for bound resources
    #[arg(long, default_value = "upstream", help_heading = "Source")]
    pub route: RouteMode,
    /// Resolve `.svc` hosts by the Services and EndpointSlices of this cluster; `in-cluster` for the pod's own
    #[arg(long, value_name = "FILE", help_heading = "Source")]
    pub services_kubeconfig: Option<PathBuf>,
    /// A shard's name and virtualWorkspaceURL, for --public-url on demand or for one export. Repeat it for each shard
    #[arg(long, value_name = "NAME=URL", value_delimiter = ',', help_heading = "Source")]
    pub shard: Vec<String>,
    /// The CAs that verify the upstream and endpoints [default: the kubeconfig's, else the system's]
    #[arg(long, value_name = "FILE", help_heading = "Source")]
    pub upstream_ca: Option<PathBuf>,

    /// The address to serve on. With port 0, a free one is chosen and printed
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = address, help_heading = "Serving")]
    pub listen: SocketAddr,
    /// Serve HTTPS with this certificate chain, reloaded when it changes
    #[arg(long, value_name = "FILE", help_heading = "Serving")]
    pub tls_cert: Option<PathBuf>,
    /// The key of --tls-cert
    #[arg(long, value_name = "FILE", help_heading = "Serving")]
    pub tls_key: Option<PathBuf>,
    /// Serve HTTPS with a throwaway certificate, and write a kubeconfig that trusts it to this file
    #[arg(long, value_name = "KUBECONFIG", help_heading = "Serving")]
    pub tls_self_signed: Option<PathBuf>,
    /// The path under which an ingress exposes specgate, if it does not strip it
    #[arg(long, value_name = "PATH", help_heading = "Serving")]
    pub path_prefix: Option<String>,
    /// The URL at which clients reach specgate. Each shard gets an address below it, which replaces its own in kcp's objects
    #[arg(long, value_name = "URL", help_heading = "Serving")]
    pub public_url: Option<String>,
    /// Trust X-Forwarded-* headers from these addresses or ranges
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = network, help_heading = "Serving")]
    pub trusted_proxy: Vec<IpNet>,
    /// Regular expressions for the origins that may read specgate's own responses in a browser
    #[arg(long, value_name = "REGEX", value_delimiter = ',', value_parser = super::origin::parse, help_heading = "Serving")]
    pub cors_allowed_origins: Vec<Regex>,

    /// Who may read a workspace [default: delegate for a live source; none for manifests on loopback]
    #[arg(long, value_name = "MODE", help_heading = "Identity")]
    pub auth: Option<AuthMode>,
    /// Lines of `token,workspace[,workspace...]`, reloaded when they change
    #[arg(long, value_name = "FILE", help_heading = "Identity")]
    pub token_file: Option<PathBuf>,
    /// The CAs for client certificates that identify a user
    #[arg(long, value_name = "FILE", help_heading = "Identity")]
    pub client_ca: Option<PathBuf>,
    /// The CAs for front proxies, which identify users in X-Remote-* headers
    #[arg(long, value_name = "FILE", help_heading = "Identity")]
    pub requestheader_client_ca: Option<PathBuf>,
    /// The common names allowed in a front proxy's certificate [default: any]
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = "Identity")]
    pub requestheader_allowed_names: Vec<String>,
    /// The client certificate with which specgate passes verified users to the upstream
    #[arg(long, value_name = "FILE", help_heading = "Identity")]
    pub proxy_client_cert: Option<PathBuf>,
    /// The key of --proxy-client-cert
    #[arg(long, value_name = "FILE", help_heading = "Identity")]
    pub proxy_client_key: Option<PathBuf>,

    /// The memory limit for cached documents
    #[arg(long, value_name = "SIZE", default_value = "128MiB", help_heading = "Limits")]
    pub cache_size: ByteSize,
    /// The maximum size of a request body
    #[arg(long, value_name = "SIZE", default_value = "16MiB", help_heading = "Limits")]
    pub max_body_size: ByteSize,
    /// The memory limit for connections, watches and unread responses [default: from the process's memory limit]
    #[arg(long, value_name = "SIZE", help_heading = "Limits")]
    pub buffer_size: Option<ByteSize>,
    /// The maximum number of client connections [default: as many as open files and --buffer-size allow]
    #[arg(long, value_name = "N", value_parser = count(), help_heading = "Limits")]
    pub max_connections: Option<usize>,
    /// The maximum number of open watches, logs and tunnels in one workspace [default: its fair share]
    #[arg(long, value_name = "N", value_parser = count(), help_heading = "Limits")]
    pub max_watches_per_workspace: Option<usize>,
    /// The maximum number of concurrent upstream requests in one workspace, not counting watches [default: its fair share]
    #[arg(long, value_name = "N", value_parser = count(), help_heading = "Limits")]
    pub max_requests_per_workspace: Option<usize>,
    /// How long a client may stop reading a response before it is cut off
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = timeout, help_heading = "Limits")]
    pub stall_timeout: Duration,
    /// How long a client may take to finish its TLS handshake or send a request's headers
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = timeout, help_heading = "Limits")]
    pub header_timeout: Duration,
    /// How long an upstream may take to respond, or pause in a body other than a watch or log
    #[arg(long, value_name = "DURATION", default_value = "65s", value_parser = timeout, help_heading = "Limits")]
    pub upstream_timeout: Duration,

    /// Serve metrics and the status API on this address, with no authentication
    #[arg(long, value_name = "ADDR", value_parser = address, help_heading = "Operations")]
    pub admin_listen: Option<SocketAddr>,
    /// The format of log lines
    #[arg(long, default_value = "text", help_heading = "Operations")]
    pub log_format: ReportFormat,
    /// The log level: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info", help_heading = "Operations")]
    pub log_level: tracing::Level,
    /// Log each request with its ID, user and workspace
    #[arg(long, help_heading = "Operations")]
    pub access_log: bool,
    /// How long to keep serving after SIGTERM while /readyz fails, so that load balancers notice
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = duration, help_heading = "Operations")]
    pub shutdown_delay: Duration,
    /// How long to wait for requests to finish after --shutdown-delay
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = timeout, help_heading = "Operations")]
    pub shutdown_timeout: Duration,
}

impl Serve {
    pub fn upstream(&self) -> anyhow::Result<Option<Target>> {
        self.upstream.as_deref().map(|text| url("--upstream", text)).transpose()
    }

    pub fn public_url(&self) -> anyhow::Result<Option<Target>> {
        let target = self.public_url.as_deref().map(|text| url("--public-url", text)).transpose()?;
        ensure!(!target.as_ref().is_some_and(has_kcp_path), "--public-url must end before /services/ and /clusters/");
        Ok(target)
    }

    pub fn shards(&self) -> anyhow::Result<Vec<(Name, Target)>> {
        let mut shards: Vec<(Name, Target)> = Vec::new();
        for given in &self.shard {
            let named = given.trim().split_once('=').filter(|(name, _)| NameRule::Subdomain.accepts(name));
            let (name, text) = named.context("--shard takes NAME=URL, with the Shard's name in lower case")?;
            let target = url(&format!("--shard {name}"), text)?;
            ensure!(shards.iter().all(|(other, _)| other != name), "--shard names {name} twice");
            ensure!(
                !has_kcp_path(&target),
                "--shard {name}: give the Shard's virtualWorkspaceURL, which ends before /services/ and /clusters/"
            );
            shards.push((name.into(), target));
        }
        Ok(shards)
    }
}

fn has_kcp_path(target: &Target) -> bool {
    target.prefix.contains("/services/") || target.prefix.contains("/clusters/")
}

/// clap does not parse URLs, because its error would print a password in one.
fn url(flag: &str, text: &str) -> anyhow::Result<Target> {
    text.parse().map_err(|cause| anyhow!("{flag}: {cause}"))
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum RouteMode {
    Upstream,
    EndpointSlice,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum AuthMode {
    Delegate,
    TokenFile,
    None,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ReportFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum BuiltinSet {
    /// The kinds of Kubernetes that kcp serves, and kcp's own
    Kcp,
    /// Every kind of Kubernetes, such as Deployment
    Kubernetes,
}

impl BuiltinSet {
    pub fn load(self, release: Release) -> Arc<Builtins> {
        embedded::builtins(if self == Self::Kcp { Server::Kcp } else { Server::Kubernetes }, release)
    }
}

/// Lets a switch take `=false`, so that the command line can override a variable or the file.
fn allow_switch_value(flag: Arg) -> Arg {
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        return flag;
    }
    let flag = flag.action(ArgAction::Set).value_name("BOOL").value_parser(BoolishValueParser::new());
    flag.num_args(0..=1).require_equals(true).default_value("false").default_missing_value("true")
}

fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}

fn address(text: &str) -> anyhow::Result<SocketAddr> {
    let text = text.strip_prefix("localhost:").map_or(text.to_owned(), |port| format!("127.0.0.1:{port}"));
    text.parse().context("expected an IP address and a port, such as 127.0.0.1:8080, 0.0.0.0:8443 or [::]:8443")
}

fn network(text: &str) -> anyhow::Result<IpNet> {
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    network.context("expected an IP address or a range such as 10.0.0.0/8")
}

fn duration(text: &str) -> anyhow::Result<Duration> {
    // humantime panics on a sum near 2^64 seconds, which takes more digits than this allows.
    let has_huge_number = text.split(|ch: char| !ch.is_ascii_digit()).any(|number| number.len() > 11);
    ensure!(!has_huge_number && text.len() <= 60, "is too long");
    Ok(humantime::parse_duration(text)?)
}

fn timeout(text: &str) -> anyhow::Result<Duration> {
    let allowed = Duration::from_millis(10)..=Duration::from_secs(365 * 24 * 3600);
    Some(duration(text)?).filter(|timeout| allowed.contains(timeout)).context("must be between 10ms and a year")
}
