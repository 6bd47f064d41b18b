//! Finds the units of a bundle that would get the same name, and assigns their names together.
//!
//! Units are numbered: the base is 0, and the custom kinds follow.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use super::contents::{Contents, UnitSummary};
use super::names::{AssignedNames, NameRequests};
use super::naming::assign_names;
use super::unit::{SharedNames, SharedSet, shared_names};
use crate::model::digest::Digest;

/// Resolving a conflict can cause another. After this many rounds, all units are named together.
const MAX_ROUNDS: usize = 3;

/// Everything that a bundle's fragments depend on besides their own kinds.
pub struct NameResolution {
    pub needs: SharedSet,
    pub shared_names: SharedNames,
    pub has_paths: bool,
    /// The names of each conflicting unit, and their digest. Any other unit keeps the names that it gets alone.
    pub conflicts: BTreeMap<usize, (AssignedNames, Digest)>,
}

impl NameResolution {
    /// Returns `None` if any two units conflict. `summaries` has one entry for each unit.
    pub fn without_conflicts(summaries: &[Arc<UnitSummary>], needs: SharedSet) -> Option<Self> {
        conflicting(summaries.iter().map(|summary| &*summary.name_hashes))
            .is_empty()
            .then(|| Self::unresolved(summaries, needs))
    }

    fn unresolved(summaries: &[Arc<UnitSummary>], needs: SharedSet) -> Self {
        let shared_names = summaries.iter().find_map(|summary| summary.shared_names.as_deref()).cloned();
        let has_paths = summaries.iter().any(|summary| summary.has_paths);
        Self { needs, shared_names: shared_names.unwrap_or_default(), has_paths, conflicts: BTreeMap::new() }
    }

    /// Compiles each conflicting unit again, and keeps only its name requests to save memory.
    pub fn new(contents: &Contents, summaries: &[Arc<UnitSummary>], needs: SharedSet) -> Self {
        let mut resolution = Self::unresolved(summaries, needs);
        let mut requests: BTreeMap<usize, NameRequests> = BTreeMap::new();
        let mut assigned: BTreeMap<usize, AssignedNames> = BTreeMap::new();
        let mut shared_keys = None;
        for round in 1.. {
            let hashes_of = |number| {
                assigned.get(&number).map_or(&*summaries[number].name_hashes, |assigned| &assigned.name_hashes)
            };
            let mut more = conflicting((0..summaries.len()).map(hashes_of));
            more.retain(|number| !requests.contains_key(number));
            if more.is_empty() {
                break;
            }
            if round > MAX_ROUNDS {
                more.extend((0..summaries.len()).filter(|number| !requests.contains_key(number)));
            }
            for number in more {
                let unit = contents.unit(number, needs);
                if number == 0 {
                    shared_keys = Some(unit.shared_keys);
                }
                requests.insert(number, unit.requests);
            }
            assigned = requests
                .keys()
                .copied()
                .zip(assign_names(&Vec::from_iter(requests.values()), contents.options.style.naming))
                .collect();
        }
        if let Some((keys, of_base)) = shared_keys.zip(assigned.get(&0)) {
            resolution.shared_names = shared_names(&keys, of_base);
        }
        for (number, assigned) in assigned {
            let digest = assigned.digest();
            resolution.conflicts.insert(number, (assigned, digest));
        }
        resolution
    }

    pub fn size(&self) -> usize {
        self.conflicts.values().map(|(assigned, _)| assigned.size()).sum()
    }
}

/// Returns the numbers of the units that share a name hash with another unit.
fn conflicting<'a>(name_hashes: impl Iterator<Item = &'a [u64]> + Clone) -> BTreeSet<usize> {
    let mut owners: HashMap<u64, u32> = HashMap::with_capacity(name_hashes.clone().skip(1).map(<[u64]>::len).sum());
    let mut conflicting = BTreeSet::new();
    for (number, name_hashes) in name_hashes.clone().enumerate().skip(1) {
        for hash in name_hashes {
            if let Some(owner) = owners.insert(*hash, number as u32) {
                conflicting.extend([owner as usize, number]);
            }
        }
    }
    // The base has many names, so they are looked up but not inserted.
    for hash in name_hashes.take(1).flatten() {
        if let Some(owner) = owners.get(hash) {
            conflicting.extend([0, *owner as usize]);
        }
    }
    conflicting
}
