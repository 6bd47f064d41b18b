//! Validates the objects in one part of an input.

use std::sync::Arc;

use serde_json::Value;

use super::old::{Found, OldObjects, cluster_of, is_encrypted};
use super::report::{Located, Outcome, Subject};
use crate::manifests::parse::{Item, Manifest};
use crate::manifests::stream::Part;
use crate::manifests::tree;
use crate::model::api::Api;
use crate::openapi::json::text;
use crate::schema::MAX_REQUEST_BYTES;
use crate::schema::structural::{FieldCursor, FieldPath};
use crate::schema::validation::{Finding, Validator, Verdict};

pub fn definitions(part: Part) -> Vec<Arc<Api>> {
    let mut apis = Vec::new();
    let may_define = part.contains("CustomResourceDefinition") || part.contains("APIResourceSchema");
    if may_define && part.template_folder().is_none() {
        part.parse(&mut |_, item| {
            if let Item::Object(manifest) = item {
                apis.extend(tree::api_of(&manifest));
            }
        });
    }
    apis
}

pub fn validate(part: Part, validator: &Validator, old: &OldObjects) -> Vec<Outcome> {
    if let Some(folder) = part.template_folder() {
        return vec![Outcome::Templates(folder)];
    }
    if let Err(error) = &part.piece {
        return vec![Outcome::Unreadable(format!("{}: cannot be read: {error}", part.input.name.display()))];
    }
    let mut outcomes = Vec::new();
    part.parse(&mut |line, item| match item {
        Item::Object(manifest) => {
            let outcome = validate_object(&part, line, manifest, validator, old);
            let warnings = manifest.document.take_repeated_keys().into_iter();
            outcomes.extend(warnings.map(|(line, warning)| note(&part, line, &warning)).chain([outcome]));
        }
        Item::Other => {
            outcomes.push(note(&part, line, "note: a document with no apiVersion, kind or metadata is skipped"))
        }
        Item::Warning(warning) => outcomes.push(note(&part, line, &warning)),
        Item::Error(cause) => outcomes.push(unparsed(&part, line, cause)),
    });
    outcomes
}

fn validate_object(part: &Part, line: usize, manifest: Manifest, validator: &Validator, old: &OldObjects) -> Outcome {
    let mut object = match manifest.value() {
        Ok(object) => object,
        Err(error) => return unparsed(part, line, format!("cannot be read: {error}")),
    };
    if is_encrypted(&object) {
        return Outcome::Encrypted(part.input.name.clone());
    }
    let subject = subject(part, line, &object);
    let (old, is_ambiguous) = match old.find(&object, &part.input, validator) {
        Found::One(old) => (Some(old), false),
        other => (None, matches!(other, Found::Several)),
    };
    let is_update = old.is_some();
    let is_too_large = manifest.json.len() > MAX_REQUEST_BYTES && object.to_string().len() > MAX_REQUEST_BYTES;
    let mut findings = match validator.validate(&mut object, old) {
        Verdict::Validated(findings) => findings,
        Verdict::NoSchema(other_versions) => return Outcome::NoSchema { subject, other_versions },
    };
    findings.require(!is_too_large, &FieldCursor::Root, "is larger than the 3 MiB that the server takes");
    if is_ambiguous {
        findings.not_checked(&FieldCursor::Root, "the update, as --old has several differing objects of this name");
    }
    let [faults, notes] = [findings.errors, findings.notes].map(|findings| {
        let locate = |finding: Finding| Located { line: manifest.document.line_of(line, &finding.path), finding };
        let mut located = Vec::from_iter(findings.into_iter().map(locate));
        located.sort_by_key(|it| it.line);
        located
    });
    Outcome::Validated { subject, faults, notes, is_update }
}

fn note(part: &Part, line: usize, note: &str) -> Outcome {
    Outcome::Note(format!("{}:{line}: {note}", part.input.name.display()))
}

fn unparsed(part: &Part, line: usize, cause: String) -> Outcome {
    let fault = Located { line, finding: Finding::new(FieldPath::default(), cause) };
    Outcome::Validated {
        subject: subject(part, line, &Value::Null),
        faults: vec![fault],
        notes: Vec::new(),
        is_update: false,
    }
}

fn subject(part: &Part, line: usize, object: &Value) -> Subject {
    let metadata = &object["metadata"];
    Subject {
        file: part.input.name.clone(),
        line,
        api_version: text(&object["apiVersion"]).to_owned(),
        kind: text(&object["kind"]).to_owned(),
        cluster: cluster_of(object).to_owned(),
        namespace: text(&metadata["namespace"]).to_owned(),
        name: metadata["name"].as_str().unwrap_or(text(&metadata["generateName"])).to_owned(),
    }
}
