//! Finds the APIs that a command is to work on: in manifests, or at a server.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use super::arguments::{ApiSource, BuiltinSet, Selection};
use super::process::{block_on, print_stderr};
use crate::catalog::{Catalog, PublishedExport};
use crate::manifests::git;
use crate::manifests::input::{self, Input};
use crate::manifests::tree::{Purpose, Subfolders, Tree};
use crate::model::api_set::ApiSet;
use crate::model::embedded::Release;
use crate::sources::live::{self, Credentials};
use crate::util::text;

/// How many existing names an error lists for a name that is not found.
const MAX_LISTED_NAMES: usize = 20;

pub fn inputs(paths: &[PathBuf]) -> anyhow::Result<Vec<Input>> {
    Ok(input::open_all(paths, text::MAX_FILE_BYTES)?.iter().flat_map(input::walk).collect())
}

/// Reads `git:REF:PATH`. Returns `None` for any other name.
pub fn in_git(name: &Path) -> Option<anyhow::Result<Vec<Input>>> {
    let location = name.to_str()?.strip_prefix("git:")?.split_once(':');
    Some(location.context("a tree in git is given as git:REF:PATH").and_then(|(at, path)| git::in_git(at, path)))
}

pub fn print_notes(tree: &Tree) {
    tree.notes.iter().for_each(|note| print_stderr(text::one_line(note)));
}

impl Selection {
    /// Also prints the notes and the problems.
    pub fn read(&self, inputs: Vec<Input>, purpose: Purpose) -> Tree {
        let subfolders = match (&self.workspace, &self.apiexport, purpose) {
            (Some(_), ..) => Subfolders::Workspaces,
            (_, Some(_), _) => Subfolders::Folders,
            (_, _, Purpose::Publish) => Subfolders::OneWorkspaceIfTopIsEmpty,
            _ => Subfolders::OneWorkspace,
        };
        let builtins = || self.builtins.unwrap_or(BuiltinSet::Kcp).load(self.release(None));
        let tree = Tree::read(inputs, purpose, subfolders, builtins);
        print_notes(&tree);
        tree.problems.iter().for_each(print_stderr);
        tree
    }

    pub fn choose(&self, tree: &Tree) -> anyhow::Result<ApiSet> {
        let workspace = self.workspace.as_deref();
        match (&self.apiexport, &tree.as_one) {
            (Some(name), _) => of_export(&tree.catalog, workspace, name),
            (None, Some(apis)) => Ok(apis.clone()),
            (None, None) => of_workspace(&tree.catalog, workspace.unwrap_or("root")),
        }
    }

    /// The release of the flag, else that of the server whose APIs are given, else the newest.
    pub fn release(&self, server: Option<&ApiSet>) -> Release {
        let (None, Some(server)) = (self.kubernetes_version, server) else {
            return self.kubernetes_version.unwrap_or_else(Release::newest);
        };
        let minor = Release::minor_in(&server.builtins().version);
        let release = minor.map_or_else(Release::newest, Release::nearest);
        if minor != Some(release.minor()) {
            let own = minor.map_or("unknown".into(), |minor| format!("1.{minor}"));
            print_stderr(format_args!(
                "note: the server's Kubernetes release is {own}, so the rules of {release} apply"
            ));
        }
        release
    }

    pub fn is_given(&self) -> bool {
        self.workspace.is_some() || self.apiexport.is_some()
    }

    pub fn refuse_without_files(&self) -> anyhow::Result<()> {
        ensure!(
            !self.is_given(),
            "--workspace and --apiexport choose among files; at a server, the kubeconfig's URL chooses"
        );
        Ok(())
    }
}

impl ApiSource {
    pub fn credentials(&self) -> Option<Credentials> {
        Some(Credentials::new(self.kubeconfig.clone()?, self.context.clone()))
    }
}

pub fn of_server(credentials: Credentials) -> anyhow::Result<ApiSet> {
    let (apis, left_out) = block_on(live::snapshot(credentials))?;
    for path in left_out {
        print_stderr(text::one_line(&format!("note: the server cannot answer for /{path}, which is left out")));
    }
    Ok(apis)
}

fn of_workspace(catalog: &Catalog, name: &str) -> anyhow::Result<ApiSet> {
    let Some(workspace) = catalog.workspace(name) else {
        let known = catalog.page("", MAX_LISTED_NAMES + 1).into_iter().map(|workspace| workspace.path.to_string());
        bail!("there is no workspace {name:?}; there are: {}", list_names(known));
    };
    let apis = &workspace.apis.set;
    if apis.own.is_empty() && catalog.len() > 1 {
        let path = &workspace.path;
        print_stderr(format_args!("note: {path} has no APIs of its own, and each subfolder is another --workspace"));
    }
    Ok(apis.clone())
}

/// With no `workspace`, the export may be in any.
fn of_export(catalog: &Catalog, workspace: Option<&str>, name: &str) -> anyhow::Result<ApiSet> {
    let all = catalog.exports.page(None, usize::MAX);
    let is_wanted = |export: &PublishedExport| {
        export.id.name == name && workspace.is_none_or(|workspace| export.id == catalog.export_id(workspace, name))
    };
    let place = |export: &PublishedExport| format!("{} in {}", export.id.name, export.workspace_path);
    let wanted: Vec<_> = all.iter().filter(|export| is_wanted(export)).collect();
    let export = match wanted.as_slice() {
        [only] => only,
        [] if all.is_empty() => bail!("there is no APIExport {name:?}, nor any other"),
        [] => bail!("there is no APIExport {name:?} there; there are: {}", list_names(all.iter().map(|it| place(it)))),
        several => bail!("choose one with --workspace: {}", list_names(several.iter().map(|it| place(it)))),
    };
    if !export.missing_schemas.is_empty() && catalog.len() > 1 {
        print_stderr(
            "note: with --workspace, or an APIBinding, Workspace or LogicalCluster among the files, each subfolder is another workspace. Name only the folders of the export and its schemas",
        );
    }
    for claim in export.unknown_claims(&catalog.exports) {
        print_stderr(format_args!(
            "note: the claimed {claim:?} is left out: no export here has it and its identityHash"
        ));
    }
    let served = export.served(&catalog.exports);
    Ok(served.api_set(served.builtins()))
}

fn list_names(names: impl Iterator<Item = String>) -> String {
    let mut names: Vec<String> = names.take(MAX_LISTED_NAMES + 1).collect();
    if let Some(one_too_many) = names.get_mut(MAX_LISTED_NAMES) {
        *one_too_many = "...".into();
    }
    names.join(", ")
}
