//! A store that several feeds write to, with the catalog that it publishes.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::task::JoinHandle;

use crate::catalog::{Catalog, Explanation, Problem, Store};
use crate::model::status::Status;

#[derive(Clone)]
pub struct SharedStore {
    catalog: Arc<Catalog>,
    store: Arc<Mutex<Store>>,
}

impl SharedStore {
    pub fn new(store: Store) -> Self {
        Self { catalog: store.catalog().clone(), store: Arc::new(Mutex::new(store)) }
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    pub fn lock(&self) -> MutexGuard<'_, Store> {
        self.store.lock()
    }

    /// Locking the store can take long, so async code does it through this.
    pub fn spawn_blocking<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> T + Send + 'static) -> JoinHandle<T> {
        let store = self.clone();
        tokio::task::spawn_blocking(move || work(&store))
    }

    pub async fn explain(&self, name: &str) -> Result<Explanation, Status> {
        let name = name.to_owned();
        let explained = self.spawn_blocking(move |store| store.lock().explain(&name)).await;
        explained.map_err(|error| Status::internal(error.to_string()))
    }

    /// Makes a change, publishes it and logs its problems.
    pub fn update(&self, change: impl FnOnce(&mut Store)) {
        let mut store = self.lock();
        change(&mut store);
        let mut log = ProblemLog::default();
        store.commit(&mut |problem| log.report(problem));
    }
}

/// Logs the problems of one change. One missing export can be a problem in a million workspaces.
#[derive(Default)]
pub struct ProblemLog(usize);

impl ProblemLog {
    const MAX_LOGGED: usize = 100;

    pub fn report(&mut self, problem: Problem) {
        self.0 += 1;
        if self.0 <= Self::MAX_LOGGED {
            tracing::warn!("{problem}");
        }
    }
}

impl Drop for ProblemLog {
    fn drop(&mut self) {
        if self.0 > Self::MAX_LOGGED {
            tracing::warn!(
                "{} more problems; `specgate check` and the status API list them all",
                self.0 - Self::MAX_LOGGED
            );
        }
    }
}
