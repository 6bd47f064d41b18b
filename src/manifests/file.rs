//! Turns the objects of one file into entries for the store, and problems.

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use anyhow::{bail, ensure};

use super::parse::{BooleanKeys, Item, Manifest, parse};
use crate::catalog::object::{Kind, Object, ObjectData};
use crate::catalog::read::{ParsedObject, Reader};
use crate::catalog::{Entry, Key, Line, Origin, Position, Problem, SourceKind};
use crate::model::path::{self, Name, ROOT, SEGMENT_RULE};
use crate::schema::validation;

/// The workspace of a folder, or why it has none.
pub type Home = Result<Name, Arc<str>>;

#[derive(Clone)]
pub struct FileProblem {
    /// The workspace that it concerns, if that is known.
    pub workspace: Option<Name>,
    pub problem: Problem,
}

#[derive(Default)]
pub struct Contents {
    pub entries: Vec<(Name, Entry)>,
    pub problems: Vec<FileProblem>,
    /// Problems that leave every object in service.
    pub warnings: Vec<Problem>,
    invalid: HashSet<Key>,
    /// A part of the file could not be parsed, so any of its earlier objects may be in that part.
    is_incomplete: bool,
    /// The file could not be read, but a retry may succeed.
    pub is_unread: bool,
}

impl Contents {
    /// Keeps every entry from the file's last read.
    pub fn as_before() -> Self {
        Self { is_incomplete: true, ..Self::default() }
    }

    /// Whether an entry from the file's last read stays in service.
    pub fn keeps(&self, cluster_path: &Name, old: &Entry) -> bool {
        self.is_incomplete
            || self.invalid.contains(&Key {
                cluster_path: cluster_path.clone(),
                kind: old.kind,
                name: old.object.name.clone(),
            })
    }
}

pub fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|own| ["yaml", "yml", "json"].iter().any(|known| own.eq_ignore_ascii_case(known)))
}

/// `folder` is relative to the root.
pub fn workspace_of(folder: &Path) -> Home {
    folder.iter().try_fold(ROOT, |parent, name| match name.to_str().filter(|name| path::is_segment(name)) {
        Some(name) => Ok(path::join(&parent, name)),
        None => Err(format!(
            "the folder name {name:?} is not a workspace name ({SEGMENT_RULE}): rename it, or give the object a kcp.io/path annotation"
        )
        .into()),
    })
}

/// A folder is a workspace even with nothing in it.
pub fn folder(origin: Origin, home: Home) -> Contents {
    static PRESENCE: LazyLock<Arc<Object>> =
        LazyLock::new(|| Arc::new(Object { name: Name::new(), body: ObjectData::Presence }));
    let entry =
        Entry { kind: Kind::Folder, object: PRESENCE.clone(), origin, position: Position::File(Line(0)), created: 0 };
    let Ok(workspace) = home else { return Contents::default() };
    Contents { entries: vec![(workspace, entry)], ..Contents::default() }
}

pub fn read(file: &Path, origin: Origin, home: Home, text: io::Result<String>) -> Contents {
    let mut collector =
        Collector::new(file, origin, Reader { default_workspace: home, ..Reader::new(SourceKind::Manifests) });
    match text {
        Ok(text) => parse(file, &text, 0, BooleanKeys::AsWritten, &mut |line, item| collector.add_item(line, item)),
        Err(error) => {
            collector.contents.is_unread = is_transient(&error);
            collector.add_error(1, format!("cannot be read: {error}"));
        }
    }
    collector.contents
}

fn is_transient(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidData, NotADirectory, NotFound, Other, PermissionDenied};
    !matches!(error.kind(), InvalidData | NotADirectory | NotFound | Other | PermissionDenied)
}

/// Builds the [`Contents`] of one file.
pub struct Collector<'a> {
    file: &'a Path,
    origin: Origin,
    reader: Reader,
    links: HashSet<(Name, Name)>,
    pub contents: Contents,
}

impl<'a> Collector<'a> {
    pub fn new(file: &'a Path, origin: Origin, reader: Reader) -> Self {
        Self { file, origin, reader, links: HashSet::new(), contents: Contents::default() }
    }

    fn add_item(&mut self, line: usize, item: Item) {
        let manifest = match item {
            Item::Object(manifest) => manifest,
            Item::Error(message) => return self.add_error(line, message),
            Item::Other | Item::Warning(_) => return,
        };
        let kind = match kind_of(&manifest) {
            Ok(Some(kind)) => kind,
            Ok(None) => return,
            Err(error) => return self.add_error(line, error.to_string()),
        };
        let mut has_repeated_key = false;
        self.add_object(line, kind, manifest.json, &mut has_repeated_key);
        if has_repeated_key {
            manifest.document.found_repeated_key();
        }
        for (line, message) in manifest.document.take_repeated_keys() {
            self.contents.warnings.push(problem(self.file, line, message));
        }
    }

    pub fn add_object(&mut self, line: usize, kind: Kind, json: &str, has_repeated_key: &mut bool) {
        let ParsedObject { key, created, object, implied_link } =
            match read_object(&self.reader, kind, json, has_repeated_key) {
                Ok(parsed) => parsed,
                Err(cause) => return self.add_error(line, format!("{}: {cause}", kind.name())),
            };
        let origin = self.origin;
        let position = Position::File(Line(line as u32));
        if let Some((path, cluster)) = implied_link
            && self.links.insert((path.clone(), cluster.clone()))
        {
            let object =
                Arc::new(Object { name: path.clone(), body: ObjectData::Link { cluster: Some(cluster), shard: None } });
            self.contents
                .entries
                .push((path, Entry { kind: Kind::PathAnnotation, object, origin, position, created: 0 }));
        }
        match object {
            Ok(Some(object)) => {
                self.contents.entries.push((key.cluster_path, Entry { kind, object, origin, position, created }))
            }
            Ok(None) => {}
            Err(cause) => {
                self.report(Some(key.cluster_path.clone()), line, format!("{} {:?}: {cause}", kind.name(), key.name));
                self.contents.invalid.insert(key);
            }
        }
    }

    fn add_error(&mut self, line: usize, message: String) {
        self.contents.is_incomplete = true;
        self.report(self.reader.default_workspace.clone().ok(), line, message);
    }

    fn report(&mut self, workspace: Option<Name>, line: usize, message: String) {
        self.contents.problems.push(FileProblem { workspace, problem: problem(self.file, line, message) });
    }
}

/// The reader refuses a repeated key, whereas kubectl takes the last. Only an object that fails pays for the check.
pub fn read_object(
    reader: &Reader,
    kind: Kind,
    json: &str,
    has_repeated_key: &mut bool,
) -> anyhow::Result<ParsedObject> {
    let parsed = reader.read(kind, json);
    if !parsed.as_ref().is_ok_and(|parsed| parsed.object.is_ok())
        && let Ok(object) = validation::parse(json, has_repeated_key)
        && *has_repeated_key
    {
        return reader.read(kind, &object.to_string());
    }
    parsed
}

pub fn problem(file: &Path, line: usize, message: String) -> Problem {
    Problem::new(format!("{}:{line}", file.display()), message)
}

/// `None` for a kind that the catalog does not read. A misspelt one is an error, or its object would vanish silently.
pub fn kind_of(&Manifest { api_version, kind, json, .. }: &Manifest) -> anyhow::Result<Option<Kind>> {
    const API_GROUPS: [&str; 2] = ["apis.kcp.io", "apiextensions.k8s.io"];
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    // Services and Endpoints are too common in other programs' files.
    let mut known_kinds = Kind::MANIFESTS.into_iter().filter(|(group, _)| !group.is_empty());
    let is_known = known_kinds.clone().any(|(_, known)| known.name() == kind);
    ensure!(!(api_version.is_empty() && is_known), "{kind}: `apiVersion` is missing");
    let is_definition = || json.contains("\"openAPIV3Schema\"") && json.contains("\"plural\"");
    ensure!(!(api_version.is_empty() && kind.is_empty() && is_definition()), "a CRD has no `apiVersion` and no `kind`");
    ensure!(!(kind.is_empty() && API_GROUPS.contains(&group)), "an object of {api_version} has no `kind`");
    if kind == Kind::Crd.name() && api_version != "apiextensions.k8s.io/v1" {
        bail!("{kind}: only apiextensions.k8s.io/v1 is read, not {api_version}");
    }
    if let Some(known) = Kind::of(group, kind) {
        return Ok(Some(known));
    }
    let is_near = |a: &str, b: &str| strsim::osa_distance(&a.to_lowercase(), &b.to_lowercase()) <= 2;
    let written_group = api_version.split('/').next().unwrap_or_default();
    // kcp-operator has a Shard of its own.
    let is_kcp_or_no_group =
        !written_group.contains('.') || (written_group.contains(".kcp.") && group != "operator.kcp.io");
    let intended = known_kinds.find(|(known_group, known)| {
        // The CRD's group has only one other kind.
        let must_be_crd = *known == Kind::Crd && group == *known_group && kind != "ConversionReview";
        let has_wrong_group = is_kcp_or_no_group && kind == known.name();
        must_be_crd || has_wrong_group || (is_near(written_group, known_group) && is_near(kind, known.name()))
    });
    let Some((known_group, known)) = intended else { return Ok(None) };
    bail!("there is no {kind} in {api_version}; the nearest is {} in the group {known_group}", known.name())
}
