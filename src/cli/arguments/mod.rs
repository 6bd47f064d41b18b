//! Every command and flag.

mod origin;
mod serve;

use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum};

pub use self::serve::{AuthMode, BuiltinSet, ReportFormat, RouteMode, Serve};
use crate::documents::{Naming, PatchType, ServerUrl, Title};

const EXAMPLES: &str = "Examples:
  specgate                                          serve the demo
  specgate serve --upstream https://kcp:6443        stand in front of kcp, with no credentials of its own
  specgate serve --kubeconfig admin.kubeconfig      mirror kcp, or a plain cluster
  specgate serve --manifests ./workspaces           serve a folder, and follow its changes
  specgate check ./workspaces                       report every problem in manifests
  specgate validate --schemas crds/ app.yaml        say what the API server would refuse
  specgate diff git:main:crds crds                  say which changes break users
  specgate export crds/ --document bundle > api.json";

/// OpenAPI, discovery and a proxy for every workspace of kcp or Kubernetes.
#[derive(Parser)]
#[command(name = "specgate", version, after_help = EXAMPLES)]
pub enum Command {
    /// Serve workspaces. This is the default command, and with no source it serves a demo
    #[command(after_help = EXAMPLES)]
    Serve(Box<Serve>),
    /// Report every problem in manifests, with file and line. Exits with 1 if there is one
    Check(Check),
    /// Write the documents that `serve` would serve, from files or from a live server
    #[command(after_help = "Examples:
  specgate export crds/ > swagger.json
  specgate export crds/ --document bundle --names short --kind Certificate > api.json
  specgate export --kubeconfig tenant.kubeconfig --document crds > crds.yaml
  specgate export config/ --apiexport widgets --document bundle > api.json
  specgate export crds/ --document site --title 'Widgets API' --out public/
  specgate export ./workspaces --workspace root:acme --out docs/")]
    Export(Export),
    /// Validate objects as the API server does for a create. Exits with 1 if one is invalid, and with 2 if it cannot tell
    #[command(after_help = "Examples:
  specgate validate --schemas config/crd config/samples
  helm template ./chart --include-crds | specgate validate -
  specgate validate --kubeconfig ~/.kube/config app.yaml
  kubectl get widgets -A -o yaml | specgate validate --schemas new/ -")]
    Validate(Validate),
    /// Compare two sets of APIs. Exits with 1 if a change is breaking, and with 2 if it cannot tell
    #[command(after_help = "Examples:
  specgate diff old/ new/
  specgate diff git:origin/main:config/crd config/crd
  specgate diff kube:production config/crd --group example.com")]
    Diff(Diff),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Check {
    /// Files and folders, each read as the workspace `root`; `-` for standard input
    #[arg(required = true)]
    pub paths: Vec<PathBuf>,
    /// The APIs that there are besides those in the files [default: kcp]
    #[arg(long, value_name = "SET")]
    pub builtins: Option<BuiltinSet>,
}

/// Which of the APIs in manifests are meant.
#[derive(Args)]
pub struct Selection {
    /// A workspace path or cluster name, in a tree of workspaces
    #[arg(long)]
    pub workspace: Option<String>,
    /// Take what this APIExport's endpoints serve: its resources, those that it claims, and its bindings
    #[arg(long, value_name = "NAME")]
    pub apiexport: Option<String>,
    /// The APIs that there are besides those in the files [default: kcp; for validate, both]
    #[arg(long, value_name = "SET")]
    pub builtins: Option<BuiltinSet>,
}

#[derive(Args)]
pub struct ApiSource {
    #[command(flatten)]
    pub selection: Selection,
    /// Take the APIs that this kubeconfig's user sees at its server: kcp, Kubernetes or specgate
    #[arg(long, value_name = "FILE", conflicts_with = "builtins")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context, if not its current one
    #[arg(long, value_name = "NAME", requires = "kubeconfig")]
    pub context: Option<String>,
}

#[derive(Args)]
pub struct Validate {
    /// Files and folders with the objects; `-` for standard input
    #[arg(required = true)]
    pub objects: Vec<PathBuf>,
    /// A file or folder with CRDs, APIResourceSchemas or workspaces. Can be repeated
    #[arg(long, value_name = "PATH")]
    pub schemas: Vec<PathBuf>,
    #[command(flatten)]
    pub source: ApiSource,
    /// Pass over objects whose kind has no schema, instead of failing
    #[arg(long)]
    pub ignore_missing_schemas: bool,
    /// The form of the report on standard output
    #[arg(short, long, default_value = "text")]
    pub output: ReportFormat,
}

#[derive(Args)]
pub struct Diff {
    /// A file or folder, `-`, `git:REF:PATH` or `kube:[CONTEXT]`
    pub old: PathBuf,
    /// The same, for the state after the change
    pub new: PathBuf,
    #[command(flatten)]
    pub selection: Selection,
    /// The kubeconfig for `kube:` [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The context for a `kube:` that names none
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// Compare only this API group; `core` for the core group
    #[arg(long, value_delimiter = ',')]
    pub group: Vec<String>,
    /// Compare only this kind
    #[arg(long, value_delimiter = ',')]
    pub kind: Vec<String>,
    /// The form of the report on standard output
    #[arg(short, long, default_value = "text")]
    pub output: ReportFormat,
}

#[derive(Args)]
pub struct Export {
    /// Files and folders; `-` for standard input. With none, only what every workspace has is written
    #[arg(conflicts_with = "kubeconfig")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub source: ApiSource,
    /// What to write [default: v2, or with --out everything]
    #[arg(long, value_delimiter = ',')]
    pub document: Vec<DocumentKind>,
    /// Write files below this folder, instead of one document to standard output
    #[arg(short, long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Keep only this API group in the bundle, the CRDs and the JSON Schemas; `core` for the core group
    #[arg(long, value_delimiter = ',')]
    pub group: Vec<String>,
    /// Keep only this kind in them
    #[arg(long, value_delimiter = ',')]
    pub kind: Vec<String>,
    /// Keep only this version in them, such as v1
    #[arg(long, value_name = "VERSION", value_delimiter = ',')]
    pub api_version: Vec<String>,
    /// The names of the bundle's types and operations
    #[arg(long, default_value = "long")]
    pub names: Naming,
    /// The title of the site, and of the bundle, of which generators make a package's name
    #[arg(long)]
    pub title: Option<Title>,
    /// Where the bundle's clients send their requests, such as https://api.example.com/clusters/root:team
    #[arg(long, value_name = "URL")]
    pub server: Option<ServerUrl>,
    /// The patch type of the bundle's clients
    #[arg(long, default_value = "merge")]
    pub patch: PatchType,
    /// The bundle's format
    #[arg(long, default_value = "json")]
    pub format: BundleFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DocumentKind {
    V2,
    V3,
    Bundle,
    Jsonschema,
    /// One JSON Schema of all kinds, for editors
    #[value(name = "all.json")]
    AllJsonSchemas,
    Crds,
    Kustomize,
    /// The explorer as static files
    Site,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum BundleFormat {
    Json,
    Yaml,
}
