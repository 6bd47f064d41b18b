//! The names that a unit requests and gets. A long name depends on other APIs only if two would be equal.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::FixedState;

use crate::documents::kinds::Kind;
use crate::model::digest::Digest;

/// Generators use names as file names, and some add a prefix and underscores.
const MAX_NAME_LEN: usize = 80;

/// The names in use. Case is ignored, because some generators and file systems ignore it.
#[derive(Default)]
pub struct ReservedNames {
    taken: HashSet<String>,
    /// The next hash to try for each prefix and identity, so that many equal names do not repeat the search.
    searched: HashMap<(String, Digest), Digest>,
}

impl ReservedNames {
    pub fn try_reserve(&mut self, name: &str) -> bool {
        name.len() <= MAX_NAME_LEN && self.taken.insert(name.to_ascii_lowercase())
    }

    /// Reserves `name` only if it is also free with each of `suffixes` appended.
    pub fn try_reserve_with(&mut self, name: &str, suffixes: &[String]) -> bool {
        let is_taken = |suffix: &String| self.taken.contains(&format!("{name}{suffix}").to_ascii_lowercase());
        !suffixes.iter().any(is_taken) && self.try_reserve(name)
    }

    /// Returns `wanted`. If that is taken or too long, returns its start followed by a hash of `identity`.
    pub fn allocate(&mut self, wanted: &str, identity: &str) -> String {
        if self.try_reserve(wanted) {
            return wanted.to_owned();
        }
        self.allocate_hashed(wanted, identity)
    }

    fn allocate_hashed(&mut self, wanted: &str, identity: &str) -> String {
        let start: String = wanted.chars().take(MAX_NAME_LEN - 7).collect();
        let first = Digest::of_bytes(identity.as_bytes());
        let digest = self.searched.entry((start.clone(), first)).or_insert(first);
        loop {
            let name = format!("{start}X{}", digest.to_string()[..6].to_lowercase());
            *digest = digest.labelled(b"again");
            if self.taken.insert(name.to_ascii_lowercase()) {
                return name;
            }
        }
    }

    /// Joins the root and the last field, with as many enclosing fields between them as the name needs to be unique.
    pub fn allocate_nested(&mut self, root: &str, fields: &[Arc<str>], suffixes: &[String]) -> String {
        for start in (0..fields.len()).rev() {
            let name = format!("{root}{}", fields[start..].concat());
            if name.len() > MAX_NAME_LEN {
                break;
            }
            if self.try_reserve_with(&name, suffixes) {
                return name;
            }
        }
        let last = fields.last().map_or("", AsRef::as_ref);
        self.allocate_hashed(&format!("{root}{last}"), &format!("{root}.{}", fields.join(".")))
    }
}

/// Converts `cert-manager` to `CertManager`.
pub fn pascal_case(text: &str) -> String {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
    words
        .flat_map(|word| word.chars().enumerate())
        .map(|(at, letter)| if at == 0 { letter.to_ascii_uppercase() } else { letter })
        .collect()
}

/// Joins group, kind and version: `CertManagerCertificateV1`. The version follows the kind, so that a
/// nested schema (`GatewayV1Class`) cannot get the name of a longer kind (`GatewayClassV1`).
pub fn of_kind(kind: &Kind) -> String {
    [of_group(kind), pascal_case(kind.name), pascal_case(kind.version)].concat()
}

pub fn of_group(kind: &Kind) -> String {
    let group = kind.group_name();
    let group = [".x-k8s.io", ".k8s.io", ".io"].iter().find_map(|suffix| group.strip_suffix(suffix)).unwrap_or(group);
    let name = pascal_case(group);
    if name.starts_with(|first: char| first.is_ascii_digit()) { format!("Api{name}") } else { name }
}

/// Returns the plural with the kind's capitalisation: `HTTPRoutes`, `NetworkPolicies`.
pub fn plural_of(kind: &Kind) -> String {
    let agrees = |(own, plural): &(u8, u8)| own.eq_ignore_ascii_case(plural);
    let common = kind.name.bytes().zip(kind.plural.bytes()).take_while(agrees).count();
    match kind.name.get(..common).zip(kind.plural.get(common..)) {
        Some((start, end)) => pascal_case(&format!("{start}{end}")),
        None => pascal_case(kind.plural),
    }
}

/// Names a built-in type that is not a kind, such as `ObjectMeta` or `CoreNamespaceSpecV1`.
pub fn of_definition(definition: &str) -> String {
    match definition.rsplit('.').collect::<Vec<_>>().as_slice() {
        [name, version, package, ..] if !definition.starts_with("io.k8s.apimachinery.") => {
            [*package, name, version].map(pascal_case).concat()
        }
        [name, ..] => pascal_case(name),
        [] => String::new(),
    }
}

#[derive(Default)]
pub struct NameRequests {
    /// These use their keys as names, which are reserved even if nothing refers to them.
    pub helpers: Vec<String>,
    pub kinds: Vec<KindRequest>,
    pub definitions: Vec<Definition>,
    pub operations: Vec<OperationRequest>,
}

/// A schema that was inline in a definition.
pub struct NestedSchema {
    /// Identifies the schema until it has a name.
    pub key: String,
    /// The fields that lead to it, in PascalCase.
    pub fields: Vec<Arc<str>>,
    /// What generators append to its name for the types of its inline maps and enums.
    pub suffixes: Vec<String>,
}

/// A definition and the schemas extracted from it. Shallow ones come first, so that they get the shortest names.
pub struct Definition {
    pub key: String,
    pub suffixes: Vec<String>,
    pub nested: Vec<NestedSchema>,
}

pub struct KindRequest {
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

pub struct OperationRequest {
    pub path: String,
    /// The long operation ID.
    pub id: String,
    pub action: String,
    /// The digest of the operation's kind, which is appended to an ID that is already taken.
    pub digest: Digest,
}

#[derive(Default)]
pub struct AssignedNames {
    /// The name for each key.
    pub schemas: BTreeMap<String, String>,
    /// The operation IDs, in the order in which they were requested.
    pub operations: Vec<String>,
    /// A hash of each name and ID. A hash collision is harmless: the two units are then named together.
    pub name_hashes: Vec<u64>,
}

impl AssignedNames {
    pub fn name(&mut self, key: &str, name: String) {
        self.reserve(&name);
        self.schemas.insert(key.to_owned(), name);
    }

    /// Records a name that other units must not use.
    pub fn reserve(&mut self, name: &str) {
        self.name_hashes.push(FixedState::default().hash_one(("schema", name.to_ascii_lowercase())));
    }

    pub fn add_operation(&mut self, id: String) {
        self.name_hashes.push(FixedState::default().hash_one(("operation", id.to_ascii_lowercase())));
        self.operations.push(id);
    }

    pub fn size(&self) -> usize {
        const ENTRY_OVERHEAD: usize = 96;
        let names = self.schemas.iter().map(|(key, name)| key.len() + name.len());
        names.chain(self.operations.iter().map(String::len)).map(|length| length + ENTRY_OVERHEAD).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_taken_or_long_name_gets_a_hash() {
        let mut names = ReservedNames::default();
        assert_eq!(names.allocate("Widget", "a"), "Widget");
        let second = names.allocate("WIDGET", "b");
        assert!(second.starts_with("WIDGETX") && second.len() == 13, "{second}");
        assert_eq!(names.allocate(&"Long".repeat(40), "c").len(), MAX_NAME_LEN);
    }
}
