//! The bundle: one OpenAPI 3.0 document that client generators accept without changes.

mod clashes;
mod contents;
mod draft;
mod gather;
mod head;
mod hoist;
mod names;
mod naming;
mod nulls;
mod operations;
mod parts;
mod planner;
mod schemas;
mod shared;
mod short;
mod short_names;
mod simplify;
mod wishes;

use self::contents::Contents;
use self::draft::{Draft, shared_names};
pub use self::planner::Bundles;
use super::bundle_options::BundleOptions;
use crate::model::api_set::ApiSet;
use crate::openapi::json::Object;

/// Builds the bundle as a single unit. Tests check that the spliced bundle equals it.
pub fn build(set: &ApiSet, options: &BundleOptions) -> Object {
    let kinds = options.filter.select(set).unwrap_or_default();
    let draft = Draft::of_kinds(set, &kinds, options.style, 0);
    let given = draft.name_alone();
    let shared_names = shared_names(&draft.shared_keys, &given);
    draft.finish(&given, &shared_names).into_document(head::head(&Contents::new(set, options)))
}
