//! kcp's built-in APIs. Only an upgrade changes them, so until one, kcp is spared building its index.

use std::sync::Arc;

use serde_json::Value;

use crate::fetch::{self, Failure};
use crate::model::builtins::Builtins;
use crate::sources::live::builtins::BuiltinsReader;
use crate::sources::live::client::KubeClient;
use crate::sources::survey::{Extent, Index, Surveyor};

pub struct KcpBuiltins {
    root: KubeClient,
    /// A cluster in which no tenant can make a CRD.
    system: KubeClient,
    last_version: Option<Value>,
}

impl KcpBuiltins {
    pub fn new(root_shard: &KubeClient) -> Self {
        Self {
            root: root_shard.below("/clusters/root"),
            system: root_shard.below("/clusters/system:admin"),
            last_version: None,
        }
    }
}

impl BuiltinsReader for KcpBuiltins {
    async fn read(&mut self) -> Result<Option<Arc<Builtins>>, Failure> {
        let version = Some(fetch::json(&self.root, "/version").await?);
        if version == self.last_version {
            return Ok(None);
        }
        let builtins = match survey(&self.root).await {
            // One stuck CRD in root takes its OpenAPI away.
            Err(failure) if failure.is_unavailable() => survey(&self.system).await.map_err(|_| failure)?,
            outcome => outcome?,
        };
        self.last_version = version;
        Ok(Some(builtins))
    }
}

async fn survey(client: &KubeClient) -> Result<Arc<Builtins>, Failure> {
    let index = Index::fetch(client, None).await?.unwrap_or_default();
    Ok(Surveyor::new(64 << 20).survey(client, &index, Extent::BuiltIn).await?.builtins)
}
