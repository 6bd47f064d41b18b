//! Works out one workspace from its objects: the foundation first, then bindings by age, then its own CRDs.

use std::fmt;
use std::sync::Arc;

use super::foundation::{Foundations, api_of};
use super::object::{Body, Kind};
use super::offers::Offers;
use super::store::View;
use super::table::Entry;
use super::{Rules, Surface, Workspace};
use crate::embedded::KCP_APIS;
use crate::model::api::Api;
use crate::model::api_set::{ApiSetBuilder, Clash};
use crate::model::interner::Interner;
use crate::model::path::{Name, ROOT};

/// Something wrong with an object or a file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    /// `<file>:<line>`, or the watch that delivered the object.
    pub location: String,
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        // Names come from users, and must not be able to forge a line or drive a terminal.
        for letter in self.location.chars().chain(": ".chars()).chain(self.message.chars()) {
            match letter.is_control() {
                true => write!(formatter, "{}", letter.escape_default())?,
                false => write!(formatter, "{letter}")?,
            }
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Explanation {
    /// Each API that is not part of the foundation, and the object that brings it.
    pub sources: Vec<(Arc<Api>, String)>,
    pub problems: Vec<Problem>,
}

pub struct Resolver<'a> {
    pub view: View<'a>,
    pub foundations: &'a Foundations,
    pub offers: &'a mut Offers,
    pub surfaces: &'a Interner<Surface>,
}

/// What resolving one workspace has come to so far.
struct Findings<'a> {
    view: View<'a>,
    path: &'a str,
    sources: Vec<(Arc<Api>, &'a Entry)>,
    problems: Vec<Problem>,
    /// Problems that are reported elsewhere, but explain what this workspace lacks.
    gaps: Vec<Problem>,
}

impl<'a> Findings<'a> {
    fn problem(&self, entry: &Entry, cause: impl fmt::Display) -> Problem {
        let message = format!("{} {:?} in {}: {cause}", entry.kind.name(), entry.object.name, self.path);
        Problem { location: self.view.locate(entry), message }
    }

    fn report(&mut self, entry: &Entry, cause: impl fmt::Display) {
        self.problems.push(self.problem(entry, cause));
    }

    fn describe(&self, entry: &Entry) -> String {
        format!("{} {:?} ({})", entry.kind.name(), entry.object.name, self.view.locate(entry))
    }

    fn add(&mut self, apis: &mut ApiSetBuilder, api: &Arc<Api>, entry: &'a Entry) {
        let Err(Clash { name, holder }) = apis.add(api) else { return self.sources.push((api.clone(), entry)) };
        let source = self.sources.iter().find(|(added, _)| Some(added) == holder.as_ref());
        let winner = match (source, &holder) {
            (Some((holder, source)), _) => format!("{} of {}", holder.qualified_name(), self.describe(source)),
            (None, Some(holder)) => format!("kcp's own {}", holder.qualified_name()),
            (None, None) => "a built-in API".to_owned(),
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
                findings.sources.iter().map(|(api, entry)| (api.clone(), findings.describe(entry))).collect();
            explanation.problems = [findings.problems, findings.gaps].concat();
        })?;
        Some(explanation)
    }

    fn examine(&mut self, id: &Name, conclude: impl FnOnce(Findings)) -> Option<Workspace> {
        let view = self.view;
        let mut entries: Vec<&Entry> = view.entries(id).collect();
        let exists = match view.rules {
            Rules::Kcp => entries.iter().any(|entry| entry.kind == Kind::LogicalCluster),
            _ => !entries.is_empty() || *id == ROOT,
        };
        if !exists {
            return None;
        }
        entries.sort_by(|a, b| {
            (a.kind, &a.object.name).cmp(&(b.kind, &b.object.name)).then_with(|| view.rank(a).cmp(&view.rank(b)))
        });
        let (path, shard) = names(&entries);
        let path = view.naming.path(id).or(path).unwrap_or(id).clone();
        let mut findings = Findings { view, path: &path, sources: Vec::new(), problems: Vec::new(), gaps: Vec::new() };
        drop_repeats(&mut entries, &mut findings);
        if view.rules == Rules::Manifests {
            entries.iter().for_each(|entry| check_manifest(id, entry, &mut findings));
        }
        let surface = self.surface(id, &entries, &mut findings);
        conclude(findings);
        let cluster = if id.contains(':') { path.clone() } else { id.clone() };
        Some(Workspace { cluster, path, shard: shard.cloned(), surface })
    }

    fn surface<'a>(&mut self, id: &Name, entries: &[&'a Entry], findings: &mut Findings<'a>) -> Arc<Surface> {
        let foundation = if *id == ROOT { &self.foundations.root } else { &self.foundations.others };
        let in_manifests = self.view.rules == Rules::Manifests;
        let mut apis = ApiSetBuilder::new(foundation.clone());
        let mut by_age = entries.to_vec();
        by_age.sort_by_key(|entry| (entry.kind, entry.created));
        let mut offers = Vec::new();
        for entry in by_age {
            match &entry.object.body {
                Body::Binding(binding) => {
                    let offer = self.offers.get(binding, self.view);
                    offer.faults.iter().for_each(|fault| findings.report(entry, fault));
                    findings.gaps.extend(offer.gaps.iter().map(|gap| findings.problem(entry, gap)).collect::<Vec<_>>());
                    // Real workspaces bind root's tenancy and topology APIs, which here they have anyway.
                    let is_had = |api: &Arc<Api>| {
                        offer.export.workspace == ROOT
                            && foundation.apis.iter().any(|had| had.is(&api.group, &api.names.plural))
                    };
                    offer.apis.iter().filter(|api| !is_had(api)).for_each(|api| findings.add(&mut apis, api, entry));
                    offers.push(offer);
                }
                Body::Definition { api, flaw } if entry.kind == Kind::Crd && !(in_manifests && is_kcp_api(api)) => {
                    flaw.iter()
                        .for_each(|flaw| findings.report(entry, format_args!("{flaw}, so it is published without")));
                    findings.add(&mut apis, api, entry);
                }
                _ => {}
            }
        }
        self.surfaces.intern(Surface { apis: apis.build(), offers: offers.into() })
    }
}

fn is_kcp_api(api: &Api) -> bool {
    KCP_APIS.iter().any(|own| own.is(&api.group, &api.names.plural))
}

/// The path and the shard that the entries give their workspace.
fn names<'a>(entries: &[&'a Entry]) -> (Option<&'a Name>, Option<&'a Name>) {
    let mut found_path = None;
    let mut found_shard = None;
    for entry in entries {
        match &entry.object.body {
            Body::LogicalCluster { path, shard } => {
                (found_path, found_shard) = (found_path.or(path.as_ref()), found_shard.or(shard.as_ref()))
            }
            Body::Link { shard, .. } => found_shard = found_shard.or(shard.as_ref()),
            _ => {}
        }
    }
    (found_path, found_shard)
}

/// `entries` are sorted, with the entry that counts first among those of one object.
fn drop_repeats(entries: &mut Vec<&Entry>, findings: &mut Findings) {
    entries.dedup_by(|repeat, first| {
        let is_repeat = (repeat.kind, &repeat.object.name) == (first.kind, &first.object.name);
        if is_repeat && repeat.object != first.object && findings.view.rules == Rules::Manifests {
            findings.report(
                repeat,
                format_args!("is left out: it differs from the one at {}", findings.view.locate(first)),
            );
        }
        is_repeat
    });
}

/// What kcp's admission and controllers would object to.
fn check_manifest(id: &Name, entry: &Entry, findings: &mut Findings) {
    let view = findings.view;
    match &entry.object.body {
        Body::Export(export) => {
            for name in export.schemas.iter().filter(|name| view.find(id, Kind::Schema, name).is_none()) {
                findings.report(entry, format_args!("there is no APIResourceSchema {name:?} in its workspace"));
            }
        }
        Body::Slice(slice) => {
            let workspace = &slice.export.workspace;
            let name = &slice.export.name;
            if view.find(&view.catalog.identify(workspace), Kind::Export, name).is_none() {
                findings.report(entry, format_args!("there is no APIExport {name:?} in {workspace}"));
            }
        }
        Body::Link { cluster: Some(cluster), .. } if cluster != id && view.catalog.identify(cluster) != id.as_str() => {
            findings.report(
                entry,
                format_args!("its cluster name {cluster} conflicts with {id}, which the path has already"),
            );
        }
        body => {
            if let Some(api) = api_of(body).filter(|api| *id != ROOT && is_kcp_api(api)) {
                findings.report(
                    entry,
                    format_args!("conflicts with kcp's own {}, which only root may replace", api.qualified_name()),
                );
            }
        }
    }
}
