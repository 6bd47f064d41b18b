//! Turns a plan into a response body, and bounds the memory that all responses hold together.
//!
//! A document that fits its workspace's budget is pinned in memory and sent without a copy. Others are streamed.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryFutureExt, TryStreamExt, stream};
use tokio::sync::Mutex;

use super::content::{Content, Held, Pinned};
use super::fragment::Fragment;
use super::plan::{Measures, Plan, measure};
use super::streaming::{CHUNK_SIZE, Streamer};
use crate::model::digest::Digest;
use crate::util::budget::{Budget, Owner, Share};
use crate::util::weak_map::WeakMap;

/// Documents up to this size are not charged, because a connection's own buffers are as large.
pub const UNCOUNTED: usize = 16 << 10;
/// Smaller documents are charged to each reader, which avoids looking for a copy to share.
const SHARED_FROM: usize = 256 << 10;
const FEWEST_STREAMED: usize = 4096;
/// Each compiling response holds a record for every fragment, so their number is limited for each workspace.
const MAX_COMPILING_FOR_ONE: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the document cannot be made: {0}")]
    Build(#[from] io::Error),
    #[error("too many large documents of this workspace are being read slowly")]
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
    /// Counted in chunks: one for each response, and more if its plan is large.
    streamed_responses: Arc<Budget>,
    compiling: Arc<Budget>,
    /// The pinned bodies, by ETag.
    pinned: WeakMap<Digest, Pinned>,
    turns: WeakMap<(Digest, Owner), Mutex<()>>,
    builds_at_once: usize,
}

impl Delivery {
    pub fn new(cache_size: usize, builds_at_once: usize, stall_timeout: Duration) -> Self {
        Self {
            pinned_bytes: Budget::new(cache_size / 8 * 3),
            streamer: Streamer::new(cache_size / 8, stall_timeout),
            streamed_responses: Budget::new(FEWEST_STREAMED.max(cache_size / CHUNK_SIZE)),
            compiling: Budget::with_owner_limit(usize::MAX, MAX_COMPILING_FOR_ONE),
            pinned: WeakMap::default(),
            turns: WeakMap::default(),
            builds_at_once,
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
        if size >= SHARED_FROM
            && let Some(pinned) = self.pinned.get(&tag)
        {
            return Ok(Content::pinned(pinned));
        }
        let mut share = self.pinned_bytes.share(owner);
        if size <= UNCOUNTED || share.try_hold(size) {
            return Ok(self.pin(&plan, tag, fragments, share));
        }
        let measures = fragments.iter().map(|fragment| measure(fragment)).collect();
        self.stream(plan, owner, Some(measures), None)
    }

    async fn compile_and_deliver(&self, plan: Plan, tag: Digest, requester: Requester) -> Result<Content, Error> {
        let owner = requester.owner;
        // Requests for one document compile it one at a time. Otherwise each would be charged for the same fragments.
        let turns = self.turns.get_or_insert_with((tag, owner), Arc::default);
        let _turn = match turns.try_lock() {
            Ok(turn) => turn,
            Err(_) => {
                let turn = turns.lock().await;
                if let Some(fragments) = plan.cached_fragments() {
                    return self.deliver_compiled(plan, tag, owner, fragments);
                }
                turn
            }
        };
        let mut compiling = self.compiling.share(owner);
        compiling.hold(1).await;
        let needs_measures = requester.needs_length || plan.layout.needs_measures();
        let mut share = self.pinned_bytes.share(owner);
        let mut fragments = vec![None; plan.count];
        let mut measures = vec![None; plan.count];
        let mut size = 0;
        let mut is_over_budget = false;
        let numbered = |number| plan.fragment(number, owner).map_ok(move |fragment| (number, fragment));
        let mut builds = stream::iter(0..plan.count).map(numbered).buffer_unordered(self.builds_at_once);
        while let Some((number, fragment)) = builds.try_next().await? {
            measures[number] = Some(measure(&fragment));
            size += fragment.size();
            is_over_budget |= size > UNCOUNTED && !share.try_hold(size);
            if !is_over_budget {
                fragments[number] = Some(fragment);
            } else if !needs_measures {
                break;
            }
        }
        drop(builds);
        let fragments = fragments.into_iter().flatten().collect();
        if !is_over_budget {
            return Ok(self.pin(&plan, tag, fragments, share));
        }
        self.stream(plan, owner, measures.into_iter().collect(), Some(Held { _fragments: fragments, _share: share }))
    }

    fn pin(&self, plan: &Plan, tag: Digest, fragments: Vec<Arc<Fragment>>, share: Share) -> Content {
        let chunks = plan.layout.splice(&fragments);
        let length = chunks.iter().map(|chunk| chunk.len()).sum();
        let pinned = Arc::new(Pinned { chunks, length, _held: Held { _fragments: fragments, _share: share } });
        if length < SHARED_FROM {
            return Content::pinned(pinned);
        }
        Content::pinned(self.pinned.get_or_insert_with(tag, || pinned.clone()))
    }

    fn stream(
        &self,
        mut plan: Plan,
        owner: Owner,
        measures: Option<Vec<Measures>>,
        head_start: Option<Held>,
    ) -> Result<Content, Error> {
        let mut place = self.streamed_responses.share(owner);
        // A workspace can always stream one response, however many slow readers other workspaces have.
        if !place.try_hold(1 + plan.parts.size() / (CHUNK_SIZE / 2)) && !place.is_owners_only() {
            return Err(Error::Busy);
        }
        let mut length = None;
        if let Some(measures) = measures {
            length = Some(plan.layout.length(&measures));
            plan.layout.settle_openings(&measures);
        }
        Ok(self.streamer.start(plan, owner, length, head_start, place))
    }
}
