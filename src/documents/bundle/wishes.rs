//! The names that a unit requests and is assigned. Schemas are identified by their keys in the unit.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::hoist::Hoisted;
use crate::model::digest::Digest;

#[derive(Default)]
pub struct Wishes {
    /// These use their keys as names, which are reserved even if nothing refers to them.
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
    /// The group and the plural, in PascalCase.
    pub prefix: String,
    pub plural: String,
    pub definition: String,
    pub event: String,
    pub lists: Vec<String>,
    pub paths: Vec<String>,
}

pub struct OperationWish {
    pub path: String,
    /// The long operation ID.
    pub id: String,
    pub action: String,
    /// The digest of the operation's kind, which is appended to an ID that is already taken.
    pub digest: Digest,
}

#[derive(Default)]
pub struct Given {
    /// The name for each key.
    pub schemas: BTreeMap<String, String>,
    /// The operation IDs, in the order in which they were requested.
    pub operations: Vec<String>,
    /// A hash of each name and ID. A hash collision is harmless: the two units are then named together.
    pub claims: Vec<u64>,
}

impl Given {
    pub fn name(&mut self, key: &str, name: String) {
        self.reserve(&name);
        self.schemas.insert(key.to_owned(), name);
    }

    /// Records a name that other units must not use.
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
