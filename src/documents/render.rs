//! Gets a document's bytes: spliced from cached fragments if it is large, or cached whole.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::cache::{Cache, CacheStats, Key};
use super::document::Document;
use super::encoding::{Encoding, Format};
use super::fragment::{self, Fragment, Part};
use super::splice::Chunks;
use super::v3_index::v3_members;
use super::whole;
use crate::model::api_set::ApiSet;
use crate::model::digest::Digest;
use crate::openapi::publish::Dialect;

pub struct Documents {
    fragments: Cache<Arc<Fragment>>,
    /// Indexes and discovery, which differ for nearly every workspace, and built-in v3 documents.
    summaries: Cache<Bytes>,
    /// What callers can multiply, such as filtered bundles.
    derived: Cache<Bytes>,
    cores: usize,
}

impl Documents {
    pub fn new(cache_size: u64) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            fragments: Cache::new(cache_size / 8 * 6, cores + 1, |fragment| fragment.size()),
            summaries: Cache::new(cache_size / 8, cores + 1, Bytes::len),
            derived: Cache::new(cache_size / 8, 2, Bytes::len),
            cores,
        }
    }

    pub fn stats(&self) -> [(&'static str, CacheStats); 3] {
        [
            ("fragments", self.fragments.stats()),
            ("summaries", self.summaries.stats()),
            ("derived", self.derived.stats()),
        ]
    }

    /// `digest` is what [`Document::digest`] gave for `set`.
    pub async fn render(
        &self,
        set: &ApiSet,
        document: &Document,
        digest: Digest,
        encoding: Encoding,
    ) -> io::Result<Chunks> {
        let cache = match document {
            Document::V2 => {
                let parts = std::iter::once(Part::V2Foundation).chain(set.own.iter().map(Part::V2Api));
                return self.splice(set, &Vec::from_iter(parts), Dialect::V2, encoding).await;
            }
            Document::V3(key) => {
                let members = v3_members(set, key);
                let Some(published) = set.builtins().documents.get(key) else {
                    let commons = Part::V3Commons { with_scale: members.iter().any(|(_, version)| version.has_scale) };
                    let versions = members.into_iter().map(|(api, version)| Part::V3Version(api, version));
                    let parts = std::iter::once(commons).chain(versions);
                    return self.splice(set, &Vec::from_iter(parts), Dialect::V3, encoding).await;
                };
                let is_unchanged = members.is_empty() && set.replacements().next().is_none();
                if is_unchanged && encoding == (Encoding { format: Format::Json, gzip: false }) {
                    return Ok(published.json.clone().into());
                }
                &self.summaries
            }
            Document::Bundle(_) | Document::JsonSchema { .. } => &self.derived,
            _ => &self.summaries,
        };
        let key = Key { content: digest, context: Digest::default(), encoding };
        if let Some(whole) = cache.get(&key) {
            return Ok(whole.into());
        }
        let set = set.clone();
        let document = document.clone();
        Ok(Box::pin(cache.build(key, move || whole::encode(&set, &document, encoding))).await?.into())
    }

    /// Looks each part up on every request, which is what keeps a fragment in use from being evicted.
    async fn splice(
        &self,
        set: &ApiSet,
        parts: &[Part<'_>],
        dialect: Dialect,
        encoding: Encoding,
    ) -> io::Result<Chunks> {
        let mut found: Vec<_> = parts.iter().map(|part| self.fragments.get(&part.key(set, encoding))).collect();
        let missing: Vec<usize> = (0..parts.len()).filter(|index| found[*index].is_none()).collect();
        if !missing.is_empty() {
            let build = |index: usize| {
                let key = parts[index].key(set, encoding);
                let compile = parts[index].compiler(set);
                let built =
                    self.fragments.build(key, move || Fragment::new(compile(), dialect, encoding).map(Arc::new));
                built.map_ok(move |fragment| (index, fragment))
            };
            let mut builds = stream::iter(missing).map(build).buffer_unordered(self.cores + 1);
            while let Some((index, fragment)) = builds.try_next().await? {
                found[index] = Some(fragment);
            }
        }
        Ok(fragment::join(&Vec::from_iter(found.into_iter().flatten()), dialect, encoding))
    }
}
