//! Media types, and the spelling of groups and versions in paths, tags and operation IDs.

pub const JSON: &str = "application/json";
pub const YAML: &str = "application/yaml";
pub const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
pub const JSON_STREAM: &str = "application/json;stream=watch";
pub const PROTOBUF_STREAM: &str = "application/vnd.kubernetes.protobuf;stream=watch";
pub const JSON_PATCH: &str = "application/json-patch+json";
pub const MERGE_PATCH: &str = "application/merge-patch+json";
pub const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";
pub const APPLY_PATCH: &str = "application/apply-patch+yaml";

/// The group as people and URLs spell it. The core group's own name is empty.
pub fn group_name(group: &str) -> &str {
    if group.is_empty() { "core" } else { group }
}

/// `api/v1` or `apis/<group>/<version>`: a key of the v3 index, and the root of its paths.
pub fn group_version_path(group: &str, version: &str) -> String {
    if group.is_empty() { format!("api/{version}") } else { format!("apis/{group}/{version}") }
}

/// Returns the plural that a path belongs to, or `None` for a discovery path.
pub fn plural_in(path: &str) -> Option<&str> {
    let root_segments = if path.starts_with("/api/") { 3 } else { 4 };
    let segments: Vec<&str> = path.split('/').skip(root_segments).collect();
    match segments.strip_prefix(&["watch"]).unwrap_or(&segments) {
        ["namespaces", "{namespace}", plural, ..] | [plural, ..] => Some(*plural).filter(|name| !name.is_empty()),
        [] => None,
    }
}

/// Converts `stable.example.com` to `stableExampleCom`, or with `capital` to `StableExampleCom`.
pub fn identifier(name: &str, mut capital: bool) -> String {
    let mut result = String::new();
    for (index, letter) in name.chars().enumerate() {
        if letter.is_alphabetic() || letter == '_' || (index > 0 && letter.is_ascii_digit()) {
            result.push(if capital { letter.to_ascii_uppercase() } else { letter });
            capital = false;
        } else {
            capital = true;
        }
    }
    result
}

/// A group as it appears in operation IDs and tags.
pub fn group_identifier(group: &str, capital: bool) -> String {
    identifier(group.strip_suffix(".k8s.io").unwrap_or(group_name(group)), capital)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_drop_punctuation_and_a_leading_digit() {
        assert_eq!(group_identifier("cert-manager.io", true), "CertManagerIo");
        assert_eq!(group_identifier("rbac.authorization.k8s.io", false), "rbacAuthorization");
        assert_eq!(group_identifier("3scale.net", false), "ScaleNet");
    }

    #[test]
    fn a_path_tells_its_plural() {
        for (path, plural) in [
            ("/api/v1/namespaces/{name}/status", Some("namespaces")),
            ("/api/v1/watch/namespaces/{namespace}/secrets/{name}", Some("secrets")),
            ("/apis/a.io/v1/things", Some("things")),
            ("/apis/a.io/v1/", None),
            ("/version/", None),
        ] {
            assert_eq!(plural_in(path), plural, "{path}");
        }
    }
}
