//! What a draft needs names for, and the names that it gets. Schemas go by their keys in it.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::hoist::Hoisted;
use crate::model::digest::Digest;

#[derive(Default)]
pub struct Wishes {
    /// Named as they are, even where nothing refers to them.
    pub helpers: Vec<String>,
    pub kinds: Vec<KindWish>,
    pub definitions: Vec<Hoisted>,
    pub operations: Vec<OperationWish>,
}

pub struct KindWish {
    pub is_custom: bool,
    pub group: String,
    pub version: String,
    pub kind: String,
    /// The long name.
    pub name: String,
    /// The group and the plural, as they stand in a name.
    pub prefix: String,
    pub plural: String,
    pub definition: String,
    pub event: String,
    pub lists: Vec<String>,
    pub paths: Vec<String>,
}

pub struct OperationWish {
    pub path: String,
    /// The long one.
    pub id: String,
    pub action: String,
    /// Of its kind. It tells the ID from another's.
    pub digest: Digest,
}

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
    pub fn name(&mut self, key: &str, name: String) {
        self.reserve(&name);
        self.schemas.insert(key.to_owned(), name);
    }

    /// For a name that no schema gets, and none of another draft may have.
    pub fn reserve(&mut self, name: &str) {
        self.claims.push(FixedState::default().hash_one(("schema", name.to_ascii_lowercase())));
    }

    pub fn add_operation(&mut self, id: String) {
        self.claims.push(FixedState::default().hash_one(("operation", id.to_ascii_lowercase())));
        self.operations.push(id);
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
