//! Compares kcp's APIExports and APIResourceSchemas as objects, apart from the APIs that they define.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::change::{Change, Changes, Grade};
use crate::openapi::json::{elements, text};
use crate::schema::structural::FieldCursor;
use crate::schema::validation::is_same;

/// The changes to an export or a schema. `is_in_old` and `is_in_new` say whether that side has a schema of a given name.
/// `is_reported` says whether a resource's removal is reported anyway.
pub fn compare(
    old: &Value,
    new: Option<&Value>,
    [is_in_old, is_in_new]: [impl Fn(&str) -> bool; 2],
    is_reported: impl Fn(&str) -> bool,
) -> Vec<Change> {
    let mut all = Vec::new();
    let (kind, name) = (text(&old["kind"]), text(&old["metadata"]["name"]));
    let mut changes = Changes { api_version: text(&new.unwrap_or(old)["apiVersion"]).to_owned(), kind, all: &mut all };
    let spec = FieldCursor::Root.field("spec");
    match (kind, new) {
        ("APIResourceSchema", Some(new)) if !is_same_schema(&new["spec"], &old["spec"]) => {
            let what = format!("{name} was edited, which kcp refuses as a schema is immutable: give it a new name");
            changes.add_at(Grade::Breaking, spec.path(), what);
        }
        ("APIExport", None) => changes.add(Grade::Breaking, format!("the export {name} was removed")),
        ("APIExport", Some(new)) => {
            let new_schemas = schema_names(new);
            for (resource, old_schema) in schema_names(old).into_iter().filter(|(resource, _)| !is_reported(resource)) {
                let what = match new_schemas.get(resource) {
                    None => format!("the resource {resource} has left the export {name}"),
                    Some(schema) if is_in_old(old_schema) && !is_in_new(schema) => {
                        format!("the export {name} names the missing schema {schema}")
                    }
                    Some(_) => continue,
                };
                changes.add_at(Grade::Breaking, spec.path(), what);
            }
            for (grade, what) in compare_claims(old, new, name) {
                changes.add_at(grade, spec.field("permissionClaims").path(), what);
            }
        }
        _ => {}
    }
    all
}

/// A schema of a version is raw JSON to kcp, in which `0` and a missing keyword differ. So do `status: {}` and none.
fn is_same_schema(new: &Value, old: &Value) -> bool {
    let schemas = |spec: &Value| {
        Vec::from_iter(
            elements(&spec["versions"])
                .iter()
                .map(|version| (version["schema"].clone(), version["subresources"]["status"].is_null())),
        )
    };
    let with_defaults = |spec: &Value| {
        let mut spec = spec.clone();
        spec.as_object_mut().map(|fields| fields.entry("nameValidation").or_insert("DNS1123Subdomain".into()));
        spec
    };
    is_same(&with_defaults(new), &with_defaults(old)) && schemas(new) == schemas(old)
}

/// By resource, the name of its schema, which is a prefix, the plural and the group.
fn schema_names(export: &Value) -> BTreeMap<&str, &str> {
    let current = elements(&export["spec"]["resources"]).iter().map(|resource| &resource["schema"]);
    let names = current.chain(elements(&export["spec"]["latestResourceSchemas"])).map(text);
    names.filter_map(|name| Some((name.split_once('.')?.1, name))).collect()
}

/// By resource and identity, each claim and its verbs. A claim of v1alpha1 has every verb.
fn claims(export: &Value) -> BTreeMap<(String, &str), (BTreeSet<&str>, &Value)> {
    let mut claims = BTreeMap::new();
    for claim in elements(&export["spec"]["permissionClaims"]) {
        let resource =
            format!("{}.{}", text(&claim["resource"]), text(&claim["group"])).trim_end_matches('.').to_owned();
        let verbs = claim.get("verbs").map_or(["*"].into(), |verbs| elements(verbs).iter().map(text).collect());
        claims.insert((resource, text(&claim["identityHash"])), (verbs, claim));
    }
    claims
}

fn compare_claims(old: &Value, new: &Value, export: &str) -> Vec<(Grade, String)> {
    const AGAIN: &str = "which every consumer must accept";
    let (old, new) = (claims(old), claims(new));
    let listed = |verbs: BTreeSet<&str>| Vec::from_iter(verbs).join(", ");
    let is_claimed_in = |claims: &BTreeMap<(String, &str), _>, resource: &String| {
        claims.range((resource.clone(), "")..).next().is_some_and(|((found, _), _)| found == resource)
    };
    let mut found = Vec::new();
    for (key @ (resource, _), (verbs, claim)) in &new {
        let Some((old_verbs, old_claim)) = old.get(key) else {
            let identity = if is_claimed_in(&old, resource) { " with another identityHash" } else { "" };
            found.push((Grade::Breaking, format!("{export} now claims {resource}{identity}, {AGAIN}")));
            continue;
        };
        let (gained, lost) = (verbs - old_verbs, old_verbs - verbs);
        if !gained.is_empty() && !old_verbs.contains("*") {
            found.push((
                Grade::Breaking,
                format!("{export} now claims the verbs {} on {resource}, {AGAIN}", listed(gained)),
            ));
        } else if !lost.is_empty() && !verbs.contains("*") {
            found.push((
                Grade::Warning,
                format!("{export} now claims only the verbs {} on {resource}", listed(verbs.clone())),
            ));
        }
        let entries = |selector| BTreeSet::from_iter(elements(selector).iter().map(Value::to_string));
        if entries(&claim["resourceSelector"]) != entries(&old_claim["resourceSelector"]) {
            found.push((Grade::Breaking, format!("{export} now claims other objects of {resource}, {AGAIN}")));
        }
        if !is_same(&claim["defaultSelector"], &old_claim["defaultSelector"]) {
            found.push((Grade::Warning, format!("{export} has another defaultSelector for {resource}")));
        }
    }
    for (resource, _) in old.keys().filter(|(resource, _)| !is_claimed_in(&new, resource)) {
        found.push((Grade::Warning, format!("{export} no longer claims {resource}")));
    }
    found
}
