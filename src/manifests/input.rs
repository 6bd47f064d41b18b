//! What a command is given to read: files, folders and pipes.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use tempfile::SpooledTempFile;
use walkdir::WalkDir;

use super::file::is_manifest;
use crate::util::text;

/// How much of a pipe is kept in memory. It is read twice, so the rest goes to a temporary file.
const SPOOLED_IN_MEMORY: usize = 1 << 20;

#[derive(Clone)]
pub enum Content {
    Folder,
    File,
    Spooled(Arc<Mutex<SpooledTempFile>>),
    Bytes(Arc<[u8]>),
    Unreadable(String),
}

#[derive(Clone)]
pub struct Input {
    /// As messages give it.
    pub name: Arc<Path>,
    /// How many parts of the name are below the path that was given.
    pub depth: usize,
    pub content: Content,
    /// The `templates` folder of a Helm chart, if it is in one.
    pub templates: Option<Arc<Path>>,
}

impl Input {
    /// The folder that it is, or is in, from the path that was given.
    pub fn folder(&self) -> PathBuf {
        let parts = self.name.iter().skip(self.name.iter().count().saturating_sub(self.depth));
        let is_folder = matches!(self.content, Content::Folder);
        parts.take(if is_folder { self.depth } else { self.depth.saturating_sub(1) }).collect()
    }

    /// The folder that was given. Empty for a file that was given itself.
    pub fn top(&self) -> &Path {
        let is_in_folder = self.depth > 0 || matches!(self.content, Content::Folder);
        self.name.ancestors().nth(self.depth).filter(|_| is_in_folder).unwrap_or(Path::new(""))
    }

    pub fn has_name(&self, names: &[&str]) -> bool {
        self.name.file_name().is_some_and(|own| names.iter().any(|name| own == *name))
    }

    pub fn is_kustomization(&self) -> bool {
        self.has_name(&["kustomization.yaml", "kustomization.yml"])
    }

    /// Its text, from the start.
    pub fn open(&self) -> io::Result<impl Read + Send + use<>> {
        let bytes: Box<dyn Read + Send> = match &self.content {
            Content::Folder => Box::new(io::empty()),
            Content::File => Box::new(File::open(&self.name)?),
            Content::Spooled(spool) => {
                spool.lock().rewind()?;
                Box::new(SpoolReader(spool.clone()))
            }
            Content::Bytes(bytes) => Box::new(io::Cursor::new(bytes.clone())),
            Content::Unreadable(cause) => return Err(io::Error::other(cause.clone())),
        };
        Ok(text::decoded(bytes))
    }

    pub fn text(&self) -> io::Result<String> {
        if let Content::File = self.content {
            return text::read(&self.name);
        }
        let mut text = String::new();
        let length = self.open()?.take(text::MAX_FILE_BYTES + 1).read_to_string(&mut text)?;
        if length as u64 > text::MAX_FILE_BYTES { Err(text::too_large()) } else { Ok(text) }
    }
}

struct SpoolReader(Arc<Mutex<SpooledTempFile>>);

impl Read for SpoolReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.lock().read(buffer)
    }
}

/// A path from the command line. A folder is walked anew each time, so that its files are never all in memory.
pub struct Given(Input);

impl Given {
    pub fn open_all(paths: &[PathBuf]) -> anyhow::Result<Vec<Self>> {
        let open = |path: &PathBuf| Self::open(path).with_context(|| format!("cannot read {}", path.display()));
        paths.iter().map(open).collect()
    }

    fn open(path: &Path) -> io::Result<Self> {
        let content = match (path != Path::new("-")).then(|| path.metadata()).transpose()? {
            None => spool(io::stdin().lock())?,
            Some(metadata) if metadata.is_dir() => Content::Folder,
            Some(metadata) if metadata.is_file() => Content::File,
            Some(_) => spool(File::open(path)?)?,
        };
        Ok(Self(Input { name: path.into(), depth: 0, content, templates: None }))
    }

    /// In the order of their names.
    pub fn inputs(&self) -> Box<dyn Iterator<Item = Input> + Send + '_> {
        let Content::Folder = self.0.content else { return Box::new(std::iter::once(self.0.clone())) };
        let root = &*self.0.name;
        let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        Box::new(walk.filter_entry(|entry| is_visible(entry.path(), root)).filter_map(move |entry| {
            let (name, depth, content) = match &entry {
                Ok(entry) if entry.file_type().is_dir() => (entry.path(), entry.depth(), Content::Folder),
                Ok(entry) if entry.file_type().is_file() && is_manifest(entry.path()) => {
                    (entry.path(), entry.depth(), Content::File)
                }
                Ok(_) => return None,
                Err(error) => {
                    (unreadable(error, root)?.0, error.depth(), Content::Unreadable(error.io_error()?.to_string()))
                }
            };
            Some(Input { name: name.into(), depth, content, templates: templates_above(name, Path::is_file) })
        }))
    }
}

fn spool(mut pipe: impl Read) -> io::Result<Content> {
    let mut spool = SpooledTempFile::new(SPOOLED_IN_MEMORY);
    io::copy(&mut pipe, &mut spool)?;
    Ok(Content::Spooled(Arc::new(Mutex::new(spool))))
}

pub(super) fn templates_above(file: &Path, exists: impl Fn(&Path) -> bool) -> Option<Arc<Path>> {
    let is_of_a_chart = |folder: &&Path| folder.ends_with("templates") && exists(&folder.with_file_name("Chart.yaml"));
    file.ancestors().find(is_of_a_chart).map(Arc::from)
}

pub fn note_on_templates(folder: &Path) -> String {
    format!(
        "{}: note: a chart's templates are passed over; pipe `helm template` in to have them read",
        folder.display()
    )
}

pub fn is_visible(path: &Path, root: &Path) -> bool {
    let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    !is_hidden || path == root
}

pub fn is_manifest_link(path: &Path) -> bool {
    path.is_symlink() && is_manifest(path)
}

/// The path that is there but cannot be looked at, and why. `None` for one that is gone, hidden or a loop of links.
pub fn unreadable<'a>(error: &'a walkdir::Error, root: &Path) -> Option<(&'a Path, &'a io::Error)> {
    let path = error.path()?;
    let cause = error.io_error()?;
    let is_gone =
        matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) && !is_manifest_link(path);
    if is_gone || !is_visible(path, root) {
        return None;
    }
    Some((path, cause))
}
