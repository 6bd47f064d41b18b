//! Reads the JSON of one Kubernetes object into what the catalog keeps of it, and works out where it belongs.

mod addresses;
mod kcp;

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Rules;
use super::object::{Body, Kind, Object};
use crate::model::discovery::null_as_default;
use crate::model::interner::Interner;
use crate::model::path::{self, Name, PATH_RULE, SEGMENT_RULE};

/// An object with its parts unparsed, so that a fault in one cannot hide which object it is.
#[derive(Deserialize)]
pub struct Envelope<'a> {
    #[serde(default, borrow, deserialize_with = "null_as_default")]
    metadata: Metadata<'a>,
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
    #[serde(borrow)]
    status: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Metadata<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    namespace: Option<String>,
    #[serde(borrow)]
    resource_version: Option<&'a RawValue>,
    #[serde(borrow)]
    creation_timestamp: Option<Text<'a>>,
    #[serde(borrow)]
    deletion_timestamp: Option<Text<'a>>,
    #[serde(borrow, deserialize_with = "null_as_default")]
    annotations: Annotations<'a>,
    #[serde(borrow)]
    labels: Option<&'a RawValue>,
}

/// Borrows where it can, which a bare `Cow` inside an `Option` does not.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Default, Deserialize)]
struct Annotations<'a> {
    #[serde(borrow, rename = "kcp.io/cluster")]
    cluster: Option<Text<'a>>,
    #[serde(borrow, rename = "kcp.io/path")]
    path: Option<Text<'a>>,
    #[serde(borrow, rename = "core.kcp.io/shard")]
    shard: Option<Text<'a>>,
    #[serde(borrow, rename = "apis.v1alpha2.kcp.io/resource-schemas")]
    hidden_schemas: Option<Text<'a>>,
}

/// What tells one object from all others.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    /// The path or cluster name that it is kept under.
    pub place: Name,
    pub kind: Kind,
    pub name: Name,
}

pub struct Reading {
    pub key: Key,
    /// Seconds since 1970. An object that has never been created counts as the newest.
    pub created: u32,
    /// `None` for an object that does not count yet, or no longer.
    pub object: Result<Option<Arc<Object>>, String>,
    /// A path and the cluster name that the object implies for it.
    pub implied_link: Option<(Name, Name)>,
}

/// Where objects come from.
#[derive(Clone)]
pub struct Reader {
    pub rules: Rules,
    /// The workspace of an object that names none, or why there is no such workspace.
    pub home: Result<Name, Arc<str>>,
    /// The shard that delivers the objects.
    pub shard: Option<Name>,
}

/// Parses `json`, and on failure names the field.
pub fn parse<'a, T: Deserialize<'a>>(field: &str, json: &'a str) -> Result<T, String> {
    serde_json::from_str(json).or_else(|_| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
            let inner = error.path().to_string();
            let cause = error.inner().to_string();
            let place = [field, inner.trim_matches('.')].join(".");
            let cause = cause.rsplit_once(" at line ").map_or(cause.as_str(), |(cause, _)| cause);
            format!("{}: {cause}", place.trim_matches('.')).trim_start_matches(": ").to_owned()
        })
    })
}

impl<'a> Envelope<'a> {
    pub fn resource_version(&self) -> Option<String> {
        serde_json::from_str(self.metadata.resource_version?.get()).ok()
    }

    fn spec<T: Deserialize<'a>>(&self) -> Result<T, String> {
        parse("spec", self.spec.map_or("{}", RawValue::get))
    }

    fn status<T: Deserialize<'a>>(&self) -> Result<T, String> {
        parse("status", self.status.map_or("{}", RawValue::get))
    }
}

fn annotated_path(text: Option<&Text>, annotation: &str) -> Result<Option<Name>, String> {
    let Some(Text(text)) = text.filter(|text| !text.0.is_empty()) else { return Ok(None) };
    valid_path(text, annotation).map(Some)
}

fn valid_path(text: &str, field: &str) -> Result<Name, String> {
    path::is_path(text)
        .then(|| text.into())
        .ok_or_else(|| format!("{field} {text:?} is no workspace path: {PATH_RULE}"))
}

impl Reader {
    /// Fails only if it cannot be told which object `json` is.
    pub fn read(&self, kind: Kind, json: &str) -> Result<Reading, String> {
        self.read_envelope(kind, &parse("", json)?, json)
    }

    pub fn read_envelope(&self, kind: Kind, envelope: &Envelope, json: &str) -> Result<Reading, String> {
        static BINDINGS: LazyLock<Interner<Object>> = LazyLock::new(Interner::default);
        let metadata = &envelope.metadata;
        // On a plain cluster, these annotations are anybody's to write.
        let annotations = if self.rules == Rules::Cluster { &Annotations::default() } else { &metadata.annotations };
        let cluster = annotated_path(annotations.cluster.as_ref(), "the annotation kcp.io/cluster")?;
        let path = annotated_path(annotations.path.as_ref(), "the annotation kcp.io/path");
        let path = if self.rules == Rules::Manifests { path? } else { path.unwrap_or_default() };
        let place = cluster
            .clone()
            .or(path.clone())
            .map_or_else(|| self.home.clone().map_err(|cause| cause.to_string()), Ok)?;
        let key = key(kind, metadata, &place)?;

        let own_path = if kind == Kind::LogicalCluster { path.or(self.home.clone().ok()) } else { path };
        let linked = own_path.clone().filter(|path| self.rules == Rules::Manifests && path.contains(':'));
        let implied_link = linked.clone().zip(cluster).filter(|(path, cluster)| path != cluster);
        let shard = || self.shard.clone().or(annotations.shard.as_ref().map(|shard| shard.0.as_ref().into()));
        let body = match kind {
            Kind::LogicalCluster if self.rules == Rules::Manifests => {
                Ok(Some(Body::LogicalCluster { path: linked, shard: shard() }))
            }
            Kind::LogicalCluster => Ok(Some(Body::LogicalCluster { path: own_path, shard: shard() })),
            Kind::Workspace => kcp::workspace(envelope, self.rules, shard),
            Kind::Binding => kcp::binding(envelope, &place).map(Some),
            Kind::Crd | Kind::Schema => kcp::definition(envelope, kind, self.rules),
            Kind::Export => kcp::export(envelope).map(Some),
            Kind::Slice => kcp::slice(envelope, &place).map(Some),
            Kind::Shard => kcp::shard(envelope).map(Some),
            Kind::Service => addresses::service(envelope).map(Some),
            Kind::EndpointSlice => addresses::endpoint_slice(envelope, json),
            Kind::Endpoints => addresses::endpoints(&key.name, json).map(Some),
            Kind::PathAnnotation | Kind::Folder => Ok(None),
        };
        let share = |body| {
            let object = Object { name: key.name.clone(), body };
            if kind == Kind::Binding { BINDINGS.intern(object) } else { Arc::new(object) }
        };
        let object = body.map(|body| body.map(share));
        let created = metadata.creation_timestamp.as_ref().and_then(|text| text.0.parse::<Timestamp>().ok());
        let created = created.and_then(|time| u32::try_from(time.as_second()).ok()).unwrap_or(u32::MAX);
        Ok(Reading { key, created, object, implied_link })
    }
}

fn key(kind: Kind, metadata: &Metadata, place: &Name) -> Result<Key, String> {
    let name = metadata.name.as_ref();
    let (place, name) = match kind {
        Kind::LogicalCluster => (place.clone(), arcstr::literal!("cluster")),
        _ if name.is_empty() => return Err("metadata.name is missing".into()),
        Kind::Workspace if !path::is_segment(name) => {
            return Err(format!("{name:?} is no workspace name: {SEGMENT_RULE}"));
        }
        Kind::Workspace => {
            let child = path::join(place, name);
            (child.clone(), child)
        }
        Kind::Service | Kind::EndpointSlice | Kind::Endpoints => (place.clone(), namespaced(metadata, name).into()),
        _ => (place.clone(), name.into()),
    };
    Ok(Key { place, kind, name })
}

fn namespaced(metadata: &Metadata, name: &str) -> String {
    format!("{}/{name}", metadata.namespace.as_deref().unwrap_or("default"))
}
