//! When a changed file is finished, so that half of it is never taken for all of it.
//!
//! 1. A file that a writer has open is left alone until it is closed.
//! 2. A file that was found by looking, with no event to say that it is closed, must stand still for a moment.
//! 3. So must an empty file, and for longer: a writer may have just truncated it, with the event still on its way.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::stamp::Stamp;

/// A writer that has not closed its file counts as gone this long after its last write.
const WRITER_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a file must stand still.
pub const SETTLING: Duration = Duration::from_millis(150);
/// How often one scan waits for a file that does not stand still, before it reads it anyway.
const MAX_WAITS: usize = 2;
const MAX_WAITS_IF_EMPTY: usize = 8;

/// The files that are open for writing, each with its last write.
#[derive(Default)]
pub struct Writers(HashMap<PathBuf, Instant>);

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Finished,
    /// An event will name it when it is closed.
    Open,
    /// Look again after [`SETTLING`].
    Settling,
}

impl Writers {
    pub fn wrote(&mut self, file: PathBuf) {
        self.0.insert(file, Instant::now());
    }

    pub fn closed(&mut self, file: &Path) {
        self.0.remove(file);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn have_open(&self, file: &Path) -> bool {
        self.0.contains_key(file)
    }

    /// Forgets the writers that have been silent for too long, and returns their files.
    pub fn take_abandoned(&mut self) -> impl Iterator<Item = PathBuf> {
        self.0.extract_if(|_, written| written.elapsed() > WRITER_TIMEOUT).map(|(file, _)| file)
    }

    /// `is_named`: an event has named this very file. `waits`: how often this scan has waited so far.
    pub fn verdict(&self, file: &Path, stamp: Stamp, is_named: bool, waits: usize) -> Verdict {
        if self.have_open(file) {
            return Verdict::Open;
        }
        let Stamp::File { size, modified, .. } = stamp else { return Verdict::Finished };
        let most_waits = match size {
            0 => MAX_WAITS_IF_EMPTY,
            _ if is_named => 0,
            _ => MAX_WAITS,
        };
        let is_young = modified.elapsed().is_ok_and(|age| age < SETTLING);
        if is_young && waits < most_waits { Verdict::Settling } else { Verdict::Finished }
    }
}
