//! Lists and filters the kinds of a workspace, both built-in and custom.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::bail;

use super::compile;
use super::v3_index::Member;
use crate::model::api::{Api, Version};
use crate::model::api_set::ApiSet;
use crate::model::digest::Digest;
use crate::openapi::merge::Spec;
use crate::openapi::names::{group_name, group_version_path};
use crate::openapi::operations::kind_of;
use crate::openapi::schema::gvk;

/// One version of one kind.
pub struct Kind<'a> {
    pub group: &'a str,
    pub version: &'a str,
    pub name: &'a str,
    pub plural: &'a str,
    /// For a custom kind, its API and the index of the version.
    pub custom: Option<(&'a Arc<Api>, usize)>,
}

/// Returns built-in kinds first, then sorts by name.
pub fn kinds(set: &ApiSet) -> Vec<Kind<'_>> {
    let mut kinds = unsorted(set, |_| true);
    kinds.sort_by_key(Kind::rank);
    kinds
}

pub(super) fn unsorted(set: &ApiSet, is_wanted: impl Fn(&str) -> bool) -> Vec<Kind<'_>> {
    let mut kinds = Vec::new();
    for group in set.builtins().groups.iter().filter(|group| is_wanted(&group.name)) {
        for version in &group.versions {
            if !set.builtins().documents.contains_key(&group_version_path(&group.name, &version.version)) {
                continue;
            }
            let resources = version.resources.iter().filter(|resource| resource.subresource().is_none());
            let visible =
                resources.filter(|resource| !set.replacements().any(|api| api.is(&group.name, &resource.name)));
            kinds.extend(visible.map(|resource| Kind {
                group: &group.name,
                version: &version.version,
                name: &resource.kind,
                plural: &resource.name,
                custom: None,
            }));
        }
    }
    for api in set.apis().filter(|api| is_wanted(&api.group)) {
        kinds.extend((0..api.versions.len()).map(|position| Kind::custom(api, position)));
    }
    kinds
}

pub fn find<'a>(set: &'a ApiSet, name: &KindName) -> Option<Kind<'a>> {
    let in_group = unsorted(set, |group| group == name.group).into_iter();
    let is_named = |kind: &Kind| kind.version == name.version && kind.name.eq_ignore_ascii_case(&name.kind);
    in_group.filter(is_named).min_by_key(Kind::rank)
}

/// One version of one kind, as it is spelt in a file name.
#[derive(Clone, Debug, PartialEq)]
pub struct KindName {
    pub group: String,
    pub version: String,
    /// In lower case.
    pub kind: String,
}

impl From<&Kind<'_>> for KindName {
    fn from(kind: &Kind) -> Self {
        Self { group: kind.group.into(), version: kind.version.into(), kind: kind.name.to_lowercase() }
    }
}

impl<'a> Kind<'a> {
    pub(super) fn custom(api: &'a Arc<Api>, position: usize) -> Self {
        let version = &api.versions[position].name;
        let names = &api.names;
        Self { group: &api.group, version, name: &names.kind, plural: &names.plural, custom: Some((api, position)) }
    }

    pub(super) fn custom_version(&self) -> Option<(&'a Arc<Api>, &'a Version)> {
        let (api, position) = self.custom?;
        Some((api, &api.versions[position]))
    }

    pub(super) fn member(&self) -> Option<Member> {
        self.custom.map(|(api, position)| Member { api: api.clone(), position })
    }

    pub(super) fn rank(&self) -> (bool, &'a str, &'a str, &'a str) {
        (self.custom.is_some(), self.group, self.version, self.name)
    }

    pub fn group_name(&self) -> &'a str {
        group_name(self.group)
    }

    pub(super) fn digest(&self, set: &ApiSet) -> Digest {
        match self.member() {
            Some(member) => Digest::combine([member.digest(), set.builtins().common_digest]),
            None => set.builtins().digest.labelled([self.group, self.version, self.plural].join("/").as_bytes()),
        }
    }

    /// Returns the name of the kind's schema in `spec`.
    pub(super) fn definition(&self, spec: &Spec) -> Option<String> {
        let own = gvk(self.group, self.version, self.name);
        let found = spec.schemas.iter().find(|(_, schema)| kind_of(schema) == Some(&own));
        found.map(|(name, _)| name.clone())
    }

    /// Returns a v3 spec with this kind and every schema that it refers to.
    pub(super) fn spec(&self, set: &ApiSet) -> Spec {
        let builtins = set.builtins();
        match self.custom_version() {
            Some((api, version)) => {
                let mut spec = compile::custom_for_bundle(api, version, builtins);
                spec.schemas.extend(builtins.common.schemas_for(version.has_scale));
                spec
            }
            None => {
                let document = builtins.documents.get(&group_version_path(self.group, self.version));
                document.map(|document| document.parse().0).unwrap_or_default()
            }
        }
    }
}

/// Selects kinds. An empty list matches everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    pub groups: Vec<String>,
    pub kinds: Vec<String>,
    pub versions: Vec<String>,
}

impl Filter {
    pub fn keeps_all(&self) -> bool {
        self.groups.is_empty() && self.kinds.is_empty() && self.versions.is_empty()
    }

    /// Returns its size in memory, in bytes.
    pub fn size(&self) -> usize {
        let names = self.groups.iter().chain(&self.kinds).chain(&self.versions);
        names.map(|name| size_of::<String>() + name.len()).sum()
    }

    /// Returns the matching kinds. For an unknown name, the error lists the valid ones.
    pub fn select<'a>(&self, set: &'a ApiSet) -> anyhow::Result<Vec<Kind<'a>>> {
        let mut chosen = unsorted(set, |_| true);

        let groups = Vec::from_iter(self.groups.iter().map(|group| group_name(group).to_owned()));
        narrow(&mut chosen, &groups, Kind::group_name, "group", "this workspace has")?;
        let list_heading = if self.groups.is_empty() { "this workspace has" } else { "the chosen groups have" };
        narrow(&mut chosen, &self.kinds, |kind| kind.name, "kind", list_heading)?;
        let list_heading = if self.kinds.is_empty() { list_heading } else { "the chosen kinds have" };
        narrow(&mut chosen, &self.versions, |kind| kind.version, "version", list_heading)?;
        chosen.sort_by_key(Kind::rank);
        Ok(chosen)
    }
}

fn narrow<'a>(
    kinds: &mut Vec<Kind<'a>>,
    wanted: &[String],
    name_of: impl Fn(&Kind<'a>) -> &'a str,
    noun: &str,
    list_heading: &str,
) -> anyhow::Result<()> {
    if wanted.is_empty() {
        return Ok(());
    }
    let mut is_found: HashMap<String, bool> = wanted.iter().map(|name| (name.to_ascii_lowercase(), false)).collect();
    let mut folded = String::new();
    let mut is_wanted = |kind: &mut Kind<'a>| {
        name_of(kind).clone_into(&mut folded);
        folded.make_ascii_lowercase();
        is_found.get_mut(&folded).map(|is_found| *is_found = true).is_some()
    };
    let rejected: Vec<Kind> = kinds.extract_if(.., |kind| !is_wanted(kind)).collect();
    let Some(unknown) = wanted.iter().find(|name| is_found.get(&name.to_ascii_lowercase()) != Some(&true)) else {
        return Ok(());
    };
    let known: BTreeSet<&str> = kinds.iter().chain(&rejected).map(name_of).collect();
    bail!("unknown {noun} {unknown:?}; {list_heading}: {}", Vec::from_iter(known).join(", "))
}
