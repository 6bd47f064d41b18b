//! Where workspaces and their APIs come from. Each source fills a catalog and keeps it current.

pub mod destination;
pub mod health;
pub mod live;
pub mod manifests;
pub mod on_demand;
pub mod survey;

use std::sync::Arc;

use parking_lot::Mutex;

use crate::catalog::{Catalog, Problem, Rules, Store};
use crate::embedded::BUILTINS;
use crate::model::target::Target;

/// A source that has loaded.
pub struct Source {
    pub mode: Mode,
    pub catalog: Arc<Catalog>,
    /// Knows why each workspace is as it is.
    pub store: Option<SharedStore>,
}

pub enum Mode {
    Manifests {
        upstream: Option<Arc<Target>>,
    },
    OnDemand {
        upstream: Arc<Target>,
        reader: Box<on_demand::OnDemand>,
    },
    Mirror {
        upstream: Arc<Target>,
        through_slices: bool,
    },
    /// `home` is the provider's workspace.
    Export {
        home: Arc<Target>,
    },
    Cluster {
        upstream: Arc<Target>,
    },
}

impl Mode {
    pub fn upstream(&self) -> Option<&Arc<Target>> {
        match self {
            Self::Manifests { upstream } => upstream.as_ref(),
            Self::OnDemand { upstream, .. } | Self::Mirror { upstream, .. } | Self::Cluster { upstream } => {
                Some(upstream)
            }
            Self::Export { .. } => None,
        }
    }
}

pub type SharedStore = Arc<Mutex<Store>>;

pub fn new_store(rules: Rules) -> (Arc<Catalog>, SharedStore) {
    let catalog = Arc::new(Catalog::default());
    let store = Store::new(catalog.clone(), rules, BUILTINS.clone());
    (catalog, Arc::new(Mutex::new(store)))
}

/// Logs the problems of one change. One missing export can be a problem in a million workspaces.
#[derive(Default)]
pub struct ProblemLog(usize);

impl ProblemLog {
    const MOST: usize = 100;

    pub fn report(&mut self, problem: Problem) {
        self.0 += 1;
        if self.0 <= Self::MOST {
            tracing::warn!("{problem}");
        }
    }
}

impl Drop for ProblemLog {
    fn drop(&mut self) {
        if self.0 > Self::MOST {
            tracing::warn!("{} more problems; `specgate check` and the status API list them all", self.0 - Self::MOST);
        }
    }
}
