//! The source for a folder of manifests, which is watched for changes, and for the embedded demo.

mod finished;
mod scan;
mod source;
mod watcher;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use include_dir::{Dir, DirEntry, include_dir};

use self::scan::{Folder, Scan};
use self::source::Manifests;
use self::watcher::FolderWatcher;
use super::health::Health;
use super::shared_store::SharedStore;
use super::source::Source;
use crate::catalog::{Catalog, Problem, SourceKind, Store};
use crate::manifests::file;
use crate::model::builtins::Builtins;
use crate::model::path::ROOT;
use crate::model::target::Target;
use crate::net::tls::client::Trust;

static DEMO: Dir = include_dir!("$CARGO_MANIFEST_DIR/config/demo");

/// `routes` has more manifests, which say where requests go.
pub fn demo(routes: String, other_resources: Arc<Target>, trust: Trust) -> (Box<dyn Source>, Arc<Catalog>) {
    let store = SharedStore::new(Store::new(SourceKind::Manifests));
    store.update(|store| {
        let mut pending: Vec<&DirEntry> = DEMO.entries().iter().collect();
        while let Some(entry) = pending.pop() {
            pending.extend(entry.children());
            add_demo_entry(store, entry);
        }
        let name: Arc<Path> = Path::new("demo/routes.yaml").into();
        let origin = store.add_origin(name.clone());
        store.replace_origin(origin, &[], file::read(&name, origin, Ok(ROOT), Ok(routes)).entries, |_, _| false);
    });
    let catalog = store.catalog().clone();
    let mut source = Manifests::new(store, None, trust);
    source.other_resources = Some(other_resources);
    (Box::new(source), catalog)
}

fn add_demo_entry(store: &mut Store, entry: &DirEntry) {
    let name: Arc<Path> = Path::new("demo").join(entry.path()).into();
    let origin = store.add_origin(name.clone());
    let contents = match entry.as_file() {
        Some(file) => {
            let home = file::workspace_of(entry.path().parent().unwrap_or(Path::new("")));
            file::read(&name, origin, home, Ok(file.contents_utf8().unwrap_or_default().to_owned()))
        }
        None => file::folder(origin, file::workspace_of(entry.path())),
    };
    store.replace_origin(origin, &[], contents.entries, |_, _| false);
}

fn store_with(builtins: Arc<Builtins>) -> SharedStore {
    let store = SharedStore::new(Store::new(SourceKind::Manifests));
    store.lock().set_builtins(builtins);
    store
}

/// The problems that [`follow`] would report at startup.
pub fn problems(root: &Path, builtins: Arc<Builtins>) -> anyhow::Result<Vec<Problem>> {
    Ok(Folder::open(root, store_with(builtins), Arc::default())?.problems())
}

/// Loads a folder, and follows its changes for as long as the process runs.
pub async fn follow(
    root: PathBuf,
    builtins: Arc<Builtins>,
    upstream: Option<Arc<Target>>,
    trust: Trust,
    health: &Arc<Health>,
) -> anyhow::Result<Box<dyn Source>> {
    let store = store_with(builtins);
    let mut folder = Folder::open(&root, store.clone(), health.clone())?;
    let (loaded, on_load) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().name("manifests".into()).spawn(move || {
        // Watching starts first, so that no change falls between the load and the watch.
        let mut watcher = FolderWatcher::start(&root);
        folder.update(std::slice::from_ref(&root), Scan::First { is_unchanged: &mut || watcher.has_seen_no_change() });
        let _ = loaded.send(());
        watcher.run(folder);
    })?;
    on_load.await.context("the manifests could not be loaded")?;
    Ok(Box::new(Manifests::new(store, upstream, trust)))
}
