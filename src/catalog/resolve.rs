//! Works out one workspace from its objects: the base APIs first, then bindings by age, then its own CRDs.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use super::bindings::BindingResolver;
use super::lookup::ObjectLookup;
use super::object::{ExportReference, Kind, ObjectData, SourceKind};
use super::table::{Changes, Entry};
use super::workspace::{Explanation, Problem, ResolvedBinding, Workspace, WorkspaceApis};
use crate::model::api::Api;
use crate::model::api_set::{ApiSetBuilder, BaseApis, Clash};
use crate::model::builtins::Builtins;
use crate::model::digest::Digest;
use crate::model::embedded::{self, KCP_APIS};
use crate::model::path::{Name, ROOT};
use crate::util::weak_map::Interner;

const SYSTEM_CRDS: &str = "system:system-crds";

#[derive(Default)]
pub struct Resolver {
    pub bindings: BindingResolver,
    shared_apis: Interner<WorkspaceApis>,
}

/// What has been collected while resolving one workspace.
pub struct Resolution<'a> {
    lookup: ObjectLookup<'a>,
    bases: &'a Bases,
    id: &'a Name,
    path: Name,
    sources: Vec<(Arc<Api>, &'a Entry)>,
    /// An index of `sources`, which is filled only when names clash.
    source_by_api: HashMap<Digest, &'a Entry>,
    pub problems: Vec<Problem>,
    /// Problems that explain a missing API, but that the server or another workspace reports.
    notes: Vec<Problem>,
}

impl<'a> Resolution<'a> {
    pub fn into_explanation(self) -> Explanation {
        let sources = self.sources.iter().map(|(api, entry)| (api.qualified_name(), self.describe(entry))).collect();
        Explanation { sources, problems: [self.problems, self.notes].concat(), ..Explanation::default() }
    }

    fn base(&self) -> &'a Arc<BaseApis> {
        if *self.id == ROOT { &self.bases.root } else { &self.bases.others }
    }

    fn problem(&self, entry: &Entry, cause: impl fmt::Display) -> Problem {
        let message = format!("{} {:?} in {}: {cause}", entry.kind.name(), entry.object.name, self.path);
        Problem::new(self.lookup.table.locate(entry), message)
    }

    fn report(&mut self, entry: &Entry, cause: impl fmt::Display) {
        self.problems.push(self.problem(entry, cause));
    }

    fn describe(&self, entry: &Entry) -> String {
        format!("{} {:?} ({})", entry.kind.name(), entry.object.name, self.lookup.table.locate(entry))
    }

    fn add_binding(&mut self, apis: &mut ApiSetBuilder, resolved: &ResolvedBinding, entry: &'a Entry) {
        for problem in &resolved.problems {
            self.report(entry, problem);
        }
        for note in &resolved.notes {
            self.notes.push(self.problem(entry, note));
        }
        for api in &resolved.apis {
            // Real workspaces bind root's tenancy and topology APIs, which the base APIs already include.
            let is_in_base = resolved.export.workspace == ROOT
                && self.base().apis.iter().any(|own| own.is(&api.group, &api.names.plural));
            if !is_in_base {
                self.add(apis, api, entry);
            }
        }
    }

    fn add(&mut self, apis: &mut ApiSetBuilder, api: &Arc<Api>, entry: &'a Entry) {
        let Err(Clash { name, holder }) = apis.add(api) else {
            self.sources.push((api.clone(), entry));
            return;
        };
        // Most workspaces have no clash, and so never pay for this map.
        for (api, source) in &self.sources[self.source_by_api.len()..] {
            self.source_by_api.insert(api.digest, source);
        }
        let source = holder.as_ref().and_then(|holder| self.source_by_api.get(&holder.digest));
        let winner = match (source, &holder) {
            (Some(source), Some(holder)) => format!("{} of {}", holder.qualified_name(), self.describe(source)),
            (None, Some(holder)) => format!("kcp's own {}", holder.qualified_name()),
            (_, None) => "a built-in API".to_owned(),
        };
        let resource = api.qualified_name();
        self.report(entry, format_args!("{resource} is left out: the name {name:?} conflicts with {winner}"));
    }
}

impl Resolver {
    /// `None` if there is no such workspace.
    pub fn resolve<'a>(
        &mut self,
        id: &'a Name,
        lookup: ObjectLookup<'a>,
        bases: &'a Bases,
    ) -> Option<(Workspace, Resolution<'a>)> {
        let mut entries: Vec<&Entry> = lookup.entries(id).collect();
        let exists = match lookup.source_kind {
            SourceKind::Kcp => entries.iter().any(|entry| entry.kind == Kind::LogicalCluster),
            _ => !entries.is_empty() || *id == ROOT,
        };
        if !exists {
            return None;
        }
        entries.sort_by(|a, b| {
            (a.kind, &a.object.name).cmp(&(b.kind, &b.object.name)).then_with(|| lookup.rank(a).cmp(&lookup.rank(b)))
        });
        let path = lookup.aliases.path(id).or(declared_path(&entries)).unwrap_or(id).clone();
        let shard = declared_shards(&entries).next().cloned();
        let is_migrating = lookup.source_kind == SourceKind::Kcp
            && declared_shards(&entries).any(|other| Some(other) != shard.as_ref());
        let mut resolution = Resolution {
            lookup,
            bases,
            id,
            path: path.clone(),
            sources: Vec::new(),
            source_by_api: HashMap::new(),
            problems: Vec::new(),
            notes: Vec::new(),
        };
        drop_repeats(&mut entries, &mut resolution);
        if lookup.source_kind == SourceKind::Manifests {
            for entry in &entries {
                check_manifest(entry, &mut resolution);
            }
        }
        let apis = self.apis(entries, &mut resolution);
        let cluster = if id.contains(':') { path.clone() } else { id.clone() };
        Some((Workspace { cluster, path, shard, is_migrating, apis }, resolution))
    }

    fn apis<'a>(&mut self, mut entries: Vec<&'a Entry>, resolution: &mut Resolution<'a>) -> Arc<WorkspaceApis> {
        let in_manifests = resolution.lookup.source_kind == SourceKind::Manifests;
        let mut apis = ApiSetBuilder::new(resolution.base().clone());
        entries.sort_by_key(|entry| (entry.kind, entry.created));
        let mut bindings = Vec::new();
        for entry in entries {
            // In manifests, specgate binds by itself where kcp has bound nothing.
            let is_rebound =
                in_manifests && matches!(&entry.object.body, ObjectData::Binding(binding) if binding.bound.is_empty());
            if let Some(exclusion_reason) = entry.object.body.exclusion_reason()
                && entry.kind != Kind::Schema
                && !is_rebound
            {
                resolution.notes.push(resolution.problem(entry, exclusion_reason));
            }
            match &entry.object.body {
                ObjectData::Binding(binding) => {
                    let resolved = self.bindings.get(binding, resolution.lookup);
                    resolution.add_binding(&mut apis, &resolved, entry);
                    bindings.push(resolved);
                }
                ObjectData::Definition { api, schema_error }
                    if entry.kind == Kind::Crd && !(in_manifests && resolution.bases.contains(api)) =>
                {
                    if let Some(schema_error) = schema_error {
                        resolution.report(entry, format_args!("{schema_error}, so it is published without"));
                    }
                    resolution.add(&mut apis, api, entry);
                }
                _ => {}
            }
        }
        self.shared_apis.intern(WorkspaceApis { set: apis.build(), bindings: bindings.into() })
    }
}

fn declared_path<'a>(entries: &[&'a Entry]) -> Option<&'a Name> {
    entries.iter().find_map(|entry| match &entry.object.body {
        ObjectData::LogicalCluster { path, .. } => path.as_ref(),
        _ => None,
    })
}

fn declared_shards<'a>(entries: &[&'a Entry]) -> impl Iterator<Item = &'a Name> {
    entries.iter().filter_map(|entry| match &entry.object.body {
        ObjectData::LogicalCluster { shard, .. } | ObjectData::Link { shard, .. } => shard.as_ref(),
        _ => None,
    })
}

/// `entries` must be sorted so that, of several entries for one object, the winner comes first.
fn drop_repeats(entries: &mut Vec<&Entry>, resolution: &mut Resolution) {
    entries.dedup_by(|repeat, first| {
        let is_repeat = repeat.kind == first.kind && repeat.object.name == first.object.name;
        if is_repeat && repeat.object != first.object && resolution.lookup.source_kind == SourceKind::Manifests {
            let cause = format!("is left out: it differs from the one at {}", resolution.lookup.table.locate(first));
            resolution.problems.push(Problem { is_differing_copy: true, ..resolution.problem(repeat, cause) });
        }
        is_repeat
    });
}

/// Reports what kcp's admission and controllers would reject.
fn check_manifest(entry: &Entry, resolution: &mut Resolution) {
    let Resolution { lookup, bases, id, .. } = *resolution;
    let mut report = |cause: String| resolution.report(entry, cause);
    match &entry.object.body {
        ObjectData::Export(export) => {
            for name in export.schemas.iter().filter(|name| lookup.find(id, Kind::Schema, name).is_none()) {
                report(format!("there is no APIResourceSchema {name:?} in its workspace"));
            }
        }
        ObjectData::Slice(slice) => {
            let ExportReference { workspace, name } = &slice.export;
            if lookup.find(&lookup.catalog.identify(workspace), Kind::Export, name).is_none() {
                report(format!("there is no APIExport {name:?} in {workspace}"));
            }
        }
        ObjectData::Link { cluster: Some(cluster), .. }
            if cluster != id && lookup.catalog.identify(cluster) != id.as_str() =>
        {
            report(format!("its cluster name {cluster} conflicts with {id}, which the path has already"));
        }
        ObjectData::Definition { api, .. } if *id != ROOT && bases.contains(api) => {
            report(format!("conflicts with kcp's own {}, which only root may replace", api.qualified_name()));
        }
        _ => {}
    }
}

/// The APIs that every workspace of a store starts from.
#[derive(Clone)]
pub struct Bases {
    pub root: Arc<BaseApis>,
    pub others: Arc<BaseApis>,
}

impl Bases {
    pub fn digests(&self) -> [Digest; 2] {
        [self.root.digest, self.others.digest]
    }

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
            SourceKind::Manifests if !embedded::is_of_kcp(builtins) => Vec::new(),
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
