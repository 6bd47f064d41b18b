//! Turns a plan into a response body, and bounds the memory that all responses hold together.
//!
//! A document that fits its workspace's budget is pinned in memory and sent without a copy. Others are streamed.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::sync::Mutex;

use super::content::{CHUNK_SIZE, Content, Held, Pinned, Streamer};
use super::fragment::{Fragment, FragmentInfo};
use super::plan::Plan;
use crate::model::digest::Digest;
use crate::util::budget::{Budget, Owner, Share};
use crate::util::weak_map::WeakMap;

/// Documents up to this size are not charged, because a connection's own buffers are as large.
pub const MAX_UNCHARGED_BYTES: usize = 16 << 10;
/// Smaller documents are charged to each reader, which avoids looking for a copy to share.
const MIN_SHARED_BYTES: usize = 256 << 10;
/// Each compiling response holds a record for every fragment, so their number is limited for each workspace.
const MAX_COMPILING_PER_WORKSPACE: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the document cannot be made: {0}")]
    Build(#[from] io::Error),
    #[error("specgate has reached its limit of buffered bytes: too many large documents are being read slowly")]
    Busy,
}

/// Who asks for a document, and whether they need its length.
#[derive(Clone, Copy)]
pub struct Requester {
    pub owner: Owner,
    /// Compiles the whole document first to learn its length, even if it then cannot be kept in memory.
    pub needs_length: bool,
}

pub struct Delivery {
    pinned_bytes: Arc<Budget>,
    streamer: Streamer,
    /// Pays for each streamed response's plan and chunk.
    buffers: Arc<Budget>,
    compiling: Arc<Budget>,
    /// The pinned bodies, by ETag.
    pinned: WeakMap<Digest, Pinned>,
    compile_locks: WeakMap<(Digest, Owner), Mutex<()>>,
    max_concurrent_builds: usize,
}

impl Delivery {
    pub fn new(cache_size: usize, max_concurrent_builds: usize, stall_timeout: Duration, buffers: Arc<Budget>) -> Self {
        Self {
            pinned_bytes: Budget::new(cache_size / 8 * 3),
            streamer: Streamer::new(cache_size / 8, stall_timeout),
            buffers,
            compiling: Budget::with_workspace_limit(usize::MAX, MAX_COMPILING_PER_WORKSPACE),
            pinned: WeakMap::default(),
            compile_locks: WeakMap::default(),
            max_concurrent_builds,
        }
    }

    /// `tag` identifies the bytes that the plan produces.
    pub async fn deliver(&self, plan: Plan, tag: Digest, requester: Requester) -> Result<Content, Error> {
        match plan.cached_fragments() {
            Some(fragments) => self.deliver_compiled(plan, tag, requester.owner, fragments),
            None => Box::pin(self.compile_and_deliver(plan, tag, requester)).await,
        }
    }

    fn deliver_compiled(
        &self,
        plan: Plan,
        tag: Digest,
        owner: Owner,
        fragments: Vec<Arc<Fragment>>,
    ) -> Result<Content, Error> {
        let size = fragments.iter().map(|fragment| fragment.size()).sum();
        if size >= MIN_SHARED_BYTES
            && let Some(pinned) = self.pinned.get(&tag)
        {
            return Ok(Content::pinned(pinned));
        }
        let mut share = self.pinned_bytes.share(owner);
        if size <= MAX_UNCHARGED_BYTES || share.try_hold(size) {
            return Ok(self.pin(&plan, tag, fragments, share));
        }
        let infos = fragments.iter().map(|fragment| fragment.info()).collect();
        self.stream(plan, owner, Some(infos), None)
    }

    async fn compile_and_deliver(&self, plan: Plan, tag: Digest, requester: Requester) -> Result<Content, Error> {
        let owner = requester.owner;
        // Requests for one document compile it one at a time. Otherwise each would be charged for the same fragments.
        let lock = self.compile_locks.get_or_insert_with((tag, owner.workspace()), Arc::default);
        let _guard = match lock.try_lock() {
            Ok(guard) => guard,
            Err(_) => {
                let guard = lock.lock().await;
                if let Some(fragments) = plan.cached_fragments() {
                    return self.deliver_compiled(plan, tag, owner, fragments);
                }
                guard
            }
        };
        let mut compiling = self.compiling.share(owner);
        compiling.hold(1).await;
        let needs_sizes = requester.needs_length || plan.layout.needs_sizes();
        let mut share = self.pinned_bytes.share(owner);
        let mut fragments = vec![None; plan.count];
        let mut infos = vec![None; plan.count];
        let mut size = 0;
        let mut is_over_budget = false;
        let numbered = |number| plan.fragment(number, owner).map_ok(move |fragment| (number, fragment));
        let mut builds = stream::iter(0..plan.count).map(numbered).buffer_unordered(self.max_concurrent_builds);
        while let Some((number, fragment)) = builds.try_next().await? {
            infos[number] = Some(fragment.info());
            size += fragment.size();
            is_over_budget |= size > MAX_UNCHARGED_BYTES && !share.try_hold(size);
            if !is_over_budget {
                fragments[number] = Some(fragment);
            } else if !needs_sizes {
                break;
            }
        }
        drop(builds);
        let fragments = fragments.into_iter().flatten().collect();
        if !is_over_budget {
            return Ok(self.pin(&plan, tag, fragments, share));
        }
        self.stream(plan, owner, infos.into_iter().collect(), Some(Held { _fragments: fragments, _share: share }))
    }

    fn pin(&self, plan: &Plan, tag: Digest, fragments: Vec<Arc<Fragment>>, share: Share) -> Content {
        let chunks = plan.layout.splice(&fragments);
        let length = chunks.iter().map(|chunk| chunk.len()).sum();
        let pinned = Arc::new(Pinned { chunks, length, _held: Held { _fragments: fragments, _share: share } });
        if length < MIN_SHARED_BYTES {
            return Content::pinned(pinned);
        }
        Content::pinned(self.pinned.get_or_insert_with(tag, || pinned.clone()))
    }

    fn stream(
        &self,
        mut plan: Plan,
        owner: Owner,
        infos: Option<Vec<FragmentInfo>>,
        precompiled: Option<Held>,
    ) -> Result<Content, Error> {
        let mut permit = self.buffers.share(owner);
        // A workspace can always stream one response, however many slow readers other workspaces have.
        if !permit.try_hold(CHUNK_SIZE + plan.parts.size() * 2) && !permit.is_only_share_in_workspace() {
            return Err(Error::Busy);
        }
        let length = infos.map(|infos| plan.layout.resolve_length(&infos));
        Ok(self.streamer.start(plan, owner, length, precompiled, permit))
    }
}
