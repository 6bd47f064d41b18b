//! Helpers that know nothing of Kubernetes: limits, reloading, metrics and text.

pub mod budget;
pub mod build_pool;
pub mod metrics;
pub mod reload;
pub mod text;
pub mod weak_map;

use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub fn core_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Allows one log line a minute, for a warning that callers can cause at will.
pub struct LogRateLimit(Mutex<Option<Instant>>);

impl LogRateLimit {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub fn allows(&self) -> bool {
        let mut last = self.0.lock();
        let is_due = last.is_none_or(|last| last.elapsed() > Duration::from_secs(60));
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
    }
}
