//! Parses a piece of a file, and judges the objects in it.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::report::{Located, Outcome, Subject};
use crate::manifests::outline::{self, Outline};
use crate::manifests::parse::{self, Found, Manifest};
use crate::manifests::stream::Part;
use crate::manifests::tree;
use crate::model::api::Api;
use crate::openapi::json::{elements, text};
use crate::schema::structural::FieldCursor;
use crate::schema::validation::{self, Finding, Validator, Verdict};

const MAX_REQUEST_BYTES: usize = 3 << 20;

fn is_template(part: &Part) -> bool {
    part.input.templates.is_some() && part.piece.as_ref().is_ok_and(|piece| piece.text.contains("{{"))
}

fn is_json(part: &Part, text: &str) -> bool {
    part.input.name.extension().is_some_and(|extension| extension == "json") || parse::is_json(text)
}

pub fn definitions(part: Part) -> Vec<Arc<Api>> {
    let may_define = |text: &str| text.contains("CustomResourceDefinition") || text.contains("APIResourceSchema");
    let mut apis = Vec::new();
    let Some(piece) = part.piece.as_ref().ok().filter(|piece| may_define(&piece.text) && !is_template(&part)) else {
        return apis;
    };
    let add = &mut |_, found: Found| apis.extend(found.ok().and_then(|manifest| tree::api_of(&manifest)));
    if is_json(&part, &piece.text) {
        parse::json(&piece.text, add);
    } else {
        outline::for_each_as_kubectl_reads(&piece.text, &mut |_, _| {}, |written, first_line| {
            if may_define(written.text) {
                parse::yaml_document(written, first_line, add);
            }
        });
    }
    apis
}

pub fn judge(part: Part, judge: &Validator) -> Vec<Outcome> {
    if let Some(folder) = part.input.templates.clone().filter(|_| is_template(&part)) {
        return vec![Outcome::Templates(folder)];
    }
    let file = &part.input.name;
    let piece = match &part.piece {
        Ok(piece) => piece,
        Err(error) => return vec![Outcome::Unreadable(format!("{}: cannot be read: {error}", file.display()))],
    };
    let mut judging = Judging { file, lines_before: piece.lines_before, judge, outline: None, outcomes: Vec::new() };
    if is_json(&part, &piece.text) {
        parse::json(&piece.text, &mut |line, found| {
            judging.outline = None;
            judging.add(line, found);
        });
        return judging.outcomes;
    }
    let mut warnings = Vec::new();
    outline::for_each_as_kubectl_reads(
        &piece.text,
        &mut |line, warning| warnings.push((line, warning)),
        |written, first_line| {
            judging.outline = None;
            parse::yaml_document(written, first_line, &mut |line, found| judging.add(line, found));
        },
    );
    warnings.into_iter().for_each(|(line, warning)| judging.note(line, warning));
    judging.outcomes
}

struct Judging<'a> {
    file: &'a Arc<Path>,
    lines_before: usize,
    judge: &'a Validator,
    /// Of the current document, once something in it has had to be found.
    outline: Option<Outline>,
    outcomes: Vec<Outcome>,
}

impl Judging<'_> {
    fn note(&mut self, line: usize, note: String) {
        self.outcomes.push(Outcome::Note(format!("{}:{}: {note}", self.file.display(), self.lines_before + line)));
    }

    fn subject(&self, line: usize, object: &Value) -> Subject {
        let metadata = &object["metadata"];
        Subject {
            file: self.file.clone(),
            line: self.lines_before + line,
            api_version: text(&object["apiVersion"]).to_owned(),
            kind: text(&object["kind"]).to_owned(),
            namespace: text(&metadata["namespace"]).to_owned(),
            name: metadata["name"].as_str().unwrap_or(text(&metadata["generateName"])).to_owned(),
        }
    }

    fn add(&mut self, line: usize, found: Found) {
        let Err(cause) = found.and_then(|manifest| self.add_object(line, manifest)) else { return };
        let subject = self.subject(line, &Value::Null);
        let fault = Located { line: subject.line, finding: Finding { path: FieldCursor::Root.path(), cause } };
        self.outcomes.push(Outcome::Judged { subject, faults: vec![fault], notes: Vec::new() });
    }

    fn add_object(
        &mut self,
        line: usize,
        Manifest { api_version, kind, json, mut written }: Manifest,
    ) -> Result<(), String> {
        let mut object = validation::parse(json, &mut written.has_repeated_key)
            .map_err(|error| format!("cannot be read: {error}"))?;
        if elements(&object).iter().any(|item| item.get("kind").is_some()) {
            return Err(
                "is a bare list, which kubectl refuses: make each object a document, or the items of a List".into()
            );
        }
        // The items of a typed list need not repeat these.
        for (field, inherited) in [("apiVersion", api_version), ("kind", kind)] {
            if object[field].is_null() && !inherited.is_empty() && (field == "kind" || !kind.is_empty()) {
                object[field] = inherited.into();
            }
        }
        if ["apiVersion", "kind", "metadata", "spec"].iter().all(|field| object.get(field).is_none()) {
            self.note(line, "note: a document with no apiVersion, kind or metadata is passed over".into());
            return Ok(());
        }
        if written.has_repeated_key && self.outline.is_none() {
            let warnings = Vec::from_iter(self.outline.insert(Outline::of(written)).repeated_keys());
            warnings.into_iter().for_each(|(line, warning)| self.note(line, warning));
        }
        let subject = self.subject(line, &object);
        let is_too_large = json.len() > MAX_REQUEST_BYTES && object.to_string().len() > MAX_REQUEST_BYTES;
        let mut findings = match self.judge.judge(&mut object) {
            Verdict::Judged(findings) => findings,
            Verdict::NoSchema(other_versions) => {
                self.outcomes.push(Outcome::NoSchema { subject, other_versions });
                return Ok(());
            }
        };
        findings.require(!is_too_large, &FieldCursor::Root, "is larger than the 3 MiB that the server takes");
        let [faults, notes] = [findings.faults, findings.notes].map(|findings| {
            let locate = |finding: Finding| {
                let line = self.outline.get_or_insert_with(|| Outline::of(written)).line_of(line, &finding.path);
                Located { line: self.lines_before + line, finding }
            };
            let mut located = Vec::from_iter(findings.into_iter().map(locate));
            located.sort_by_key(|it| it.line);
            located
        });
        self.outcomes.push(Outcome::Judged { subject, faults, notes });
        Ok(())
    }
}
