//! The commands and their flags.

mod origin;
mod serve;

use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum};

pub use self::serve::{AuthMode, BuiltinSet, ReportFormat, RouteMode, Serve};
use crate::documents::{Naming, OpenObjects, PatchType, ServerUrl, Title};
use crate::model::embedded::Release;

const EXAMPLES: &str = "Examples:
  specgate                                          serve the demo
  specgate serve --upstream https://kcp:6443        proxy kcp, using only the callers' credentials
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
    /// Validate objects as the API server does for a create or an update. Exits with 1 if one is invalid, and with 2 on an error
    #[command(after_help = "Examples:
  specgate validate --schemas config/crd config/samples
  helm template ./chart --include-crds | specgate validate -
  specgate validate --kubeconfig ~/.kube/config app.yaml
  specgate validate --old git:origin/main:deploy deploy --output github
  kubectl get widgets -A -o yaml | specgate validate --schemas new/ -")]
    Validate(Validate),
    /// Compare two sets of APIs. Exits with 1 if a change is breaking, and with 2 on an error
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
    /// The built-in APIs to add to those in the files [default: kcp]
    #[arg(long, value_name = "SET")]
    pub builtins: Option<BuiltinSet>,
    /// The Kubernetes release whose rules and built-in kinds apply, such as 1.34 [default: the newest]
    #[arg(long, value_name = "RELEASE")]
    pub kubernetes_version: Option<Release>,
    /// The format of the report on standard output
    #[arg(short, long, default_value = "text")]
    pub output: OutputFormat,
}

/// The flags that select APIs from manifests.
#[derive(Args)]
pub struct Selection {
    /// Use the APIs of this workspace in a tree of workspaces, given by path or cluster name
    #[arg(long)]
    pub workspace: Option<String>,
    /// Use the APIs that this APIExport's endpoints serve: its own resources, those it claims, and APIBindings
    #[arg(long, value_name = "NAME")]
    pub apiexport: Option<String>,
    /// The built-in APIs to add to those in the files [default: kcp; for validate, both]
    #[arg(long, value_name = "SET")]
    pub builtins: Option<BuiltinSet>,
    /// The Kubernetes release whose rules and built-in kinds apply, such as 1.34 [default: the server's, else the newest]
    #[arg(long, value_name = "RELEASE")]
    pub kubernetes_version: Option<Release>,
}

#[derive(Args)]
pub struct ApiSource {
    #[command(flatten)]
    pub selection: Selection,
    /// Use the APIs of this kubeconfig's server, which can be kcp, Kubernetes or specgate
    #[arg(long, value_name = "FILE", conflicts_with = "builtins")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use [default: the current one]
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
    /// The objects as they were: a file or folder, `-` or `git:REF:PATH`. One that is there is validated as an update
    #[arg(long, value_name = "PATH")]
    pub old: Vec<PathBuf>,
    /// Leave out the files and folders that match, such as `values.yaml` or `**/testdata`. Can be repeated
    #[arg(long, value_name = "GLOB")]
    pub exclude: Vec<String>,
    /// Skip objects whose kind has no schema, instead of failing
    #[arg(long)]
    pub ignore_missing_schemas: bool,
    /// The format of the report on standard output
    #[arg(short, long, default_value = "text")]
    pub output: OutputFormat,
}

#[derive(Args)]
pub struct Diff {
    /// The APIs before the change: a file or folder, `-`, `git:REF:PATH` or `kube:[CONTEXT]`
    pub old: PathBuf,
    /// The APIs after the change, given in the same way
    pub new: PathBuf,
    #[command(flatten)]
    pub selection: Selection,
    /// The kubeconfig for `kube:` [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The context to use when `kube:` names none
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// Compare only this API group; `core` for the core group
    #[arg(long, value_delimiter = ',')]
    pub group: Vec<String>,
    /// Compare only this kind
    #[arg(long, value_delimiter = ',')]
    pub kind: Vec<String>,
    /// The format of the report on standard output
    #[arg(short, long, default_value = "text")]
    pub output: OutputFormat,
    /// A file with the breaking changes to allow, one to a line as they are printed
    #[arg(long, value_name = "FILE")]
    pub accept: Option<PathBuf>,
}

#[derive(Args)]
pub struct Export {
    /// Files and folders; `-` for standard input. Without any, only the built-in APIs are written
    #[arg(conflicts_with = "kubeconfig")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub source: ApiSource,
    /// The documents to write [default: v2; with --out, all but site]
    #[arg(long, value_delimiter = ',')]
    pub document: Vec<DocumentKind>,
    /// Write files below this folder, instead of one document to standard output
    #[arg(short, long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Keep only this API group in the bundle, the CRDs and the JSON Schemas; `core` for the core group
    #[arg(long, value_delimiter = ',')]
    pub group: Vec<String>,
    /// Keep only this kind in the bundle, the CRDs and the JSON Schemas
    #[arg(long, value_delimiter = ',')]
    pub kind: Vec<String>,
    /// Keep only this version, such as v1, in the bundle, the CRDs and the JSON Schemas
    #[arg(long, value_name = "VERSION", value_delimiter = ',')]
    pub api_version: Vec<String>,
    /// How to name the bundle's types and operations
    #[arg(long, default_value = "long")]
    pub names: Naming,
    /// The title of the site and the bundle. Client generators derive the package name from it
    #[arg(long)]
    pub title: Option<Title>,
    /// The server URL for generated clients, such as https://api.example.com/clusters/root:team
    #[arg(long, value_name = "URL")]
    pub server: Option<ServerUrl>,
    /// Which of the bundle's objects accept fields that they do not declare
    #[arg(long, default_value = "all")]
    pub open: OpenObjects,
    /// The patch type that generated clients send
    #[arg(long, default_value = "merge")]
    pub patch: PatchType,
    /// The bundle's format
    #[arg(long, default_value = "json")]
    pub format: BundleFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum OutputFormat {
    Text,
    Json,
    /// Annotations for a pull request, in GitHub Actions
    Github,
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
