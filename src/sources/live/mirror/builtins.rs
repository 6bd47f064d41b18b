//! kcp's built-in APIs. Only an upgrade changes them, so until one, kcp is spared building its index.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::fetch::{self, Failure};
use crate::model::builtins::Builtins;
use crate::sources::live::builtins::BuiltinsReader;
use crate::sources::live::client::KubeClient;
use crate::sources::live::snapshot::survey_once;
use crate::sources::survey::{Extent, Survey};

const RETRY_INTERVAL: Duration = Duration::from_secs(15);
const DOCUMENT_BYTES: u64 = 64 << 20;

pub struct KcpBuiltins {
    root: KubeClient,
    /// A cluster in which no tenant can make a CRD.
    system: KubeClient,
    last_version: Option<Value>,
    /// Set if a group version could not be read, which may have been a built-in one.
    retry_at: Option<Instant>,
}

impl KcpBuiltins {
    pub fn new(root_shard: &KubeClient) -> Self {
        Self {
            root: root_shard.below("/clusters/root"),
            system: root_shard.below("/clusters/system:admin"),
            last_version: None,
            retry_at: None,
        }
    }
}

impl BuiltinsReader for KcpBuiltins {
    async fn read(&mut self) -> Result<Option<Arc<Builtins>>, Failure> {
        let version = Some(fetch::json(&self.root, "/version").await?);
        if version == self.last_version && self.retry_at.is_none_or(|time| Instant::now() < time) {
            return Ok(None);
        }
        let survey = match survey(&self.root).await {
            // One stuck CRD in root takes its OpenAPI away.
            Err(failure) if failure.is_unavailable() => survey(&self.system).await.map_err(|_| failure)?,
            outcome => outcome?,
        };
        self.last_version = version;
        self.retry_at = (!survey.left_out.is_empty()).then(|| Instant::now() + RETRY_INTERVAL);
        Ok(Some(survey.builtins))
    }

    /// What fails is most likely a tenant's virtual resource, which is no fault of the mirror's.
    fn shortfall(&self) -> Option<Failure> {
        None
    }
}

async fn survey(client: &KubeClient) -> Result<Survey, Failure> {
    survey_once(client, Extent::BuiltIn, DOCUMENT_BYTES).await
}
