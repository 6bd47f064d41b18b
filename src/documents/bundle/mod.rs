//! One OpenAPI 3.0 document that client generators take as it is.

mod clashes;
mod contents;
mod draft;
mod head;
mod hoist;
mod names;
mod naming;
mod operations;
mod parts;
mod planner;
mod schemas;
mod shared;

use self::draft::{Draft, shared_names};
pub use self::planner::Bundles;
use self::shared::Needs;
use super::filter::Filter;
use crate::model::api_set::ApiSet;
use crate::openapi::json::Object;

/// The plain way: all kinds in one draft. What is spliced must equal it.
pub fn build(set: &ApiSet, filter: &Filter) -> Object {
    let kinds = filter.select(set).unwrap_or_default();
    let draft = Draft::of_kinds(set, &kinds, filter.patch, Needs::default());
    let given = naming::give_alone(&draft.wishes);
    let shared_names = shared_names(&draft.shared_keys, &given);
    draft.finish(&given, &shared_names).into_document(head::head(set))
}
