//! Fetches Kubernetes' own v3 documents for `/apis`, `/version` and the like.
//!
//! Aggregated servers publish these too, and the cluster answers each request with a random server's.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::Value;

use super::requests::{Index, read_document};
use crate::model::builtins::Published;
use crate::model::digest::Digest;
use crate::net::fetch::{self, Fetch};

/// Kubernetes' own document can come as rarely as one time in eight.
const MAX_TRIES: usize = 64;
const CONCURRENT_TRIES: usize = 16;
const TIMEOUT: Duration = Duration::from_secs(1);
/// The wait after all tries for a document have failed.
const RETRY_INTERVAL: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct RootDocuments {
    /// The documents change only with the server's release.
    release: Digest,
    documents: BTreeMap<String, Published>,
    last_try: Option<Instant>,
}

impl RootDocuments {
    /// `core` is the document of `api/v1`. Kubernetes' own documents have the same `info` as that.
    pub async fn read(
        &mut self,
        server: &impl Fetch,
        index: &Index,
        release: Digest,
        core: Option<&Published>,
    ) -> &BTreeMap<String, Published> {
        if release != self.release {
            *self = Self { release, ..Self::default() };
        }
        self.documents.retain(|key, _| index.hashes.contains_key(key));
        let roots = index.hashes.keys().filter(|key| !key.starts_with("api/") && !key.starts_with("apis/"));
        let missing: Vec<&String> = roots.filter(|key| !self.documents.contains_key(*key)).collect();
        if missing.is_empty() || self.last_try.is_some_and(|time| time.elapsed() < RETRY_INTERVAL) {
            return &self.documents;
        }
        let kubernetes_info = core.map(info).unwrap_or_default();
        let found = join_all(missing.iter().map(|key| read_kubernetes_document(server, key, &kubernetes_info))).await;
        self.last_try = found.contains(&None).then(Instant::now);
        self.documents
            .extend(missing.into_iter().zip(found).filter_map(|(key, document)| Some((key.clone(), document?))));
        &self.documents
    }
}

/// Falls back to an aggregated server's document if no try gets Kubernetes' own.
async fn read_kubernetes_document(server: &impl Fetch, key: &str, kubernetes_info: &Value) -> Option<Published> {
    let first = stream::once(try_once(server, key));
    let others = stream::repeat_with(|| try_once(server, key)).take(MAX_TRIES - 1).buffer_unordered(CONCURRENT_TRIES);
    let mut tries = first.chain(others).boxed();
    let mut aggregated = None;
    while let Some(outcome) = tries.next().await {
        match outcome {
            Some(document) if info(&document) == *kubernetes_info => return Some(document),
            Some(document) => aggregated = Some(document),
            None => {}
        }
    }
    aggregated
}

async fn try_once(server: &impl Fetch, key: &str) -> Option<Published> {
    let (document, _) = fetch::within(TIMEOUT, read_document(server, key, None)).await.ok()??;
    Some(document)
}

fn info(document: &Published) -> Value {
    #[derive(Deserialize)]
    struct Head {
        info: Value,
    }
    serde_json::from_slice::<Head>(&document.json).map(|head| head.info).unwrap_or_default()
}
