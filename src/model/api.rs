//! A custom resource with its served versions: what a CRD or an APIResourceSchema defines.

use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::digest::Digest;
use super::discovery::{ApiResource, null_as_default, strings};
use crate::util::weak_map::Interner;

pub const SUBRESOURCE_VERBS: &[&str] = &["get", "patch", "update"];
/// A server refuses a CRD in one of Kubernetes' own domains without this annotation.
pub const APPROVAL: &str = "api-approved.kubernetes.io";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Names {
    pub plural: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub singular: String,
    pub kind: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub list_kind: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub short_names: Vec<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub categories: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub enum Verbs {
    #[default]
    All,
    /// Its definition or binding is being deleted.
    Terminating,
    ReadOnly,
}

impl Verbs {
    pub fn names(self) -> &'static [&'static str] {
        match self {
            Verbs::All => &["delete", "deletecollection", "get", "list", "patch", "create", "update", "watch"],
            Verbs::Terminating => &["delete", "deletecollection", "get", "list", "watch"],
            Verbs::ReadOnly => &["get", "list", "watch"],
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Api {
    pub group: String,
    pub names: Names,
    pub namespaced: bool,
    pub verbs: Verbs,
    /// The deprecated `spec.preserveUnknownFields`, which hides the schema from v2.
    pub preserves_unknown_fields: bool,
    pub storage_version_hash: String,
    pub versions: Vec<Version>,
    pub details: Option<DefinitionDetails>,
    /// A hash of each name that no other API of its group may have. Set by [`Api::intern`].
    pub name_hashes: Box<[u64]>,
    /// Covers all the fields above. Set by [`Api::intern`].
    pub digest: Digest,
}

#[derive(Clone, Debug, Default)]
pub struct Version {
    pub name: String,
    pub has_status: bool,
    pub has_scale: bool,
    pub selectable_fields: Vec<String>,
    /// A structural schema as compact JSON, which takes a sixth of the memory of a parsed tree.
    pub schema: Option<Arc<str>>,
    /// Covers exactly the inputs of this version's OpenAPI. Set by [`Api::intern`].
    pub digest: Digest,
}

impl Api {
    /// Computes the digests, and returns the copy of this API that the whole process shares.
    pub fn intern(mut self) -> Arc<Api> {
        static APIS: LazyLock<Interner<Api>> = LazyLock::new(Interner::default);
        let names = &self.names;
        let resource = (&self.group, &names.plural, &names.kind, &names.list_kind, self.namespaced);
        for version in &mut self.versions {
            let schema = version.schema.as_ref().map(|schema| Digest::of_bytes(schema.as_bytes()));
            let shape = (&version.name, version.has_status, version.has_scale, &version.selectable_fields, schema);
            version.digest = Digest::of(&(resource, self.preserves_unknown_fields, shape));
        }
        let versions = Digest::combine(self.versions.iter().map(|version| version.digest));
        self.digest = Digest::of(&(resource, names, self.verbs, &self.storage_version_hash, versions, &self.details));
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        self.name_hashes = self.exclusive_names().map(|name| HASHER.hash_one((&self.group, name))).collect();
        APIS.intern(self)
    }

    /// Returns an interned copy with `change` applied.
    pub fn with(&self, change: impl FnOnce(&mut Api)) -> Arc<Api> {
        let mut copy = self.clone();
        change(&mut copy);
        copy.intern()
    }

    pub fn is(&self, group: &str, plural: &str) -> bool {
        self.names.plural == plural && self.group == group
    }

    pub fn version_details(&self, version: &Version) -> Option<&VersionDetails> {
        self.details.as_ref()?.version(&version.name)
    }

    /// Returns the size of its schemas in bytes.
    pub fn size(&self) -> usize {
        self.versions.iter().filter_map(|version| version.schema.as_ref()).map(|schema| schema.len()).sum()
    }

    pub fn qualified_name(&self) -> String {
        qualified_name(&self.group, &self.names.plural)
    }

    /// Returns the resource's names, then the kinds' names. The flag is true for a kind.
    fn exclusive_names(&self) -> impl Iterator<Item = (&str, bool)> {
        let names = &self.names;
        let of_resource = [&names.plural, &names.singular].into_iter().chain(&names.short_names);
        let of_kinds = [&names.kind, &names.list_kind].map(|name| (name.as_str(), true));
        of_resource.map(|name| (name.as_str(), false)).chain(of_kinds)
    }

    /// Returns the name at this position in [`Api::name_hashes`].
    pub fn exclusive_name(&self, position: usize) -> &str {
        self.exclusive_names().nth(position).map_or("", |(name, _)| name)
    }

    /// Returns the discovery entries of one version: the resource, then its subresources.
    pub fn resources(&self, version: &Version) -> Vec<ApiResource> {
        let names = &self.names;
        let subresource = |name: &str, kind: &str| ApiResource {
            name: format!("{}/{name}", names.plural),
            namespaced: self.namespaced,
            kind: kind.to_owned(),
            verbs: strings(SUBRESOURCE_VERBS),
            ..ApiResource::default()
        };
        let mut resources = vec![ApiResource {
            name: names.plural.clone(),
            singular_name: names.singular.clone(),
            verbs: strings(self.verbs.names()),
            short_names: names.short_names.clone(),
            categories: names.categories.clone(),
            storage_version_hash: self.storage_version_hash.clone(),
            ..subresource("", &names.kind)
        }];
        if version.has_status {
            resources.push(subresource("status", &names.kind));
        }
        if version.has_scale {
            let scale = subresource("scale", "Scale");
            resources.push(ApiResource { group: "autoscaling".into(), version: "v1".into(), ..scale });
        }
        resources
    }
}

/// `widgets.example.com`, or `widgets` in the core group.
pub fn qualified_name(group: &str, plural: &str) -> String {
    if group.is_empty() { plural.to_owned() } else { format!("{plural}.{group}") }
}

impl PartialEq for Api {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Eq for Api {}

impl Hash for Api {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

/// Whether a definition of this group must have [`APPROVAL`].
pub fn needs_approval(group: &str) -> bool {
    ["k8s.io", "kubernetes.io"].iter().any(|domain| group == *domain || group.ends_with(&format!(".{domain}")))
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct DefinitionDetails {
    /// Includes the versions that are not served.
    pub versions: Vec<VersionDetails>,
    /// Kept from manifests only, for `diff`.
    pub conversion: Value,
    /// The schema of the storage version if that is not served, for `diff`.
    pub unserved_storage_schema: Option<Arc<str>>,
    /// The value of [`APPROVAL`].
    pub approval: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct VersionDetails {
    pub name: String,
    pub is_stored: bool,
    pub is_deprecated: bool,
    pub deprecation_warning: Value,
    pub scale: Option<ScalePaths>,
    pub printer_columns: Value,
}

/// Each path has the form `.spec.replicas`, or is empty.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ScalePaths {
    pub spec_replicas: String,
    pub status_replicas: String,
    pub label_selector: String,
}

impl DefinitionDetails {
    pub fn version(&self, name: &str) -> Option<&VersionDetails> {
        self.versions.iter().find(|version| version.name == name)
    }
}

impl ScalePaths {
    pub fn read(scale: &Value) -> Self {
        let path = |field: &str| scale[field].as_str().unwrap_or_default().to_owned();
        Self {
            spec_replicas: path("specReplicasPath"),
            status_replicas: path("statusReplicasPath"),
            label_selector: path("labelSelectorPath"),
        }
    }

    pub fn to_json(&self) -> Value {
        let mut scale = json!({"specReplicasPath": self.spec_replicas, "statusReplicasPath": self.status_replicas});
        if !self.label_selector.is_empty() {
            scale["labelSelectorPath"] = self.label_selector.as_str().into();
        }
        scale
    }

    /// Returns the fields of each path, and whether the path leads to a replica count.
    pub fn fields(&self) -> impl Iterator<Item = (Vec<&str>, bool)> {
        let paths = [(&self.spec_replicas, true), (&self.status_replicas, true), (&self.label_selector, false)];
        paths
            .into_iter()
            .filter_map(|(path, is_replicas)| Some((path.strip_prefix('.')?.split('.').collect(), is_replicas)))
    }
}
