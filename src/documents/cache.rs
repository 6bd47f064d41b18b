//! An LRU weighed in bytes, whose entries are built once for all who miss them, off the async threads.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use foldhash::fast::RandomState;
use moka::policy::EvictionPolicy;
use tokio::sync::Semaphore;

use super::encoding::Encoding;
use crate::model::digest::Digest;

/// What the cache itself spends on an entry.
const ENTRY_OVERHEAD: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    pub content: Digest,
    /// What else the bytes depend on.
    pub context: Digest,
    pub encoding: Encoding,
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

pub struct Cache<V> {
    entries: moka::sync::Cache<Key, V, RandomState>,
    counters: Arc<Counters>,
    /// Bounds the memory that builds take. Each cache has its own, so a flood at one delays no other.
    builders: Arc<Semaphore>,
}

impl<V: Clone + Send + Sync + 'static> Cache<V> {
    pub fn new(bytes: u64, builders: usize, size_of: fn(&V) -> usize) -> Self {
        let counters = Arc::<Counters>::default();
        let listening = counters.clone();
        let entries = moka::sync::Cache::builder()
            .max_capacity(bytes)
            .eviction_policy(EvictionPolicy::lru())
            .weigher(move |_, value| u32::try_from(size_of(value) + ENTRY_OVERHEAD).unwrap_or(u32::MAX))
            .eviction_listener(move |_, _, _| {
                listening.evictions.fetch_add(1, Relaxed);
            })
            .build_with_hasher(RandomState::default());
        Self { entries, counters, builders: Arc::new(Semaphore::new(builders)) }
    }

    pub fn get(&self, key: &Key) -> Option<V> {
        let value = self.entries.get(key)?;
        self.counters.hits.fetch_add(1, Relaxed);
        Some(value)
    }

    /// A build runs to its end and is kept, even if the request that started it goes away.
    pub async fn build(&self, key: Key, build: impl FnOnce() -> io::Result<V> + Send + 'static) -> io::Result<V> {
        let permit = self.builders.clone().acquire_owned().await.map_err(io::Error::other)?;
        if let Some(built_meanwhile) = self.get(&key) {
            return Ok(built_meanwhile);
        }
        let entries = self.entries.clone();
        let counters = self.counters.clone();
        let task = tokio::task::spawn_blocking(move || {
            let built = entries.try_get_with(key, || {
                let started = Instant::now();
                let value = build();
                counters.builds.fetch_add(1, Relaxed);
                counters.build_nanoseconds.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
                value
            });
            // moka evicts only now and then, which would let a burst of large entries pass the bound.
            entries.run_pending_tasks();
            drop(permit);
            built.map_err(io::Error::other)
        });
        task.await?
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
