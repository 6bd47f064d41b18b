//! The groups, versions and resources of API discovery.

use std::cmp::Reverse;
use std::collections::HashSet;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, Serialize};

#[derive(Clone, Debug, Serialize)]
pub struct Group {
    pub name: String,
    /// The preferred version comes first.
    pub versions: Vec<GroupVersion>,
    /// True for an aggregated group that has a lower priority than CRDs.
    pub follows_custom: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct GroupVersion {
    pub version: String,
    pub resources: Vec<ApiResource>,
    /// The aggregated server that provides this version did not respond.
    pub stale: bool,
}

/// One entry of an `APIResourceList`. A subresource is named `<plural>/<subresource>`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ApiResource {
    pub name: String,
    pub singular_name: String,
    pub namespaced: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub group: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version: String,
    pub kind: String,
    #[serde(deserialize_with = "null_as_default")]
    pub verbs: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "null_as_default")]
    pub short_names: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "null_as_default")]
    pub categories: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub storage_version_hash: String,
}

impl ApiResource {
    pub fn plural(&self) -> &str {
        self.name.split_once('/').map_or(&self.name, |(plural, _)| plural)
    }

    pub fn subresource(&self) -> Option<&str> {
        Some(self.name.split_once('/')?.1)
    }
}

pub fn names_of(resources: &[ApiResource]) -> HashSet<&str> {
    resources.iter().map(|resource| resource.name.as_str()).collect()
}

/// Reads `null` as the default value. Go writes an empty list or map as `null`, and an empty YAML value is one too.
pub fn null_as_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(input: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

pub fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| (*word).to_owned()).collect()
}

/// Returns an object's `apiVersion`.
pub fn api_version(group: &str, version: &str) -> String {
    if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") }
}

pub fn storage_version_hash(group: &str, version: &str, kind: &str) -> String {
    STANDARD.encode(&digest(&SHA256, format!("{group}/{version}/{kind}").as_bytes()).as_ref()[..8])
}

/// Sorts stable versions before beta before alpha, newest first, and all other names last.
pub fn version_rank(version: &str) -> impl Ord + use<> {
    let parse = || -> Option<(u8, u64, u64)> {
        let number = |digits: &str| digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok())?;
        let rest = version.strip_prefix('v')?;
        match (rest.split_once("beta"), rest.split_once("alpha")) {
            (Some((major, minor)), _) => Some((1, number(major)?, number(minor)?)),
            (_, Some((major, minor))) => Some((0, number(major)?, number(minor)?)),
            _ => Some((2, number(rest)?, 0)),
        }
    };
    (Reverse(parse()), version.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_as_kubernetes_prefers_them() {
        let sorted = ["v10", "v2", "v1", "v11beta2", "v10beta3", "v3beta1", "v12alpha1", "v11alpha2", "foo1", "foo10"];
        let mut versions = sorted;
        versions.reverse();
        versions.sort_by_key(|version| version_rank(version));
        assert_eq!(versions, sorted);
    }

    #[test]
    fn the_storage_version_hash_is_that_of_kubernetes() {
        assert_eq!(storage_version_hash("", "v1", "ConfigMap"), "qFsyl6wFWjQ=");
    }
}
