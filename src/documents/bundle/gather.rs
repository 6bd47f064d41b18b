//! Collects the stock paths and schemas of some kinds.

use std::collections::HashSet;

use super::operations;
use super::shared::{Needs, Shared};
use crate::documents::kinds::Kind;
use crate::model::api_set::ApiSet;
use crate::openapi::json::{Object, object};
use crate::openapi::merge::Spec;
use crate::openapi::names::{group_version_path, plural_in};
use crate::openapi::schema::{self, SCALE};

/// Stands among the paths for the kinds that are drafted elsewhere, so that what they refer to is kept.
pub const OTHERS: &str = "";

/// The group version and the plural that a path belongs to.
pub fn resource_of(path: &str) -> Option<(&str, &str)> {
    let slashes_in_root = if path.starts_with("/api/") { 2 } else { 3 };
    let (end, _) = path.match_indices('/').nth(slashes_in_root)?;
    Some((path.get(1..end)?, plural_in(path)?))
}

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
    if needs != Needs::default() {
        let needed = shared_keys.iter().enumerate().filter(|(position, _)| needs.has(*position));
        let references: Object = needed.map(|(position, key)| (position.to_string(), schema::reference(key))).collect();
        let schemas = common.schemas_for(references.values().any(|target| *target == schema::reference(SCALE)));
        gathered.merge(Spec { paths: object! {OTHERS: references}, schemas });
    }
    for (name, schema) in &common.schemas {
        gathered.schemas.entry(name).or_insert_with(|| schema.clone());
    }
    gathered.make_consistent();
    gathered
}
