//! Which endpoints together have the objects of all of an export's consumers, or why that is not known.
//!
//! A controller takes an object that is missing from a list for deleted. So `*` is answered only from a set that has
//! no gap. Each set is worked out at the end of a commit, so that a request never sees one that is half changed.

mod from_manifests;
mod from_shards;
mod from_slice;

use self::from_shards::Shards;
pub(super) use self::from_shards::workspace_on_unknown_shard;
pub(super) use self::from_slice::ProviderSlice;
pub use self::from_slice::SliceRef;
use super::source_kind::SourceKind;
use super::view::View;

/// For a store of whole workspaces. Unless `affects_all`, only exports whose consumers have moved are looked at.
pub(super) fn publish(view: View, affects_all: bool, has_orphan: bool) {
    let catalog = view.catalog;
    let mut exports = catalog.exports.take_changed();
    if affects_all {
        exports.extend(catalog.exports.ids());
    } else if exports.is_empty() {
        return;
    }
    let routing = catalog.routing();
    let shards = (view.source_kind == SourceKind::Kcp).then(|| Shards::new(view, &routing, has_orphan));
    catalog.endpoint_sets.set_outage(shards.as_ref().and_then(Shards::outage));
    for export in exports {
        let Some(published) = catalog.exports.get(&export) else {
            catalog.endpoint_sets.remove(&export);
            continue;
        };
        let placement = catalog.exports.placement(&export);
        let set = match &shards {
            Some(shards) => shards.endpoint_set(&published, &placement),
            None => from_manifests::endpoint_set(&routing, &export, &placement),
        };
        catalog.endpoint_sets.set(export, set);
    }
}
