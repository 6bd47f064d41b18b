//! A value that is made from files, and made again when they change.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;

const POLL: Duration = Duration::from_millis(250);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub type Reloading<T> = Arc<ArcSwap<T>>;
/// `None` for a file that cannot be read.
type Hashes = Vec<Option<blake3::Hash>>;

/// Fails if the first `load` does. After that, the last good value stays while the files are bad,
/// as they are between the writes of a certificate and its key.
pub fn reloading<T: Send + Sync + 'static>(
    files: Vec<PathBuf>,
    load: impl Fn() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<Reloading<T>> {
    let loaded = hashes_of(&files);
    let current = Arc::new(ArcSwap::from_pointee(load()?));
    if files.is_empty() {
        return Ok(current);
    }
    let updated = current.clone();
    std::thread::Builder::new().name("reload".into()).spawn(move || follow(&files, loaded, load, updated))?;
    Ok(current)
}

fn follow<T>(files: &[PathBuf], mut loaded: Hashes, load: impl Fn() -> anyhow::Result<T>, current: Reloading<T>) {
    let mut seen = loaded.clone();
    let mut refused: Option<Hashes> = None;
    loop {
        std::thread::sleep(POLL);
        let before = seen;
        seen = hashes_of(files);
        // Only what has stood still for one round is read, so that half a file is not taken for all of it.
        if seen != before || seen == loaded {
            continue;
        }
        match load() {
            Ok(value) => {
                loaded.clone_from(&seen);
                refused = None;
                current.store(Arc::new(value));
                tracing::info!("reloaded {files:?}");
            }
            // A failure may pass with no change to the files, as when the process had no descriptor left.
            Err(_) if refused.as_ref() == Some(&seen) => std::thread::sleep(RETRY_PAUSE),
            Err(error) => {
                refused = Some(seen.clone());
                tracing::warn!("{error:#}; what was last loaded stays in use");
            }
        }
    }
}

fn hashes_of(files: &[PathBuf]) -> Hashes {
    files.iter().map(|file| std::fs::read(file).ok().map(|bytes| blake3::hash(&bytes))).collect()
}
