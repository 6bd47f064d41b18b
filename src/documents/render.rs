//! Renders a document. One that grows with the workspace is spliced from fragments, and others are cached whole.

use std::sync::Arc;
use std::time::Duration;

use super::bundle::Bundles;
use super::cache::{Cache, CacheStats, Key};
use super::content::Content;
use super::crds::{self, CrdParts};
use super::delivery::{Delivery, Error, MAX_UNCHARGED_BYTES, Requester};
use super::document::Document;
use super::fragment::{Encoding, Format, Fragment, Section};
use super::json_schema::all::AllParts;
use super::plan::Plan;
use super::standard::{V2Parts, V3Parts};
use super::unspliced::UnsplicedParts;
use super::v3_index::{custom_group, v3_members};
use crate::model::api_set::ApiSet;
use crate::model::digest::Digest;
use crate::openapi::publish::Dialect;
use crate::util::budget::Budget;
use crate::util::build_pool::BuildPool;

/// The caches are separate, so that one sort of document cannot evict another.
pub struct Documents {
    /// The fragments of v2 and v3.
    fragments: Arc<Cache<Fragment>>,
    bundles: Bundles,
    /// Indexes and discovery, which differ for nearly every workspace, and built-in v3 documents.
    summaries: Arc<Cache<Fragment>>,
    /// JSON Schemas, CRDs and the documents for kustomize.
    derived: Arc<Cache<Fragment>>,
    delivery: Delivery,
}

impl Documents {
    pub fn new(cache_size: u64, stall_timeout: Duration, build_pool: &Arc<BuildPool>, buffers: Arc<Budget>) -> Self {
        let sixteenths = |count: u64| cache_size / 16 * count;
        let bytes = cache_size.try_into().unwrap_or(usize::MAX);
        Self {
            fragments: Cache::new(sixteenths(10), build_pool, Fragment::size),
            bundles: Bundles::new(sixteenths(3), build_pool),
            summaries: Cache::new(sixteenths(2), build_pool, Fragment::size),
            derived: Cache::new(sixteenths(1), build_pool, Fragment::size),
            delivery: Delivery::new(bytes, build_pool.max_per_owner() + 1, stall_timeout, buffers),
        }
    }

    pub fn stats(&self) -> [(&'static str, CacheStats); 4] {
        [
            ("fragments", self.fragments.stats()),
            ("bundles", self.bundles.stats()),
            ("summaries", self.summaries.stats()),
            ("derived", self.derived.stats()),
        ]
    }

    /// `digest` must be the result of [`Document::digest`] for `set`.
    pub async fn render(
        &self,
        set: &ApiSet,
        document: &Document,
        digest: Digest,
        encoding: Encoding,
        requester: Requester,
    ) -> Result<Content, Error> {
        let v2 = |dialect| V2Parts { set: set.clone(), dialect, encoding };
        let plan = match document {
            Document::V2 => Plan::new(&self.fragments, v2(Dialect::V2)),
            Document::V3(key) if !set.builtins().documents.contains_key(key) && custom_group(set, key).is_none() => {
                let parts = V3Parts { builtins: set.builtins().clone(), members: v3_members(set, key), encoding };
                Plan::new(&self.fragments, parts)
            }
            Document::Bundle(options) => Box::pin(self.bundles.plan(set, options, encoding, requester.owner)).await,
            Document::Kustomize => Plan::new(&self.derived, v2(Dialect::Kustomize)),
            Document::Crds(filter) => {
                let parts = CrdParts { resources: crds::resources(set, filter).unwrap_or_default(), encoding };
                Plan::new(&self.derived, parts)
            }
            Document::AllJsonSchemas => Plan::new(&self.derived, AllParts { set: set.clone(), encoding }),
            _ => {
                let is_of_one_kind = matches!(document, Document::JsonSchema(_) | Document::ReferencePage(_));
                let cache = if is_of_one_kind { &self.derived } else { &self.summaries };
                let key = Key { content: digest, context: Digest::default(), encoding: Some(encoding) };
                if let Some(content) = render_without_plan(set, document, cache, &key) {
                    return Ok(content);
                }
                Plan::new(cache, UnsplicedParts { set: set.clone(), document: document.clone(), key, encoding })
            }
        }?;
        self.delivery.deliver(plan, encoding.tag(digest), requester).await
    }
}

/// The fast path, for an unchanged built-in document or a small cached one.
fn render_without_plan(set: &ApiSet, document: &Document, cache: &Cache<Fragment>, key: &Key) -> Option<Content> {
    if let Document::V3(name) = document
        && key.encoding == Some(Encoding { format: Format::Json, gzip: false })
        && v3_members(set, name).is_empty()
        && set.replacements().next().is_none()
        && let Some(published) = set.builtins().documents.get(name)
    {
        return Some(published.json.clone().into());
    }
    let small = cache.get_if(key, |fragment| fragment.size() <= MAX_UNCHARGED_BYTES)?;
    Some(small.piece(Section::Head).bytes.clone().into())
}
