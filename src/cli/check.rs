//! `specgate check`

use std::process::ExitCode;

use serde_json::{Value, json};

use super::arguments::{BuiltinSet, Check, OutputFormat};
use super::process::{print, print_stderr};
use super::{apis, github};
use crate::catalog::Problem;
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
    let summary = format!("{} in {}\n", counted(problems.len(), "problem"), counted(tree.catalog.len(), "workspace"));
    print(match arguments.output {
        OutputFormat::Text => String::from_iter(problems.iter().map(|problem| format!("{problem}\n"))) + &summary,
        OutputFormat::Github => String::from_iter(problems.iter().map(annotation)) + &summary,
        OutputFormat::Json => {
            let summary = json!({"problems": problems.len(), "workspaces": tree.catalog.len()});
            format!("{:#}\n", json!({"problems": Value::from_iter(problems.iter().map(as_json)), "summary": summary}))
        }
    })?;
    Ok(if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn annotation(problem: &Problem) -> String {
    match problem.file_and_line() {
        None => github::annotation("error", None, &problem.to_string()),
        place => github::annotation("error", place, &problem.message),
    }
}

fn as_json(problem: &Problem) -> Value {
    let (file, line) = problem.file_and_line().unzip();
    json!({"file": file.unwrap_or(&problem.location), "line": line, "message": problem.message})
}
