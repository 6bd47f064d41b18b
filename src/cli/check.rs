//! `specgate check`

use std::process::ExitCode;

use super::apis;
use super::arguments::{BuiltinSet, Check};
use super::process::{print, print_stderr};
use crate::manifests::tree::{Purpose, Subfolders, Tree};
use crate::model::embedded::Release;
use crate::util::text::counted;

pub fn run(arguments: &Check) -> anyhow::Result<ExitCode> {
    let builtins = arguments.builtins.unwrap_or(BuiltinSet::Kcp);
    let release = arguments.kubernetes_version.unwrap_or_else(Release::newest);
    let inputs = apis::inputs(&arguments.paths)?;
    let tree = Tree::read(inputs, Purpose::Check(release), Subfolders::Workspaces, || builtins.load(release));
    apis::print_notes(&tree);
    let problems = &tree.problems;
    if tree.object_count == 0 && problems.is_empty() {
        print_stderr(
            "note: found nothing to check: no CRD, and no APIResourceSchema, APIExport, APIBinding or Workspace",
        );
    }
    let mut report: String = problems.iter().map(|problem| format!("{problem}\n")).collect();
    report += &format!("{} in {}\n", counted(problems.len(), "problem"), counted(tree.catalog.len(), "workspace"));
    print(report)?;
    Ok(if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
