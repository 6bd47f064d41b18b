//! Finds the fields that a version accepts and the storage version then drops.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::api::Api;
use crate::model::embedded::Release;
use crate::openapi::json::members;
use crate::openapi::schema::RESOURCE_FIELDS;
use crate::schema::structural::{Additional, FieldCursor, FieldPath, Schema, Step, Type};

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
        let Some(below) = below else {
            return schema.preserves_unknown || schema.additional == Additional::Allowed(true);
        };
        schema = below;
    }
    true
}

/// `keeps_unknown` is inherited from a list by its items.
fn add_dropped(
    served: &Schema,
    stored: &Schema,
    keeps_unknown: bool,
    is_root: bool,
    path: &FieldCursor,
    dropped: &mut BTreeSet<FieldPath>,
) {
    let keeps_unknown = keeps_unknown || stored.preserves_unknown;
    if !matches!(stored.types(), [] | [Type::Object | Type::Array]) {
        return;
    }
    let (anything, nothing) = (Schema { preserves_unknown: true, ..Schema::default() }, Schema::default());
    // `additionalProperties: true` keeps any key, and nothing below it.
    let [served_others, stored_others] =
        [served, stored].map(|it| it.values().or((it.additional == Additional::Allowed(true)).then_some(&nothing)));
    let served_others = served_others.or((served.preserves_unknown && served.items.is_none()).then_some(&anything));
    let mut add =
        |served: Option<&Schema>, stored: Option<&Schema>, is_item: bool, path: &FieldCursor| match (served, stored) {
            (Some(served), Some(stored)) => add_dropped(served, stored, keeps_unknown && is_item, false, path, dropped),
            (Some(_), None) if !keeps_unknown => _ = dropped.insert(path.path()),
            _ => {}
        };
    if let Some(items) = &stored.items {
        let is_untyped = served.preserves_unknown && served.types().is_empty();
        return add(served.items.as_deref().or(is_untyped.then_some(&anything)), Some(items), true, &path.each());
    }
    if let Some(items) = served.items.as_deref().filter(|_| !keeps_unknown) {
        add(Some(items), Some(&nothing), true, &path.each());
    }
    let is_resource_field =
        |name: &&String| (is_root || stored.is_embedded) && RESOURCE_FIELDS.contains(&name.as_str());
    for name in BTreeSet::from_iter(
        served.properties.keys().chain(stored.properties.keys()).filter(|name| !is_resource_field(name)),
    ) {
        let [given, kept] = [served, stored].map(|it| it.properties.get(name).map(AsRef::as_ref));
        add(given.or(served_others), kept.or(stored_others), false, &path.field(name));
    }
    add(served_others, stored_others, false, &path.each());
}
