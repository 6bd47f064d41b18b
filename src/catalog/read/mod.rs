//! Parses one Kubernetes object, and works out which workspace it belongs to.

mod addresses;
mod envelope;
mod kcp;

use std::sync::{Arc, LazyLock};

use anyhow::{anyhow, bail};

pub use self::envelope::Envelope;
use self::envelope::{Annotations, Text, valid_path};
use super::object::{Kind, Object, ObjectData, SourceKind};
use super::table::Key;
use crate::model::path::{self, Name, ROOT, SEGMENT_RULE};
use crate::model::target::Target;
use crate::util::weak_map::Interner;

pub struct ParsedObject {
    pub key: Key,
    /// Seconds since 1970. An object that has never been created counts as the newest.
    pub created: u32,
    /// `None` for an object that does not count yet, or no longer.
    pub object: anyhow::Result<Option<Arc<Object>>>,
    /// A path and the cluster name that the object implies for it.
    pub implied_link: Option<(Name, Name)>,
}

/// Parses the objects of one file or feed.
#[derive(Clone)]
pub struct Reader {
    pub source_kind: SourceKind,
    /// The workspace of an object that names none, or why there is no such workspace.
    pub default_workspace: Result<Name, Arc<str>>,
    /// Ignore kcp's annotations and use the default workspace, because on a plain cluster anybody can write them.
    pub is_one_workspace: bool,
    /// The shard that delivers the objects.
    pub shard: Option<Name>,
    /// The export's endpoint that delivers the objects.
    pub endpoint: Option<Arc<Target>>,
}

impl Reader {
    pub fn new(source_kind: SourceKind) -> Self {
        Self {
            source_kind,
            default_workspace: Ok(ROOT),
            is_one_workspace: source_kind == SourceKind::Cluster,
            shard: None,
            endpoint: None,
        }
    }

    /// Fails only if the object cannot be identified. Any other error is in [`ParsedObject::object`].
    pub fn read(&self, kind: Kind, json: &str) -> anyhow::Result<ParsedObject> {
        self.read_envelope(kind, &Envelope::of(json)?, json)
    }

    pub fn read_envelope(&self, kind: Kind, envelope: &Envelope, json: &str) -> anyhow::Result<ParsedObject> {
        let annotations = if self.is_one_workspace { &Annotations::default() } else { &envelope.metadata.annotations };
        let cluster = annotated_path(annotations.cluster.as_ref(), "the annotation kcp.io/cluster")?;
        let mut path = match annotated_path(annotations.path.as_ref(), "the annotation kcp.io/path") {
            Err(cause) if self.source_kind == SourceKind::Manifests => return Err(cause),
            path => path.unwrap_or_default(),
        };
        let cluster_path = match (&cluster, &path) {
            (Some(cluster), _) => cluster.clone(),
            // Only manifests can rely on the path alone, because in kcp a tenant can write that annotation.
            (None, Some(path)) if self.source_kind == SourceKind::Manifests => path.clone(),
            (None, _) => self.default_workspace.clone().map_err(|cause| anyhow!(cause))?,
        };
        let key = key(kind, envelope, &cluster_path)?;

        path.take_if(|path| path::misnames_home(path, &cluster_path));
        let mut implied_link = None;
        if self.source_kind == SourceKind::Manifests {
            if kind == Kind::LogicalCluster && annotations.path.as_ref().is_none_or(|Text(text)| text.is_empty()) {
                path = self.default_workspace.clone().ok();
            }
            // Without a colon it is a cluster name, which gives no position in the tree.
            path = path.filter(|path| path.contains(':'));
            implied_link = path.clone().zip(cluster).filter(|(path, cluster)| path != cluster);
        }
        let shard = || self.shard.clone().or(annotations.shard.as_ref().map(|shard| shard.0.as_ref().into()));
        let body = match kind {
            Kind::LogicalCluster => Ok(Some(ObjectData::LogicalCluster { path, shard: shard() })),
            Kind::Workspace => kcp::workspace(envelope, self.source_kind, shard),
            Kind::Binding => match &self.endpoint {
                Some(endpoint) => {
                    let binding = kcp::binding(envelope, &cluster_path).ok();
                    Ok(Some(ObjectData::Consumer { endpoint: endpoint.clone(), binding }))
                }
                None => kcp::binding(envelope, &cluster_path).map(|binding| Some(ObjectData::Binding(binding))),
            },
            Kind::Crd | Kind::Schema => kcp::definition(envelope, kind, self.source_kind).map(Some),
            Kind::Export => kcp::export(envelope, self.source_kind).map(Some),
            Kind::Slice => kcp::slice(envelope, &cluster_path).map(Some),
            Kind::Shard => kcp::shard(envelope).map(Some),
            Kind::Service => addresses::service(envelope).map(Some),
            Kind::EndpointSlice => addresses::endpoint_slice(envelope, json),
            Kind::Endpoints => addresses::endpoints(&key.name, json).map(Some),
            Kind::PathAnnotation | Kind::Folder => Ok(None),
        };
        let object = body.map(|body| body.map(|body| share(&key, body)));
        let created = envelope.created().unwrap_or(u32::MAX);
        Ok(ParsedObject { key, created, object, implied_link })
    }
}

/// Equal bindings, of which a fleet has millions, are one object.
fn share(key: &Key, body: ObjectData) -> Arc<Object> {
    static BINDINGS: LazyLock<Interner<Object>> = LazyLock::new(Interner::default);
    let object = Object { name: key.name.clone(), body };
    if key.kind == Kind::Binding { BINDINGS.intern(object) } else { Arc::new(object) }
}

fn annotated_path(text: Option<&Text>, annotation: &str) -> anyhow::Result<Option<Name>> {
    match text {
        Some(Text(text)) if !text.is_empty() => valid_path(text, annotation).map(Some),
        _ => Ok(None),
    }
}

fn key(kind: Kind, envelope: &Envelope, cluster_path: &Name) -> anyhow::Result<Key> {
    let named = |name: Name| Ok(Key { cluster_path: cluster_path.clone(), kind, name });
    let name = envelope.metadata.name.as_ref();
    match kind {
        Kind::LogicalCluster => named(arcstr::literal!("cluster")),
        _ if name.is_empty() => bail!("metadata.name is missing"),
        Kind::Workspace if !path::is_segment(name) => bail!("{name:?} is not a workspace name: {SEGMENT_RULE}"),
        Kind::Workspace => {
            let child = path::join(cluster_path, name);
            Ok(Key { cluster_path: child.clone(), kind, name: child })
        }
        Kind::Service | Kind::EndpointSlice | Kind::Endpoints => named(envelope.namespaced(name).into()),
        _ => named(name.into()),
    }
}
