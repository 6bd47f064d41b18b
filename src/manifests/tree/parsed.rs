//! Parses one file, before the workspace of its objects is known.

use std::collections::HashMap;

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::catalog::Problem;
use crate::catalog::object::Kind;
use crate::manifests::file::{self, problem};
use crate::manifests::input::Input;
use crate::manifests::parse::{BooleanKeys, Item, Manifest, parse};
use crate::model::definition::Form;
use crate::model::embedded::Release;
use crate::openapi::json::text;
use crate::schema::validation::{self, Findings};

const REQUIRED_SPEC_FIELDS: [&str; 4] = ["group", "names", "scope", "versions"];

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Objects are read as `serve` reads them.
    Publish,
    /// The same, and definitions are validated as a server of this release would validate them.
    Check(Release),
    /// Only the objects that decide the APIs are read, and boolean keys as kubectl reads them.
    Validate,
    /// The same, and the definitions are kept as they are written.
    Compare,
}

impl Purpose {
    fn reads_only_apis(self) -> bool {
        matches!(self, Self::Validate | Self::Compare)
    }
}

pub struct Object {
    pub line: usize,
    pub kind: Kind,
    pub json: String,
    /// Set only for a definition or an export.
    pub name: String,
    /// The same, from the annotation.
    pub cluster: Option<String>,
    /// A CRD that lacks most of its spec, as a kustomize patch does.
    pub is_partial: bool,
    /// What a server would refuse. Only `check` asks for these.
    pub faults: Vec<Problem>,
    pub boolean_keys: Vec<Problem>,
}

pub struct ParsedFile {
    pub input: Input,
    pub objects: Vec<Object>,
    pub errors: Vec<Problem>,
    pub notes: Vec<Problem>,
    /// A Helm template, which is not what a server would get.
    pub is_template: bool,
    purpose: Purpose,
}

impl ParsedFile {
    pub fn of(input: Input, purpose: Purpose) -> Self {
        let text = input.text();
        let is_template = input.templates.is_some() && text.as_ref().is_ok_and(|text| text.contains("{{"));
        let name = input.name.clone();
        let mut file = Self { input, objects: Vec::new(), errors: Vec::new(), notes: Vec::new(), is_template, purpose };
        let keys = if purpose.reads_only_apis() { BooleanKeys::AsKubectl } else { BooleanKeys::AsWritten };
        match &text {
            Err(error) => file.add(1, Item::Error(format!("cannot be read: {error}"))),
            Ok(_) if is_template && purpose != Purpose::Publish => {}
            Ok(text) => parse(&name, text, 0, keys, &mut |line, item| file.add(line, item)),
        }
        file
    }

    fn add(&mut self, line: usize, item: Item) {
        match item {
            Item::Object(manifest) => match file::kind_of(&manifest) {
                Ok(Some(kind)) if !self.purpose.reads_only_apis() || kind.affects_apis() => {
                    self.add_object(line, kind, manifest)
                }
                Ok(_) => {}
                Err(error) => self.add(line, Item::Error(error.to_string())),
            },
            Item::Other => {}
            Item::Warning(message) => self.notes.push(problem(&self.input.name, line, message)),
            Item::Error(message) => self.errors.push(problem(&self.input.name, line, message)),
        }
    }

    fn add_object(&mut self, line: usize, kind: Kind, manifest: Manifest) {
        let (mut metadata, mut is_partial, mut boolean_keys) = (Value::Null, false, Vec::new());
        let mut findings = Findings::default();
        let document = manifest.document;
        let at = |(line, message)| problem(&self.input.name, line, message);
        if let Some(form) = Form::of(manifest.api_version, manifest.kind) {
            let is_check = matches!(self.purpose, Purpose::Check(_));
            let mut definition = if is_check { manifest.value().unwrap_or_default() } else { summary(manifest.json) };
            metadata = definition.get("metadata").cloned().unwrap_or_default();
            let given = REQUIRED_SPEC_FIELDS.iter().filter(|field| definition["spec"].get(field).is_some());
            is_partial = form == Form::Crd && given.count() <= 2;
            if let (Purpose::Check(release), true) = (self.purpose, definition.is_object()) {
                validation::definition::size::check(&definition, &mut findings);
                validation::definition::check(&mut definition, form, release, &mut findings);
                boolean_keys.extend(document.take_boolean_keys().into_iter().map(at));
            }
        }
        if kind == Kind::Export {
            metadata = summary(manifest.json).get("metadata").cloned().unwrap_or_default();
        }
        let name = text(&metadata["name"]).to_owned();
        let mut faults = Vec::new();
        for fault in findings.errors {
            faults.push(at((document.line_of(line, &fault.path), format!("{} {name:?}: {fault}", kind.name()))));
        }
        for note in findings.notes {
            self.notes
                .push(at((document.line_of(line, &note.path), format!("note: {} {name:?}: {note}", kind.name()))));
        }
        self.notes.extend(document.take_repeated_keys().into_iter().map(at));
        self.objects.push(Object {
            line,
            kind,
            json: manifest.json.to_owned(),
            name,
            cluster: metadata["annotations"]["kcp.io/cluster"].as_str().map(str::to_owned),
            is_partial,
            faults,
            boolean_keys,
        });
    }
}

/// A definition's metadata and the keys of its spec, which is much less work than parsing its schemas.
fn summary(json: &str) -> Value {
    #[derive(serde::Deserialize)]
    struct Definition {
        #[serde(default)]
        metadata: Value,
        spec: Option<HashMap<String, IgnoredAny>>,
    }
    let Ok(Definition { metadata, spec }) = serde_json::from_str(json) else {
        return serde_json::from_str(json).unwrap_or_default();
    };
    let spec = Value::from_iter(spec.unwrap_or_default().into_keys().map(|field| (field, true)));
    serde_json::json!({"metadata": metadata, "spec": spec})
}
