//! The bundle: one OpenAPI 3.0 document that client generators accept without changes.
//!
//! A bundle is split into units that are compiled and cached separately. It is planned from a summary of each.

mod conflicts;
mod contents;
mod extract;
mod names;
mod naming;
mod nulls;
mod operations;
mod parts;
mod schemas;
mod simplify;
mod unit;

use std::io;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use self::conflicts::Arrangement;
use self::contents::{Contents, Outline};
use self::parts::BundleParts;
use self::unit::{Draft, Needs, shared_names};
use super::bundle_options::BundleOptions;
use super::cache::{Cache, CacheStats, Key};
use super::fragment::{Encoding, Fragment};
use super::plan::Plan;
use crate::model::api_set::ApiSet;
use crate::openapi::json::Object;
use crate::util::budget::Owner;
use crate::util::build_pool::BuildPool;

/// Builds the bundle as a single unit. Tests check that the spliced bundle equals it.
pub fn build(set: &ApiSet, options: &BundleOptions) -> Object {
    let kinds = options.filter.select(set).unwrap_or_default();
    let draft = Draft::of_kinds(set, &kinds, options.style, 0);
    let given = draft.name_alone();
    let shared_names = shared_names(&draft.shared_keys, &given);
    draft.finish(&given, &shared_names).into_document(contents::head(&Contents::new(set, options)))
}

/// With more names than this, the search for conflicts runs in the build pool and its result is cached.
const MAX_CLAIMS_AT_ONCE: usize = 20_000;

pub struct Bundles {
    fragments: Arc<Cache<Fragment>>,
    outlines: Arc<Cache<Outline>>,
    /// Has only the bundles that are large or have conflicts.
    arrangements: Arc<Cache<Arrangement>>,
    builds_at_once: usize,
}

impl Bundles {
    pub fn new(bytes: u64, build_pool: &Arc<BuildPool>) -> Self {
        let twelfths = |count: u64| bytes / 12 * count;
        Self {
            fragments: Cache::new(twelfths(9), build_pool, Fragment::size),
            outlines: Cache::new(twelfths(2), build_pool, Outline::size),
            arrangements: Cache::new(twelfths(1), build_pool, Arrangement::size),
            builds_at_once: build_pool.max_per_owner() + 1,
        }
    }

    pub fn stats(&self) -> CacheStats {
        self.fragments.stats() + self.outlines.stats() + self.arrangements.stats()
    }

    pub async fn plan(
        &self,
        set: &ApiSet,
        options: &BundleOptions,
        encoding: Encoding,
        owner: Owner,
    ) -> io::Result<Plan> {
        let contents = Arc::new(Contents::new(set, options));
        let key = contents.arrangement_key();
        let arrangement = match self.arrangements.get(&key) {
            Some(arrangement) => arrangement,
            None => self.arrange(&contents, key, owner).await?,
        };
        Plan::new(&self.fragments, BundleParts::new(contents, arrangement, encoding))
    }

    async fn arrange(&self, contents: &Arc<Contents>, key: Key, owner: Owner) -> io::Result<Arc<Arrangement>> {
        let customs = 1..contents.customs.len() + 1;
        let mut outlines =
            Vec::from_iter(customs.clone().map_while(|number| self.outlines.get(&contents.key(number, 0))));
        let missing =
            stream::iter(outlines.len() + 1..customs.end).map(|number| self.outline(contents, number, 0, owner));
        outlines.extend(missing.buffered(self.builds_at_once).try_collect::<Vec<_>>().await?);
        let needs = outlines.iter().fold(0, |needs, outline| needs | outline.needs);
        outlines.insert(0, self.outline(contents, 0, needs, owner).await?);

        let claims: usize = outlines.iter().map(|outline| outline.claims.len()).sum();
        if claims <= MAX_CLAIMS_AT_ONCE
            && let Some(arrangement) = Arrangement::without_clashes(&outlines, needs)
        {
            return Ok(arrangement.into());
        }
        let contents = contents.clone();
        self.arrangements.get_or_build(key, owner, move || Ok(Arrangement::new(&contents, &outlines, needs))).await
    }

    async fn outline(
        &self,
        contents: &Arc<Contents>,
        number: usize,
        needs: Needs,
        owner: Owner,
    ) -> io::Result<Arc<Outline>> {
        let key = contents.key(number, needs);
        if let Some(outline) = self.outlines.get(&key) {
            return Ok(outline);
        }
        let contents = contents.clone();
        self.outlines.get_or_build(key, owner, move || Ok(contents.outline(number, needs))).await
    }
}
