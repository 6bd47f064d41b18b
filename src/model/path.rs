//! The syntax of workspace paths and logical cluster names.

use std::borrow::Cow;

use aws_lc_rs::digest::{SHA224, digest};

/// A workspace path, a cluster name or an object name. It is one pointer wide, because there are millions.
pub type Name = arcstr::ArcStr;

pub const ROOT: Name = arcstr::literal!("root");
/// In a path, selects all clusters of a shard.
pub const WILDCARD: &str = "*";

pub const MAX_SEGMENT_LEN: usize = 63;

/// Describe the rules of [`is_segment`] and [`is_path`] in error messages.
pub const SEGMENT_RULE: &str = "up to 63 lower-case letters, digits and inner hyphens";
pub const PATH_RULE: &str = "names of lower-case letters, digits and inner hyphens, joined by colons";

/// An APIExport, as it is named in a request path.
#[derive(Debug, PartialEq)]
pub struct ExportName<'a> {
    /// A path or a cluster name.
    pub workspace: Cow<'a, str>,
    pub name: Cow<'a, str>,
}

/// The virtual workspaces that a shard's address forwards, each with the number of path segments that name an instance.
const FORWARDED_SERVICES: [(&str, usize); 5] = [
    ("apiexport", 2),
    ("apiresourceschema", 1),
    ("initializingworkspaces", 1),
    ("replication", 2),
    ("terminatingworkspaces", 1),
];

/// How many path segments name an instance of the virtual workspace `name`. `None` if it is not forwarded.
pub fn forwarded_service(name: &str) -> Option<usize> {
    FORWARDED_SERVICES.into_iter().find(|(service, _)| *service == name).map(|(_, segments)| segments)
}

pub fn forwarded_service_names() -> String {
    FORWARDED_SERVICES.map(|(name, _)| name).join(", ")
}

/// Whether `text` is a valid segment of a workspace path or a DNS name.
pub fn is_segment(text: &str) -> bool {
    (1..=MAX_SEGMENT_LEN).contains(&text.len())
        && text.bytes().all(is_name_byte)
        && !text.starts_with('-')
        && !text.ends_with('-')
}

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-'
}

pub fn is_path(text: &str) -> bool {
    text.split(':').all(is_segment)
}

/// Whether this is one of kcp's shard-local clusters. They are not workspaces, although their names have a colon.
pub fn is_system(name: &str) -> bool {
    name.starts_with("system:")
}

pub fn join(parent: &str, child: &str) -> Name {
    [parent, ":", child].concat().into()
}

/// Returns the name of the cluster behind `user:<name>`.
pub fn home_cluster(user: &str) -> String {
    let hash = digest(&SHA224, user.as_bytes());
    let bytes: [u8; 8] = std::array::from_fn(|index| hash.as_ref()[index]);
    let mut number = u64::from_be_bytes(bytes);
    let mut digits = Vec::new();
    while number > 0 {
        digits.extend(char::from_digit((number % 36) as u32, 36));
        number /= 36;
    }
    digits.extend(bytes.iter().take_while(|byte| **byte == 0).map(|_| '0'));
    digits.iter().rev().collect()
}

/// kcp gives a home the path `user:<name>` even if the name has colons. That path leads into another user's home.
pub fn misnames_home(path: &str, cluster: &str) -> bool {
    path.strip_prefix("user:").is_some_and(|user| user.contains(':') && home_cluster(user) == cluster)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_segments_joined_by_colons() {
        assert!(["root", "root:a-1:0b", "1lhwfrwc4m4c62kc:x"].into_iter().all(is_path));
        assert!(!["", "root:", "Root", "a_b", "-a", "a/b", "*", &"x".repeat(64)].into_iter().any(is_path));
    }
}
