//! Keeps current the APIs of a cluster that no CRD defines: Kubernetes' own, and those of aggregated servers.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::Value;
use tokio::sync::Notify;

use super::version_poller::{IndexState, VersionPoller, is_kubernetes_group};
use crate::model::builtins::Builtins;
use crate::model::digest::Digest;
use crate::model::discovery::GroupVersion;
use crate::model::path::ROOT;
use crate::net::fetch::{self, Failure};
use crate::openapi::names::group_version_path;
use crate::sources::discovery::{self, BuiltinParts, BuiltinsCache, Index, RootDocuments};
use crate::sources::live::builtins::BuiltinsReader;
use crate::sources::live::client::KubeClient;
use crate::sources::shared_store::SharedStore;
use crate::util::budget::Owner;
use crate::util::build_pool::BuildPool;

/// If one of Kubernetes' own APIs is missing for longer than this, it counts as turned off.
const MISSING_API_GRACE_PERIOD: Duration = Duration::from_secs(15);

/// Clusters of one release have equal built-ins.
static SHARED_BUILTINS: LazyLock<BuiltinsCache> = LazyLock::new(|| BuiltinsCache::new(0, BuildPool::new()));

/// A group and a version.
type VersionName = (String, String);
type VersionNames = HashSet<VersionName>;

pub struct ClusterBuiltins {
    client: KubeClient,
    /// Has the CRDs.
    store: SharedStore,
    pollers: HashMap<VersionName, VersionPoller>,
    changed: Arc<Notify>,
    roots: RootDocuments,
    /// The digest of the last result. `None` until the first read.
    last: Option<Digest>,
    /// Since when the server has lacked some of Kubernetes' own APIs that it had.
    incomplete_since: Option<Instant>,
}

impl ClusterBuiltins {
    pub fn new(client: KubeClient, store: SharedStore) -> Self {
        Self {
            client,
            store,
            pollers: HashMap::new(),
            changed: Arc::default(),
            roots: RootDocuments::default(),
            last: None,
            incomplete_since: None,
        }
    }

    async fn versions_with_crds(&self) -> Result<VersionNames, Failure> {
        let apis = self.store.spawn_blocking(|store| store.lock().defined_apis(&ROOT)).await.map_err(Failure::other)?;
        let mut names = HashSet::new();
        for api in apis {
            names.extend(api.versions.iter().map(|version| (api.group.clone(), version.name.clone())));
        }
        Ok(names)
    }

    /// A server that is starting answers before it has registered all of its own APIs.
    fn require_started(&mut self, listed: &[VersionName], index: &Index) -> Result<(), Failure> {
        let is_lost = |(name @ (group, version), poller): &(&VersionName, &VersionPoller)| {
            let is_indexed = index.hashes.contains_key(&group_version_path(group, version));
            is_kubernetes_group(group) && (!listed.contains(name) || (poller.is_indexed() && !is_indexed))
        };
        let Some(((group, version), _)) = self.pollers.iter().find(is_lost) else {
            self.incomplete_since = None;
            return Ok(());
        };
        if self.incomplete_since.get_or_insert_with(Instant::now).elapsed() > MISSING_API_GRACE_PERIOD {
            return Ok(());
        }
        Err(Failure::Other(format!("{} is missing, as while the server starts", group_version_path(group, version))))
    }

    fn update_pollers(&mut self, listed: &[VersionName], with_crds: &VersionNames, index: &Index, release: Digest) {
        // A CRD cannot hide what Kubernetes serves itself.
        let wanted: HashSet<_> =
            listed.iter().filter(|name| is_kubernetes_group(&name.0) || !with_crds.contains(name)).collect();
        self.pollers.retain(|name, _| wanted.contains(name));
        for name @ (group, version) in wanted {
            let index_state = IndexState {
                release,
                hash: index.hashes.get(&group_version_path(group, version)).cloned(),
                has_group_document: index.hashes.contains_key(&format!("apis/{group}")),
            };
            let start = || VersionPoller::start(&self.client, group, version, index_state.clone(), &self.changed);
            self.pollers.entry(name.clone()).or_insert_with(start).set_index_state(index_state);
        }
    }

    fn assemble(&self, version: Value, listed: &[VersionName], with_crds: &VersionNames) -> BuiltinParts {
        let mut parts = BuiltinParts::new(version);
        let last_with_crds = listed.iter().rposition(|name| with_crds.contains(name));
        for (position, name @ (group, version)) in listed.iter().enumerate() {
            let served = self.pollers.get(name).and_then(VersionPoller::served);
            let Some(served) = served.filter(|it| !(with_crds.contains(name) && it.looks_custom())) else { continue };
            if let Some(document) = served.document {
                parts.documents.insert(group_version_path(group, version), document);
            }
            if let Some(document) = served.group_document {
                parts.documents.entry(format!("apis/{group}")).or_insert(document);
            }
            let version =
                GroupVersion { version: version.clone(), resources: served.resources, stale: served.is_stale };
            let follows_custom = !is_kubernetes_group(group) && last_with_crds.is_some_and(|last| last < position);
            parts.add_version(group, version, follows_custom);
        }
        parts
    }
}

impl BuiltinsReader for ClusterBuiltins {
    async fn read(&mut self) -> Result<Option<Arc<Builtins>>, Failure> {
        let client = &self.client;
        let (version, listed, index) = tokio::try_join!(
            fetch::json::<Value>(client, "/version"),
            discovery::group_versions(client),
            Index::fetch(client, None)
        )?;
        let index = index.unwrap_or_default();
        self.require_started(&listed, &index)?;
        let release = Digest::of(&version);
        let with_crds = self.versions_with_crds().await?;
        self.update_pollers(&listed, &with_crds, &index, release);
        if self.last.is_none() {
            join_all(self.pollers.values().map(VersionPoller::until_read)).await;
            if let Some(failure) = self.pollers.values().find_map(VersionPoller::startup_failure) {
                return Err(failure);
            }
        }

        let mut parts = self.assemble(version, &listed, &with_crds);
        let roots = self.roots.read(&self.client.relayed(), &index, release, parts.documents.get("api/v1")).await;
        parts.documents.extend(roots.clone());
        let digest = parts.digest();
        if Some(digest) == self.last {
            return Ok(None);
        }
        let builtins = SHARED_BUILTINS.get_or_build(parts, Owner::of(digest)).await?;
        self.last = Some(digest);
        Ok(Some(builtins))
    }

    fn partial_failure(&self) -> Option<Failure> {
        self.pollers.values().find_map(VersionPoller::partial_failure)
    }

    async fn changed(&mut self) {
        self.changed.notified().await;
    }
}
