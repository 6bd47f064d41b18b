//! Gives out the names and operation IDs of some drafts, in an order that does not depend on how kinds are drafted.
//!
//! So drafts that claim nothing in common get the same names alone as together.

use std::collections::{BTreeMap, HashSet};
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::hoist::Part;
use super::names::{self, Names};
use crate::model::digest::Digest;

/// What one draft needs names for. Schemas go by their keys in it.
#[derive(Default)]
pub struct Wishes {
    /// Named as they are, even where nothing refers to them.
    pub helpers: Vec<String>,
    pub kinds: Vec<KindWish>,
    /// Every definition, with the parts that were inline in it.
    pub definitions: Vec<(String, Vec<Part>)>,
    pub operations: Vec<OperationWish>,
}

pub struct KindWish {
    /// Whether it is custom, then its group, version and name.
    pub rank: (bool, [String; 3]),
    pub name: String,
    pub definition: String,
    pub event: String,
    pub lists: Vec<String>,
}

pub struct OperationWish {
    pub path: String,
    pub id: String,
    /// Of its kind. It tells the ID from another's.
    pub digest: Digest,
}

/// What one draft has got.
#[derive(Default)]
pub struct Given {
    /// By key.
    pub schemas: BTreeMap<String, String>,
    /// In the order of the wishes.
    pub operations: Vec<String>,
    /// A hash of each name and ID. An equal hash costs only a closer look.
    pub claims: Vec<u64>,
}

impl Given {
    fn name(&mut self, key: &str, name: String) {
        self.claims.push(FixedState::default().hash_one(("schema", name.to_ascii_lowercase())));
        self.schemas.insert(key.to_owned(), name);
    }

    pub fn digest(&self) -> Digest {
        Digest::of(&(&self.schemas, &self.operations))
    }

    pub fn size(&self) -> usize {
        const OF_AN_ENTRY: usize = 96;
        let names = self.schemas.iter().map(|(key, name)| key.len() + name.len());
        names.chain(self.operations.iter().map(String::len)).map(|length| length + OF_AN_ENTRY).sum()
    }
}

pub fn give_alone(wishes: &Wishes) -> Given {
    give(&[wishes]).pop().unwrap_or_default()
}

/// One result for each of `drafts`.
pub fn give(drafts: &[&Wishes]) -> Vec<Given> {
    let mut given: Vec<Given> = drafts.iter().map(|_| Given::default()).collect();
    let mut names = Names::default();
    for (draft, helper) in all(drafts, |wishes| &wishes.helpers) {
        given[draft].name(helper, names.claim(helper, helper));
    }
    let mut kinds = all(drafts, |wishes| &wishes.kinds);
    kinds.sort_by_key(|(_, kind)| &kind.rank);
    for (draft, kind) in kinds {
        name_kind(kind, &mut names, &mut given[draft]);
    }
    let mut definitions = all(drafts, |wishes| &wishes.definitions);
    definitions.sort_by_key(|(_, (key, _))| key);
    for (draft, (key, _)) in &definitions {
        if !given[*draft].schemas.contains_key(key) {
            given[*draft].name(key, names.claim(&names::of_definition(key), key));
        }
    }
    for (draft, (key, parts)) in definitions {
        let root = given[draft].schemas.get(key).cloned().unwrap_or_default();
        for part in parts {
            given[draft].name(&part.key, names.claim_part(&root, &part.fields));
        }
    }
    give_operation_ids(drafts, &mut given);
    given
}

/// Each with the number of its draft.
fn all<'a, T>(drafts: &[&'a Wishes], wishes_of: impl Fn(&'a Wishes) -> &'a Vec<T>) -> Vec<(usize, &'a T)> {
    let numbered = |(number, draft): (usize, &&'a Wishes)| wishes_of(draft).iter().map(move |wish| (number, wish));
    drafts.iter().enumerate().flat_map(numbered).collect()
}

fn name_kind(kind: &KindWish, names: &mut Names, given: &mut Given) {
    let name = names.claim(&kind.name, &kind.definition);
    given.name(&kind.event, names.claim(&format!("{name}WatchEvent"), &kind.event));
    for list in &kind.lists {
        if !given.schemas.contains_key(list) {
            given.name(list, names.claim(&format!("{name}List"), list));
        }
    }
    given.name(&kind.definition, name);
}

/// Kubernetes gives one ID to the groups `a.b.io` and `a-b.io`, or to the kind `FooStatus` and the status of `Foo`.
fn give_operation_ids(drafts: &[&Wishes], given: &mut [Given]) {
    let mut operations = all(drafts, |wishes| &wishes.operations);
    operations.sort_by_key(|(_, operation)| &operation.path);
    let mut taken = HashSet::new();
    for (draft, operation) in operations {
        let mut id = operation.id.clone();
        while !taken.insert(id.to_ascii_lowercase()) {
            id.push_str(&operation.digest.to_string()[..6]);
        }
        given[draft].claims.push(FixedState::default().hash_one(("operation", id.to_ascii_lowercase())));
        given[draft].operations.push(id);
    }
}
