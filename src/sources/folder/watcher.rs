//! Notices changes in a folder: by file events where they work, and by polling where they may not.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use notify::event::{AccessKind, CreateKind, EventKind, ModifyKind};
use notify::{Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::finished::Writers;
use super::scan::{Folder, Scan};

/// A burst of events is read as one change: when it has been quiet this long, or has lasted `MAX_BURST`.
const DEBOUNCE: Duration = Duration::from_millis(10);
const MAX_BURST: Duration = Duration::from_millis(250);
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(400);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub struct FolderWatcher {
    root: PathBuf,
    watched: Option<RootIdentity>,
    /// `None` once it has failed, as when the kernel's watches have run out.
    watcher: Option<RecommendedWatcher>,
    sender: Sender<notify::Result<Event>>,
    events: Receiver<notify::Result<Event>>,
    changed: BTreeSet<PathBuf>,
    writers: Writers,
}

/// Differs once the root has been replaced, as by renaming a link over it.
#[derive(PartialEq)]
struct RootIdentity {
    /// As events name it.
    real_path: PathBuf,
    device: u64,
    inode: u64,
}

fn identify(root: &Path) -> Option<RootIdentity> {
    let metadata = root.metadata().ok()?;
    Some(RootIdentity { real_path: root.canonicalize().ok()?, device: metadata.dev(), inode: metadata.ino() })
}

impl FolderWatcher {
    pub fn start(root: &Path) -> Self {
        let (sender, events) = mpsc::channel();

        let mut watcher = Self {
            root: root.to_owned(),
            watched: None,
            watcher: None,
            sender,
            events,
            changed: BTreeSet::new(),
            writers: Writers::default(),
        };
        watcher.watch();
        watcher
    }

    fn watch(&mut self) {
        self.watcher = None;
        self.watched = identify(&self.root);
        let Some(RootIdentity { real_path, .. }) = &self.watched else { return };
        // Reads are left out, or specgate's own would wake it.
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        let watcher = RecommendedWatcher::new(self.sender.clone(), config);
        match watcher.and_then(|mut watcher| watcher.watch(real_path, RecursiveMode::Recursive).map(|()| watcher)) {
            Ok(watcher) => self.watcher = Some(watcher),
            Err(error) => self.fall_back_to_polling(&error),
        }
    }

    fn fall_back_to_polling(&mut self, error: &notify::Error) {
        tracing::warn!("cannot watch {:?}, so it is polled instead: {:?}", self.root, error.to_string());
        self.watcher = None;
    }

    /// False if file events are not available.
    pub fn has_seen_no_change(&mut self) -> bool {
        self.collect_events(DEBOUNCE);
        let is_watching = self.watcher.is_some() && identify(&self.root) == self.watched;
        is_watching && self.changed.is_empty() && self.writers.last_write.is_empty()
    }

    pub fn run(mut self, mut folder: Folder) {
        let mut last_scan = Instant::now();
        let mut last_retry = Instant::now();
        let mut scan_time = Duration::ZERO;
        loop {
            // Scanning takes a tenth of a core at most where it is the only way, and far less where it is a safety net.
            let interval = if self.watcher.is_none() || folder.has_links {
                MIN_POLL_INTERVAL.max(scan_time * 10)
            } else {
                Duration::from_secs(5).max(scan_time * 200)
            };
            self.collect_events(MIN_POLL_INTERVAL / 4);
            self.changed.extend(self.writers.take_abandoned());
            if last_retry.elapsed() > RETRY_INTERVAL {
                last_retry = Instant::now();
                self.changed.extend(folder.unread());
            }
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
            folder.update(&paths, Scan::Later(&self.writers));
            if is_scan_due {
                last_scan = Instant::now();
                scan_time = started.elapsed();
            }
        }
    }

    fn collect_events(&mut self, mut wait: Duration) {
        let started = Instant::now();
        while let Ok(event) = self.events.recv_timeout(wait) {
            match event {
                Ok(event) if !event.need_rescan() => {
                    for path in &event.paths {
                        self.record_event(event.kind, path);
                    }
                }
                Err(error) if matches!(error.kind, notify::ErrorKind::MaxFilesWatch) => {
                    self.fall_back_to_polling(&error)
                }
                // Events have been lost.
                _ => {
                    self.changed.insert(self.root.clone());
                }
            }
            wait = DEBOUNCE;
            if started.elapsed() > MAX_BURST {
                break;
            }
        }
    }

    fn record_event(&mut self, kind: EventKind, real_path: &Path) {
        let Some(watched) = &self.watched else { return };
        let Ok(relative) = real_path.strip_prefix(&watched.real_path) else { return };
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
            EventKind::Modify(ModifyKind::Metadata(_)) => self.writers.last_write.contains_key(&path),
            EventKind::Access(AccessKind::Close(_))
            | EventKind::Create(_)
            | EventKind::Modify(_)
            | EventKind::Remove(_) => false,
            _ => return,
        };
        // Only inotify says when a writer has closed its file.
        if is_open && cfg!(target_os = "linux") {
            self.writers.last_write.insert(path, Instant::now());
        } else {
            self.writers.last_write.remove(&path);
            self.changed.insert(path);
        }
    }
}
