//! kcp's built-in APIs. Only a restart changes them, by an upgrade, a feature gate or the runtime config.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::model::builtins::Builtins;
use crate::model::digest::Digest;
use crate::net::fetch::{self, Failure};
use crate::sources::discovery::{self, ApiFilter, Index, discover_once};
use crate::sources::live::builtins::BuiltinsReader;
use crate::sources::live::client::KubeClient;

/// How often the index is compared, because a restart can go unnoticed, as behind a load balancer.
const CHECK_INTERVAL: Duration = Duration::from_secs(10);
const DOCUMENT_BYTES: u64 = 64 << 20;

pub struct KcpBuiltins {
    root: KubeClient,
    /// A cluster in which no tenant can make a CRD.
    system: KubeClient,
    /// `None` after a failure, which may have been a restart.
    last_check: Option<(Value, Instant)>,
    /// A digest of the version, the index and the groups. `None` if a group version failed, which may be built in.
    last_read: Option<Digest>,
}

impl KcpBuiltins {
    pub fn new(root_shard: &KubeClient) -> Self {
        Self {
            root: root_shard.below("/clusters/root"),
            system: root_shard.below("/clusters/system:admin"),
            last_check: None,
            last_read: None,
        }
    }

    async fn read_if_changed(&mut self, client: KubeClient, version: &Value) -> Result<Option<Arc<Builtins>>, Failure> {
        let (index, groups) = tokio::try_join!(Index::fetch(&client, None), discovery::group_versions(&client))?;
        let digest = Digest::of(&(version, index.unwrap_or_default().hashes, groups));
        if self.last_read == Some(digest) {
            return Ok(None);
        }
        let discovered = discover_once(&client, ApiFilter::BuiltIn, DOCUMENT_BYTES).await?;
        self.last_read = discovered.skipped.is_empty().then_some(digest);
        Ok(Some(discovered.builtins))
    }
}

/// A failing group version is most likely a tenant's virtual resource, so the mirror reports no partial failure.
impl BuiltinsReader for KcpBuiltins {
    async fn read(&mut self) -> Result<Option<Arc<Builtins>>, Failure> {
        let last_check = self.last_check.take();
        let version = fetch::json(&self.root, "/version").await?;
        if last_check.as_ref().is_some_and(|(last, time)| *last == version && time.elapsed() < CHECK_INTERVAL) {
            self.last_check = last_check;
            return Ok(None);
        }
        let builtins = match self.read_if_changed(self.root.clone(), &version).await {
            // One CRD in root that is not Established makes root's OpenAPI fail.
            Err(failure) if failure.is_unavailable() => {
                self.read_if_changed(self.system.clone(), &version).await.map_err(|_| failure)?
            }
            outcome => outcome?,
        };
        self.last_check = Some((version, Instant::now()));
        Ok(builtins)
    }
}
