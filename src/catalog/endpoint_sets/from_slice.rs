//! When one export is served, its endpoints come from the provider's slice, or else from the export's status.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::catalog::endpoint_watch::{EndpointSet, Gap};
use crate::catalog::object::{Export, Kind, ObjectData};
use crate::catalog::table::{Entry, PROVIDER, Table};
use crate::catalog::workspace::Revision;
use crate::model::path::Name;
use crate::model::target::Target;

type Urls = Vec<Arc<Target>>;

#[derive(Clone, Default)]
pub struct SliceRef {
    pub name: Name,
    /// The operator named the slice rather than the export, and so accepts that it may list only a Partition.
    pub is_explicit: bool,
}

#[derive(Default)]
pub struct ProviderSlice {
    reference: SliceRef,
    /// The slice's creation time, which changes if the slice is deleted and created again.
    created: Option<u32>,
    last_urls: Urls,
    /// The endpoints from before the slice was deleted or became invalid. Each shard adds its own URL back, so a slice
    /// can be valid while it still lacks some.
    awaited: Urls,
}

enum Listing {
    /// The URLs, and the kind of object that lists them.
    Valid(Urls, Kind),
    /// kcp has not reconciled the slice yet.
    New,
    Invalid(String),
}

impl ProviderSlice {
    pub fn new(reference: SliceRef) -> Self {
        Self { reference, ..Self::default() }
    }

    /// `migrating` are the consumers that appear at two endpoints.
    pub fn endpoint_set(&mut self, table: &Table, export: Option<&Export>, migrating: &BTreeSet<Name>) -> EndpointSet {
        let name = &self.reference.name;
        let created = table.find(&PROVIDER, Kind::Slice, name).first().map(|entry| entry.created);
        if std::mem::replace(&mut self.created, created) != created {
            self.awaited = self.last_urls.clone();
        }
        let (mut urls, gap) = match self.listing(table, export) {
            Listing::Valid(urls, from) => {
                self.awaited.retain(|url| !urls.contains(url) && may_have_other_consumers(table, url, &urls));
                let awaited = self.awaited.first().map(|url| {
                    format!("APIExportEndpointSlice {name:?} does not list {url} again yet, which had consumers")
                });
                (urls, read_failure(table, from).or(awaited))
            }
            Listing::New => (Vec::new(), Some(format!("kcp has not filled in APIExportEndpointSlice {name:?} yet"))),
            Listing::Invalid(cause) => {
                self.awaited = self.last_urls.clone();
                (self.urls_in_slice(table), Some(cause))
            }
        };
        urls.extend(self.awaited.iter().cloned());
        let migration = migrating.first().cloned().map(Gap::Migration);
        let set = EndpointSet::new(urls, gap.map(Gap::Unknown).or(migration));
        self.last_urls = set.urls.clone();
        set
    }

    fn listing(&self, table: &Table, export: Option<&Export>) -> Listing {
        let SliceRef { name, is_explicit } = &self.reference;
        let slice_name = format!("APIExportEndpointSlice {name:?}");
        let cause = match table.of_provider(Kind::Slice, &self.reference.name) {
            Some(ObjectData::Slice(slice)) => match (&slice.failure, &slice.partition) {
                (Some(failure), _) => format!("{slice_name} is not valid: {failure}"),
                (_, Some(partition)) if !is_explicit => format!(
                    "{slice_name} lists only the Partition {partition:?}; to serve that part, name the slice with --apiexportendpointslice-ref"
                ),
                _ if slice.endpoints.is_empty() && !slice.has_conditions => return Listing::New,
                _ => return Listing::Valid(self.urls_in_slice(table), Kind::Slice),
            },
            Some(ObjectData::Excluded(cause)) => format!("{slice_name} is left out, as {cause}"),
            _ => read_failure(table, Kind::Slice).unwrap_or_else(|| format!("there is no {slice_name}")),
        };
        match export.filter(|export| !is_explicit && !export.endpoints.is_empty()) {
            Some(export) => Listing::Valid(export.endpoints.iter().map(|it| it.url.clone()).collect(), Kind::Export),
            None => Listing::Invalid(cause),
        }
    }

    fn urls_in_slice(&self, table: &Table) -> Urls {
        match table.of_provider(Kind::Slice, &self.reference.name) {
            Some(ObjectData::Slice(slice)) => slice.endpoints.iter().map(|endpoint| endpoint.url.clone()).collect(),
            _ => Vec::new(),
        }
    }

    /// Each pair of an endpoint and a resource that none of the endpoint's consumers has bound.
    pub fn unbound(table: &Table, urls: &Urls, resources: &[Revision]) -> Vec<(Arc<Target>, String)> {
        let mut unbound = Vec::new();
        for url in urls.iter().filter(|url| are_consumers_current(table, url)) {
            let entries = || table.cluster_paths().flat_map(|(_, entries)| entries);
            let bodies = || entries().map(|entry| &entry.object.body).filter(|body| body.endpoint() == Some(url));
            for Revision { api, .. } in resources.iter().filter(|_| bodies().next().is_some()) {
                if !bodies().any(|body| body.may_bind(|bound| api.is(&bound.group, &bound.plural))) {
                    unbound.push((url.clone(), api.qualified_name()));
                }
            }
        }
        unbound
    }

    /// Why the store may lack some consumers.
    pub fn outage(table: &Table, set: &EndpointSet) -> Option<String> {
        if let Some(Gap::Unknown(cause)) = &set.gap {
            return Some(cause.clone());
        }
        let unread = set.urls.iter().find(|url| !are_consumers_current(table, url))?;
        Some(format!("the consumers at {unread} have not been read"))
    }
}

fn read_failure(table: &Table, kind: Kind) -> Option<String> {
    let failure = table.feeds().find(|feed| feed.kind == kind)?.failure.as_ref()?;
    Some(format!("specgate cannot read the {}: {failure}", kind.name()))
}

fn are_consumers_current(table: &Table, url: &Arc<Target>) -> bool {
    table.feeds().any(|feed| feed.endpoint.as_ref() == Some(url) && feed.is_current())
}

/// False if all consumers of `url` also appear at `listed`. Then `url` is only a former URL of a listed shard.
fn may_have_other_consumers(table: &Table, url: &Arc<Target>, listed: &Urls) -> bool {
    let is_at =
        |entry: &Entry, urls: &[Arc<Target>]| entry.object.body.endpoint().is_some_and(|url| urls.contains(url));
    let is_only_there = |entries: &[Entry]| {
        entries.iter().any(|entry| is_at(entry, std::slice::from_ref(url)))
            && !entries.iter().any(|entry| is_at(entry, listed))
    };
    let has_listed = table.feeds().any(|feed| feed.endpoint.as_ref() == Some(url) && feed.has_listed);
    !has_listed || table.cluster_paths().any(|(_, entries)| is_only_there(entries))
}
