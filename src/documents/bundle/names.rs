//! The names that a unit requests and gets. A long name depends on other APIs only if two would be equal.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::FixedState;

use super::extract::Hoisted;
use crate::documents::kinds::Kind;
use crate::model::digest::Digest;

/// Generators use names as file names, and some add a prefix and underscores.
const LONGEST: usize = 80;

/// The names in use. Case is ignored, because some generators and file systems ignore it.
#[derive(Default)]
pub struct Names {
    taken: HashSet<String>,
    /// The next hash to try for each prefix and identity, so that many equal names do not repeat the search.
    searched: HashMap<(String, Digest), Digest>,
}

impl Names {
    pub fn try_claim(&mut self, name: &str) -> bool {
        name.len() <= LONGEST && self.taken.insert(name.to_ascii_lowercase())
    }

    /// Reserves `name` only if it is also free with each of `suffixes` appended.
    pub fn try_claim_with(&mut self, name: &str, endings: &[String]) -> bool {
        let is_taken = |ending: &String| self.taken.contains(&format!("{name}{ending}").to_ascii_lowercase());
        !endings.iter().any(is_taken) && self.try_claim(name)
    }

    /// Returns `wanted`. If that is taken or too long, returns its start followed by a hash of `identity`.
    pub fn claim(&mut self, wanted: &str, identity: &str) -> String {
        if self.try_claim(wanted) {
            return wanted.to_owned();
        }
        self.claim_hashed(wanted, identity)
    }

    fn claim_hashed(&mut self, wanted: &str, identity: &str) -> String {
        let start: String = wanted.chars().take(LONGEST - 7).collect();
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
    pub fn claim_part(&mut self, root: &str, fields: &[Arc<str>], endings: &[String]) -> String {
        for start in (0..fields.len()).rev() {
            let name = format!("{root}{}", fields[start..].concat());
            if name.len() > LONGEST {
                break;
            }
            if self.try_claim_with(&name, endings) {
                return name;
            }
        }
        let last = fields.last().map_or("", AsRef::as_ref);
        self.claim_hashed(&format!("{root}{last}"), &format!("{root}.{}", fields.join(".")))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_taken_or_long_name_gets_a_hash() {
        let mut names = Names::default();
        assert_eq!(names.claim("Widget", "a"), "Widget");
        let second = names.claim("WIDGET", "b");
        assert!(second.starts_with("WIDGETX") && second.len() == 13, "{second}");
        assert_eq!(names.claim(&"Long".repeat(40), "c").len(), LONGEST);
    }
}
