//! Works out one workspace from its objects: the foundation first, then bindings by age, then its own CRDs.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use super::bindings::Offers;
use super::foundation::Foundations;
use super::lookup::View;
use super::object::{Kind, ObjectData, SourceKind};
use super::problem::{Explanation, Problem, RIVAL};
use super::table::Entry;
use super::workspace::{Offer, Workspace, WorkspaceApis};
use crate::model::api::Api;
use crate::model::api_set::{ApiSetBuilder, Clash, Foundation};
use crate::model::digest::Digest;
use crate::model::path::{Name, ROOT};
use crate::util::weak_map::Interner;

pub struct Resolver<'a> {
    pub view: View<'a>,
    pub foundations: &'a Foundations,
    pub offers: &'a mut Offers,
    pub shared_apis: &'a Interner<WorkspaceApis>,
}

/// What resolving one workspace has come to so far.
struct Findings<'a> {
    view: View<'a>,
    path: &'a str,
    sources: Vec<(Arc<Api>, &'a Entry)>,
    /// The same, as far as a clash has needed it.
    source_by_api: HashMap<Digest, &'a Entry>,
    problems: Vec<Problem>,
    /// Problems that are reported elsewhere or are the server's to report, but explain what this workspace lacks.
    gaps: Vec<Problem>,
}

impl<'a> Findings<'a> {
    fn problem(&self, entry: &Entry, cause: impl fmt::Display) -> Problem {
        let message = format!("{} {:?} in {}: {cause}", entry.kind.name(), entry.object.name, self.path);
        Problem { location: self.view.table.locate(entry), message }
    }

    fn report(&mut self, entry: &Entry, cause: impl fmt::Display) {
        self.problems.push(self.problem(entry, cause));
    }

    fn describe(&self, entry: &Entry) -> String {
        format!("{} {:?} ({})", entry.kind.name(), entry.object.name, self.view.table.locate(entry))
    }

    fn add_offer(&mut self, apis: &mut ApiSetBuilder, offer: &Offer, foundation: &Foundation, entry: &'a Entry) {
        for fault in &offer.faults {
            self.report(entry, fault);
        }
        for gap in &offer.gaps {
            self.gaps.push(self.problem(entry, gap));
        }
        for api in &offer.apis {
            // Real workspaces bind root's tenancy and topology APIs, which here they have anyway.
            let is_had = offer.export.workspace == ROOT
                && foundation.apis.iter().any(|had| had.is(&api.group, &api.names.plural));
            if !is_had {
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
        self.report(
            entry,
            format_args!("{} is left out: the name {name:?} conflicts with {winner}", api.qualified_name()),
        );
    }
}

impl Resolver<'_> {
    pub fn resolve(&mut self, id: &Name, report: &mut dyn FnMut(Problem)) -> Option<Workspace> {
        self.examine(id, |findings| findings.problems.into_iter().for_each(report))
    }

    pub fn explain(&mut self, id: &Name) -> Option<Explanation> {
        let mut explanation = Explanation::default();
        self.examine(id, |findings| {
            explanation.sources =
                findings.sources.iter().map(|(api, entry)| (api.qualified_name(), findings.describe(entry))).collect();
            explanation.problems = [findings.problems, findings.gaps].concat();
        })?;
        Some(explanation)
    }

    fn examine(&mut self, id: &Name, conclude: impl FnOnce(Findings)) -> Option<Workspace> {
        let view = self.view;
        let mut entries: Vec<&Entry> = view.entries(id).collect();
        let exists = match view.source_kind {
            SourceKind::Kcp => entries.iter().any(|entry| entry.kind == Kind::LogicalCluster),
            _ => !entries.is_empty() || *id == ROOT,
        };
        if !exists {
            return None;
        }
        entries.sort_by(|a, b| {
            (a.kind, &a.object.name).cmp(&(b.kind, &b.object.name)).then_with(|| view.rank(a).cmp(&view.rank(b)))
        });
        let path = view.naming.path(id).or(declared_path(&entries)).unwrap_or(id).clone();
        let shard = declared_shards(&entries).next().cloned();
        let is_migrating =
            view.source_kind == SourceKind::Kcp && declared_shards(&entries).any(|other| Some(other) != shard.as_ref());
        let mut findings = Findings {
            view,
            path: &path,
            sources: Vec::new(),
            source_by_api: HashMap::new(),
            problems: Vec::new(),
            gaps: Vec::new(),
        };
        drop_repeats(&mut entries, &mut findings);
        if view.source_kind == SourceKind::Manifests {
            for entry in &entries {
                check_manifest(id, entry, self.foundations, &mut findings);
            }
        }
        let apis = self.apis(id, &entries, &mut findings);
        conclude(findings);
        let cluster = if id.contains(':') { path.clone() } else { id.clone() };
        Some(Workspace { cluster, path, shard, is_migrating, apis })
    }

    fn apis<'a>(&mut self, id: &Name, entries: &[&'a Entry], findings: &mut Findings<'a>) -> Arc<WorkspaceApis> {
        let foundation = if *id == ROOT { &self.foundations.root } else { &self.foundations.others };
        let in_manifests = self.view.source_kind == SourceKind::Manifests;
        let mut apis = ApiSetBuilder::new(foundation.clone());
        let mut by_age = entries.to_vec();
        by_age.sort_by_key(|entry| (entry.kind, entry.created));
        let mut offers = Vec::new();
        for entry in by_age {
            // In manifests, specgate binds by itself where kcp has bound nothing.
            let is_rebound =
                in_manifests && matches!(&entry.object.body, ObjectData::Binding(binding) if binding.bound.is_empty());
            if let Some(obstacle) = entry.object.body.obstacle()
                && entry.kind != Kind::Schema
                && !is_rebound
            {
                findings.gaps.push(findings.problem(entry, obstacle));
            }
            match &entry.object.body {
                ObjectData::Binding(binding) => {
                    let offer = self.offers.get(binding, self.view);
                    findings.add_offer(&mut apis, &offer, foundation, entry);
                    offers.push(offer);
                }
                ObjectData::Definition { api, flaw }
                    if entry.kind == Kind::Crd && !(in_manifests && self.foundations.have(api)) =>
                {
                    if let Some(flaw) = flaw {
                        findings.report(entry, format_args!("{flaw}, so it is published without"));
                    }
                    findings.add(&mut apis, api, entry);
                }
                _ => {}
            }
        }
        self.shared_apis.intern(WorkspaceApis { set: apis.build(), offers: offers.into() })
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

/// `entries` are sorted, with the entry that counts first among those of one object.
fn drop_repeats(entries: &mut Vec<&Entry>, findings: &mut Findings) {
    entries.dedup_by(|repeat, first| {
        let is_repeat = repeat.kind == first.kind && repeat.object.name == first.object.name;
        if is_repeat && repeat.object != first.object && findings.view.source_kind == SourceKind::Manifests {
            findings.report(repeat, format_args!("{RIVAL} {}", findings.view.table.locate(first)));
        }
        is_repeat
    });
}

/// What kcp's admission and controllers would object to.
fn check_manifest(id: &Name, entry: &Entry, foundations: &Foundations, findings: &mut Findings) {
    let view = findings.view;
    match &entry.object.body {
        ObjectData::Export(export) => {
            for name in export.schemas.iter().filter(|name| view.find(id, Kind::Schema, name).is_none()) {
                findings.report(entry, format_args!("there is no APIResourceSchema {name:?} in its workspace"));
            }
        }
        ObjectData::Slice(slice) => {
            let workspace = &slice.export.workspace;
            let name = &slice.export.name;
            if view.find(&view.catalog.identify(workspace), Kind::Export, name).is_none() {
                findings.report(entry, format_args!("there is no APIExport {name:?} in {workspace}"));
            }
        }
        ObjectData::Link { cluster: Some(cluster), .. }
            if cluster != id && view.catalog.identify(cluster) != id.as_str() =>
        {
            findings.report(
                entry,
                format_args!("its cluster name {cluster} conflicts with {id}, which the path has already"),
            );
        }
        body => {
            if let Some(api) = body.api().filter(|api| *id != ROOT && foundations.have(api)) {
                findings.report(
                    entry,
                    format_args!("conflicts with kcp's own {}, which only root may replace", api.qualified_name()),
                );
            }
        }
    }
}
