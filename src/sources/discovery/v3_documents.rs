//! Fetches v3 documents by hash, and caches them.
//!
//! A tenant controls its index, because a mount can lead to any server. So workspaces share a document only if its hash
//! is really its SHA-512, as kcp's hashes are.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use moka::sync::Cache;
use sha2::{Digest as _, Sha512};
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

/// Which workspaces may use a cached document.
#[derive(Clone, Copy, PartialEq)]
pub enum Visibility {
    Shared,
    OwnWorkspace,
}

impl Link<'_> {
    /// The cache key. `None` without a hash, because a change to the document would go unnoticed.
    pub fn identity(&self, visibility: Visibility) -> Option<Digest> {
        let workspace = (visibility == Visibility::OwnWorkspace).then_some(self.workspace);
        (!self.hash.is_empty()).then(|| Digest::of(&(workspace, self.key, self.hash)))
    }
}

struct InFlight {
    started: Instant,
    lock: Mutex<()>,
}

pub struct V3Documents {
    cache: Cache<Digest, V3Content>,
    in_flight: WeakMap<Option<Digest>, InFlight>,
    build_pool: Arc<BuildPool>,
}

impl V3Documents {
    pub fn new(bytes: u64, build_pool: Arc<BuildPool>) -> Self {
        let size_of = |document: &V3Content| match document {
            V3Content::BuiltIn(published) => published.json.len(),
            V3Content::Custom(shapes) => shapes.size(),
        };
        let cache = Cache::builder()
            .max_capacity(bytes)
            .time_to_idle(Duration::from_secs(3600))
            .weigher(move |_, document| (size_of(document) + 512).try_into().unwrap_or(u32::MAX))
            .build();
        Self { cache, in_flight: WeakMap::default(), build_pool }
    }

    /// `None` if the body is empty, which kcp sends for a document that it lists but lacks.
    pub async fn get(&self, link: &Link<'_>, server: &impl Fetch) -> Result<Option<(V3Content, Visibility)>, Failure> {
        if let Some(cached) = self.cached(link) {
            return Ok(Some(cached));
        }
        let new = || Arc::new(InFlight { started: Instant::now(), lock: Mutex::default() });
        let in_flight = self.in_flight.get_or_insert_with(link.identity(Visibility::Shared), new);
        let _guard = timeout_at(in_flight.started + SHARED_FETCH_TIMEOUT, in_flight.lock.lock()).await;
        if let Some(cached) = self.cached(link) {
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
        let (content, visibility) =
            read.map_err(|error| Failure::Other(format!("{path} is no OpenAPI document: {error}")))?;
        if let Some(identity) = link.identity(visibility) {
            self.cache.insert(identity, content.clone());
        }
        Ok(Some((content, visibility)))
    }

    fn cached(&self, link: &Link) -> Option<(V3Content, Visibility)> {
        let cached_for = |visibility| Some((self.cache.get(&link.identity(visibility)?)?, visibility));
        cached_for(Visibility::Shared).or_else(|| cached_for(Visibility::OwnWorkspace))
    }
}

fn read(body: &Bytes, claimed_hash: &str) -> serde_json::Result<(V3Content, Visibility)> {
    let hash: String = Sha512::digest(body).iter().map(|byte| format!("{byte:02X}")).collect();
    let visibility =
        if hash.eq_ignore_ascii_case(claimed_hash) { Visibility::Shared } else { Visibility::OwnWorkspace };
    let content = match RecoveredSchemas::read(body)? {
        Some(shapes) => V3Content::Custom(Arc::new(shapes)),
        None => V3Content::BuiltIn(Published::new(body.to_vec())),
    };
    Ok((content, visibility))
}
