//! Finds the units of a bundle that would get the same name, and assigns their names together.
//!
//! Units are numbered: the base is 0, and the custom kinds follow.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use super::contents::{Contents, Outline};
use super::names::{Given, Wishes};
use super::naming::give;
use super::unit::{Needs, Shared, shared_names};
use crate::model::digest::Digest;

/// Resolving a conflict can cause another. After this many rounds, all units are named together.
const MAX_ROUNDS: usize = 3;

/// Everything that a bundle's fragments depend on besides their own kinds.
pub struct Arrangement {
    pub needs: Needs,
    pub shared_names: Shared,
    pub has_paths: bool,
    /// The names of each conflicting unit, and their digest. Any other unit keeps the names that it gets alone.
    pub contested: BTreeMap<usize, (Given, Digest)>,
}

impl Arrangement {
    /// Returns `None` if any two units conflict. `summaries` has one entry for each unit.
    pub fn without_clashes(outlines: &[Arc<Outline>], needs: Needs) -> Option<Self> {
        clashing(outlines.iter().map(|outline| &*outline.claims)).is_empty().then(|| Self::uncontested(outlines, needs))
    }

    fn uncontested(outlines: &[Arc<Outline>], needs: Needs) -> Self {
        let shared_names = outlines.iter().find_map(|outline| outline.shared_names.as_deref()).cloned();
        let has_paths = outlines.iter().any(|outline| outline.has_paths);
        Self { needs, shared_names: shared_names.unwrap_or_default(), has_paths, contested: BTreeMap::new() }
    }

    /// Compiles each conflicting unit again, and keeps only its name requests to save memory.
    pub fn new(contents: &Contents, outlines: &[Arc<Outline>], needs: Needs) -> Self {
        let mut arrangement = Self::uncontested(outlines, needs);
        let mut wishes: BTreeMap<usize, Wishes> = BTreeMap::new();
        let mut given: BTreeMap<usize, Given> = BTreeMap::new();
        let mut shared_keys = None;
        for round in 1.. {
            let claims_of = |number| given.get(&number).map_or(&*outlines[number].claims, |given| &given.claims);
            let mut more = clashing((0..outlines.len()).map(claims_of));
            more.retain(|number| !wishes.contains_key(number));
            if more.is_empty() {
                break;
            }
            if round > MAX_ROUNDS {
                more.extend((0..outlines.len()).filter(|number| !wishes.contains_key(number)));
            }
            for number in more {
                let draft = contents.draft(number, needs);
                if number == 0 {
                    shared_keys = Some(draft.shared_keys);
                }
                wishes.insert(number, draft.wishes);
            }
            given = wishes
                .keys()
                .copied()
                .zip(give(&Vec::from_iter(wishes.values()), contents.options.style.naming))
                .collect();
        }
        if let Some((keys, of_base)) = shared_keys.zip(given.get(&0)) {
            arrangement.shared_names = shared_names(&keys, of_base);
        }
        for (number, given) in given {
            let digest = given.digest();
            arrangement.contested.insert(number, (given, digest));
        }
        arrangement
    }

    pub fn size(&self) -> usize {
        self.contested.values().map(|(given, _)| given.size()).sum()
    }
}

/// Returns the numbers of the units that share a name hash with another unit.
fn clashing<'a>(claims: impl Iterator<Item = &'a [u64]> + Clone) -> BTreeSet<usize> {
    let mut holders: HashMap<u64, u32> = HashMap::with_capacity(claims.clone().skip(1).map(<[u64]>::len).sum());
    let mut clashing = BTreeSet::new();
    for (number, claims) in claims.clone().enumerate().skip(1) {
        for claim in claims {
            if let Some(holder) = holders.insert(*claim, number as u32) {
                clashing.extend([holder as usize, number]);
            }
        }
    }
    // The base has many names, so they are looked up but not inserted.
    for claim in claims.take(1).flatten() {
        if let Some(holder) = holders.get(claim) {
            clashing.extend([0, *holder as usize]);
        }
    }
    clashing
}
