//! Adds up the time in which a request waits. Waits that overlap count once.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

#[derive(Default)]
pub struct Stopwatch(Mutex<Waits>);

#[derive(Default)]
struct Waits {
    open: usize,
    since: Option<Instant>,
    total: Option<Duration>,
}

/// The stopwatch runs for as long as one of these lives.
pub struct StopwatchGuard<'a>(&'a Stopwatch);

impl Stopwatch {
    pub fn start(&self) -> StopwatchGuard<'_> {
        let mut waits = self.0.lock();
        waits.open += 1;
        waits.since.get_or_insert_with(Instant::now);
        StopwatchGuard(self)
    }

    /// `None` if it has never run.
    pub fn total(&self) -> Option<Duration> {
        self.0.lock().total
    }
}

impl Drop for StopwatchGuard<'_> {
    fn drop(&mut self) {
        let mut waits = self.0.0.lock();
        waits.open -= 1;
        if waits.open == 0
            && let Some(since) = waits.since.take()
        {
            *waits.total.get_or_insert_default() += since.elapsed();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_waits_count_once() {
        const PAUSE: Duration = Duration::from_millis(20);
        let stopwatch = Stopwatch::default();
        assert_eq!(stopwatch.total(), None);
        let started = Instant::now();
        let waits = [stopwatch.start(), stopwatch.start()];
        std::thread::sleep(PAUSE);
        drop(waits);
        assert!((PAUSE..=started.elapsed()).contains(&stopwatch.total().unwrap()));
    }
}
