//! Finds and opens the files, folders and pipes that a command is given.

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

/// A pipe is read twice, so it is spooled: this much in memory, and the rest in a temporary file.
const MAX_SPOOL_MEMORY: usize = 1 << 20;

pub const KUSTOMIZATIONS: [&str; 2] = ["kustomization.yaml", "kustomization.yml"];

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
    /// The name that messages show.
    pub name: Arc<Path>,
    /// How many components of `name` are below the path that was given.
    pub depth: usize,
    pub content: Content,
    /// The `templates` folder of a Helm chart, if it is in one.
    pub templates: Option<Arc<Path>>,
}

impl Input {
    /// A path that was given.
    pub fn new(name: &Path, content: Content) -> Self {
        Self { name: name.into(), depth: 0, content, templates: None }
    }

    /// Its path in the working tree, which is its name without `git:REF:`.
    pub fn path(&self) -> &Path {
        let in_git = self.name.to_str().filter(|name| name.starts_with("git:")).and_then(|name| name.split_once(":./"));
        in_git.map_or(&self.name, |(_, path)| Path::new(path))
    }

    pub fn is_in_git(&self) -> bool {
        self.path() != &*self.name
    }

    /// Its path below the one that was given. For a file that was given itself, its name.
    pub fn relative_path(&self) -> PathBuf {
        self.folder().join(self.name.file_name().unwrap_or_default())
    }

    /// The folder itself, or the folder of a file, relative to the path that was given.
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
        self.has_name(&KUSTOMIZATIONS)
    }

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

/// Opens the paths from a command line. `-` is standard input.
pub fn open_all(paths: &[PathBuf], max_pipe_bytes: u64) -> anyhow::Result<Vec<Input>> {
    let open = |path: &Path| -> io::Result<Input> {
        let content = match (path != Path::new("-")).then(|| path.metadata()).transpose()? {
            None => spool(io::stdin().lock(), max_pipe_bytes)?,
            Some(metadata) if metadata.is_dir() => Content::Folder,
            Some(metadata) if metadata.is_file() => Content::File,
            Some(_) => spool(File::open(path)?, max_pipe_bytes)?,
        };
        Ok(Input::new(path, content))
    };
    paths.iter().map(|path| open(path).with_context(|| format!("cannot read {}", path.display()))).collect()
}

fn spool(pipe: impl Read, max_bytes: u64) -> io::Result<Content> {
    let mut spool = SpooledTempFile::new(MAX_SPOOL_MEMORY);
    if io::copy(&mut pipe.take(max_bytes + 1), &mut spool)? > max_bytes {
        return Err(io::Error::other(format!("the pipe has more than the limit of {} MiB", max_bytes >> 20)));
    }
    Ok(Content::Spooled(Arc::new(Mutex::new(spool))))
}

/// The input itself and, for a folder, each folder and manifest below it, sorted by name.
pub fn walk(input: &Input) -> Box<dyn Iterator<Item = Input> + Send + '_> {
    let Content::Folder = input.content else { return Box::new(std::iter::once(input.clone())) };
    let root = &*input.name;
    let entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    Box::new(entries.filter_entry(|entry| is_visible(entry.path(), root)).filter_map(move |entry| {
        let (name, depth, content) = match &entry {
            Ok(entry) if entry.file_type().is_dir() => (entry.path(), entry.depth(), Content::Folder),
            Ok(entry) if entry.file_type().is_file() && is_manifest(entry.path()) => {
                (entry.path(), entry.depth(), Content::File)
            }
            Ok(_) => return None,
            Err(error) => {
                let (path, cause) = unreadable(error, root)?;
                (path, error.depth(), Content::Unreadable(cause.to_string()))
            }
        };
        Some(Input { name: name.into(), depth, content, templates: templates_above(name, Path::is_file) })
    }))
}

pub(super) fn templates_above(file: &Path, exists: impl Fn(&Path) -> bool) -> Option<Arc<Path>> {
    let is_of_a_chart = |folder: &&Path| folder.ends_with("templates") && exists(&folder.with_file_name("Chart.yaml"));
    file.ancestors().find(is_of_a_chart).map(Arc::from)
}

pub fn note_on_templates(folder: &Path) -> String {
    format!("{}: note: a chart's templates are skipped; pipe `helm template` in to have them read", folder.display())
}

pub fn is_visible(path: &Path, root: &Path) -> bool {
    let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    !is_hidden || path == root
}

pub fn is_manifest_link(path: &Path) -> bool {
    path.is_symlink() && is_manifest(path)
}

/// The path that exists but cannot be read, and the cause. `None` if it is gone, hidden or a loop of links.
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
