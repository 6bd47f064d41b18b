//! Sorts the resources of one group version into built-in and custom ones.

use std::collections::HashSet;
use std::sync::Arc;

use super::assemble::BuiltinParts;
use super::v3_documents::V3Content;
use crate::model::api::{Api, Verbs};
use crate::model::builtins::Published;
use crate::model::discovery::{ApiResource, GroupVersion, names_of};
use crate::openapi::names::group_version_path;

#[derive(Default)]
pub struct DiscoveredVersion {
    pub(super) group: String,
    /// Its key in the v3 index, such as `apis/apps/v1`.
    pub(super) key: String,
    pub(super) built_in: Option<GroupVersion>,
    /// The v3 document of its built-in resources.
    pub(super) published: Option<Published>,
    /// Its custom resources.
    pub(super) apis: Vec<Arc<Api>>,
    /// Discovery lists a custom resource that the v3 document lacks.
    pub(super) index_lags: bool,
    /// Its document's hash, if its discovery can change only with that, as a built-in group's does.
    pub(super) fixed_by_hash: Option<String>,
}

/// Kubernetes lists the verbs of a custom resource in an order that no other has.
fn is_custom(resource: &ApiResource) -> bool {
    resource.verbs == Verbs::All.names()
}

/// A CRD that is being deleted lists its verbs in sorted order, as built-in and aggregated resources also do.
pub fn may_be_custom(resource: &ApiResource) -> bool {
    is_custom(resource) || resource.verbs == Verbs::Terminating.names()
}

impl DiscoveredVersion {
    pub(super) fn add_built_in_to(&self, parts: &mut BuiltinParts) {
        if let Some(published) = &self.published {
            parts.documents.insert(self.key.clone(), published.clone());
        }
        if let Some(version) = &self.built_in {
            parts.add_version(&self.group, version.clone(), false);
        }
    }

    /// In bytes, counting shared values in full.
    pub fn size(&self) -> usize {
        const BYTES_PER_RESOURCE: usize = 512;
        let resources = self.built_in.as_ref().map_or(0, |version| version.resources.len()) + self.apis.len();
        let document = self.published.as_ref().map_or(0, |published| published.json.len());
        resources * BYTES_PER_RESOURCE + document + self.apis.iter().map(|api| api.size()).sum::<usize>()
    }

    pub(super) fn new(
        group: &str,
        version: &str,
        resources: &[ApiResource],
        document: Option<V3Content>,
        is_indexed: bool,
    ) -> Self {
        let (shapes, published) = match document {
            Some(V3Content::Custom(shapes)) => (Some(shapes), None),
            Some(V3Content::BuiltIn(published)) => (None, Some(published)),
            None => (None, None),
        };
        // kcp lists core-group schemas among the built-ins, and has no OpenAPI for them.
        let is_published = published.is_some();
        let has_custom_verbs = |resource: &ApiResource| match group {
            "" => may_be_custom(resource),
            _ => !is_published && is_custom(resource),
        };
        let has_shapes = shapes.is_some();
        let is_of_a_definition = |main: &ApiResource| has_shapes || has_custom_verbs(main);
        let mains = resources.iter().filter(|resource| resource.subresource().is_none());
        let (custom, built_in): (Vec<_>, Vec<_>) = mains.partition(|main| is_of_a_definition(main));

        let key = group_version_path(group, version);
        let mut discovered = Self { group: group.to_owned(), key, published, ..Self::default() };
        // Skip a resource that is not in the v3 index, as it is just being added or removed. Keep one whose document is
        // empty, because the server serves it.
        let lacks_document = group.is_empty() || (is_indexed && shapes.is_none());
        let shapes = shapes.unwrap_or_default();
        let names = names_of(resources);
        for resource in &custom {
            discovered.index_lags |= !group.is_empty() && !shapes.has(&resource.name);
            if !lacks_document && !shapes.has(&resource.name) {
                continue;
            }
            match shapes.api(group, version, resource, &names) {
                Ok(api) => discovered.apis.push(api.intern()),
                Err(cause) => tracing::warn!("the resource {:?} of {group:?} is left out: {cause}", resource.name),
            }
        }
        let [built_in_names, custom_names] =
            [&built_in, &custom].map(|mains| mains.iter().map(|main| main.name.as_str()).collect::<HashSet<_>>());
        let stays = |resource: &&ApiResource| match resource.subresource() {
            Some(_) => built_in_names.contains(resource.plural()) || !custom_names.contains(resource.plural()),
            None => !is_of_a_definition(resource),
        };
        let resources: Vec<ApiResource> = resources.iter().filter(stays).cloned().collect();
        if !resources.is_empty() {
            discovered.built_in = Some(GroupVersion { version: version.to_owned(), resources, stale: false });
        }
        discovered
    }
}
