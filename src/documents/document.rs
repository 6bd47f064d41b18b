//! The documents that specgate serves, and the digest of each one's inputs.

use std::sync::{Arc, LazyLock};

use super::bundle_options::BundleOptions;
use super::crds;
use super::kinds::{self, Filter, KindName};
use super::v3_index::v3_digest;
use crate::model::api::Api;
use crate::model::api_set::ApiSet;
use crate::model::digest::Digest;
use crate::model::discovery::api_version;

#[derive(Clone, Debug, PartialEq)]
pub enum Document {
    V2,
    V3Index,
    /// Named by its key in the v3 index.
    V3(String),
    Version,
    /// `/api`, or with `core` false `/apis`.
    Groups {
        core: bool,
        aggregated: bool,
    },
    Group(String),
    Resources {
        group: String,
        version: String,
    },
    /// The list of the documents below `/openapi/`.
    OpenApiIndex,
    Bundle(Box<BundleOptions>),
    Crds(Filter),
    Kustomize,
    JsonSchemaIndex,
    AllJsonSchemas,
    JsonSchema(KindName),
    ReferenceIndex(Filter),
    ReferencePage(KindName),
}

/// Why a workspace has no such document.
#[derive(Debug, thiserror::Error)]
pub enum Missing {
    #[error("this workspace has no {0}")]
    NotFound(String),
    #[error("{0}")]
    BadFilter(anyhow::Error),
}

impl Document {
    /// `/version` counts as discovery.
    pub fn is_discovery(&self) -> bool {
        matches!(self, Self::Version | Self::Groups { .. } | Self::Group(_) | Self::Resources { .. })
    }

    /// Whether a Kubernetes API server serves this document too.
    pub fn is_standard(&self) -> bool {
        self.is_discovery() || matches!(self, Self::V2 | Self::V3Index | Self::V3(_))
    }

    /// Whether this is the resource list of an aggregated server that is not responding.
    pub fn is_stale(&self, set: &ApiSet) -> bool {
        let Self::Resources { group, version } = self else { return false };
        let Some(group) = set.builtins().group(group) else { return false };
        group.versions.iter().any(|known| known.stale && known.version == *version)
    }

    /// Hashes only the inputs, so nothing is compiled and all replicas get the same digest.
    pub fn digest(&self, set: &ApiSet) -> Result<Digest, Missing> {
        let of_everything = |label: &[u8]| set.digest.labelled(label);
        let not_found = |noun: &str, name: &str| Missing::NotFound(format!("{noun} {name:?}"));
        let inputs = match self {
            Self::V2 => of_everything(b"v2"),
            Self::V3Index => of_everything(b"index"),
            Self::V3(key) => v3_digest(set, key).ok_or_else(|| not_found("OpenAPI v3 document", key))?,
            Self::Version => set.builtins().digest.labelled(b"version"),
            Self::Groups { core: true, aggregated } => {
                group_digest(set, "", None).unwrap_or_default().labelled(&[u8::from(*aggregated)])
            }
            Self::Groups { core: false, aggregated } => of_everything(&[u8::from(*aggregated)]),
            Self::Group(group) => {
                group_digest(set, group, None).ok_or_else(|| not_found("API group", group))?.labelled(group.as_bytes())
            }
            Self::Resources { group, version } => {
                let name = api_version(group, version);
                let digest = group_digest(set, group, Some(version)).ok_or_else(|| not_found("API version", &name))?;
                digest.labelled(format!("/{name}").as_bytes())
            }
            Self::OpenApiIndex => Digest::default().labelled(b"contents"),
            Self::Bundle(options) => bundle_digest(set, options).map_err(Missing::BadFilter)?,
            Self::Crds(filter) if filter.keeps_all() => of_everything(b"crds"),
            Self::Crds(filter) => {
                let resources = crds::resources(set, filter).map_err(Missing::BadFilter)?;
                Digest::combine(resources.iter().map(|versions| crds::digest(versions))).labelled(b"crds")
            }
            Self::Kustomize => of_everything(b"kustomize"),
            Self::JsonSchemaIndex => of_everything(b"schemas"),
            Self::AllJsonSchemas => of_everything(b"all"),
            Self::JsonSchema(name) => kind_digest(set, name)?.labelled(b"schema"),
            Self::ReferenceIndex(filter) => {
                let chosen = Digest::of(&(&filter.groups, &filter.kinds, &filter.versions));
                Digest::combine([of_everything(b"reference"), chosen])
            }
            Self::ReferencePage(name) => kind_digest(set, name)?.labelled(b"page"),
        };
        Ok(with_source(inputs))
    }
}

fn kind_digest(set: &ApiSet, name: &KindName) -> Result<Digest, Missing> {
    let missing = || {
        let wanted = match name.version.as_str() {
            "" => "such schema: each is <group>/<kind>_<version>.json".to_owned(),
            version => format!("kind {:?} in {:?}", name.kind, api_version(&name.group, version)),
        };
        Missing::NotFound(format!("{wanted}; /openapi/jsonschema/ lists them"))
    };
    Ok(kinds::find(set, name).ok_or_else(missing)?.digest(set))
}

fn bundle_digest(set: &ApiSet, options: &BundleOptions) -> anyhow::Result<Digest> {
    let BundleOptions { filter, style, title, server } = options;
    let of_kinds = if filter.keeps_all() {
        set.digest
    } else {
        let release = Digest::of(&set.builtins().version);
        Digest::combine(filter.select(set)?.iter().map(|kind| kind.digest(set)).chain([release]))
    };
    Ok(Digest::combine([of_kinds, Digest::of(&("bundle", style.patch as u8, style.of_schemas(), title, server))]))
}

/// Mixes in the digest of specgate's source, because another build may produce other bytes from the same inputs.
pub(super) fn with_source(inputs: Digest) -> Digest {
    static SOURCE: LazyLock<Digest> = LazyLock::new(|| Digest::of_bytes(env!("SPECGATE_SOURCE_DIGEST").as_bytes()));
    Digest::combine([*SOURCE, inputs])
}

/// Returns the digest of a group's or a group version's discovery, or `None` if the workspace lacks it.
fn group_digest(set: &ApiSet, group: &str, version: Option<&str>) -> Option<Digest> {
    let wanted = |name: &str| version.is_none_or(|version| version == name);
    let builtins = set.builtins();
    let is_built_in =
        builtins.group(group).is_some_and(|group| group.versions.iter().any(|known| wanted(&known.version)));
    let serves = |api: &&Arc<Api>| api.group == group && api.versions.iter().any(|served| wanted(&served.name));
    let mut parts: Vec<Digest> = set.apis().filter(serves).map(|api| api.digest).collect();
    parts.sort_unstable();
    if is_built_in {
        parts.push(builtins.digest);
        if group.is_empty() {
            parts.extend(set.replacements().map(|api| api.digest));
        }
    }
    (!parts.is_empty()).then(|| Digest::combine(parts))
}
