//! How current each part of a source is, for the metrics and the status API.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::manifests::file::FileProblem;

#[derive(Default)]
pub struct Health {
    prefix: String,
    /// `None` for a feed that is current.
    feeds: Arc<Mutex<BTreeMap<Arc<str>, Option<Failing>>>>,
    file_problems: Mutex<BTreeMap<Arc<Path>, Vec<FileProblem>>>,
}

struct Failing {
    since: Instant,
    latest_cause: String,
}

pub struct FeedReport {
    pub name: Arc<str>,
    /// Zero while it is current.
    pub stale_for: Duration,
    pub error: Option<String>,
}

/// The handle through which one folder, watch or server reports its health. It is listed from its first report on.
#[derive(Clone)]
pub struct FeedHealth {
    name: Arc<str>,
    health: Arc<Health>,
}

impl FeedHealth {
    pub fn succeeded(&self) {
        let before = self.health.feeds.lock().insert(self.name.clone(), None);
        if before.flatten().is_some() {
            tracing::info!("{}: current again", self.name);
        }
    }

    pub fn failed(&self, cause: impl Display) {
        let latest_cause = cause.to_string();
        match self.health.feeds.lock().entry(self.name.clone()).or_default() {
            Some(failing) => failing.latest_cause = latest_cause,
            current => {
                tracing::warn!("{}: {latest_cause:?}; what was last read stays in service", self.name);
                *current = Some(Failing { since: Instant::now(), latest_cause });
            }
        }
    }

    pub fn stale_for(&self) -> Duration {
        match self.health.feeds.lock().get(&self.name) {
            Some(Some(failing)) => failing.since.elapsed(),
            _ => Duration::ZERO,
        }
    }

    /// Why it is failing, if it is.
    pub fn cause(&self) -> Option<String> {
        Some(self.health.feeds.lock().get(&self.name)?.as_ref()?.latest_cause.clone())
    }

    pub fn forget(&self) {
        self.health.feeds.lock().remove(&self.name);
    }
}

impl Health {
    /// `name` is for people: logs, metrics and the status API show it.
    pub fn feed(self: &Arc<Self>, name: &str) -> FeedHealth {
        FeedHealth { name: format!("{}{name}", self.prefix).into(), health: self.clone() }
    }

    /// Prefixes the names of one server's feeds, which would otherwise equal another server's.
    pub fn with_prefix(&self, part: &str) -> Arc<Self> {
        Arc::new(Self { prefix: format!("{part}: "), feeds: self.feeds.clone(), file_problems: Mutex::default() })
    }

    pub fn feeds(&self) -> Vec<FeedReport> {
        let report = |(name, failing): (&Arc<str>, &Option<Failing>)| FeedReport {
            name: name.clone(),
            stale_for: failing.as_ref().map_or(Duration::ZERO, |failing| failing.since.elapsed()),
            error: failing.as_ref().map(|failing| failing.latest_cause.clone()),
        };
        self.feeds.lock().iter().map(report).collect()
    }

    pub fn set_file_problems(&self, file: &Arc<Path>, problems: Vec<FileProblem>) {
        let mut all = self.file_problems.lock();
        if problems.is_empty() {
            all.remove(file);
        } else {
            all.insert(file.clone(), problems);
        }
    }

    pub fn file_problems(&self) -> Vec<FileProblem> {
        self.file_problems.lock().values().flatten().cloned().collect()
    }
}

/// Logs the progress of a long load every few seconds.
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
