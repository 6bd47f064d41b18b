//! Strict JSON Schemas of kinds. Where draft 7 cannot express a server's rule, the schema accepts more.

pub mod all;
mod branches;
mod built_in;
mod keywords;
mod kind;
mod metadata;
mod node;
mod pattern;

use super::kinds::{self, Kind, KindName};
use crate::model::api_set::ApiSet;
use crate::openapi::json::{Object, ObjectExt, into_object};
use crate::openapi::schema;

/// Builds the self-contained schema of one kind.
pub fn build(set: &ApiSet, name: &KindName) -> Option<Object> {
    let kind = kinds::find(set, name)?;
    let mut spec = kind.spec(set);
    spec.make_consistent();
    let root_name = kind.definition(&spec)?;
    let published = spec.schemas.at(&root_name).clone();
    let definitions = kind::definitions(schema::closure(std::slice::from_ref(&published), &spec.schemas));
    let mut root = kind::root(&kind, &root_name, into_object(published));
    root.set("$schema", kind::DRAFT);
    root.set("definitions", definitions);
    Some(root)
}

/// Returns the path of a kind's schema below `jsonschema/`.
pub fn file_of(kind: &Kind) -> String {
    format!("{}/{}_{}.json", kind.group_name(), kind.name.to_lowercase(), kind.version)
}
