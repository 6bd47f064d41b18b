//! `specgate check`

use std::process::ExitCode;

use super::arguments::Check;
use super::print;
use crate::sources::manifests;

pub fn run(arguments: &Check) -> anyhow::Result<ExitCode> {
    let (catalog, problems) = manifests::read(&arguments.paths)?;
    let count = |number: usize, noun: &str| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
    let mut report: String = problems.iter().map(|problem| format!("{problem}\n")).collect();
    report += &format!("{} in {}\n", count(problems.len(), "problem"), count(catalog.len(), "workspace"));
    print(report)?;
    Ok(if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
