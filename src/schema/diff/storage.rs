//! Finds the fields that a version accepts and the storage version then drops.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::api::Api;
use crate::model::embedded::Release;
use crate::openapi::json::members;
use crate::schema::structural::{Additional, FieldCursor, FieldPath, Schema, Step};

/// The schema that objects are stored with, unless a webhook converts them or the schema is not known.
pub fn stored_schema(api: &Api, release: Release) -> Option<Schema> {
    let details =
        api.details.as_ref().filter(|it| it.conversion["strategy"] != "Webhook" && !api.preserves_unknown_fields)?;
    let stored = details.versions.iter().find(|version| version.is_stored)?;
    let served = api.versions.iter().find(|version| version.name == stored.name);
    let json: Value =
        serde_json::from_str(served.map_or(&details.unserved_storage_schema, |it| &it.schema).as_ref()?).ok()?;
    members(&json).next().map(|_| Schema::read(&json, release))
}

/// Returns the outermost such fields.
pub fn dropped_fields(served: &Schema, stored: &Schema) -> BTreeSet<FieldPath> {
    let mut dropped = BTreeSet::new();
    add_dropped(served, stored, false, true, &FieldCursor::Root, &mut dropped);
    dropped
}

/// Whether an object of the schema can have a value there.
pub fn has_field(root: &Schema, path: &FieldPath) -> bool {
    let mut schema = root;
    for step in &path.0 {
        let below = match step {
            Step::Field(name) => schema.field(name),
            _ => schema.items.as_deref().or(schema.values()),
        };
        let Some(below) = below else { return schema.preserves_unknown };
        schema = below;
    }
    true
}

fn add_dropped(
    served: &Schema,
    stored: &Schema,
    keeps_unknown: bool,
    is_root: bool,
    path: &FieldCursor,
    dropped: &mut BTreeSet<FieldPath>,
) {
    let keeps_unknown = keeps_unknown || stored.preserves_unknown;
    let keeps_any = keeps_unknown || stored.additional != Additional::Unset;
    for (name, field) in &served.properties {
        match stored.field(name) {
            _ if (is_root || stored.is_embedded) && ["apiVersion", "kind", "metadata"].contains(&name.as_str()) => {}
            Some(kept) => add_dropped(field, kept, false, false, &path.field(name), dropped),
            None if keeps_any => {}
            None => _ = dropped.insert(path.field(name).path()),
        }
    }
    if let Some((served, stored)) = served.items.as_ref().zip(stored.items.as_ref()) {
        add_dropped(served, stored, keeps_unknown, false, &path.each(), dropped);
    }
    match (served.values(), stored.values()) {
        (Some(served), Some(stored)) => add_dropped(served, stored, false, false, &path.each(), dropped),
        _ if !keeps_any && (served.values().is_some() || served.preserves_unknown) && stored.items.is_none() => {
            dropped.insert(path.each().path());
        }
        _ => {}
    }
}
