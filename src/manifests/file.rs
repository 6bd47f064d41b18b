//! Turns one file into entries for the store, and problems.

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use super::outline::Outline;
use super::parse::{self, Found, Manifest};
use crate::catalog::object::{Kind, Object, ObjectData};
use crate::catalog::read::{ParsedObject, Reader};
use crate::catalog::{Entry, Key, Line, Origin, Position, Problem, SourceKind};
use crate::model::path::{self, Name, ROOT, SEGMENT_RULE};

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
    /// These cost no object.
    pub warnings: Vec<Problem>,
    broken: HashSet<Key>,
    /// Some part could not be told apart, so any of the file's old objects may be in it.
    damaged: bool,
    /// The same file may well be read at the next try.
    pub is_unread: bool,
}

impl Contents {
    /// Keeps all that the file last held.
    pub fn as_before() -> Self {
        Self { damaged: true, ..Self::default() }
    }

    /// Whether an entry from the file's last reading stays in service.
    pub fn keeps(&self, cluster_path: &Name, old: &Entry) -> bool {
        self.damaged
            || self.broken.contains(&Key {
                cluster_path: cluster_path.clone(),
                kind: old.kind,
                name: old.object.name.clone(),
            })
    }
}

pub fn is_manifest(path: &Path) -> bool {
    ["yaml", "yml", "json"].iter().any(|known| has_extension(path, known))
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

/// `folder` is relative to the root.
pub fn workspace_of(folder: &Path) -> Home {
    folder.iter().try_fold(ROOT, |parent, name| match name.to_str().filter(|name| path::is_segment(name)) {
        Some(name) => Ok(path::join(&parent, name)),
        None => Err(format!(
            "the folder name {name:?} is no workspace name ({SEGMENT_RULE}): rename it, or give the object a kcp.io/path annotation"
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
        Ok(text) if is_json(file) => parse::json(&text, &mut |line, found| collector.add(line, found)),
        Ok(text) => parse::yaml(&text, &mut |line, found| collector.add(line, found)),
        Err(error) => {
            collector.contents.is_unread = may_pass(&error);
            collector.add(1, Err(format!("cannot be read: {error}")));
        }
    }
    collector.contents
}

pub fn is_json(file: &Path) -> bool {
    has_extension(file, "json")
}

/// Anything but what only a change to the file would mend.
fn may_pass(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidData, NotADirectory, NotFound, Other, PermissionDenied};
    !matches!(error.kind(), InvalidData | NotADirectory | NotFound | Other | PermissionDenied)
}

pub struct Collector<'a> {
    file: &'a Path,
    origin: Origin,
    reader: Reader,
    links: HashSet<(Name, Name)>,
    /// Where the last document starts whose repeated keys have been told of.
    warned_of: Option<usize>,
    pub contents: Contents,
}

impl<'a> Collector<'a> {
    pub fn new(file: &'a Path, origin: Origin, reader: Reader) -> Self {
        Self { file, origin, reader, links: HashSet::new(), warned_of: None, contents: Contents::default() }
    }

    pub fn add(&mut self, line: usize, found: Found) {
        if let Err(message) = found.and_then(|manifest| self.add_object(line, &manifest)) {
            self.contents.damaged = true;
            self.report(self.reader.default_workspace.clone().ok(), line, message);
        }
    }

    fn read(&mut self, kind: Kind, manifest: &Manifest) -> anyhow::Result<ParsedObject> {
        let reading = self.reader.read(kind, manifest.json);
        let cause = reading.as_ref().map_or_else(Some, |reading| reading.object.as_ref().err());
        let is_repeated_key = cause.is_some_and(|cause| parse::is_repeated_key(&cause.to_string()));
        let written = manifest.written;
        if (is_repeated_key || written.has_repeated_key)
            && self.warned_of.replace(written.lines_before) != Some(written.lines_before)
        {
            let warnings = Outline::of(written)
                .repeated_keys()
                .map(|(line, message)| problem(self.file, line, message))
                .collect::<Vec<_>>();
            self.contents.warnings.extend(warnings);
        }
        if is_repeated_key {
            self.reader.read(kind, &parse::without_repeated_keys(manifest.json).map_err(anyhow::Error::msg)?)
        } else {
            reading
        }
    }

    fn add_object(&mut self, line: usize, manifest: &Manifest) -> Result<(), String> {
        let Some(kind) = kind_of(manifest)? else { return Ok(()) };
        let reading = self.read(kind, manifest).map_err(|cause| format!("{}: {cause}", kind.name()))?;
        let origin = self.origin;
        let position = Position::File(Line(line as u32));
        let created = reading.created;
        if let Some((path, cluster)) = reading.implied_link
            && self.links.insert((path.clone(), cluster.clone()))
        {
            let object =
                Arc::new(Object { name: path.clone(), body: ObjectData::Link { cluster: Some(cluster), shard: None } });
            self.contents
                .entries
                .push((path, Entry { kind: Kind::PathAnnotation, object, origin, position, created: 0 }));
        }
        let key = reading.key;
        match reading.object {
            Ok(Some(object)) => {
                self.contents.entries.push((key.cluster_path, Entry { kind, object, origin, position, created }))
            }
            Ok(None) => {}
            Err(cause) => {
                self.report(Some(key.cluster_path.clone()), line, format!("{} {:?}: {cause}", kind.name(), key.name));
                self.contents.broken.insert(key);
            }
        }
        Ok(())
    }

    fn report(&mut self, workspace: Option<Name>, line: usize, message: String) {
        self.contents.problems.push(FileProblem { workspace, problem: problem(self.file, line, message) });
    }
}

pub fn problem(file: &Path, line: usize, message: String) -> Problem {
    Problem { location: format!("{}:{line}", file.display()), message }
}

/// `None` for what the catalog does not read.
pub fn kind_of(&Manifest { api_version, kind, .. }: &Manifest) -> Result<Option<Kind>, String> {
    const API_GROUPS: [&str; 2] = ["apis.kcp.io", "apiextensions.k8s.io"];
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    match Kind::of(group, kind) {
        Some(Kind::Crd) if api_version != "apiextensions.k8s.io/v1" => {
            Err(format!("{kind}: only apiextensions.k8s.io/v1 is read, not {api_version}"))
        }
        None if kind.is_empty() && API_GROUPS.contains(&group) => {
            Err(format!("an object of {api_version} has no `kind`"))
        }
        None if api_version.is_empty() && API_GROUPS.iter().any(|group| Kind::of(group, kind).is_some()) => {
            Err(format!("{kind}: `apiVersion` is missing"))
        }
        known => Ok(known),
    }
}
