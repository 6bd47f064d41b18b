//! How current each part of a source is, for the metrics and the status API.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::catalog::Problem;
use crate::model::path::Name;

/// A problem in a file, and the workspace that it concerns, if that is known.
pub type FileProblem = (Option<Name>, Problem);

#[derive(Default)]
pub struct Health {
    /// For a feed that is failing: since when, and the latest cause.
    feeds: Mutex<BTreeMap<String, Option<(Instant, String)>>>,
    file_problems: Mutex<BTreeMap<Arc<Path>, Vec<FileProblem>>>,
}

pub struct FeedHealth {
    pub name: String,
    /// Zero while it is current.
    pub stale_for: Duration,
    pub error: Option<String>,
}

impl Health {
    pub fn succeeded(&self, feed: &str) {
        if self.feeds.lock().insert(feed.to_owned(), None).flatten().is_some() {
            tracing::info!("{feed}: current again");
        }
    }

    pub fn failed(&self, feed: &str, cause: impl Display) {
        let mut feeds = self.feeds.lock();
        let failure = feeds.entry(feed.to_owned()).or_default();
        if failure.is_none() {
            tracing::warn!("{feed}: {:?}; what was last read stays in service", cause.to_string());
        }
        *failure = Some((failure.as_ref().map_or_else(Instant::now, |(since, _)| *since), cause.to_string()));
    }

    pub fn forget(&self, feed: &str) {
        self.feeds.lock().remove(feed);
    }

    pub fn feeds(&self) -> Vec<FeedHealth> {
        let describe = |(name, failure): (&String, &Option<(Instant, String)>)| FeedHealth {
            name: name.clone(),
            stale_for: failure.as_ref().map_or(Duration::ZERO, |(since, _)| since.elapsed()),
            error: failure.as_ref().map(|(_, cause)| cause.clone()),
        };
        self.feeds.lock().iter().map(describe).collect()
    }

    pub fn set_file_problems(&self, file: &Arc<Path>, problems: Vec<FileProblem>) {
        let mut all = self.file_problems.lock();
        if problems.is_empty() {
            all.remove(file)
        } else {
            all.insert(file.clone(), problems)
        };
    }

    pub fn file_problems(&self) -> Vec<FileProblem> {
        self.file_problems.lock().values().flatten().cloned().collect()
    }
}

/// Says every few seconds how far a long load has come.
pub struct Progress(Instant);

impl Progress {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn report(&mut self, message: impl Display) {
        if self.0.elapsed() > Duration::from_secs(2) {
            tracing::info!("{message}");
            self.0 = Instant::now();
        }
    }
}
