//! Notices changes in a folder: by file events where they work, and by looking again where they may not.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use notify::event::{AccessKind, CreateKind, EventKind, ModifyKind};
use notify::{Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::folder::Folder;

/// A burst of events is read as one change: when it has been quiet this long, or has lasted `LONGEST_BURST`.
const QUIET: Duration = Duration::from_millis(10);
const LONGEST_BURST: Duration = Duration::from_millis(250);
/// A file that its writer has not closed is left alone this long after the last write.
const WRITER_PATIENCE: Duration = Duration::from_secs(5);
const FASTEST_POLL: Duration = Duration::from_millis(400);

pub struct Follower {
    root: PathBuf,
    /// The root as events name it, and the device and inode that were watched.
    watched: Option<(PathBuf, u64, u64)>,
    /// `None` once it has failed, as when the kernel's watches have run out.
    watcher: Option<RecommendedWatcher>,
    sender: Sender<notify::Result<Event>>,
    events: Receiver<notify::Result<Event>>,
    changed: BTreeSet<PathBuf>,
    being_written: HashMap<PathBuf, Instant>,
}

fn identify(root: &Path) -> Option<(PathBuf, u64, u64)> {
    let metadata = root.metadata().ok()?;
    Some((root.canonicalize().ok()?, metadata.dev(), metadata.ino()))
}

impl Follower {
    pub fn start(root: &Path) -> Self {
        let (sender, events) = mpsc::channel();
        let (changed, being_written) = Default::default();
        let mut follower =
            Self { root: root.to_owned(), watched: None, watcher: None, sender, events, changed, being_written };
        follower.watch();
        follower
    }

    fn watch(&mut self) {
        self.watcher = None;
        self.watched = identify(&self.root);
        let Some((real_root, ..)) = &self.watched else { return };
        // Reads are left out, or specgate's own would wake it.
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        let watcher = RecommendedWatcher::new(self.sender.clone(), config);
        match watcher.and_then(|mut watcher| watcher.watch(real_root, RecursiveMode::Recursive).map(|()| watcher)) {
            Ok(watcher) => self.watcher = Some(watcher),
            Err(error) => self.fall_back_to_polling(&error),
        }
    }

    fn fall_back_to_polling(&mut self, error: &notify::Error) {
        tracing::warn!("cannot watch {:?}, so it is polled instead: {:?}", self.root, error.to_string());
        self.watcher = None;
    }

    pub fn run(mut self, mut folder: Folder) {
        let mut last_scan = Instant::now();
        let mut scan_time = Duration::ZERO;
        loop {
            // Scanning takes a tenth of a core at most where it is the only way, and far less where it is a safety net.
            let interval = match self.watcher.is_none() || folder.has_links {
                true => FASTEST_POLL.max(scan_time * 10),
                false => Duration::from_secs(5).max(scan_time * 200),
            };
            self.collect_events();
            let overdue = self.being_written.extract_if(|_, written| written.elapsed() > WRITER_PATIENCE);
            self.changed.extend(overdue.map(|(path, _)| path));
            let is_replaced = identify(&self.root) != self.watched;
            if is_replaced {
                self.watch();
            }
            let is_scan_due = is_replaced || last_scan.elapsed() > interval;
            if is_scan_due {
                self.changed.insert(self.root.clone());
            }
            let mut paths = Vec::from_iter(std::mem::take(&mut self.changed));
            paths.dedup_by(|inner, outer| inner.starts_with(outer));
            if paths.is_empty() {
                continue;
            }
            let started = Instant::now();
            folder.update(&paths, Some(&|path| self.being_written.contains_key(path)));
            if is_scan_due {
                last_scan = Instant::now();
                scan_time = started.elapsed();
            }
        }
    }

    fn collect_events(&mut self) {
        let mut wait = FASTEST_POLL / 4;
        let started = Instant::now();
        while let Ok(event) = self.events.recv_timeout(wait) {
            match event {
                Ok(event) if event.need_rescan() => _ = self.changed.insert(self.root.clone()),
                Ok(event) => event.paths.iter().for_each(|path| self.note(event.kind, path)),
                Err(error) if matches!(error.kind, notify::ErrorKind::MaxFilesWatch) => {
                    self.fall_back_to_polling(&error)
                }
                Err(_) => _ = self.changed.insert(self.root.clone()),
            }
            wait = QUIET;
            if started.elapsed() > LONGEST_BURST {
                break;
            }
        }
    }

    fn note(&mut self, kind: EventKind, real_path: &Path) {
        let Some(relative) = self.watched.as_ref().and_then(|(root, ..)| real_path.strip_prefix(root).ok()) else {
            return;
        };
        let is_hidden = |part: &Component| part.as_os_str().as_encoded_bytes().starts_with(b".");
        let visible: PathBuf = relative.components().take_while(|part| !is_hidden(part)).collect();
        let path = if visible.as_os_str().is_empty() { self.root.clone() } else { self.root.join(&visible) };
        if visible != relative {
            // A ConfigMap changes all its files by renaming a link to `..data`.
            if relative == visible.join("..data") {
                self.changed.insert(path);
            }
            return;
        }
        let is_open = match kind {
            EventKind::Modify(ModifyKind::Data(_)) => true,
            EventKind::Create(CreateKind::File) => {
                path.symlink_metadata().is_ok_and(|new| new.is_file() && new.nlink() == 1)
            }
            EventKind::Modify(ModifyKind::Metadata(_)) => self.being_written.contains_key(&path),
            EventKind::Access(AccessKind::Close(_))
            | EventKind::Create(_)
            | EventKind::Modify(_)
            | EventKind::Remove(_) => false,
            _ => return,
        };
        // Only inotify says when a writer has closed its file.
        if is_open && cfg!(target_os = "linux") {
            self.being_written.insert(path, Instant::now());
        } else {
            self.being_written.remove(&path);
            self.changed.insert(path);
        }
    }
}
