//! Finds the APIs that a command is to work on, among those of manifests.

use anyhow::bail;

use super::complain;
use crate::catalog::{Catalog, PublishedExport};
use crate::model::api_set::ApiSet;

/// How many names an error offers instead of one that is not there.
const MOST_OFFERED: usize = 20;

pub fn of_workspace(catalog: &Catalog, name: &str) -> anyhow::Result<ApiSet> {
    let Some(workspace) = catalog.workspace(name) else {
        let known = catalog.page("", MOST_OFFERED + 1).into_iter().map(|workspace| workspace.path.to_string());
        bail!("there is no workspace {name:?}; there are: {}", offer(known));
    };
    let apis = &workspace.apis.set;
    if apis.own.is_empty() && catalog.len() > 1 {
        let path = &workspace.path;
        complain(format_args!("note: {path} has no APIs of its own, and each subfolder is another --workspace"));
    }
    Ok(apis.clone())
}

/// With no `workspace`, the export may be in any.
pub fn of_export(catalog: &Catalog, workspace: Option<&str>, name: &str) -> anyhow::Result<ApiSet> {
    let all = catalog.exports.page(None, usize::MAX);
    let is_wanted = |export: &PublishedExport| {
        export.id.name == name && workspace.is_none_or(|workspace| export.id == catalog.export_id(workspace, name))
    };
    let place = |export: &PublishedExport| format!("{} in {}", export.id.name, export.workspace_path);
    let wanted: Vec<_> = all.iter().filter(|export| is_wanted(export)).collect();
    let export = match wanted.as_slice() {
        [only] => only,
        [] if all.is_empty() => bail!("there is no APIExport {name:?}, nor any other"),
        [] => bail!("there is no APIExport {name:?} there; there are: {}", offer(all.iter().map(|it| place(it)))),
        several => bail!("choose one with --workspace: {}", offer(several.iter().map(|it| place(it)))),
    };
    if !export.missing_schemas.is_empty() && catalog.len() > 1 {
        complain(
            "note: with --workspace, or an APIBinding, Workspace or LogicalCluster among the files, each subfolder is another workspace. Name only the folders of the export and its schemas",
        );
    }
    for claim in export.unknown_claims(&catalog.exports) {
        complain(format_args!("note: the claimed {claim:?} is left out: no export here has it and its identityHash"));
    }
    let served = export.served(&catalog.exports);
    Ok(served.api_set(served.builtins()))
}

fn offer(names: impl Iterator<Item = String>) -> String {
    let mut names: Vec<String> = names.take(MOST_OFFERED + 1).collect();
    if let Some(one_too_many) = names.get_mut(MOST_OFFERED) {
        *one_too_many = "...".into();
    }
    names.join(", ")
}
