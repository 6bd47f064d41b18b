//! A server's built-in APIs, as its discovery and v3 documents describe them.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use serde_json::Value;

use super::api::Api;
use super::digest::Digest;
use super::discovery::Group;
use crate::openapi::common::CommonComponents;
use crate::openapi::json::{self, Object, elements, text};
use crate::openapi::merge::Spec;
use crate::openapi::names::{group_name, group_version_path, plural_in};
use crate::openapi::schema::GVK;
use crate::util::weak_map::Interner;

/// A v3 document, as compact JSON.
#[derive(Clone, Debug)]
pub struct Published {
    pub json: Bytes,
    pub digest: Digest,
}

impl PartialEq for Published {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

struct JsonOwner(Arc<Box<[u8]>>);

impl AsRef<[u8]> for JsonOwner {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Published {
    pub fn new(json: impl Into<Bytes>) -> Self {
        let json = json.into();
        Self { digest: Digest::of_bytes(&json), json }
    }

    /// Interns the bytes, so that equal documents share memory.
    pub fn shared(json: &[u8]) -> Self {
        static IN_USE: LazyLock<Interner<Box<[u8]>>> = LazyLock::new(Interner::default);
        Self::new(Bytes::from_owner(JsonOwner(IN_USE.intern(json.into()))))
    }

    /// Returns the paths and schemas, and the remaining members. Invalid JSON gives an empty document.
    pub fn parse(&self) -> (Spec, Object) {
        let mut document: Object = serde_json::from_slice(&self.json).unwrap_or_default();
        (Spec::take_from(&mut document), document)
    }
}

#[derive(Debug)]
pub struct Builtins {
    /// The body of `/version`.
    pub version: Value,
    /// In the order of discovery. The core group has an empty name.
    pub groups: Vec<Group>,
    /// The v3 documents, by their key in the index.
    pub documents: BTreeMap<String, Published>,
    pub common: CommonComponents,
    /// Covers what the documents of custom resources depend on.
    pub common_digest: Digest,
    pub digest: Digest,
    /// At an export's endpoint, kcp has a v3 document for each custom group as well as for each of its versions.
    pub has_group_documents: bool,
    definition_names: HashSet<String>,
    /// The kinds that have a definition, by group.
    kinds: foldhash::HashMap<String, HashSet<String>>,
}

impl Builtins {
    /// `fallback` supplies any common components that the documents lack.
    pub fn new(
        version: Value,
        groups: Vec<Group>,
        documents: BTreeMap<String, Published>,
        fallback: &CommonComponents,
    ) -> Self {
        let spec = Self::merged(&documents);
        let minor_version = text(&version["minor"]).trim_end_matches('+').parse().unwrap_or(0);
        let common = fallback.updated_from(&spec, minor_version);
        let mut kinds = foldhash::HashMap::<String, HashSet<String>>::default();
        for kind in spec.schemas.values().chain(common.schemas.values()).flat_map(|schema| elements(&schema[GVK])) {
            kinds.entry(text(&kind["group"]).to_owned()).or_default().insert(text(&kind["kind"]).to_owned());
        }
        let names: Vec<&String> = spec.schemas.keys().chain(common.schemas.keys()).collect();
        let common_digest = Digest::of(&(&common, &names));
        let document_digests: Vec<_> = documents.iter().map(|(key, document)| (key, document.digest)).collect();
        let digest = Digest::of(&(&version, &groups, document_digests, common_digest));
        let definition_names = names.into_iter().cloned().collect();
        Self {
            version,
            groups,
            documents,
            common,
            common_digest,
            digest,
            has_group_documents: false,
            definition_names,
            kinds,
        }
    }

    /// Merges all documents. The core group goes first, so that its ObjectMeta is not the one renamed.
    pub fn merged(documents: &BTreeMap<String, Published>) -> Spec {
        let (core, others): (Vec<_>, Vec<_>) = documents.iter().partition(|(key, _)| *key == "api/v1");
        let mut merged = Spec::default();
        for (_, document) in core.into_iter().chain(others) {
            merged.merge(document.parse().0);
        }
        merged
    }

    /// Returns the size of its documents in bytes.
    pub fn size(&self) -> usize {
        self.documents.values().map(|document| document.json.len()).sum()
    }

    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.name == name)
    }

    /// The kind of the built-in resource with this plural.
    pub fn kind_of(&self, group: &str, plural: &str) -> Option<&str> {
        let mut resources = self.group(group)?.versions.iter().flat_map(|version| &version.resources);
        resources.find(|resource| resource.name == plural).map(|resource| resource.kind.as_str())
    }

    /// Returns a name of `api` that a built-in already has. A core-group API may replace a built-in with its plural.
    pub fn clash<'a>(&self, api: &'a Api) -> Option<&'a str> {
        let kinds = self.kinds.get(&api.group)?;
        let replaced = self.kind_of(&api.group, &api.names.plural);
        if replaced.is_some() && !api.group.is_empty() {
            return Some(&api.names.plural);
        }
        let is_freed =
            |kind: &str| replaced.is_some_and(|freed| kind == freed || kind.strip_suffix("List") == Some(freed));
        [&api.names.kind, &api.names.list_kind]
            .into_iter()
            .find(|kind| kinds.contains(*kind) && !is_freed(kind))
            .map(String::as_str)
    }

    pub fn has_definition(&self, name: &str) -> bool {
        self.definition_names.contains(name)
    }

    /// Returns the published name of a custom kind: the reversed group, the version and the kind.
    pub fn definition_name(&self, group: &str, version: &str, kind: &str) -> String {
        let group = group_name(group);
        let name = group.rsplit('.').chain([version, kind]).collect::<Vec<_>>().join(".");
        let renamed = (2..).map(|number| format!("{name}_v{number}"));
        let free = std::iter::once(name.clone()).chain(renamed).find(|name| !self.has_definition(name));
        free.unwrap_or(name)
    }

    /// Returns a copy with only the resources whose group and plural `keep` accepts.
    pub fn retain(&self, keep: impl Fn(&str, &str) -> bool) -> Self {
        self.retain_in(self.documents.clone(), keep)
    }

    /// Like [`Builtins::retain`], for an export's endpoint, which serves no other routes than APIs and `/version`.
    pub fn retain_for_endpoint(&self, keep: impl Fn(&str, &str) -> bool) -> Self {
        let mut documents = self.documents.clone();
        documents.retain(|key, _| matches!(key.split('/').next(), Some("api" | "apis" | "version")));
        self.retain_in(documents, keep).with_group_documents()
    }

    pub fn with_group_documents(self) -> Self {
        Self { has_group_documents: true, digest: self.digest.labelled(b"group documents"), ..self }
    }

    fn retain_in(&self, mut documents: BTreeMap<String, Published>, keep: impl Fn(&str, &str) -> bool) -> Self {
        let mut groups = self.groups.clone();
        for group in &mut groups {
            group.versions.retain_mut(|version| {
                let key = group_version_path(&group.name, &version.version);
                let before = version.resources.len();
                version.resources.retain(|resource| keep(&group.name, resource.plural()));
                if version.resources.len() == before {
                    return true;
                }
                let stays = group.name.is_empty() || !version.resources.is_empty();
                let document = documents.remove(&key);
                if stays && let Some(document) = document {
                    let (mut spec, rest) = document.parse();
                    spec.paths.retain(|path, _| plural_in(path).is_none_or(|plural| keep(&group.name, plural)));
                    spec.prune();
                    documents.insert(key, Published::new(json::to_vec(&spec.into_document(rest))));
                }
                stays
            });
            if group.versions.is_empty() {
                documents.remove(&format!("apis/{}", group.name));
            }
        }
        groups.retain(|group| !group.versions.is_empty());
        Self::new(self.version.clone(), groups, documents, &self.common)
    }
}
