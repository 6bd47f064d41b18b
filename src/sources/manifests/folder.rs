//! Keeps a store in step with a tree of files, reading only those that have changed.

use std::collections::{BTreeMap, HashSet};
use std::ops::Bound;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};
use std::{io, thread};

use anyhow::Context;
use walkdir::WalkDir;

use super::file::{self, Contents};
use crate::catalog::{Origin, Problem};
use crate::model::path::Name;
use crate::sources::health::{Health, Progress};
use crate::sources::{ProblemLog, SharedStore};
use crate::text;

/// The name under which the folder's staleness is reported.
const FEED: &str = "manifests";
/// With no event to tell, a file counts as finished this long after the last write.
const SETTLING: Duration = Duration::from_millis(150);

/// Whether a writer is known to have a file open. Given only while the folder is followed.
type IsOpen<'a> = &'a dyn Fn(&Path) -> bool;

/// Differs if a path's content may differ.
#[derive(Clone, Copy, PartialEq)]
enum Stamp {
    Folder,
    File { inode: u64, size: u64, modified: SystemTime, status_changed: i64 },
    Unreadable(io::ErrorKind),
}

impl Stamp {
    fn is_young(&self) -> bool {
        matches!(self, Self::File { modified, .. } if modified.elapsed().is_ok_and(|age| age < SETTLING))
    }

    fn of(file: &Path) -> Self {
        let examine = || {
            let metadata = file.metadata()?;
            Ok(Self::File {
                inode: metadata.ino(),
                size: metadata.len(),
                modified: metadata.modified()?,
                status_changed: metadata.ctime_nsec(),
            })
        };
        examine().unwrap_or_else(|error: io::Error| Self::Unreadable(error.kind()))
    }
}

struct Tracked {
    stamp: Stamp,
    origin: Origin,
    /// Where its entries are kept.
    places: Box<[Name]>,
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
    tracked: BTreeMap<Arc<Path>, Tracked>,
    /// The target of a link can change with no event in the tree.
    pub has_links: bool,
}

impl Folder {
    pub fn open(root: &Path, store: SharedStore, health: Arc<Health>) -> anyhow::Result<Self> {
        let metadata = root.metadata().with_context(|| format!("cannot read {}", root.display()))?;
        anyhow::ensure!(metadata.is_dir() || metadata.is_file(), "{} is neither a file nor a folder", root.display());
        Ok(Self { root: root.to_owned(), store, health, tracked: BTreeMap::new(), has_links: root.is_symlink() })
    }

    /// Rescans, publishes, and logs the problems.
    pub fn update(&mut self, paths: &[PathBuf], is_open: Option<IsOpen>) {
        let mut log = ProblemLog::default();
        self.rescan(paths, is_open, &mut |problem| log.report(problem));
        self.store.lock().commit(&mut |problem| log.report(problem));
    }

    /// Brings the store up to date with everything at and below the sorted `paths`, but does not commit.
    ///
    /// It looks again until nothing has changed, so that a swap of the whole tree, as a ConfigMap
    /// does it, cannot leave it with files of both.
    pub fn rescan(&mut self, paths: &[PathBuf], is_open: Option<IsOpen>, report: &mut dyn FnMut(Problem)) {
        const MOST_ROUNDS: usize = 10;
        const MOST_WAITS: usize = 2;
        for round in 0..MOST_ROUNDS {
            if let Err(error) = self.root.metadata() {
                return self.health.failed(FEED, format_args!("{}: {error}", self.root.display()));
            }
            self.health.succeeded(FEED);
            let mut difference = Difference::default();
            paths.iter().for_each(|path| self.compare(path, &mut difference));
            difference.changed.retain(|path, _| !is_open.is_some_and(|is_open| is_open(path)));
            // A file that an event has named is finished once closed. Of one found by looking, only its age tells.
            let is_named = |path: &Path| paths.binary_search_by(|named| named.as_path().cmp(path)).is_ok();
            let patience = |path: &Path, stamp: &Stamp| match stamp {
                // A writer may have just truncated it, with the event still on its way.
                Stamp::File { size: 0, .. } => MOST_ROUNDS - 2,
                _ if is_named(path) => 0,
                _ => MOST_WAITS,
            };
            let is_unsettled =
                difference.changed.iter().any(|(path, stamp)| stamp.is_young() && round < patience(path, stamp));
            if is_unsettled && is_open.is_some() {
                thread::sleep(SETTLING);
                continue;
            }
            if difference.changed.is_empty() && difference.removed.is_empty() {
                return;
            }
            for (path, gone) in difference.removed.iter().filter_map(|path| self.tracked.remove_entry(path)) {
                self.store.lock().remove_origin(gone.origin, &gone.places);
                self.health.set_file_problems(&path, Vec::new());
            }
            self.read_all(difference.changed, report);
        }
    }

    fn compare(&mut self, start: &Path, difference: &mut Difference) {
        let below = self.tracked.range::<Path, _>((Bound::Included(start), Bound::Unbounded));
        let mut unseen: HashSet<&Arc<Path>> =
            below.map(|(path, _)| path).take_while(|path| path.starts_with(start)).collect();
        let is_visible = |path: &Path| {
            path == self.root || !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        };
        for entry in WalkDir::new(start).follow_links(true).into_iter().filter_entry(|entry| is_visible(entry.path())) {
            let examined = entry.map(|entry| {
                self.has_links |= entry.path_is_symlink();
                let is_read =
                    entry.file_type().is_file() && (file::is_manifest(entry.path()) || entry.path() == self.root);
                let stamp = if entry.file_type().is_dir() {
                    Some(Stamp::Folder)
                } else {
                    is_read.then(|| Stamp::of(entry.path()))
                };
                stamp.map(|stamp| (entry.into_path(), stamp))
            });
            let (path, stamp) = match examined {
                Ok(Some(found)) => found,
                Ok(None) => continue,
                Err(error) => {
                    let Some(path) = error.path().filter(|path| is_visible(path) && error.loop_ancestor().is_none())
                    else {
                        continue;
                    };
                    let kind = error.io_error().map_or(io::ErrorKind::Other, io::Error::kind);
                    let is_dangling = path.is_symlink() && file::is_manifest(path);
                    if [io::ErrorKind::NotFound, io::ErrorKind::NotADirectory].contains(&kind) && !is_dangling {
                        continue;
                    }
                    self.has_links |= is_dangling;
                    // What cannot be looked at is not gone.
                    unseen.retain(|known| !known.starts_with(path));
                    (path.to_owned(), Stamp::Unreadable(kind))
                }
            };
            let known = self.tracked.get_key_value(path.as_path());
            known.inspect(|(known, _)| _ = unseen.remove(known));
            if known.is_none_or(|(_, tracked)| tracked.stamp != stamp) {
                difference.changed.insert(known.map_or_else(|| path.into(), |(known, _)| known.clone()), stamp);
            }
        }
        difference.removed.extend(unseen.into_iter().cloned());
    }

    /// Parses on all cores, and stores each file's result as it comes.
    fn read_all(&mut self, changed: BTreeMap<Arc<Path>, Stamp>, report: &mut dyn FnMut(Problem)) {
        let mut jobs = Vec::new();
        for (path, stamp) in changed {
            let new = || Tracked { stamp, origin: self.store.lock().add_origin(path.clone()), places: Box::default() };
            let tracked = self.tracked.entry(path.clone()).or_insert_with(new);
            tracked.stamp = stamp;
            jobs.push((path, stamp, tracked.origin));
        }
        let root = &self.root;
        let next = &AtomicUsize::new(0);
        let mut progress = Progress::start();
        let threads = thread::available_parallelism().map_or(1, usize::from).min(jobs.len());
        // Small files travel in batches, or the threads would spend their time waking each other.
        let batches: Vec<_> = jobs.chunks((jobs.len() / 1024).clamp(1, 64)).collect();
        thread::scope(|scope| {
            let (sender, results) = mpsc::sync_channel(1);
            for sender in std::iter::repeat_n(sender, threads) {
                let batches = &batches;
                // The YAML parser recurses once for each level of nesting.
                let spawned = thread::Builder::new().stack_size(32 << 20).spawn_scoped(scope, move || {
                    while let Some(batch) = batches.get(next.fetch_add(1, Ordering::Relaxed)) {
                        let _ = sender.send(Vec::from_iter(
                            batch.iter().map(|(path, stamp, origin)| (path, read(root, path, *stamp, *origin))),
                        ));
                    }
                });
                spawned.err().into_iter().for_each(|error| self.health.failed(FEED, error));
            }
            for (done, (path, mut contents)) in results.into_iter().flatten().enumerate() {
                let Some(tracked) = self.tracked.get_mut(path) else { continue };
                let entries = std::mem::take(&mut contents.entries);
                let keep = |place: &Name, old: &_| contents.keeps(place, old);
                tracked.places = self.store.lock().replace_origin(tracked.origin, &tracked.places, entries, keep);
                contents.problems.iter().for_each(|(_, problem)| report(problem.clone()));
                self.health.set_file_problems(path, contents.problems);
                progress.report(format_args!("read {done} of {} files and folders", jobs.len()));
            }
        });
    }
}

fn read(root: &Path, path: &Path, stamp: Stamp, origin: Origin) -> Contents {
    let relative = path.strip_prefix(root).unwrap_or(path);
    let home = || file::workspace_of(relative.parent().unwrap_or(relative));
    match stamp {
        Stamp::Folder => file::folder(origin, file::workspace_of(relative)),
        Stamp::File { .. } => match text::read(path) {
            // It was written to meanwhile, so the next round reads it again.
            _ if Stamp::of(path) != stamp => Contents::as_before(),
            text => file::read(path, origin, home(), text),
        },
        Stamp::Unreadable(kind) => file::read(path, origin, home(), Err(kind.into())),
    }
}
