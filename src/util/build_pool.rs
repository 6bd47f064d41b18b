//! Runs slow builds on blocking threads, so that a workspace with much to build does not delay the others.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::{self, Runtime};
use tokio::task::{JoinError, JoinHandle};

use crate::util::budget::{Budget, Owner, Share, Usage};

/// After this much build time, a workspace builds at low priority until it has been idle for [`USAGE_TTL`].
const FOREGROUND_TIME: Duration = Duration::from_millis(200);
const USAGE_TTL: Duration = Duration::from_secs(5);

/// Provides the low-priority blocking threads. They are a separate pool, because a thread cannot raise its priority.
static BACKGROUND: LazyLock<Option<Runtime>> =
    LazyLock::new(|| runtime::Builder::new_current_thread().on_thread_start(lower_priority).build().ok());

#[cfg(target_os = "linux")]
fn lower_priority() {
    // About a quarter of a normal thread's CPU share, so that a build still finishes on a busy machine.
    const NICENESS: i32 = 6;
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICENESS);
}

/// Other systems set the priority only for the whole process.
#[cfg(not(target_os = "linux"))]
fn lower_priority() {}

/// Otherwise the allocator keeps the memory that large builds have freed, which can exceed the cache's size.
fn release_memory() {
    const INTERVAL: Duration = Duration::from_millis(100);
    static LAST_TIME: Mutex<Option<Instant>> = Mutex::new(None);
    if let Some(mut last_time) = LAST_TIME.try_lock()
        && last_time.is_none_or(|time| time.elapsed() > INTERVAL)
    {
        mimalloc::collect(true);
        *last_time = Some(Instant::now());
    }
}

pub struct BuildPool {
    /// Bounds the memory that builds take.
    budget: Arc<Budget>,
    microseconds_used: moka::sync::Cache<Owner, Arc<AtomicU64>>,
    max_per_owner: usize,
}

/// Permission to run one build.
pub struct BuildPermit {
    share: Share,
    microseconds_used: Arc<AtomicU64>,
}

impl BuildPool {
    /// One caller can keep every core busy, and still leaves threads for other callers and workspaces.
    pub fn new() -> Arc<Self> {
        let cores = crate::util::core_count();
        Arc::new(Self {
            budget: Budget::with_workspace_limit(cores * 2 + 2, cores * 2),
            microseconds_used: moka::sync::Cache::builder().max_capacity(100_000).time_to_idle(USAGE_TTL).build(),
            max_per_owner: cores,
        })
    }

    pub fn usage(&self) -> Usage {
        self.budget.usage()
    }

    /// How many builds of one caller can run at once.
    pub fn max_per_owner(&self) -> usize {
        self.max_per_owner
    }

    pub async fn acquire(&self, owner: Owner) -> BuildPermit {
        let mut share = self.budget.share(owner);
        share.hold(1).await;
        BuildPermit { share, microseconds_used: self.microseconds_used.get_with(owner.workspace(), Arc::default) }
    }

    pub async fn run<T: Send + 'static>(
        &self,
        owner: Owner,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        self.acquire(owner).await.start(work).await
    }
}

impl BuildPermit {
    /// The work runs to completion even if the handle is dropped.
    pub fn start<T: Send + 'static>(self, work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
        let used = Duration::from_micros(self.microseconds_used.load(Relaxed));
        let is_heavy = used > FOREGROUND_TIME || !self.share.is_only_share_in_workspace();
        let timed = move || {
            let started = Instant::now();
            let outcome = work();
            self.microseconds_used.fetch_add(started.elapsed().as_micros() as u64, Relaxed);
            if is_heavy {
                release_memory();
            }
            drop(self.share);
            outcome
        };
        match BACKGROUND.as_ref() {
            Some(background) if is_heavy => background.spawn_blocking(timed),
            _ => tokio::task::spawn_blocking(timed),
        }
    }
}
