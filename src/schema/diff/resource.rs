//! Compares the old and new definition of one resource: its names, scope, versions and subresources.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::change::{Change, Changes, Grade, describe, missing_from};
use super::schema::{Comparison, Pair};
use super::storage;
use crate::model::api::{Api, Version};
use crate::model::api::{ScalePaths, VersionDetails};
use crate::model::discovery::{api_version, strings, version_rank};
use crate::model::embedded::{BUILTINS, Release};
use crate::openapi::json::{Object, ObjectExt, elements, into_object};
use crate::openapi::publish::{self, Dialect};
use crate::openapi::schema::{self, EMBEDDED, PRESERVE_UNKNOWN};
use crate::schema::structural::{FieldCursor, FieldPath, Schema, Type};

pub fn compare(old: Option<&Api>, new: Option<&Api>, release: Release) -> Vec<Change> {
    let mut all = Vec::new();
    match (old, new) {
        (Some(old), Some(new)) => {
            compare_names(old, new, &mut of_resource(old, &mut all));
            compare_storage(old, new, &mut of_resource(old, &mut all));
            compare_versions(old, new, release, &mut all);
        }
        (Some(old), None) => {
            let grade = Grade::breaking_if(!old.versions.is_empty(), Grade::Safe);
            of_resource(old, &mut all).add(grade, "the resource was removed");
        }
        (None, Some(new)) => of_resource(new, &mut all).add(Grade::Safe, "the resource was added"),
        (None, None) => {}
    }
    all
}

fn of_version<'a>(api: &'a Api, version: &str, all: &'a mut Vec<Change>) -> Changes<'a> {
    Changes { api_version: api_version(&api.group, version), kind: &api.names.kind, all }
}

/// A change to the whole resource is reported once, under the preferred version.
fn of_resource<'a>(api: &'a Api, all: &'a mut Vec<Change>) -> Changes<'a> {
    let preferred = api.versions.iter().map(|version| version.name.as_str()).min_by_key(|name| version_rank(name));
    of_version(api, preferred.unwrap_or_default(), all)
}

fn compare_names(old_api: &Api, new_api: &Api, changes: &mut Changes) {
    let (old, new) = (&old_api.names, &new_api.names);
    let scope = |api: &Api| if api.namespaced { "Namespaced" } else { "Cluster" };
    let follows_kind = |before: &str, after: &str, derive: fn(&str) -> String| {
        before == derive(&old.kind) && after == derive(&new.kind)
    };
    let mut settings = vec![
        ("the scope", scope(old_api), scope(new_api)),
        ("the kind", &old.kind, &new.kind),
        ("the plural", &old.plural, &new.plural),
    ];
    if !follows_kind(&old.singular, &new.singular, str::to_lowercase) {
        settings.push(("the singular", &old.singular, &new.singular));
    }
    if !follows_kind(&old.list_kind, &new.list_kind, |kind| format!("{kind}List")) {
        settings.push(("the list kind", &old.list_kind, &new.list_kind));
    }
    for (setting, before, after) in settings.into_iter().filter(|(_, before, after)| before != after) {
        changes.add(Grade::Breaking, describe(setting, Some(before), Some(after)));
    }
    compare_listed("the short name", &old.short_names, &new.short_names, changes);
    compare_listed("the category", &old.categories, &new.categories, changes);
}

/// Compares names that requests can use, so that removing one is breaking.
fn compare_listed(noun: &str, old: &[String], new: &[String], changes: &mut Changes) {
    for name in missing_from(old, new) {
        changes.add(Grade::Breaking, format!("{noun} {name} was removed"));
    }
    for name in missing_from(new, old) {
        changes.add(Grade::Safe, format!("{noun} {name} was added"));
    }
}

fn compare_storage(old_api: &Api, new_api: &Api, changes: &mut Changes) {
    let (Some(old), Some(new)) = (&old_api.details, &new_api.details) else { return };
    let [was_stored, is_stored] =
        [old, new].map(|side| side.versions.iter().find(|version| version.is_stored).map(|version| &version.name));
    if was_stored != is_stored {
        changes.add(Grade::Warning, describe("the storage version", was_stored, is_stored));
    }
    let [before, after] = [old, new].map(|side| side.conversion["strategy"].as_str().unwrap_or("None"));
    if before != after {
        changes.add(Grade::Warning, describe("the conversion strategy", Some(before), Some(after)));
    } else if old.conversion["webhook"] != new.conversion["webhook"] {
        changes.add(Grade::Safe, "the conversion webhook changed");
    }
    match (old_api.preserves_unknown_fields, new_api.preserves_unknown_fields) {
        (true, false) => changes.add(Grade::Breaking, "preserveUnknownFields was turned off"),
        (false, true) => changes.add(Grade::Safe, "preserveUnknownFields was turned on"),
        _ => {}
    }
}

fn compare_versions(old_api: &Api, new_api: &Api, release: Release, all: &mut Vec<Change>) {
    // A server publishes less than a CRD file contains, so details are compared only if both sides have them.
    let has_details = old_api.details.is_some() && new_api.details.is_some();
    let mut names = BTreeSet::new();
    for api in [old_api, new_api] {
        names.extend(api.versions.iter().map(|version| &version.name));
        if has_details && let Some(details) = &api.details {
            names.extend(details.versions.iter().map(|version| &version.name));
        }
    }
    let stored = [old_api, new_api].map(|api| storage::stored_schema(api, release).filter(|_| has_details));
    for name in names {
        let [old, new] = [old_api, new_api].map(|api| api.versions.iter().find(|version| version.name == *name));
        let [old_details, new_details] =
            [old_api, new_api].map(|api| api.details.as_ref().filter(|_| has_details)?.version(name));
        let mut changes = of_version(old_api, name, all);
        match (old, new, old_details, new_details) {
            (Some(before), Some(after), ..) => {
                let schemas = [before, after].map(|version| schema_of(version, has_details, release));
                compare_stored_fields(&schemas, &stored, &mut changes);
                let is_pruned = !old_api.preserves_unknown_fields;
                compare_served([before, after], schemas, old_details.zip(new_details), is_pruned, changes)
            }
            (Some(_), None, _, Some(_)) => changes.add(Grade::Breaking, "the version is no longer served"),
            (Some(_), None, _, None) => changes.add(Grade::Breaking, "the version was removed"),
            (None, Some(_), Some(_), _) => changes.add(Grade::Safe, "the version is now served"),
            (None, _, None, _) => changes.add(Grade::Safe, "the version was added"),
            (None, None, Some(before), None) => {
                let what = "the version, which was not served, was removed: no object may still be stored in it";
                changes.add(Grade::breaking_if(before.is_stored, Grade::Warning), what);
            }
            (None, None, Some(_), Some(_)) => {}
        }
    }
}

fn compare_stored_fields(served: &[Schema; 2], stored: &[Option<Schema>; 2], changes: &mut Changes) {
    let dropped = |served, stored: &Option<Schema>| {
        stored.as_ref().map(|it| storage::dropped_fields(served, it)).unwrap_or_default()
    };
    let before = dropped(&served[0], &stored[0]);
    for path in dropped(&served[1], &stored[1]) {
        if (0..=path.0.len()).all(|length| !before.contains(&FieldPath(path.0[..length].to_vec()))) {
            let grade = Grade::breaking_if(storage::has_field(&served[0], &path), Grade::Warning);
            changes.add_at(grade, path, "is lost, because the storage version lacks it and no webhook converts it");
        }
    }
}

fn compare_served(
    [old, new]: [&Version; 2],
    [old_schema, new_schema]: [Schema; 2],
    details: Option<(&VersionDetails, &VersionDetails)>,
    is_pruned: bool,
    mut changes: Changes,
) {
    let scale = details.and_then(|(_, new)| new.scale.as_ref());
    if let Some((before, after)) = details {
        compare_display(before, after, &mut changes);
        compare_listed("the selectable field", &old.selectable_fields, &new.selectable_fields, &mut changes);
        if before.scale.is_some() && after.scale.is_some() && before.scale != after.scale {
            let grade = Grade::breaking_if(!fits_scale(&old_schema, scale, new.has_status), Grade::Warning);
            changes.add(grade, "the paths of the scale subresource changed");
        }
    }
    match (old.has_status, new.has_status) {
        (true, false) => changes.add(Grade::Breaking, "the status subresource was removed"),
        (false, true) if old_schema.field("status").is_some() || old_schema.preserves_unknown => {
            changes.add(Grade::Breaking, "the status subresource was added, so a create or an update loses `status`")
        }
        (false, true) => changes.add(Grade::Safe, "the status subresource was added"),
        _ => {}
    }
    match (old.has_scale, new.has_scale) {
        (true, false) => changes.add(Grade::Breaking, "the scale subresource was removed"),
        (false, true) if fits_scale(&old_schema, scale, new.has_status) => {
            changes.add(Grade::Safe, "the scale subresource was added")
        }
        (false, true) => changes.add(
            Grade::Breaking,
            "the scale subresource was added, which refuses replicas that are no count, such as -1",
        ),
        _ => {}
    }
    let scaled = scale.iter().flat_map(|scale| scale.fields()).map(|(fields, _)| strings(&fields));
    let mut comparison =
        Comparison { changes, ancestors: Vec::new(), scaled: scaled.collect(), is_pruned, usages: Default::default() };
    comparison.compare(Pair::new(&old_schema, &new_schema), &FieldCursor::Root);
}

fn compare_display(old: &VersionDetails, new: &VersionDetails, changes: &mut Changes) {
    match (old.is_deprecated, new.is_deprecated) {
        (false, true) => changes.add(Grade::Warning, "the version is now deprecated"),
        (true, false) => changes.add(Grade::Safe, "the version is no longer deprecated"),
        _ if old.deprecation_warning != new.deprecation_warning => {
            changes.add(Grade::Safe, "the deprecation warning changed")
        }
        _ => {}
    }
    if elements(&old.printer_columns) != elements(&new.printer_columns) {
        changes.add(Grade::Safe, "the printer columns changed");
    }
}

/// Whether the scale subresource accepts every value that the schema allows at its paths.
fn fits_scale(root: &Schema, scale: Option<&ScalePaths>, has_status: bool) -> bool {
    let fits = |(fields, is_replicas): (Vec<&str>, bool)| {
        let mut schema = root;
        for field in &fields {
            match schema.field(field) {
                _ if has_status && fields[0] == "status" => return true,
                Some(declared) => schema = declared,
                None => return !schema.preserves_unknown,
            }
        }
        let is_bounded =
            schema.format == "int32" || schema.maximum.is_some_and(|bound| bound.limit <= f64::from(i32::MAX));
        let is_count =
            schema.types() == [Type::Integer] && schema.minimum.is_some_and(|bound| bound.limit >= 0.0) && is_bounded;
        !schema.is_nullable && if is_replicas { is_count } else { schema.types() == [Type::String] }
    };
    scale.is_none_or(|scale| scale.fields().all(fits))
}

/// Reads the schema and adds `apiVersion`, `kind` and `metadata`, so that declaring them is not a change.
fn schema_of(version: &Version, has_details: bool, release: Release) -> Schema {
    let mut root: Option<Object> = version.schema.as_deref().and_then(|schema| serde_json::from_str(schema).ok());
    if !has_details {
        root = publish::recover(publish::kind(root, Dialect::V3, &BUILTINS.common));
    }
    let mut root = root.unwrap_or_else(|| into_object(json!({"type": "object", PRESERVE_UNKNOWN: true})));
    declare_resource_fields(&mut root);
    schema::walk(&mut root, &mut |node| {
        if node.at(EMBEDDED) == true {
            declare_resource_fields(node);
        }
    });
    Schema::read(&root.into(), release)
}

fn declare_resource_fields(resource: &mut Object) {
    let declare = |holder: &mut Value, name: &str, type_name: &str| {
        if holder["properties"][name].is_null() {
            holder["properties"][name] = json!({"type": type_name});
        }
    };
    let mut whole = Value::from(std::mem::take(resource));
    declare(&mut whole, "apiVersion", "string");
    declare(&mut whole, "kind", "string");
    declare(&mut whole, "metadata", "object");
    let metadata = &mut whole["properties"]["metadata"];
    declare(metadata, "name", "string");
    declare(metadata, "generateName", "string");
    metadata[PRESERVE_UNKNOWN] = true.into();
    *resource = into_object(whole);
}
