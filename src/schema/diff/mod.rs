//! Compares two sets of APIs, workspace by workspace, and says which changes break users.

mod change;
mod constraints;
mod fields;
pub mod kcp;
mod proof;
mod resource;
mod schema;
mod storage;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use rayon::prelude::*;

pub use self::change::{Change, Grade};
use crate::model::api::Api;
use crate::model::digest::Digest;
use crate::model::embedded::Release;

/// The old or the new APIs, by the name of their workspace or export. Equal lists are shared.
#[derive(Default)]
pub struct Side {
    pub workspaces: BTreeMap<String, Arc<[Arc<Api>]>>,
    pub exports: BTreeMap<String, Arc<[Arc<Api>]>>,
}

impl Side {
    pub fn all_apis(&self) -> impl Iterator<Item = &Arc<Api>> {
        self.workspaces.values().chain(self.exports.values()).flat_map(|apis| apis.iter())
    }
}

/// The workspaces that a change affects.
pub type Affected<'a> = BTreeSet<&'a str>;

type ApiPair<'a> = [Option<&'a Arc<Api>>; 2];

pub fn compare<'a>(old: &'a Side, new: &'a Side, release: Release) -> BTreeMap<Change, Affected<'a>> {
    let compare = |([old, new], affected): (ApiPair, Affected<'a>)| {
        (resource::compare(old.map(AsRef::as_ref), new.map(AsRef::as_ref), release), affected)
    };
    let mut changes = BTreeMap::<Change, Affected>::new();
    for (found, affected) in distinct_pairs(old, new).into_par_iter().map(compare).collect::<Vec<_>>() {
        for change in found {
            changes.entry(change).or_default().extend(&affected);
        }
    }
    changes
}

/// Returns each pair of an old and a new API once, however many workspaces and exports have it.
fn distinct_pairs<'a>(old: &'a Side, new: &'a Side) -> Vec<(ApiPair<'a>, Affected<'a>)> {
    let mut by_digests = HashMap::<[Option<Digest>; 2], (ApiPair, Affected)>::new();
    for (old, new, is_workspace) in [(&old.workspaces, &new.workspaces, true), (&old.exports, &new.exports, false)] {
        for name in old.keys().chain(new.keys().filter(|name| !old.contains_key(*name))) {
            let [before, after] = [old, new].map(|side| side.get(name).map_or(&[][..], AsRef::as_ref));
            for pair in pairs(before, after) {
                let digests = pair.map(|api| Some(api?.digest));
                let (_, affected) = by_digests.entry(digests).or_insert((pair, Affected::new()));
                if is_workspace {
                    affected.insert(name.as_str());
                }
            }
        }
    }
    by_digests.into_values().collect()
}

/// Pairs the resources that differ. They are matched by plural, or by kind if the plural has changed.
fn pairs<'a>(old: &'a [Arc<Api>], new: &'a [Arc<Api>]) -> Vec<ApiPair<'a>> {
    if old == new {
        return Vec::new();
    }
    let key = |api: &'a Arc<Api>| (api.group.as_str(), api.names.plural.as_str());
    let mut unpaired: BTreeMap<_, _> = new.iter().map(|api| (key(api), api)).collect();
    let mut pairs: Vec<ApiPair> = old.iter().map(|api| [Some(api), unpaired.remove(&key(api))]).collect();
    for added in unpaired.into_values() {
        let has_its_kind = |old: &Arc<Api>| old.group == added.group && old.names.kind == added.names.kind;
        match pairs.iter_mut().find(|[old, new]| new.is_none() && old.is_some_and(has_its_kind)) {
            Some([_, new]) => *new = Some(added),
            None => pairs.push([None, Some(added)]),
        }
    }
    pairs.retain(|[old, new]| old != new);
    pairs
}

#[cfg(test)]
mod tests;
