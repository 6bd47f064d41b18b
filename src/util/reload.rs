//! Loads a value from files, and reloads it when they change.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use parking_lot::Mutex;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub type Reloading<T> = Arc<ArcSwap<T>>;
/// `None` for a file that cannot be read.
type Hashes = Vec<Option<blake3::Hash>>;
/// Lets each poll read a file only once, even if hundreds of clusters share one kubeconfig.
type HashCache = HashMap<PathBuf, Option<blake3::Hash>>;

static WATCHED: Mutex<Vec<Watched>> = Mutex::new(Vec::new());

struct Watched {
    list_files: Box<dyn Fn() -> Vec<PathBuf> + Send>,
    load: Box<dyn Fn() -> anyhow::Result<()> + Send>,
    files: Vec<PathBuf>,
    loaded: Hashes,
    seen: Hashes,
    failed: Option<(Hashes, Instant)>,
}

/// Fails if the first `load` fails. Later, the last valid value stays while the files are invalid, such as between the
/// writes of a certificate and its key. Each reload calls `list_files` again, because a file can name others.
pub fn reloading<T: Send + Sync + 'static>(
    list_files: impl Fn() -> Vec<PathBuf> + Send + 'static,
    load: impl Fn() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<Reloading<T>> {
    static THREAD: Once = Once::new();
    let files = list_files();
    let loaded = hashes_of(&files, &mut HashCache::new());
    let current = Arc::new(ArcSwap::from_pointee(load()?));
    if files.is_empty() {
        return Ok(current);
    }
    let updated = current.clone();
    let load = Box::new(move || load().map(|value| updated.store(value.into())));
    let seen = loaded.clone();
    WATCHED.lock().push(Watched { list_files: Box::new(list_files), load, files, loaded, seen, failed: None });
    let mut started = Ok(());
    THREAD.call_once(|| started = std::thread::Builder::new().name("reload".into()).spawn(watch_all).map(drop));
    started?;
    Ok(current)
}

fn watch_all() {
    let mut all = Vec::new();
    loop {
        std::thread::sleep(POLL_INTERVAL);
        all.append(&mut WATCHED.lock());
        let mut cache = HashCache::new();
        all.iter_mut().for_each(|watched| watched.poll(&mut cache));
    }
}

impl Watched {
    fn poll(&mut self, cache: &mut HashCache) {
        let before = std::mem::replace(&mut self.seen, hashes_of(&self.files, cache));
        let last_failure = self.failed.as_ref().filter(|(hashes, _)| *hashes == self.seen).map(|(_, time)| *time);
        // Load only files that are unchanged since the last poll, to avoid reading a partly written one. Retry a
        // failure even if nothing has changed, because its cause may be temporary, such as a lack of file descriptors.
        if self.seen != before
            || self.seen == self.loaded
            || last_failure.is_some_and(|at| at.elapsed() < RETRY_INTERVAL)
        {
            return;
        }
        let files = (self.list_files)();
        let hashes = hashes_of(&files, cache);
        match (self.load)() {
            Ok(()) => {
                tracing::info!("reloaded {files:?}");
                (self.files, self.loaded, self.failed) = (files, hashes, None);
            }
            Err(error) => {
                if last_failure.is_none() {
                    tracing::warn!("{error:#}; the last valid version stays in use");
                }
                self.failed = Some((self.seen.clone(), Instant::now()));
            }
        }
    }
}

/// Skips pipes, because reading one would drain it or block.
fn hashes_of(files: &[PathBuf], cache: &mut HashCache) -> Hashes {
    let hash = |file: &PathBuf| Some(blake3::hash(&file.is_file().then(|| std::fs::read(file))?.ok()?));
    files.iter().map(|file| *cache.entry(file.clone()).or_insert_with_key(hash)).collect()
}
