//! Splits a bundle into units, and names together those that would get the same name.
//!
//! Unit 0 is the base. It has the built-in kinds, which share many schemas, and the schemas that custom kinds share.
//! Each other custom kind follows as a unit of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use serde_json::{Value, json};

use super::names::{AssignedNames, NameRequests};
use super::naming::assign_names;
use super::unit::{SharedNames, SharedSet, Unit, shared_names};
use crate::documents::bundle_options::BundleOptions;
use crate::documents::cache::Key;
use crate::documents::kinds::Kind;
use crate::documents::v3_index::Member;
use crate::model::api_set::ApiSet;
use crate::model::digest::Digest;
use crate::openapi::json::{Object, object, text};

/// Resolving a conflict can cause another. After this many rounds, all units are named together.
const MAX_ROUNDS: usize = 3;

pub struct Contents {
    pub set: ApiSet,
    pub options: BundleOptions,
    pub customs: Vec<Member>,
    /// The digest of the base unit's kinds.
    base: Digest,
    /// Covers what a custom kind's names depend on besides the kind itself.
    custom_context: Digest,
}

/// What planning needs to know about a unit. It is small, and the same for every encoding.
pub struct UnitSummary {
    /// The hashes of the names that the unit gets when it is named alone.
    pub name_hashes: Box<[u64]>,
    /// The shared schemas that a custom kind refers to. Empty for the base.
    pub needs: SharedSet,
    /// Set only for the base, which contains the shared schemas.
    pub shared_names: Option<Box<SharedNames>>,
    pub has_paths: bool,
}

impl UnitSummary {
    pub fn size(&self) -> usize {
        size_of_val(&*self.name_hashes)
    }
}

impl Contents {
    pub fn new(set: &ApiSet, options: &BundleOptions) -> Self {
        let filter = &options.filter;
        // Without a filter, the base unit has all of the set's base APIs, which compress far better together.
        let (base, mut customs): (_, Vec<Member>) = if filter.keeps_all() {
            (set.visible_base_digest(), set.own.iter().flat_map(Member::all_of).collect())
        } else {
            let chosen = filter.select(set).unwrap_or_default();
            let built_in = chosen.iter().filter(|kind| kind.custom.is_none());
            (Digest::combine(built_in.map(|kind| kind.digest(set))), chosen.iter().filter_map(Kind::member).collect())
        };
        customs.shrink_to_fit();
        let custom_context = set.builtins().common_digest.labelled(&options.style.of_schemas());
        Self { set: set.clone(), options: options.clone(), customs, base, custom_context }
    }

    /// Covers the schemas of the bundle's kinds, but not the options that say how to write them.
    pub fn schemas_digest(&self) -> Digest {
        let mut customs: Vec<Digest> = self.customs.iter().map(Member::digest).collect();
        customs.sort_unstable();
        Digest::combine([self.base, self.set.builtins().common_digest].into_iter().chain(customs))
    }

    /// The key leaves out the title and the server, because they change no name.
    pub fn resolution_key(&self) -> Key {
        let content = Digest::combine(self.customs.iter().map(Member::digest));
        Key { content, context: self.key(0, 0).content.labelled(&self.custom_context.hex()), encoding: None }
    }

    /// The cache key of unit `number`. Only the base unit depends on `needs`, the shared schemas of all custom kinds.
    pub fn key(&self, number: usize, needs: SharedSet) -> Key {
        let content = match number.checked_sub(1) {
            Some(custom) => self.customs[custom].digest(),
            None => self.base.labelled(&[needs, self.options.style.patch as u8]),
        };
        Key { content, context: self.custom_context, encoding: None }
    }

    pub fn unit(&self, number: usize, needs: SharedSet) -> Unit {
        if let Some(member) = number.checked_sub(1).map(|custom| &self.customs[custom]) {
            return Unit::of_custom(member, member.version(), self.set.builtins(), self.options.style);
        }
        let is_in_base = |kind: &Kind| match kind.custom {
            None => true,
            Some((api, _)) => self.options.filter.keeps_all() && self.set.base.apis.contains(api),
        };
        let mut chosen = self.options.filter.select(&self.set).unwrap_or_default();
        chosen.retain(is_in_base);
        Unit::of_kinds(&self.set, &chosen, self.options.style, needs)
    }

    pub fn summary(&self, number: usize, needs: SharedSet) -> UnitSummary {
        let mut unit = self.unit(number, needs);
        let assigned = unit.assign_names_alone();
        let needs = if number == 0 { 0 } else { unit.needs() };
        let shared_names = (number == 0).then(|| shared_names(&unit.shared_keys, &assigned).into());
        let has_paths = !assigned.operations.is_empty();
        UnitSummary { needs, shared_names, has_paths, name_hashes: assigned.name_hashes.into() }
    }
}

/// Returns the members of a bundle other than its paths and schemas.
pub fn head(contents: &Contents) -> Object {
    let options = &contents.options;
    let title = options.title.as_ref().map_or("Workspace API".into(), |title| json!(title));
    object! {
        "openapi": "3.0.3",
        "info": {"title": title, "version": version(contents)},
        "servers": [options.server.as_ref().map_or_else(any_server, |url| json!({"url": url}))],
        "security": [{"BearerToken": []}],
        "components": {"securitySchemes": {"BearerToken": {"type": "http", "scheme": "bearer"}}},
    }
}

fn any_server() -> Value {
    let variables = json!({
        "server": {"default": "https://localhost:8080", "description": "Where specgate is reached, with any path prefix."},
        "workspace": {"default": "root", "description": "A workspace path or a logical cluster name."},
    });
    json!({"url": "{server}/clusters/{workspace}", "variables": variables})
}

/// Generators use this as the package version, so it has a form that npm, Cargo, pip and Maven all accept.
fn version(contents: &Contents) -> String {
    let release = &contents.set.builtins().version;
    let number = |field: &str| text(&release[field]).trim_end_matches('+').parse::<u32>().unwrap_or(0);
    let schemas = contents.schemas_digest().to_string().to_lowercase();
    format!("{}.{}.0+s{}", number("major"), number("minor"), &schemas[..12])
}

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
        let conflicts = conflicting(summaries.iter().map(|summary| &*summary.name_hashes));
        conflicts.is_empty().then(|| Self::unresolved(summaries, needs))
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
            let names = assign_names(&Vec::from_iter(requests.values()), contents.options.style.naming);
            assigned = requests.keys().copied().zip(names).collect();
        }
        if let Some((keys, of_base)) = shared_keys.zip(assigned.get(&0)) {
            resolution.shared_names = shared_names(&keys, of_base);
        }
        for (number, assigned) in assigned {
            let digest = Digest::of(&(&assigned.schemas, &assigned.operations));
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
