//! Prints what `validate` finds, as it finds it.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde_json::json;

use crate::cli::arguments::OutputFormat;
use crate::cli::github;
use crate::cli::process::{print, print_stderr};
use crate::manifests::input::note_on_templates;
use crate::schema::structural::FieldPath;
use crate::schema::validation::{Finding, FindingKind};
use crate::util::text::{counted, one_line};

/// Identifies an object. A field that the object lacks is empty.
pub struct Subject {
    pub file: Arc<Path>,
    pub line: usize,
    pub api_version: String,
    pub kind: String,
    pub cluster: String,
    pub namespace: String,
    pub name: String,
}

pub struct Located {
    pub line: usize,
    pub finding: Finding,
}

pub enum Outcome {
    Validated { subject: Subject, faults: Vec<Located>, notes: Vec<Located>, is_update: bool },
    NoSchema { subject: Subject, other_versions: Vec<String> },
    Note(String),
    Templates(Arc<Path>),
    Patch(Arc<Path>),
    Encrypted(Arc<Path>),
    Unreadable(String),
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub objects: usize,
    pub valid: usize,
    pub invalid: usize,
    /// Objects that have no schema.
    pub skipped: usize,
    /// Objects, valid or not, in which something could not be checked.
    pub partly_checked: usize,
    /// Objects, valid or not, that replace one of `--old`.
    pub updates: usize,
    /// Counts files, not objects.
    pub unreadable: usize,
    /// The files that are kustomize patches or encrypted.
    pub passed_over: usize,
}

pub struct Report {
    format: OutputFormat,
    ignores_missing_schemas: bool,
    summary: Summary,
    has_printed_fault: bool,
    printed_notes: HashSet<String>,
    last_passed_over: Option<Arc<Path>>,
    pending: String,
}

impl Report {
    pub fn start(format: OutputFormat, ignores_missing_schemas: bool) -> anyhow::Result<Self> {
        if format == OutputFormat::Json {
            print("{\"faults\": [")?;
        }
        let summary = Summary::default();
        Ok(Self {
            format,
            ignores_missing_schemas,
            summary,
            has_printed_fault: false,
            printed_notes: HashSet::new(),
            last_passed_over: None,
            pending: String::new(),
        })
    }

    pub fn add(&mut self, outcomes: Vec<Outcome>) -> anyhow::Result<()> {
        for outcome in outcomes {
            match outcome {
                Outcome::Validated { subject, faults, notes, is_update } => {
                    self.summary.updates += usize::from(is_update);
                    self.add_object(&subject, &faults, &notes)
                }
                Outcome::Patch(file) => self
                    .pass_over(&file, "a kustomize patch or plugin is skipped; pipe `kustomize build` in to apply it"),
                Outcome::Encrypted(file) => {
                    self.pass_over(&file, "what SOPS has encrypted is skipped; pipe `sops decrypt` in to validate it")
                }
                Outcome::NoSchema { subject, other_versions } => self.add_without_schema(&subject, &other_versions),
                Outcome::Note(note) => print_stderr(one_line(&note)),
                Outcome::Templates(folder) => self.note_once(note_on_templates(&folder)),
                Outcome::Unreadable(cause) => {
                    self.summary.unreadable += 1;
                    print_stderr(one_line(&cause));
                }
            }
        }
        print(std::mem::take(&mut self.pending))
    }

    /// A file's outcomes arrive in a row, so only the last file is remembered.
    fn pass_over(&mut self, file: &Arc<Path>, why: &str) {
        if self.last_passed_over.replace(file.clone()).as_ref() != Some(file) {
            self.summary.passed_over += 1;
            print_stderr(one_line(&format!("{}: note: {why}", file.display())));
        }
    }

    fn note_once(&mut self, note: String) {
        if self.printed_notes.insert(note.clone()) {
            print_stderr(one_line(&note));
        }
    }

    fn add_without_schema(&mut self, subject: &Subject, other_versions: &[String]) {
        let mut cause = format!("there is no schema for {} in {}", subject.kind, subject.api_version);
        if !other_versions.is_empty() {
            cause += &format!(", only in {}", other_versions.join(", "));
        }
        if self.ignores_missing_schemas {
            self.summary.objects += 1;
            self.summary.skipped += 1;
            return self.note_once(format!("note: not checked: {cause}"));
        }
        if other_versions.is_empty() {
            cause += "; give --schemas, --kubeconfig or --ignore-missing-schemas";
        }
        self.add_object(
            subject,
            &[Located { line: subject.line, finding: Finding::new(FieldPath::default(), cause) }],
            &[],
        );
    }

    fn add_object(&mut self, subject: &Subject, faults: &[Located], notes: &[Located]) {
        self.summary.objects += 1;
        self.summary.valid += usize::from(faults.is_empty());
        self.summary.invalid += usize::from(!faults.is_empty());
        self.summary.partly_checked +=
            usize::from(notes.iter().any(|note| note.finding.kind == FindingKind::NotChecked));
        notes.iter().for_each(|note| print_stderr(as_line(subject, note)));
        for fault in faults {
            self.pending += &match self.format {
                OutputFormat::Text => as_line(subject, fault) + "\n",
                OutputFormat::Github => {
                    let file = subject.file.to_string_lossy();
                    github::annotation("error", Some((&file, fault.line)), &describe(subject, &fault.finding))
                }
                OutputFormat::Json => {
                    format!("{}\n  {}", if self.has_printed_fault { "," } else { "" }, as_json(subject, fault))
                }
            };
            self.has_printed_fault = true;
        }
    }

    pub fn finish(self, has_old: bool) -> anyhow::Result<Summary> {
        let summary = self.summary;
        if self.format == OutputFormat::Json {
            print(format!("\n], \"summary\": {}}}\n", json!(summary)))?;
        }
        let mut line =
            format!("{}: {} valid, {} invalid", counted(summary.objects, "object"), summary.valid, summary.invalid);
        for (number, label) in [(summary.skipped, "with no schema"), (summary.partly_checked, "only partly checked")] {
            if number > 0 {
                line += &format!(", {number} {label}");
            }
        }
        if has_old {
            line += &format!("; {}", counted(summary.updates, "update"));
        }
        print_stderr(line);
        Ok(summary)
    }
}

fn as_line(subject: &Subject, Located { line, finding }: &Located) -> String {
    one_line(&format!("{}:{line}: {}", subject.file.display(), describe(subject, finding)))
}

fn describe(subject: &Subject, finding: &Finding) -> String {
    let tenant = if subject.cluster.is_empty() { String::new() } else { format!(" in cluster {:?}", subject.cluster) };
    match (subject.kind.as_str(), subject.name.as_str()) {
        ("", "") => finding.to_string(),
        ("", name) => format!("the object {name:?}{tenant}: {finding}"),
        (kind, name) => format!("{kind} {name:?}{tenant}: {finding}"),
    }
}

fn as_json(subject: &Subject, Located { line, finding }: &Located) -> serde_json::Value {
    json!({
        "file": subject.file.to_string_lossy(),
        "line": line,
        "apiVersion": subject.api_version,
        "kind": subject.kind,
        "cluster": subject.cluster,
        "namespace": subject.namespace,
        "name": subject.name,
        "field": finding.path.to_string(),
        "cause": finding.cause,
    })
}
