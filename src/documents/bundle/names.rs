//! Names for schemas, which depend on no other API unless two would be the same.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::documents::kinds::Kind;
use crate::model::digest::Digest;

/// Generators make file names of these, some with a prefix and underscores added.
const LONGEST: usize = 80;

/// The names given out so far, as generators and file systems see them: without case.
#[derive(Default)]
pub struct Names {
    taken: HashSet<String>,
    /// Where the search for a free hash has got to, by its start. Many fields can be the same in a name.
    searched: HashMap<(String, Digest), Digest>,
}

impl Names {
    pub fn try_claim(&mut self, name: &str) -> bool {
        name.len() <= LONGEST && self.taken.insert(name.to_ascii_lowercase())
    }

    /// Only if it is free with each of `endings` too.
    pub fn try_claim_with(&mut self, name: &str, endings: &[String]) -> bool {
        let is_taken = |ending: &String| self.taken.contains(&format!("{name}{ending}").to_ascii_lowercase());
        !endings.iter().any(is_taken) && self.try_claim(name)
    }

    /// `wanted`, or if that is taken or too long, its start and a hash of `identity`.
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

    /// The root and the last field, with as many enclosing fields between them as make it unique.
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

/// `cert-manager` as `CertManager`.
pub fn pascal_case(text: &str) -> String {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
    words
        .flat_map(|word| word.chars().enumerate())
        .map(|(at, letter)| if at == 0 { letter.to_ascii_uppercase() } else { letter })
        .collect()
}

/// Group, kind, version: `CertManagerCertificateV1`. The version ends the kind, so that the names
/// of a kind's parts (`GatewayV1Class`) differ from those of longer kinds (`GatewayClassV1`).
pub fn of_kind(kind: &Kind) -> String {
    [of_group(kind), pascal_case(kind.name), pascal_case(kind.version)].concat()
}

pub fn of_group(kind: &Kind) -> String {
    let group = kind.group_name();
    let group = [".x-k8s.io", ".k8s.io", ".io"].iter().find_map(|suffix| group.strip_suffix(suffix)).unwrap_or(group);
    let name = pascal_case(group);
    if name.starts_with(|first: char| first.is_ascii_digit()) { format!("Api{name}") } else { name }
}

/// The plural, with the kind's capitals as far as they agree: `HTTPRoutes`, `NetworkPolicies`.
pub fn plural_of(kind: &Kind) -> String {
    let agrees = |(own, plural): &(u8, u8)| own.eq_ignore_ascii_case(plural);
    let common = kind.name.bytes().zip(kind.plural.bytes()).take_while(agrees).count();
    match kind.name.get(..common).zip(kind.plural.get(common..)) {
        Some((start, end)) => pascal_case(&format!("{start}{end}")),
        None => pascal_case(kind.plural),
    }
}

/// For built-in types that are no kinds: `ObjectMeta`, or `CoreNamespaceSpecV1`.
pub fn of_definition(definition: &str) -> String {
    match definition.rsplit('.').collect::<Vec<_>>().as_slice() {
        [name, version, package, ..] if !definition.starts_with("io.k8s.apimachinery.") => {
            [*package, name, version].map(pascal_case).concat()
        }
        [name, ..] => pascal_case(name),
        [] => String::new(),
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
