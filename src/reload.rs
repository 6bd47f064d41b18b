//! A value that is made from files, and made again when they change.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;

const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub type Reloading<T> = Arc<ArcSwap<T>>;

/// Fails if the first `load` does. After that, the last good value stays while the files are bad,
/// as they are between the writes of a certificate and its key.
pub fn reloading<T: Send + Sync + 'static>(
    files: Vec<PathBuf>,
    load: impl Fn() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<Reloading<T>> {
    let contents = |files: &[PathBuf]| {
        files.iter().map(|file| std::fs::read(file).ok().map(|bytes| blake3::hash(&bytes))).collect::<Vec<_>>()
    };
    let mut loaded = contents(&files);
    let mut refused = None;
    let current = Arc::new(ArcSwap::from_pointee(load()?));
    if files.is_empty() {
        return Ok(current);
    }
    let updated = current.clone();
    let mut seen = loaded.clone();
    std::thread::Builder::new().name("reload".into()).spawn(move || {
        loop {
            std::thread::sleep(Duration::from_millis(250));
            // Only what has stood still for one round is read, so that half a file is not taken for all of it.
            let before = std::mem::replace(&mut seen, contents(&files));
            if seen == before && seen != loaded {
                // A failure may pass with no change to the files, as when the process had no descriptor left.
                match load() {
                    Ok(value) => {
                        loaded.clone_from(&seen);
                        refused = None;
                        updated.store(Arc::new(value));
                        tracing::info!("reloaded {files:?}");
                    }
                    Err(_) if refused.as_ref() == Some(&seen) => std::thread::sleep(RETRY_PAUSE),
                    Err(error) => {
                        refused = Some(seen.clone());
                        tracing::warn!("{error:#}; what was last loaded stays in use");
                    }
                }
            }
        }
    })?;
    Ok(current)
}
