//! Prints what `diff` has found, and applies `--accept`.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::Context;
use serde_json::{Value, json};

use crate::cli::arguments::OutputFormat;
use crate::cli::github;
use crate::cli::process::{print, print_stderr};
use crate::schema::diff::{Affected, Change, Grade};
use crate::util::text::{self, counted, one_line};

const MAX_NAMED: usize = 3;
const MAX_NAMED_IN_JSON: usize = 100;

pub struct Report<'a> {
    pub changes: BTreeMap<Change, Affected<'a>>,
    /// Whether two trees of workspaces are compared.
    pub are_trees: bool,
}

impl Report<'_> {
    /// Grades each breaking change that the file lists as accepted.
    pub fn accept(&mut self, file: &Path) -> anyhow::Result<()> {
        let listed = text::read(file).with_context(|| format!("cannot read {}", file.display()))?;
        let without_grade = |line: &str| {
            line.split_once(": ")
                .filter(|(grade, _)| ["breaking", "accepted"].contains(grade))
                .map_or(line, |it| it.1)
                .to_owned()
        };
        let breaking = self.changes.keys().filter(|change| change.grade == Grade::Breaking);
        let by_line: HashMap<String, Change> =
            breaking.map(|it| (without_grade(one_line(&it.to_string()).trim_end()), it.clone())).collect();
        for (line, number) in
            listed.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
        {
            let line = without_grade(line);
            // A comment or the list of workspaces may follow, and the change's own text may look like either.
            let ends = line.match_indices(" #").chain(line.rmatch_indices(" (in ")).map(|(end, _)| end).take(16);
            let Some(change) = [line.len()].into_iter().chain(ends).find_map(|end| by_line.get(line[..end].trim_end()))
            else {
                print_stderr(one_line(&format!(
                    "{}:{number}: note: this line matches no breaking change",
                    file.display()
                )));
                continue;
            };
            if let Some(affected) = self.changes.remove(change) {
                self.changes.insert(Change { grade: Grade::Accepted, ..change.clone() }, affected);
            }
        }
        Ok(())
    }

    pub fn count(&self, grade: Grade) -> usize {
        self.changes.keys().filter(|change| change.grade == grade).count()
    }

    /// `place_of` gives the file and the line of a change's definition.
    pub fn print<'p>(
        &self,
        format: OutputFormat,
        place_of: impl Fn(&Change) -> Option<(&'p str, usize)>,
    ) -> anyhow::Result<()> {
        let line = |(change, affected): (&Change, &Affected)| {
            let line = self.line(change, affected);
            match (format, change.grade) {
                (OutputFormat::Github, Grade::Breaking) => github::annotation("error", place_of(change), &line),
                (OutputFormat::Github, Grade::Warning) => github::annotation("warning", place_of(change), &line),
                _ => one_line(&line) + "\n",
            }
        };
        print(if format == OutputFormat::Json {
            format!("{:#}\n", self.as_json())
        } else {
            self.changes.iter().map(line).collect()
        })?;
        let [breaking, accepted, safe] = [Grade::Breaking, Grade::Accepted, Grade::Safe].map(|grade| self.count(grade));
        let accepted = if accepted > 0 { format!(", {accepted} accepted") } else { String::new() };
        let [total, warnings] = [counted(self.changes.len(), "change"), counted(self.count(Grade::Warning), "warning")];
        print_stderr(format_args!("{total}: {breaking} breaking{accepted}, {warnings}, {safe} safe"));
        Ok(())
    }

    fn line(&self, change: &Change, affected: &Affected) -> String {
        let mut named = Vec::from_iter(affected.iter().copied().take(MAX_NAMED));
        named.extend((affected.len() > MAX_NAMED).then_some("..."));
        match affected.len() {
            _ if !self.are_trees => change.to_string(),
            0 => format!("{change} (in 0 workspaces: only an export has it)"),
            number => format!("{change} (in {}: {})", counted(number, "workspace"), named.join(", ")),
        }
    }

    fn as_json(&self) -> Value {
        let entry = |(change, affected): (&Change, &Affected)| {
            let Change { grade, api_version, kind, path, what } = change;
            let mut entry = json!({"grade": grade.to_string(), "apiVersion": api_version, "kind": kind, "field": path.to_string(), "change": what});
            if self.are_trees {
                entry["workspaceCount"] = affected.len().into();
                entry["workspaces"] = affected.iter().copied().take(MAX_NAMED_IN_JSON).collect();
            }
            entry
        };
        let grades = [Grade::Breaking, Grade::Accepted, Grade::Warning, Grade::Safe];
        let summary: Value = grades.into_iter().map(|grade| (grade.to_string(), self.count(grade))).collect();
        json!({"changes": Value::from_iter(self.changes.iter().map(entry)), "summary": summary})
    }
}
