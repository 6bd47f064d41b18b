//! Manifests in a folder, or the embedded demo.

pub mod documents;
mod file;
mod folder;
mod follow;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use include_dir::{Dir, DirEntry, include_dir};

use self::folder::Folder;
use super::health::Health;
use super::{SharedStore, new_store};
use crate::catalog::{Catalog, Problem, Rules};

static DEMO: Dir = include_dir!("$CARGO_MANIFEST_DIR/config/demo");

pub fn demo() -> (Arc<Catalog>, SharedStore) {
    let (catalog, store) = new_store(Rules::Manifests);
    let mut pending: Vec<&DirEntry> = DEMO.entries().iter().collect();
    while let Some(entry) = pending.pop() {
        pending.extend(entry.children());
        let name: Arc<Path> = Path::new("demo").join(entry.path()).into();
        let origin = store.lock().add_origin(name.clone());
        let contents = match entry.as_file() {
            Some(file) => {
                let home = file::workspace_of(entry.path().parent().unwrap_or(Path::new("")));
                file::read(&name, origin, home, Ok(file.contents_utf8().unwrap_or_default().to_owned()))
            }
            None => file::folder(origin, file::workspace_of(entry.path())),
        };
        store.lock().replace_origin(origin, &[], contents.entries, |_, _| false);
    }
    store.lock().commit(&mut |problem| tracing::warn!("{problem}"));
    (catalog, store)
}

/// Reads files and folders once, each as the workspace `root`, and returns every problem in them.
pub fn read(paths: &[PathBuf]) -> anyhow::Result<(Arc<Catalog>, Vec<Problem>)> {
    let (catalog, store) = new_store(Rules::Manifests);
    let mut problems = Vec::new();
    for path in paths {
        Folder::open(path, store.clone(), Arc::default())?
            .rescan(std::slice::from_ref(path), None, &mut |problem| problems.push(problem));
    }
    store.lock().commit(&mut |problem| problems.push(problem));
    problems.sort();
    problems.dedup();
    Ok((catalog, problems))
}

/// Loads a folder, and follows its changes for as long as the process runs.
pub async fn follow(root: PathBuf, health: Arc<Health>) -> anyhow::Result<(Arc<Catalog>, SharedStore)> {
    let (catalog, store) = new_store(Rules::Manifests);
    let mut folder = Folder::open(&root, store.clone(), health)?;
    let (loaded, on_load) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().name("manifests".into()).spawn(move || {
        // Watching starts first, so that no change falls between the load and the watch.
        let follower = follow::Follower::start(&root);
        folder.update(std::slice::from_ref(&root), None);
        let _ = loaded.send(());
        follower.run(folder);
    })?;
    on_load.await.context("the manifests could not be loaded")?;
    Ok((catalog, store))
}
