//! `metadata`, of an object and of one that is embedded in it.

use std::sync::{Arc, LazyLock};

use serde_json::Value;

use super::built_in;
use super::findings::Findings;
use crate::gocompat::names::NameRule;
use crate::model::embedded;
use crate::openapi::json::{Object, ObjectExt, elements, members, text};
use crate::openapi::schema::meta;
use crate::schema::structural::built_in::BuiltInTypes;
use crate::schema::structural::{FieldCursor, Schema};

const MAX_ANNOTATIONS_BYTES: usize = 256 << 10;
/// The server appends five letters to `generateName`, cut to this length.
const MAX_PREFIX_LEN: usize = 58;

/// Checks what Go's decoder does: unknown fields and types.
pub fn decode(metadata: &Value, place: &FieldCursor, findings: &mut Findings) {
    static SCHEMA: LazyLock<Arc<Schema>> =
        LazyLock::new(|| BuiltInTypes::new(&embedded::metadata_definitions()).get(&meta("ObjectMeta")));
    built_in::check(metadata, &SCHEMA, place, findings);
}

/// What a create does to an object's own `metadata`, and asks of it.
pub fn create(object: &mut Object, rule: NameRule, is_namespaced: bool, findings: &mut Findings) {
    let place = &FieldCursor::Root.field("metadata");
    if object.at("metadata").is_null() {
        object.set("metadata", Object::new());
    }
    let Some(metadata) = object.child("metadata") else { return };
    if !is_namespaced {
        metadata.remove("namespace");
    }
    check(metadata, rule, place, findings);
    if metadata.at("name").as_str().is_some_and(|name| !name.is_empty()) {
        return;
    }
    let prefix: String = text(metadata.at("generateName")).chars().take(MAX_PREFIX_LEN).collect();
    let name = format!("{prefix}bcdfg");
    if !prefix.is_empty() {
        let is_reported = findings.faults.iter().any(|fault| fault.path == place.path_to(&["generateName"]));
        if !is_reported {
            check_name(&name, rule, &place.field("generateName"), findings);
        }
        metadata.set("name", name);
    } else if metadata.at("name").is_null() || metadata.at("name") == "" {
        findings.malformed(&place.field("name"), "is required, unless there is a generateName");
    }
}

pub fn check_embedded(resource: &Object, place: &FieldCursor, findings: &mut Findings) {
    for field in ["apiVersion", "kind"] {
        let place = &place.field(field);
        match resource.get(field) {
            None => findings.missing(place),
            Some(Value::String(kind)) if field == "kind" => {
                findings.require(NameRule::Identifier.admits(&kind.to_lowercase()), place, "is no name of a kind")
            }
            Some(Value::String(version)) => {
                let is_version = !version.is_empty() && version.matches('/').count() < 2;
                findings.require(is_version, place, "must be a version, or a group and a version");
            }
            Some(other) => findings.wrong_type(place, "string", other),
        }
    }
    let place = &place.field("metadata");
    decode(resource.at("metadata"), place, findings);
    if let Some(metadata) = resource.at("metadata").as_object() {
        check(metadata, NameRule::PathSegment, place, findings);
        let is_negative = metadata.at("generation").as_i64().is_some_and(i64::is_negative);
        findings.require(!is_negative, &place.field("generation"), "cannot be negative");
    }
}

pub fn check_name(name: &str, rule: NameRule, place: &FieldCursor, findings: &mut Findings) {
    if !rule.admits(name) {
        findings.fault(place, format!("must be {}", rule.wording()));
    }
}

fn check(metadata: &Object, rule: NameRule, place: &FieldCursor, findings: &mut Findings) {
    let given = |field: &str| metadata.at(field).as_str().filter(|text| !text.is_empty());
    if let Some(name) = given("name") {
        check_name(name, rule, &place.field("name"), findings);
    }
    if let Some(prefix) = given("generateName") {
        check_name(&rule.complete(prefix), rule, &place.field("generateName"), findings);
    }
    if let Some(namespace) = given("namespace") {
        check_name(namespace, NameRule::Label, &place.field("namespace"), findings);
    }
    check_labels(metadata.at("labels"), &place.field("labels"), findings);
    check_annotations(metadata.at("annotations"), &place.field("annotations"), findings);
    check_finalizers(elements(metadata.at("finalizers")), &place.field("finalizers"), findings);
    check_owners(elements(metadata.at("ownerReferences")), &place.field("ownerReferences"), findings);
}

fn check_key(key: &str, place: &FieldCursor, findings: &mut Findings) {
    if !NameRule::Qualified.admits(key) {
        findings.fault(place, format!("its key must be {}", NameRule::Qualified.wording()));
    }
}

fn check_labels(labels: &Value, place: &FieldCursor, findings: &mut Findings) {
    for (key, value) in members(labels) {
        check_key(key, &place.field(key), findings);
        check_name(text(value), NameRule::LabelValue, &place.field(key), findings);
    }
}

fn check_annotations(annotations: &Value, place: &FieldCursor, findings: &mut Findings) {
    for (key, _) in members(annotations) {
        check_key(&key.to_lowercase(), &place.field(key), findings);
    }
    let size: usize = members(annotations).map(|(key, value)| key.len() + text(value).len()).sum();
    if size > MAX_ANNOTATIONS_BYTES {
        findings.malformed(place, format!("must be at most {MAX_ANNOTATIONS_BYTES} bytes in all, and are {size}"));
    }
}

fn check_finalizers(finalizers: &[Value], place: &FieldCursor, findings: &mut Findings) {
    for (index, finalizer) in finalizers.iter().enumerate().filter(|(_, it)| it.is_string() || it.is_null()) {
        check_name(text(finalizer), NameRule::Qualified, &place.index(index), findings);
    }
    let has_both = finalizers.contains(&"orphan".into()) && finalizers.contains(&"foregroundDeletion".into());
    findings.require(!has_both, place, "cannot have both `orphan` and `foregroundDeletion`");
}

fn check_owners(owners: &[Value], place: &FieldCursor, findings: &mut Findings) {
    for (index, owner) in owners.iter().enumerate() {
        let place = &place.index(index);
        let version = match Vec::from_iter(text(&owner["apiVersion"]).split('/'))[..] {
            [version] | [_, version] => version,
            _ => "",
        };
        findings.require(!version.is_empty(), &place.field("apiVersion"), "must name a version");
        for field in ["kind", "name", "uid"] {
            findings.require(!text(&owner[field]).is_empty(), &place.field(field), "is required");
        }
        findings.require(owner["apiVersion"] != "v1" || owner["kind"] != "Event", place, "an Event cannot be an owner");
    }
    // The server drops an owner that is repeated exactly.
    let mut controllers = owners.iter().filter(|owner| owner["controller"] == true);
    let first = controllers.next();
    findings.require(controllers.all(|other| Some(other) == first), place, "only one owner can be the controller");
}
