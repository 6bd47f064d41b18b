//! Collects the standard v3 paths and schemas of some kinds.

use std::collections::HashSet;

use super::operations;
use super::shared::{Needs, Shared};
use super::simplify::resource_of;
use crate::documents::kinds::Kind;
use crate::model::api_set::ApiSet;
use crate::openapi::json::{Object, object};
use crate::openapi::merge::Spec;
use crate::openapi::names::group_version_path;
use crate::openapi::schema::{self, SCALE};

/// A placeholder path that refers to the schemas that other units need, so that pruning keeps them.
pub const OTHERS: &str = "";

pub fn gather(set: &ApiSet, kinds: &[Kind], shared_keys: &Shared, needs: Needs) -> Spec {
    let common = &set.builtins().common;
    let mut gathered = Spec::default();
    let share_a_document = |a: &Kind, b: &Kind| b.custom.is_none() && (a.group, a.version) == (b.group, b.version);
    for kinds in kinds.chunk_by(share_a_document) {
        let root = group_version_path(kinds[0].group, kinds[0].version);
        let resources: HashSet<_> = kinds.iter().map(|kind| (root.as_str(), kind.plural)).collect();
        let mut spec = kinds[0].spec(set);
        spec.paths.retain(|path, item| {
            resource_of(path).is_some_and(|resource| resources.contains(&resource)) && operations::is_callable(item)
        });
        gathered.merge(spec);
    }
    if needs != 0 {
        let needed = shared_keys.iter().enumerate().filter(|(position, _)| needs & (1 << position) != 0);
        let references: Object = needed.map(|(position, key)| (position.to_string(), schema::reference(key))).collect();
        let schemas = common.schemas_for(references.values().any(|target| *target == schema::reference(SCALE)));
        gathered.merge(Spec { paths: object! {OTHERS: references}, schemas });
    }
    common.complete(&mut gathered);
    gathered
}
