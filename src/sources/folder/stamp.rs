//! Tells that a path's content may have changed, without reading it.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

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
