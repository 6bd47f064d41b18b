//! The APIs that every workspace of a store starts from.

use std::sync::Arc;

use super::lookup::ObjectLookup;
use super::object::{Kind, SourceKind};
use super::table::Changes;
use crate::model::api::Api;
use crate::model::api_set::BaseApis;
use crate::model::builtins::Builtins;
use crate::model::embedded::{self, KCP_APIS};
use crate::model::path::ROOT;

const SYSTEM_CRDS: &str = "system:system-crds";

#[derive(Clone)]
pub struct Foundations {
    pub root: Arc<BaseApis>,
    pub others: Arc<BaseApis>,
}

impl PartialEq for Foundations {
    fn eq(&self, other: &Self) -> bool {
        self.root.digest == other.root.digest && self.others.digest == other.others.digest
    }
}

impl Foundations {
    pub fn depend_on(changes: &Changes) -> bool {
        let has_shared_crds = changes.cluster_paths.contains(SYSTEM_CRDS) || changes.cluster_paths.contains(&ROOT);
        changes.server_apis || (has_shared_crds && changes.kinds.contains(&Kind::Crd))
    }

    /// Whether the resource is one of kcp's own.
    pub fn contains(&self, api: &Api) -> bool {
        self.root.apis.iter().any(|own| own.is(&api.group, &api.names.plural))
    }

    pub fn new(lookup: ObjectLookup, builtins: &Arc<Builtins>) -> Self {
        let apis: Vec<Arc<Api>> = match lookup.source_kind {
            // kcp's own APIs come with its built-ins, and not with those of Kubernetes.
            SourceKind::Manifests if !Arc::ptr_eq(builtins, &embedded::BUILTINS) => Vec::new(),
            SourceKind::Manifests => {
                KCP_APIS.iter().map(|embedded| replacement(lookup, embedded).unwrap_or(embedded).clone()).collect()
            }
            SourceKind::Kcp => {
                let mut entries: Vec<_> = lookup.entries(SYSTEM_CRDS).collect();
                entries.sort_by_key(|entry| lookup.rank(entry).0);
                entries.into_iter().filter_map(|entry| entry.object.body.api()).cloned().collect()
            }
            SourceKind::Cluster => Vec::new(),
        };
        let everywhere = apis.iter().filter(|api| !embedded::is_root_only(api)).cloned();
        Self { others: BaseApis::new(builtins.clone(), everywhere), root: BaseApis::new(builtins.clone(), apis) }
    }
}

/// Root's replacement for one of kcp's APIs. A CRD wins, then a schema that an export names, then the last by name.
fn replacement<'a>(lookup: ObjectLookup<'a>, embedded: &Api) -> Option<&'a Arc<Api>> {
    let is_exported = |name: &str| {
        let mut exports = lookup.entries("root").filter_map(|entry| entry.object.body.export());
        exports.any(|export| export.schemas.iter().any(|schema| schema == name))
    };
    let definitions = lookup.entries("root").filter_map(|entry| Some((entry, entry.object.body.api()?)));
    let candidates = definitions.filter(|(_, api)| api.is(&embedded.group, &embedded.names.plural));
    let best = candidates.max_by_key(|(entry, _)| {
        let name = &entry.object.name;
        (entry.kind == Kind::Crd, is_exported(name), name, std::cmp::Reverse(lookup.rank(entry)))
    });
    best.map(|(_, api)| api)
}
