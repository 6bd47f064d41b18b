//! Fetches v3 documents by hash, and caches them.
//!
//! A tenant controls its index, because a mount can lead to any server. So workspaces share a document only if its hash
//! is really its SHA-512, as kcp's hashes are.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{SHA512, digest};
use bytes::Bytes;
use moka::sync::Cache;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::model::builtins::Published;
use crate::model::digest::Digest;
use crate::model::recover::RecoveredSchemas;
use crate::net::fetch::{self, Failure, Fetch};
use crate::util::budget::Owner;
use crate::util::build_pool::BuildPool;
use crate::util::weak_map::WeakMap;

/// How long other workspaces wait for a fetch of the same document before they ask their own server.
const SHARED_FETCH_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub enum V3Content {
    BuiltIn(Published),
    Custom(Arc<RecoveredSchemas>),
}

/// One entry of a workspace's v3 index.
pub struct Link<'a> {
    pub workspace: &'a str,
    pub key: &'a str,
    /// Empty if the index gives no hash.
    pub hash: &'a str,
}

impl Link<'_> {
    /// A shared key is the same in every workspace. `None` without a hash, because a change would go unnoticed.
    fn cache_key(&self, is_shared: bool) -> Option<Digest> {
        let workspace = (!is_shared).then_some(self.workspace);
        (!self.hash.is_empty()).then(|| Digest::of(&(workspace, self.key, self.hash)))
    }

    /// The keys under which the document may be cached.
    pub fn cache_keys(&self) -> impl Iterator<Item = Digest> {
        [true, false].into_iter().filter_map(|is_shared| self.cache_key(is_shared))
    }
}

pub struct V3Documents {
    cache: Cache<Digest, V3Content>,
    /// When each running fetch started, and the lock that it holds.
    in_flight: WeakMap<Option<Digest>, (Instant, Mutex<()>)>,
    build_pool: Arc<BuildPool>,
}

impl V3Documents {
    pub fn new(bytes: u64, build_pool: Arc<BuildPool>) -> Self {
        let size_of = |document: &V3Content| match document {
            V3Content::BuiltIn(published) => published.json.len(),
            V3Content::Custom(schemas) => schemas.size(),
        };
        let cache = Cache::builder()
            .max_capacity(bytes)
            .time_to_idle(Duration::from_secs(3600))
            .weigher(move |_, document| (size_of(document) + 512).try_into().unwrap_or(u32::MAX))
            .build();
        Self { cache, in_flight: WeakMap::default(), build_pool }
    }

    /// Also returns its cache key, if any. `None` for an empty body, which kcp sends for a document that it lacks.
    pub async fn get(
        &self,
        link: &Link<'_>,
        server: &impl Fetch,
    ) -> Result<Option<(V3Content, Option<Digest>)>, Failure> {
        let cached = || link.cache_keys().find_map(|key| Some((self.cache.get(&key)?, Some(key))));
        if let Some(cached) = cached() {
            return Ok(Some(cached));
        }
        let in_flight =
            self.in_flight.get_or_insert_with(link.cache_key(true), || Arc::new((Instant::now(), Mutex::default())));
        let (started, lock) = &*in_flight;
        let _guard = timeout_at(*started + SHARED_FETCH_TIMEOUT, lock.lock()).await;
        if let Some(cached) = cached() {
            return Ok(Some(cached));
        }

        let path = format!("/openapi/v3/{}?hash={}", link.key, link.hash);
        let body = fetch::body(server, &path).await?;
        if body.is_empty() {
            return Ok(None);
        }
        let hash = link.hash.to_owned();
        let read =
            self.build_pool.run(Owner::of(link.workspace), move || read(&body, &hash)).await.map_err(Failure::other)?;
        let (content, is_shared) =
            read.map_err(|error| Failure::Other(format!("{path} is not an OpenAPI document: {error}")))?;
        let cache_key = link.cache_key(is_shared);
        if let Some(key) = cache_key {
            self.cache.insert(key, content.clone());
        }
        Ok(Some((content, cache_key)))
    }
}

/// Also returns whether `claimed_hash` is true.
fn read(body: &Bytes, claimed_hash: &str) -> serde_json::Result<(V3Content, bool)> {
    let hash: String = digest(&SHA512, body).as_ref().iter().map(|byte| format!("{byte:02X}")).collect();
    let content = match RecoveredSchemas::read(body)? {
        Some(schemas) => V3Content::Custom(Arc::new(schemas)),
        None => V3Content::BuiltIn(Published::new(body.to_vec())),
    };
    Ok((content, hash.eq_ignore_ascii_case(claimed_hash)))
}
