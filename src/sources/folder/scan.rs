//! Keeps a store in sync with a tree of files, and reads only the files that have changed.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{io, thread};

use anyhow::Context;
use parking_lot::Mutex;
use rayon::prelude::*;
use walkdir::{DirEntry, WalkDir};

use super::finished::{SETTLING, Stamp, Verdict, Writers};
use crate::catalog::{Origin, Problem};
use crate::manifests::file::{self, Contents};
use crate::manifests::input::{is_manifest_link, is_visible, unreadable};
use crate::model::path::Name;
use crate::sources::health::{FeedHealth, Health, Progress};
use crate::sources::shared_store::{ProblemLog, SharedStore};
use crate::util::text;

/// How often one scan reads changed files again. After that, a tree that is still changing is published as it is.
const MAX_READS: usize = 10;
/// The YAML parser recurses once for each level of nesting.
const PARSER_STACK: usize = 32 << 20;

type Report<'a> = &'a mut (dyn FnMut(Problem) + Send);

pub enum Scan<'a> {
    /// Every file counts as completely written. If the watcher has seen no change, the tree is not scanned twice.
    First {
        is_unchanged: &'a mut dyn FnMut() -> bool,
    },
    Later(&'a Writers),
}

struct Tracked {
    stamp: Stamp,
    origin: Origin,
    /// The workspaces in which the store has entries from this file.
    cluster_paths: Box<[Name]>,
    /// The last read failed for a transient reason, such as running out of file descriptors.
    is_unread: bool,
}

#[derive(Default)]
struct Difference {
    changed: BTreeMap<Arc<Path>, Stamp>,
    removed: HashSet<Arc<Path>>,
}

pub struct Folder {
    root: PathBuf,
    store: SharedStore,
    health: Arc<Health>,
    own_health: FeedHealth,
    tracked: BTreeMap<Arc<Path>, Tracked>,
    /// The paths whose entries in `tracked` are unread.
    unread: BTreeSet<Arc<Path>>,
    /// The target of a link can change with no event in the tree.
    pub has_links: bool,
}

impl Folder {
    pub fn open(root: &Path, store: SharedStore, health: Arc<Health>) -> anyhow::Result<Self> {
        let metadata = root.metadata().with_context(|| format!("cannot read {}", root.display()))?;
        anyhow::ensure!(metadata.is_dir() || metadata.is_file(), "{} is neither a file nor a folder", root.display());
        let own_health = health.feed("manifests");
        Ok(Self {
            root: root.to_owned(),
            store,
            health,
            own_health,
            tracked: BTreeMap::new(),
            unread: BTreeSet::new(),
            has_links: root.is_symlink(),
        })
    }

    /// The paths to retry even though they have not changed.
    pub fn unread(&self) -> impl Iterator<Item = PathBuf> {
        self.unread.iter().map(|path| path.to_path_buf())
    }

    /// Rescans, publishes, and logs the problems.
    pub fn update(&mut self, paths: &[PathBuf], scan: Scan) {
        let mut log = ProblemLog::default();
        self.rescan(paths, scan, &mut |problem| log.report(problem));
        self.store.lock().commit(&mut |problem| log.report(problem));
    }

    /// Reads the whole tree once. Warnings are logged and not returned.
    pub fn problems(mut self) -> Vec<Problem> {
        let mut reported = Vec::new();
        let scan = Scan::First { is_unchanged: &mut || true };
        self.rescan(&[self.root.clone()], scan, &mut |problem| reported.push(problem));
        let mut problems = Vec::from_iter(self.health.file_problems().into_iter().map(|in_file| in_file.problem));
        let serious: HashSet<String> = problems.iter().map(Problem::to_string).collect();
        for warning in reported.iter().map(Problem::to_string).filter(|warning| !serious.contains(warning)) {
            tracing::warn!("{warning}");
        }
        self.store.lock().commit(&mut |problem| problems.push(problem));
        problems
    }

    /// Brings the store up to date with everything at and below the sorted `paths`, but does not commit.
    ///
    /// It scans until nothing has changed. Otherwise a ConfigMap volume, which swaps the whole tree, could leave the
    /// store with both old and new files.
    fn rescan(&mut self, paths: &[PathBuf], mut scan: Scan, report: Report) {
        let mut reads = 0;
        let mut waits = 0;
        while reads < MAX_READS {
            if let Err(error) = self.root.metadata() {
                return self.own_health.failed(format_args!("{}: {error}", self.root.display()));
            }
            let mut difference = Difference::default();
            for path in paths {
                self.compare(path, reads == 0, &mut difference);
            }
            if let Scan::Later(writers) = scan {
                let mut is_settling = false;
                difference.changed.retain(|file, stamp| {
                    let is_named = paths.binary_search_by(|named| named.as_path().cmp(file)).is_ok();
                    let verdict = writers.verdict(file, *stamp, is_named, waits);
                    is_settling |= verdict == Verdict::Settling;
                    verdict == Verdict::Finished
                });
                if is_settling {
                    thread::sleep(SETTLING);
                    waits += 1;
                    continue;
                }
            }
            if difference.changed.is_empty() && difference.removed.is_empty() {
                break;
            }
            self.remove_all(&difference.removed);
            if let Err(error) = self.read_all(difference.changed, report) {
                return self.own_health.failed(error);
            }
            reads += 1;
            if let Scan::First { is_unchanged } = &mut scan
                && !self.has_links
                && is_unchanged()
            {
                break;
            }
        }
        match self.unread.first() {
            Some(path) => self.own_health.failed(format_args!("{} cannot be read just now", path.display())),
            None => self.own_health.succeeded(),
        }
    }

    fn compare(&mut self, start: &Path, retries_unread: bool, difference: &mut Difference) {
        let below = self.tracked.range::<Path, _>((Bound::Included(start), Bound::Unbounded));
        let mut unseen: HashSet<&Arc<Path>> =
            below.map(|(path, _)| path).take_while(|path| path.starts_with(start)).collect();
        let walk = WalkDir::new(start).follow_links(true).into_iter();
        for entry in walk.filter_entry(|entry| is_visible(entry.path(), &self.root)) {
            let (path, stamp) = match entry {
                Ok(entry) => {
                    self.has_links |= entry.path_is_symlink();
                    let Some(stamp) = stamp_of(&entry, &self.root) else { continue };
                    (entry.into_path(), stamp)
                }
                Err(error) => {
                    let Some((path, cause)) = unreadable(&error, &self.root) else { continue };
                    self.has_links |= is_manifest_link(path);
                    // Files below an unreadable folder must not count as deleted.
                    unseen.retain(|known| !known.starts_with(path));
                    // A folder that cannot be listed has just been reported as a folder too.
                    difference.changed.remove(path);
                    (path.to_owned(), Stamp::unreadable(cause))
                }
            };
            let Some((known, tracked)) = self.tracked.get_key_value(path.as_path()) else {
                difference.changed.insert(path.into(), stamp);
                continue;
            };
            unseen.remove(known);
            if tracked.stamp != stamp || (retries_unread && tracked.is_unread) {
                difference.changed.insert(known.clone(), stamp);
            }
        }
        difference.removed.extend(unseen.into_iter().cloned());
    }

    fn remove_all(&mut self, removed: &HashSet<Arc<Path>>) {
        for path in removed {
            self.unread.remove(path);
            if let Some(gone) = self.tracked.remove(path) {
                self.store.lock().remove_origin(gone.origin, &gone.cluster_paths);
                self.health.set_file_problems(path, Vec::new());
            }
        }
    }

    /// Parses on all cores, and stores each file's result as it comes.
    fn read_all(
        &mut self,
        changed: BTreeMap<Arc<Path>, Stamp>,
        report: Report,
    ) -> Result<(), rayon::ThreadPoolBuildError> {
        let total = changed.len();
        let threads = crate::util::core_count().min(total.max(1));
        // A new pool each time, so that the parser's stacks and heaps are freed afterwards.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(PARSER_STACK).build()?;
        let mut jobs: Vec<(Arc<Path>, Tracked)> = Vec::with_capacity(total);
        for (path, stamp) in changed {
            let tracked = match self.tracked.remove(&path) {
                Some(known) => Tracked { stamp, ..known },
                None => {
                    let origin = self.store.lock().add_origin(path.clone());
                    Tracked { stamp, origin, cluster_paths: Box::default(), is_unread: false }
                }
            };
            jobs.push((path, tracked));
        }
        let log = Mutex::new(ReadLog { report, progress: Progress::start(), done: 0, total });
        pool.install(|| jobs.par_iter_mut().for_each(|(path, tracked)| self.read(path, tracked, &log)));
        for (path, tracked) in jobs {
            if tracked.is_unread {
                self.unread.insert(path.clone());
            } else {
                self.unread.remove(&path);
            }
            self.tracked.insert(path, tracked);
        }
        Ok(())
    }

    fn read(&self, path: &Arc<Path>, tracked: &mut Tracked, log: &Mutex<ReadLog>) {
        let mut contents = self.contents(path, tracked);
        let was_unread = std::mem::replace(&mut tracked.is_unread, contents.is_unread);
        let entries = std::mem::take(&mut contents.entries);
        let keep = |cluster_path: &Name, old: &_| contents.keeps(cluster_path, old);
        tracked.cluster_paths = self.store.lock().replace_origin(tracked.origin, &tracked.cluster_paths, entries, keep);
        if !(was_unread && contents.is_unread) {
            log.lock().add(&contents);
        }
        self.health.set_file_problems(path, contents.problems);
    }

    fn contents(&self, path: &Path, &Tracked { stamp, origin, .. }: &Tracked) -> Contents {
        let relative = path.strip_prefix(&self.root).unwrap_or(path);
        let text = match stamp {
            Stamp::Folder => return file::folder(origin, file::workspace_of(relative)),
            Stamp::Unreadable(number) => Err(io::Error::from_raw_os_error(number)),
            Stamp::File { .. } => {
                let text = text::read(path);
                // It was written to meanwhile, so the next round reads it again.
                if Stamp::of_file(path) != stamp {
                    return Contents::as_before();
                }
                text
            }
        };
        file::read(path, origin, file::workspace_of(relative.parent().unwrap_or(relative)), text)
    }
}

struct ReadLog<'a> {
    report: Report<'a>,
    progress: Progress,
    done: usize,
    total: usize,
}

impl ReadLog<'_> {
    fn add(&mut self, contents: &Contents) {
        for in_file in &contents.problems {
            (self.report)(in_file.problem.clone());
        }
        contents.warnings.iter().cloned().for_each(&mut *self.report);
        self.done += 1;
        self.progress.report(format_args!("read {} of {} files and folders", self.done, self.total));
    }
}

/// `None` for an entry that is not a folder or a manifest.
fn stamp_of(entry: &DirEntry, root: &Path) -> Option<Stamp> {
    if entry.file_type().is_dir() {
        return Some(Stamp::Folder);
    }
    let is_read = entry.file_type().is_file() && (file::is_manifest(entry.path()) || entry.path() == root);
    is_read.then(|| Stamp::of_file(entry.path()))
}
