//! Decides when a changed file is completely written, so that half of it is never read as the whole.
//!
//! 1. A file that a writer has open is left alone until it is closed.
//! 2. A file that polling found, with no event to say that it is closed, must stay unchanged for a moment.
//! 3. So must an empty file, and for longer: a writer may have just truncated it, with the event still on its way.

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

/// A writer that has not closed its file counts as gone this long after its last write.
const WRITER_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a file must stay unchanged.
pub const SETTLING: Duration = Duration::from_millis(150);
/// How often one scan waits for a file that keeps changing, before it reads it anyway.
const MAX_WAITS: usize = 2;
const MAX_WAITS_IF_EMPTY: usize = 8;

/// The files that are open for writing.
#[derive(Default)]
pub struct Writers {
    pub last_write: HashMap<PathBuf, Instant>,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Finished,
    /// An event will name it when it is closed.
    Open,
    /// Look again after [`SETTLING`].
    Settling,
}

impl Writers {
    /// Forgets the writers that have been silent for too long, and returns their files.
    pub fn take_abandoned(&mut self) -> impl Iterator<Item = PathBuf> {
        self.last_write.extract_if(|_, written| written.elapsed() > WRITER_TIMEOUT).map(|(file, _)| file)
    }

    /// `is_named` is whether an event has named this file itself. `waits` is how often this scan has waited so far.
    pub fn verdict(&self, file: &Path, stamp: Stamp, is_named: bool, waits: usize) -> Verdict {
        if self.last_write.contains_key(file) {
            return Verdict::Open;
        }
        let Stamp::File { size, modified, .. } = stamp else { return Verdict::Finished };
        let max_waits = match size {
            0 => MAX_WAITS_IF_EMPTY,
            _ if is_named => 0,
            _ => MAX_WAITS,
        };
        let is_recent = modified.elapsed().is_ok_and(|age| age < SETTLING);
        if is_recent && waits < max_waits { Verdict::Settling } else { Verdict::Finished }
    }
}

/// Shows that a path's content may have changed, without reading it.
#[derive(Clone, Copy, PartialEq)]
pub enum Stamp {
    Folder,
    File {
        inode: u64,
        size: u64,
        modified: SystemTime,
        /// In nanoseconds.
        status_changed: i64,
    },
    /// With the system's error number.
    Unreadable(i32),
}

impl Stamp {
    pub fn of_file(file: &Path) -> Self {
        let examine = || {
            let metadata = file.metadata()?;
            Ok(Self::File {
                inode: metadata.ino(),
                size: metadata.len(),
                modified: metadata.modified()?,
                status_changed: metadata.ctime().wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec()),
            })
        };
        examine().unwrap_or_else(|error: io::Error| Self::unreadable(&error))
    }

    pub fn unreadable(error: &io::Error) -> Self {
        Self::Unreadable(error.raw_os_error().unwrap_or_default())
    }
}
