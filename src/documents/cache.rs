//! An LRU cache bounded in bytes. Concurrent misses share one build, and no value is in memory twice.

use std::io;
use std::ops::Add;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use foldhash::fast::RandomState;
use moka::policy::EvictionPolicy;
use tokio::sync::SetOnce;

use super::fragment::Encoding;
use crate::model::digest::Digest;
use crate::util::budget::Owner;
use crate::util::build_pool::BuildPool;
use crate::util::weak_map::WeakMap;

/// The bytes that the cache's own bookkeeping takes for each entry.
const ENTRY_OVERHEAD: usize = 640;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    pub content: Digest,
    /// Covers whatever else the value depends on.
    pub context: Digest,
    /// `None` for a value that is not an encoded document.
    pub encoding: Option<Encoding>,
}

#[derive(Default)]
struct Counters {
    hits: AtomicU64,
    builds: AtomicU64,
    build_nanoseconds: AtomicU64,
    evictions: AtomicU64,
}

pub struct CacheStats {
    pub hits: u64,
    pub builds: u64,
    pub build_time: Duration,
    pub evictions: u64,
    pub bytes: u64,
}

impl Add for CacheStats {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            hits: self.hits + other.hits,
            builds: self.builds + other.builds,
            build_time: self.build_time + other.build_time,
            evictions: self.evictions + other.evictions,
            bytes: self.bytes + other.bytes,
        }
    }
}

/// A value that requests are waiting for.
struct Build<V> {
    is_started: AtomicBool,
    outcome: SetOnce<Result<Arc<V>, Arc<io::Error>>>,
}

pub struct Cache<V> {
    entries: moka::sync::Cache<Key, Arc<V>, RandomState>,
    /// Finds values that were evicted while a response still holds them.
    alive: WeakMap<Key, V>,
    builds: WeakMap<Key, Build<V>>,
    build_pool: Arc<BuildPool>,
    counters: Arc<Counters>,
}

impl<V: Send + Sync + 'static> Cache<V> {
    pub fn new(bytes: u64, build_pool: &Arc<BuildPool>, size_of: fn(&V) -> usize) -> Arc<Self> {
        let counters = Arc::<Counters>::default();
        let listening = counters.clone();
        let entries = moka::sync::Cache::builder()
            .max_capacity(bytes)
            .eviction_policy(EvictionPolicy::lru())
            .weigher(move |_, value: &Arc<V>| u32::try_from(size_of(value) + ENTRY_OVERHEAD).unwrap_or(u32::MAX))
            .eviction_listener(move |_, _, _| {
                listening.evictions.fetch_add(1, Relaxed);
            })
            .build_with_hasher(RandomState::default());
        let build_pool = build_pool.clone();
        Arc::new(Self { entries, alive: WeakMap::default(), builds: WeakMap::default(), build_pool, counters })
    }

    pub fn get(&self, key: &Key) -> Option<Arc<V>> {
        self.get_if(key, |_| true)
    }

    pub fn get_if(&self, key: &Key, is_wanted: impl FnOnce(&V) -> bool) -> Option<Arc<V>> {
        let value = self.peek(key).filter(|value| is_wanted(value))?;
        self.counters.hits.fetch_add(1, Relaxed);
        Some(value)
    }

    /// Does not count a hit, because the response has counted one already.
    pub fn peek(&self, key: &Key) -> Option<Arc<V>> {
        self.entries.get(key).or_else(|| self.alive.get(key))
    }

    /// A build finishes and is cached even if the request that started it is cancelled.
    ///
    /// Each caller that misses queues for a builder under its own workspace, and the first to get one builds for all.
    /// So no caller waits in another workspace's queue, and none holds a builder just to wait.
    pub async fn get_or_build(
        self: &Arc<Self>,
        key: Key,
        owner: Owner,
        make: impl FnOnce() -> io::Result<V> + Send + 'static,
    ) -> io::Result<Arc<V>> {
        let build = self
            .builds
            .get_or_insert_with(key, || Arc::new(Build { is_started: false.into(), outcome: SetOnce::new() }));
        if let Some(value) = self.get(&key) {
            return Ok(value);
        }
        if !build.is_started.load(Relaxed) {
            tokio::select! {
                _ = build.outcome.wait() => {}
                builder = self.build_pool.acquire(owner) => if !build.is_started.swap(true, Relaxed) {
                    let cache = self.clone();
                    let build = build.clone();
                    builder.start(move || drop(build.outcome.set(cache.build_and_insert(key, make))));
                },
            }
        }
        build.outcome.wait().await.clone().map_err(io::Error::other)
    }

    fn build_and_insert(&self, key: Key, make: impl FnOnce() -> io::Result<V>) -> Result<Arc<V>, Arc<io::Error>> {
        let started = Instant::now();
        // A panic must reach the waiting requests as an error.
        let made = catch_unwind(AssertUnwindSafe(make)).map_err(|_| io::Error::other("its build panicked"))?;
        self.counters.builds.fetch_add(1, Relaxed);
        self.counters.build_nanoseconds.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
        let made = made?;
        let value = self.alive.get_or_insert_with(key, || Arc::new(made));
        self.entries.insert(key, value.clone());
        // moka evicts lazily, so a burst of large entries could exceed the limit.
        self.entries.run_pending_tasks();
        Ok(value)
    }

    pub fn stats(&self) -> CacheStats {
        CacheStats {
            hits: self.counters.hits.load(Relaxed),
            builds: self.counters.builds.load(Relaxed),
            build_time: Duration::from_nanos(self.counters.build_nanoseconds.load(Relaxed)),
            evictions: self.counters.evictions.load(Relaxed),
            bytes: self.entries.weighted_size(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures_util::future::join_all;

    use super::*;

    fn key(name: &str) -> Key {
        Key { content: Digest::of(&name), context: Digest::default(), encoding: None }
    }

    #[tokio::test]
    async fn a_workspace_whose_builders_are_all_busy_holds_up_no_other_even_for_the_same_key() {
        let build_pool = BuildPool::new();
        let cache = Cache::new(1 << 20, &build_pool, |_: &&str| 0);
        let (_keep_blocked, blocked) = mpsc::channel::<()>();
        let blocked = Arc::new(parking_lot::Mutex::new(blocked));
        let block = |name: String| {
            let blocked = blocked.clone();
            cache.get_or_build(key(&name), Owner::of("greedy"), move || {
                blocked.lock().recv().map_or(Ok("late"), |()| Ok(""))
            })
        };
        let names = (0..build_pool.max_per_owner() * 8).map(|number| (number / 4).to_string());
        let greedy = join_all(names.chain(["shared".to_owned()]).map(block));
        tokio::select! {
            biased;
            _ = greedy => unreachable!(),
            modest = cache.get_or_build(key("shared"), Owner::of("modest"), || Ok("built")) => assert_eq!(*modest.unwrap(), "built"),
        }
    }

    #[tokio::test]
    async fn what_is_too_large_to_keep_is_still_built_once_and_shared_while_it_is_held() {
        let cache = Cache::new(1, &BuildPool::new(), Vec::len);
        let get = |owner: usize| cache.get_or_build(key("large"), Owner::of(owner), || Ok(vec![0_u8; 100]));
        let held: Vec<_> = join_all((0..20).map(get)).await.into_iter().map(Result::unwrap).collect();
        assert!(Arc::ptr_eq(&held[0], &get(20).await.unwrap()));
        assert_eq!((cache.stats().builds, cache.stats().bytes), (1, 0));
    }
}
