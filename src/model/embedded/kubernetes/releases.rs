//! The supported releases of Kubernetes, and how their built-in kinds differ from those that k8s-openapi is built for.
//!
//! `tests/real/releases.py` generates the table.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use anyhow::Context;
use serde::Deserialize;
use serde_json::Value;

use crate::openapi::json::{Object, ObjectExt, text};

/// By minor version.
#[expect(clippy::expect_used, reason = "the file is compiled in, and every test of a release reads it")]
static TABLE: LazyLock<BTreeMap<u32, Differences<'static>>> =
    LazyLock::new(|| serde_json::from_str(include_str!("releases.json")).expect("the table is generated"));

/// A release in the table, such as 1.34.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Release(u32);

impl Release {
    /// The release that k8s-openapi is built for.
    pub const EMBEDDED: Self = Self(34);

    pub fn newest() -> Self {
        Self::nearest(u32::MAX)
    }

    pub fn nearest(minor: u32) -> Self {
        let nearest = TABLE.keys().min_by_key(|known| known.abs_diff(minor));
        nearest.map_or(Self::EMBEDDED, |minor| Self(*minor))
    }

    /// The minor version in a server's `/version`. Some servers append a `+`, and some emulate an earlier release.
    pub fn minor_in(version: &Value) -> Option<u32> {
        ["emulationMinor", "minor"].iter().find_map(|field| text(&version[field]).trim_end_matches('+').parse().ok())
    }

    pub fn minor(self) -> u32 {
        self.0
    }

    /// Whether this is 1.`minor` or later.
    pub fn is_at_least(self, minor: u32) -> bool {
        self.0 >= minor
    }

    /// Whether a server of this release can be configured to serve this alpha or beta version of a kind.
    pub fn can_enable(self, api_version: &str, kind: &str) -> bool {
        let is_in_version = |resource: &str| resource.rsplit_once('/').is_some_and(|(own, _)| own == api_version);
        self.differences().optional_kinds.iter().any(|(resource, own)| *own == kind && is_in_version(resource))
    }

    pub(super) fn differences(self) -> &'static Differences<'static> {
        &TABLE[&self.0]
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "1.{}", self.0)
    }
}

impl FromStr for Release {
    type Err = anyhow::Error;

    /// Accepts a leading `v`, and ignores a patch level and what a vendor has appended to it.
    fn from_str(text: &str) -> anyhow::Result<Self> {
        let rest = text.strip_prefix('v').unwrap_or(text).strip_prefix("1.").unwrap_or_default();
        let (minor, patch) = rest.split_once('.').unwrap_or((rest, "0"));
        let minor = minor.parse().ok().filter(|_| patch.starts_with(|first: char| first.is_ascii_digit()));
        let known = minor.filter(|minor| TABLE.contains_key(minor)).map(Self);
        known.with_context(|| format!("expected a release from {} to {}", Self::nearest(0), Self::newest()))
    }
}

/// The keys of a resource are its API version and plural, as in `apps/v1/deployments`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Differences<'a> {
    /// The stable resources that are new or different, and `None` for those that the release lacks.
    #[serde(borrow)]
    pub resources: BTreeMap<&'a str, Option<Resource<'a>>>,
    /// The kind of each alpha or beta resource.
    optional_kinds: BTreeMap<&'a str, &'a str>,
    /// The schemas of the types that are new.
    types: Object,
    /// By type, the fields that are new or different, and null for those that the release lacks.
    fields: BTreeMap<&'a str, Object>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource<'a> {
    pub kind: &'a str,
    pub namespaced: bool,
    pub verbs: Vec<&'a str>,
    #[serde(default)]
    pub short_names: Vec<&'a str>,
    #[serde(default)]
    pub categories: Vec<&'a str>,
    pub subresources: Vec<&'a str>,
    pub storage_version_hash: Option<&'a str>,
}

impl Differences<'_> {
    /// The name of a new kind's type.
    pub fn definition_of(&self, group: &str, version: &str, kind: &str) -> Option<&str> {
        let ending = format!(".{}.{version}.{kind}", group.split('.').next().unwrap_or_default());
        self.types.keys().map(String::as_str).find(|name| name.ends_with(&ending))
    }

    pub fn apply_to(&self, schemas: &mut Object) {
        schemas.extend(self.types.clone());
        for (name, fields) in &self.fields {
            let Some(properties) = schemas.child(name).and_then(|schema| schema.child("properties")) else { continue };
            properties.extend(fields.clone());
            properties.retain(|_, field| !field.is_null());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_release_is_read_as_people_and_servers_write_it() {
        for text in ["1.35", "v1.35", "1.35.2", "v1.35.0-gke.1200"] {
            assert_eq!(text.parse::<Release>().unwrap().to_string(), "1.35");
        }
        for text in ["", "35", "1.32", "1.99", "2.35", "1.35.", "1.35x", "latest"] {
            assert!(text.parse::<Release>().unwrap_err().to_string().contains("from 1.33 to 1.37"), "{text}");
        }
        assert_eq!([Release::nearest(7), Release::nearest(70)], [Release(33), Release::newest()]);
        assert_eq!(Release::minor_in(&json!({"minor": "35+", "emulationMinor": ""})), Some(35));
        assert_eq!(Release::minor_in(&json!({"minor": "35", "emulationMinor": "34"})), Some(34));
    }
}
