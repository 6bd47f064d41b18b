//! Removes the differences that a server has from the very files that it serves.

use std::collections::HashSet;
use std::sync::Arc;

use crate::cli::arguments::Selection;
use crate::manifests::tree::Tree;
use crate::model::api::{Api, Verbs};
use crate::model::api_set::ApiSet;
use crate::model::embedded::{BUILTINS, KCP_APIS};
use crate::schema::diff::Side;

/// `server` and `files` are what is compared of `served` and of `tree`.
pub fn align(served: &ApiSet, server: &mut Side, tree: &Tree, files: &mut Side, selection: &Selection) {
    let bindings = served.find("apis.kcp.io", "apibindings");
    let is_endpoint =
        bindings.is_some_and(|api| api.verbs == Verbs::ReadOnly || served.find("apis.kcp.io", "apiexports").is_none());
    // The files are then read as the endpoint would serve them.
    let is_endpoint = is_endpoint || selection.apiexport.is_some();
    let exports = tree.catalog.exports.page(None, usize::MAX);
    let claims = exports.iter().flat_map(|export| &export.claims).filter(|_| is_endpoint);
    let claimed = HashSet::<(&str, &str)>::from_iter(claims.map(|claim| (&*claim.group, &*claim.plural)));
    // Files rarely define these, so they would look added or removed.
    let is_from_elsewhere = |api: &Api| {
        KCP_APIS.iter().any(|own| own.group == api.group)
            || BUILTINS.kind_of(&api.group, &api.names.plural).is_some()
            || claimed.contains(&(&*api.group, &*api.names.plural))
    };
    let is_compared = |api: &&Arc<Api>| {
        !is_from_elsewhere(api) || files.all_apis().any(|other| other.is(&api.group, &api.names.plural))
    };
    for apis in server.workspaces.values_mut() {
        *apis = apis.iter().filter(is_compared).cloned().collect();
    }
    for apis in server.workspaces.values_mut().chain(files.workspaces.values_mut()).filter(|_| is_endpoint) {
        *apis = apis.iter().map(as_at_an_endpoint).collect();
    }
}

/// An export's endpoint serves no `scale`, and can list one version's `status` for the others.
fn as_at_an_endpoint(api: &Arc<Api>) -> Arc<Api> {
    let has_status = api.versions.iter().any(|version| version.has_status);
    api.with(|api| {
        api.versions.iter_mut().for_each(|version| (version.has_scale, version.has_status) = (false, has_status))
    })
}
