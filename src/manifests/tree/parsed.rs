//! One input, parsed before it is known which workspace its objects are in.

use serde_json::Value;

use crate::catalog::Problem;
use crate::catalog::object::Kind;
use crate::manifests::file::{self, problem};
use crate::manifests::input::Input;
use crate::manifests::outline::{self, Outline};
use crate::manifests::parse::{self, Found, Manifest, Written};
use crate::model::definition::Form;
use crate::openapi::json::text;
use crate::schema::validation::{self, Findings};

const CORE_OF_A_SPEC: [&str; 4] = ["group", "names", "scope", "versions"];

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Objects are read as `serve` reads them.
    Publish,
    /// The same, and definitions are judged as a server would judge them.
    Check,
    /// Only what decides the APIs is read, and as kubectl reads it.
    Validate,
}

pub struct Object {
    pub line: usize,
    pub kind: Kind,
    api_version: String,
    pub json: String,
    /// Of a definition.
    pub name: String,
    /// A CRD with so little in it may be a kustomize patch.
    pub is_fragment: bool,
    /// What a server would refuse, if that was asked.
    pub faults: Vec<Problem>,
    /// The keys that kubectl would misread.
    pub misread: Vec<Problem>,
}

impl Object {
    pub fn manifest(&self) -> Manifest<'_> {
        Manifest {
            api_version: &self.api_version,
            kind: self.kind.name(),
            json: &self.json,
            written: Written::default(),
        }
    }
}

pub struct Parsed {
    pub input: Input,
    pub objects: Vec<Object>,
    pub unreadable: Vec<Problem>,
    pub notes: Vec<Problem>,
    /// It is in a chart, and is not what a server will get.
    pub is_template: bool,
    purpose: Purpose,
}

impl Parsed {
    pub fn of(input: Input, purpose: Purpose) -> Self {
        let text = input.text();
        let is_template = input.templates.is_some() && text.as_ref().is_ok_and(|text| text.contains("{{"));
        let mut parsed =
            Self { input, objects: Vec::new(), unreadable: Vec::new(), notes: Vec::new(), is_template, purpose };
        let name = parsed.input.name.clone();
        match &text {
            Err(error) => parsed.add(1, Err(format!("cannot be read: {error}"))),
            Ok(_) if is_template && purpose != Purpose::Publish => {}
            Ok(text) if file::is_json(&name) || parse::is_json(text) => {
                parse::json(text, &mut |line, found| parsed.add(line, found))
            }
            Ok(text) if purpose == Purpose::Validate => {
                let mut warnings = Vec::new();
                let warn = &mut |line, message| warnings.push(problem(&name, line, message));
                outline::for_each_as_kubectl_reads(text, warn, |written, first_line| {
                    parse::yaml_document(written, first_line, &mut |line, found| parsed.add(line, found))
                });
                parsed.notes.append(&mut warnings);
            }
            Ok(text) => parse::yaml(text, &mut |line, found| parsed.add(line, found)),
        }
        parsed
    }

    fn add(&mut self, line: usize, found: Found) {
        match found.and_then(|manifest| Ok(file::kind_of(&manifest)?.map(|kind| (kind, manifest)))) {
            Ok(Some((kind, _))) if self.purpose == Purpose::Validate && !kind.affects_apis() => {}
            Ok(Some((kind, manifest))) => self.add_object(line, kind, manifest),
            Ok(None) => {}
            Err(message) => self.unreadable.push(problem(&self.input.name, line, message)),
        }
    }

    fn add_object(&mut self, line: usize, kind: Kind, manifest: Manifest) {
        let mut object = Object {
            line,
            kind,
            api_version: manifest.api_version.to_owned(),
            json: manifest.json.to_owned(),
            name: String::new(),
            is_fragment: false,
            faults: Vec::new(),
            misread: Vec::new(),
        };
        let mut findings = Findings::default();
        let mut written = manifest.written;
        let form = Form::of(manifest.api_version, manifest.kind);
        if let Some(form) = form {
            let mut definition = match self.purpose {
                Purpose::Check => validation::parse(manifest.json, &mut written.has_repeated_key).unwrap_or_default(),
                _ => shallow(manifest.json),
            };
            object.name = text(&definition["metadata"]["name"]).to_owned();
            let given = CORE_OF_A_SPEC.iter().filter(|field| definition["spec"].get(field).is_some());
            object.is_fragment = form == Form::Crd && given.count() <= 2;
            if self.purpose == Purpose::Check && definition.is_object() {
                validation::definition::check(&mut definition, form, &mut findings);
            }
        }
        let may_be_misread =
            self.purpose == Purpose::Check && form.is_some() && outline::may_have_boolean_key(written.text);
        if may_be_misread || written.has_repeated_key || !findings.faults.is_empty() || !findings.notes.is_empty() {
            self.locate(&mut object, findings, &Outline::of(written), may_be_misread);
        }
        self.objects.push(object);
    }

    fn locate(&mut self, object: &mut Object, findings: Findings, outline: &Outline, may_be_misread: bool) {
        let at = |(line, message)| problem(&self.input.name, line, message);
        let subject = format!("{} {:?}", object.kind.name(), object.name);
        for fault in findings.faults {
            object.faults.push(at((outline.line_of(object.line, &fault.path), format!("{subject}: {fault}"))));
        }
        for note in findings.notes {
            self.notes.push(at((outline.line_of(object.line, &note.path), format!("note: {subject}: {note}"))));
        }
        self.notes.extend(outline.repeated_keys().map(at));
        object.misread.extend(outline.boolean_keys().filter(|_| may_be_misread).map(at));
    }
}

/// Only the name, and the keys of the spec.
fn shallow(json: &str) -> Value {
    #[derive(serde::Deserialize)]
    struct Definition {
        #[serde(default)]
        metadata: Value,
        spec: Option<std::collections::HashMap<String, serde::de::IgnoredAny>>,
    }
    let Ok(Definition { metadata, spec }) = serde_json::from_str(json) else {
        return serde_json::from_str(json).unwrap_or_default();
    };
    let spec = Value::from_iter(spec.unwrap_or_default().into_keys().map(|field| (field, true)));
    serde_json::json!({"metadata": metadata, "spec": spec})
}
