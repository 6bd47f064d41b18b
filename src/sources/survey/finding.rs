//! Sorts the resources of one group version into built-in and custom ones.

use std::sync::Arc;

use crate::model::api::{Api, Verbs};
use crate::model::builtins::Published;
use crate::model::discovery::{ApiResource, GroupVersion};
use crate::model::recover::Shapes;

/// A v3 document, as it is kept.
#[derive(Clone)]
pub enum V3Content {
    BuiltIn(Published),
    Custom(Arc<Shapes>),
}

#[derive(Default)]
pub struct Finding {
    pub built_in: Option<GroupVersion>,
    pub published: Option<Published>,
    pub apis: Vec<Arc<Api>>,
    pub ran_ahead: bool,
}

/// Kubernetes lists the verbs of a custom resource in an order that no other has.
fn is_custom(resource: &ApiResource) -> bool {
    resource.verbs == Verbs::All.names()
}

/// Those of one that is being deleted are in sorted order, so a built-in or aggregated resource can have them too.
pub fn may_be_custom(resource: &ApiResource) -> bool {
    is_custom(resource) || resource.verbs == Verbs::Terminating.names()
}

impl Finding {
    pub fn new(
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
        let has_custom_verbs = |resource: &ApiResource| match group {
            "" => may_be_custom(resource),
            _ => published.is_none() && is_custom(resource),
        };
        let mains = resources.iter().filter(|resource| resource.subresource().is_none());
        let (custom, built_in): (Vec<_>, Vec<_>) = mains.partition(|main| shapes.is_some() || has_custom_verbs(main));

        let mut finding = Finding { published, ..Finding::default() };
        // A resource that OpenAPI does not know yet, or any more, is a moment from being there or gone.
        // One whose document is empty is there, and clients must be able to find it.
        let lacks_document = group.is_empty() || (is_indexed && shapes.is_none());
        let shapes = shapes.unwrap_or_default();
        for resource in &custom {
            finding.ran_ahead |= !group.is_empty() && !shapes.has(&resource.name);
            if !lacks_document && !shapes.has(&resource.name) {
                continue;
            }
            match shapes.api(group, version, resource, resources) {
                Ok(api) => finding.apis.push(api.intern()),
                Err(cause) => tracing::warn!("the resource {:?} of {group:?} is left out: {cause}", resource.name),
            }
        }
        let has = |mains: &[&ApiResource], plural: &str| mains.iter().any(|main| main.name == plural);
        let stays = |resource: &&ApiResource| match resource.subresource() {
            Some(_) => has(&built_in, resource.plural()) || !has(&custom, resource.plural()),
            None => built_in.iter().any(|main| std::ptr::eq(*main, *resource)),
        };
        let resources: Vec<ApiResource> = resources.iter().filter(stays).cloned().collect();
        if !resources.is_empty() {
            finding.built_in = Some(GroupVersion { version: version.to_owned(), resources, stale: false });
        }
        finding
    }
}
