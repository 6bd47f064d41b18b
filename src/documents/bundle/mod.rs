//! The bundle: one OpenAPI 3.0 document that client generators accept without changes.
//!
//! A bundle is split into units that are compiled and cached separately. It is planned from a summary of each.

mod contents;
mod extract;
mod names;
mod naming;
mod parts;
mod schemas;
mod simplify;
mod unit;

use std::io;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use self::contents::{Contents, NameResolution, UnitSummary};
use self::parts::BundleParts;
use self::unit::{SharedSet, Unit, shared_names};
use super::bundle_options::BundleOptions;
use super::cache::{Cache, CacheStats, Key};
use super::fragment::{Encoding, Fragment};
use super::plan::Plan;
use crate::model::api_set::ApiSet;
use crate::openapi::json::Object;
use crate::util::budget::Owner;
use crate::util::build_pool::BuildPool;

/// With more names than this, the search for conflicts runs in the build pool and its result is cached.
const MAX_INLINE_NAMES: usize = 20_000;

/// Builds the bundle as a single unit. Tests check that the spliced bundle equals it.
pub fn build(set: &ApiSet, options: &BundleOptions) -> Object {
    let kinds = options.filter.select(set).unwrap_or_default();
    let unit = Unit::of_kinds(set, &kinds, options.style, 0);
    let assigned = unit.assign_names_alone();
    let shared_names = shared_names(&unit.shared_keys, &assigned);
    unit.finish(&assigned, &shared_names).into_document(contents::head(&Contents::new(set, options)))
}

pub struct Bundles {
    fragments: Arc<Cache<Fragment>>,
    summaries: Arc<Cache<UnitSummary>>,
    /// Has only the bundles that are large or have conflicts.
    resolutions: Arc<Cache<NameResolution>>,
    max_concurrent_builds: usize,
}

impl Bundles {
    pub fn new(bytes: u64, build_pool: &Arc<BuildPool>) -> Self {
        let twelfths = |count: u64| bytes / 12 * count;
        Self {
            fragments: Cache::new(twelfths(9), build_pool, Fragment::size),
            summaries: Cache::new(twelfths(2), build_pool, UnitSummary::size),
            resolutions: Cache::new(twelfths(1), build_pool, NameResolution::size),
            max_concurrent_builds: build_pool.max_per_owner() + 1,
        }
    }

    pub fn stats(&self) -> CacheStats {
        self.fragments.stats() + self.summaries.stats() + self.resolutions.stats()
    }

    pub async fn plan(
        &self,
        set: &ApiSet,
        options: &BundleOptions,
        encoding: Encoding,
        owner: Owner,
    ) -> io::Result<Plan> {
        let contents = Arc::new(Contents::new(set, options));
        let key = contents.resolution_key();
        let resolution = match self.resolutions.get(&key) {
            Some(resolution) => resolution,
            None => self.resolve_names(&contents, key, owner).await?,
        };
        Plan::new(&self.fragments, BundleParts::new(contents, resolution, encoding))
    }

    async fn resolve_names(&self, contents: &Arc<Contents>, key: Key, owner: Owner) -> io::Result<Arc<NameResolution>> {
        let customs = 1..contents.customs.len() + 1;
        let mut summaries =
            Vec::from_iter(customs.clone().map_while(|number| self.summaries.get(&contents.key(number, 0))));
        let missing =
            stream::iter(summaries.len() + 1..customs.end).map(|number| self.summary(contents, number, 0, owner));
        summaries.extend(missing.buffered(self.max_concurrent_builds).try_collect::<Vec<_>>().await?);
        let needs = summaries.iter().fold(0, |needs, summary| needs | summary.needs);
        summaries.insert(0, self.summary(contents, 0, needs, owner).await?);

        let name_hashes: usize = summaries.iter().map(|summary| summary.name_hashes.len()).sum();
        if name_hashes <= MAX_INLINE_NAMES
            && let Some(resolution) = NameResolution::without_conflicts(&summaries, needs)
        {
            return Ok(resolution.into());
        }
        let contents = contents.clone();
        self.resolutions.get_or_build(key, owner, move || Ok(NameResolution::new(&contents, &summaries, needs))).await
    }

    async fn summary(
        &self,
        contents: &Arc<Contents>,
        number: usize,
        needs: SharedSet,
        owner: Owner,
    ) -> io::Result<Arc<UnitSummary>> {
        let key = contents.key(number, needs);
        if let Some(summary) = self.summaries.get(&key) {
            return Ok(summary);
        }
        let contents = contents.clone();
        self.summaries.get_or_build(key, owner, move || Ok(contents.summary(number, needs))).await
    }
}
