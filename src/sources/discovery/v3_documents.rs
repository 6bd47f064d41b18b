//! Fetches v3 documents, and shares among workspaces those that are what their hash says.
//!
//! An index is its tenant's to write, as a mount can lead anywhere. kcp's hash is the SHA-512 of the document.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use moka::sync::Cache;
use sha2::{Digest as _, Sha512};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::model::builtins::Published;
use crate::model::digest::Digest;
use crate::model::recover::Shapes;
use crate::net::fetch::{self, Failure, Fetch};
use crate::util::budget::Owner;
use crate::util::build_pool::BuildPool;
use crate::util::weak_map::WeakMap;

/// How long after its start one workspace's fetch is waited for by others, whose own server may be quicker.
const PATIENCE: Duration = Duration::from_millis(500);

/// A v3 document, as it is kept.
#[derive(Clone)]
pub enum V3Content {
    BuiltIn(Published),
    Custom(Arc<Shapes>),
}

/// What one workspace's index says of one document.
pub struct Link<'a> {
    pub workspace: &'a str,
    pub key: &'a str,
    /// Empty if it says none.
    pub hash: &'a str,
}

/// Who may be given what has been read by a link.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Everybody,
    OwnWorkspace,
}

impl Link<'_> {
    /// `None` if nothing tells the document's next content from this one.
    pub fn identity(&self, reach: Reach) -> Option<Digest> {
        let workspace = (reach == Reach::OwnWorkspace).then_some(self.workspace);
        (!self.hash.is_empty()).then(|| Digest::of(&(workspace, self.key, self.hash)))
    }
}

struct Fetching {
    started: Instant,
    turn: Mutex<()>,
}

pub struct V3Documents {
    kept: Cache<Digest, V3Content>,
    fetching: WeakMap<Option<Digest>, Fetching>,
    build_pool: Arc<BuildPool>,
}

impl V3Documents {
    pub fn new(bytes: u64, build_pool: Arc<BuildPool>) -> Self {
        let size_of = |document: &V3Content| match document {
            V3Content::BuiltIn(published) => published.json.len(),
            V3Content::Custom(shapes) => shapes.size(),
        };
        let kept = Cache::builder()
            .max_capacity(bytes)
            .time_to_idle(Duration::from_secs(3600))
            .weigher(move |_, document| (size_of(document) + 512).try_into().unwrap_or(u32::MAX))
            .build();
        Self { kept, fetching: WeakMap::default(), build_pool }
    }

    /// `None` if the server answers with nothing, as kcp does for what it lists but lacks.
    pub async fn get(&self, link: &Link<'_>, server: &impl Fetch) -> Result<Option<(V3Content, Reach)>, Failure> {
        if let Some(known) = self.known(link) {
            return Ok(Some(known));
        }
        let new = || Arc::new(Fetching { started: Instant::now(), turn: Mutex::default() });
        let fetching = self.fetching.get_or_insert_with(link.identity(Reach::Everybody), new);
        let _turn = timeout_at(fetching.started + PATIENCE, fetching.turn.lock()).await;
        if let Some(known) = self.known(link) {
            return Ok(Some(known));
        }

        let path = format!("/openapi/v3/{}?hash={}", link.key, link.hash);
        let body = fetch::body(server, &path).await?;
        if body.is_empty() {
            return Ok(None);
        }
        let hash = link.hash.to_owned();
        let read =
            self.build_pool.run(Owner::of(link.workspace), move || read(&body, &hash)).await.map_err(Failure::other)?;
        let (content, reach) =
            read.map_err(|error| Failure::Other(format!("{path} is no OpenAPI document: {error}")))?;
        if let Some(identity) = link.identity(reach) {
            self.kept.insert(identity, content.clone());
        }
        Ok(Some((content, reach)))
    }

    fn known(&self, link: &Link) -> Option<(V3Content, Reach)> {
        let kept_for = |reach| Some((self.kept.get(&link.identity(reach)?)?, reach));
        kept_for(Reach::Everybody).or_else(|| kept_for(Reach::OwnWorkspace))
    }
}

fn read(body: &Bytes, claimed_hash: &str) -> serde_json::Result<(V3Content, Reach)> {
    let hash: String = Sha512::digest(body).iter().map(|byte| format!("{byte:02X}")).collect();
    let reach = if hash.eq_ignore_ascii_case(claimed_hash) { Reach::Everybody } else { Reach::OwnWorkspace };
    let content = match Shapes::read(body)? {
        Some(shapes) => V3Content::Custom(Arc::new(shapes)),
        None => V3Content::BuiltIn(Published::new(body.to_vec())),
    };
    Ok((content, reach))
}
