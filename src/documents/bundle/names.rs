//! Short names for schemas, which depend on no other API unless two would be the same.

use std::collections::HashSet;

use crate::documents::kinds::Kind;
use crate::model::digest::Digest;

/// Generators make file names of these, some with a prefix and underscores added.
const LONGEST: usize = 80;

/// The names given out so far, as generators and file systems see them: without case.
#[derive(Default)]
pub struct Names(HashSet<String>);

impl Names {
    pub fn try_claim(&mut self, name: &str) -> bool {
        name.len() <= LONGEST && self.0.insert(name.to_ascii_lowercase())
    }

    /// `wanted`, or if that is taken or too long, its start and a hash of `identity`.
    pub fn claim(&mut self, wanted: &str, identity: &str) -> String {
        let mut name = wanted.to_owned();
        let mut digest = Digest::of_bytes(identity.as_bytes());
        while !self.try_claim(&name) {
            name = wanted
                .chars()
                .take(LONGEST - 7)
                .chain(['X'])
                .chain(digest.to_string().to_lowercase().chars().take(6))
                .collect();
            digest = digest.labelled(b"again");
        }
        name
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
    let group = kind.group_name();
    let group = [".x-k8s.io", ".k8s.io", ".io"].iter().find_map(|suffix| group.strip_suffix(suffix)).unwrap_or(group);
    let name = [group, kind.name, kind.version].map(pascal_case).concat();
    if name.starts_with(|first: char| first.is_ascii_digit()) { format!("Api{name}") } else { name }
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
