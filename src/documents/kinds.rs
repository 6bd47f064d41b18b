//! The kinds of a workspace, built-in and custom alike.

use super::compile;
use crate::model::api::{Api, Version};
use crate::model::api_set::ApiSet;
use crate::model::digest::Digest;
use crate::openapi::merge::Spec;
use crate::openapi::names::{group_version_path, plural_in};
use crate::openapi::operations::kind_of;
use crate::openapi::publish::Dialect;
use crate::openapi::schema::gvk;

/// One version of one kind.
pub struct Kind<'a> {
    pub group: &'a str,
    pub version: &'a str,
    pub name: &'a str,
    pub plural: &'a str,
    pub custom: Option<(&'a Api, &'a Version)>,
}

/// Built-in kinds first, then by name.
pub fn kinds(set: &ApiSet) -> Vec<Kind<'_>> {
    let mut kinds = Vec::new();
    for group in &set.builtins().groups {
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
    for api in set.apis() {
        kinds.extend(api.versions.iter().map(|version| Kind {
            group: &api.group,
            version: &version.name,
            name: &api.names.kind,
            plural: &api.names.plural,
            custom: Some((api, version)),
        }));
    }
    kinds.sort_by_key(|kind| (kind.custom.is_some(), kind.group, kind.version, kind.name));
    kinds
}

pub fn find<'a>(set: &'a ApiSet, group: &str, version: &str, name: &str) -> Option<Kind<'a>> {
    kinds(set)
        .into_iter()
        .find(|kind| kind.group == group && kind.version == version && kind.name.eq_ignore_ascii_case(name))
}

impl Kind<'_> {
    /// The group as users spell it in a URL, where the core group cannot be empty.
    pub fn group_name(&self) -> &str {
        if self.group.is_empty() { "core" } else { self.group }
    }

    pub(super) fn digest(&self, set: &ApiSet) -> Digest {
        match self.custom {
            Some((_, version)) => Digest::combine([version.digest, set.builtins().commons_digest]),
            None => set.builtins().digest.labelled([self.group, self.version, self.plural].join("/").as_bytes()),
        }
    }

    /// The name of its v3 schema in `spec`.
    pub(super) fn definition(&self, spec: &Spec) -> Option<String> {
        let own = gvk(self.group, self.version, self.name);
        let found = spec.schemas.iter().find(|(_, schema)| kind_of(schema) == Some(&own));
        found.map(|(name, _)| name.clone())
    }

    /// Whether `path` is one of this kind's.
    pub(super) fn owns(&self, path: &str) -> bool {
        let root = format!("/{}/", group_version_path(self.group, self.version));
        path.starts_with(&root) && plural_in(path) == Some(self.plural)
    }

    /// A v3 spec that holds this kind, with every schema that it refers to.
    pub(super) fn spec(&self, set: &ApiSet) -> Spec {
        let builtins = set.builtins();
        match self.custom {
            Some((api, version)) => {
                let mut spec = compile::custom(api, version, Dialect::V3, builtins);
                spec.schemas.extend(builtins.commons.schemas_for(version.has_scale));
                spec
            }
            None => {
                let document = builtins.documents.get(&group_version_path(self.group, self.version));
                document.map(|document| document.parse().0).unwrap_or_default()
            }
        }
    }
}
