//! Validates the `metadata` of an object or an embedded resource.

use std::sync::{Arc, LazyLock};

use serde_json::Value;

use super::decode;
use super::findings::Findings;
use crate::gocompat::names::NameRule;
use crate::model::embedded;
use crate::openapi::json::{Object, ObjectExt, elements, members, text};
use crate::openapi::schema::meta;
use crate::schema::structural::built_in::resolve;
use crate::schema::structural::{FieldCursor, Schema};

const MAX_ANNOTATIONS_BYTES: usize = 256 << 10;
/// The server truncates `generateName` to this length, and appends five random characters.
const MAX_PREFIX_LEN: usize = 58;

/// Checks for unknown fields and wrong types, as Go's decoder does.
pub fn decode(metadata: &Value, path: &FieldCursor, findings: &mut Findings) {
    static SCHEMA: LazyLock<Arc<Schema>> =
        LazyLock::new(|| resolve(&embedded::metadata_definitions(), &meta("ObjectMeta")));
    decode::check(metadata, &SCHEMA, path, findings);
}

/// Whether the object was read from a server.
pub fn is_stored(object: &Value) -> bool {
    !text(&object["metadata"]["resourceVersion"]).is_empty()
}

/// Validates an object's `metadata`, and generates its name as a create does.
pub fn create(object: &mut Object, rule: NameRule, is_namespaced: bool, findings: &mut Findings) {
    let path = &FieldCursor::Root.field("metadata");
    if object.at("metadata").is_null() {
        object.set("metadata", Object::new());
    }
    let Some(metadata) = object.child("metadata") else { return };
    if !is_namespaced {
        metadata.remove("namespace");
    }
    check(metadata, rule, path, findings);
    if metadata.at("name").as_str().is_some_and(|name| !name.is_empty()) {
        return;
    }
    let prefix: String = text(metadata.at("generateName")).chars().take(MAX_PREFIX_LEN).collect();
    let name = format!("{prefix}bcdfg");
    if !prefix.is_empty() {
        let is_reported = findings.errors.iter().any(|error| error.path == path.path_to(&["generateName"]));
        if !is_reported {
            check_name(&name, rule, &path.field("generateName"), findings);
        }
        metadata.set("name", name);
    } else if metadata.at("name").is_null() || metadata.at("name") == "" {
        findings.malformed(&path.field("name"), "is required, unless there is a generateName");
    }
}

pub fn check_embedded(resource: &Object, path: &FieldCursor, findings: &mut Findings) {
    for field in ["apiVersion", "kind"] {
        let path = &path.field(field);
        match resource.get(field) {
            None => findings.missing(path),
            Some(Value::String(kind)) if field == "kind" => {
                findings.require(NameRule::Identifier.accepts(&kind.to_lowercase()), path, "is not a valid kind")
            }
            Some(Value::String(version)) => {
                let is_version = !version.is_empty() && version.matches('/').count() < 2;
                findings.require(is_version, path, "must be a version, or a group and a version");
            }
            Some(other) => findings.wrong_type(path, "string", other),
        }
    }
    let path = &path.field("metadata");
    decode(resource.at("metadata"), path, findings);
    if let Some(metadata) = resource.at("metadata").as_object() {
        check(metadata, NameRule::PathSegment, path, findings);
        let is_negative = metadata.at("generation").as_i64().is_some_and(i64::is_negative);
        findings.require(!is_negative, &path.field("generation"), "cannot be negative");
    }
}

pub fn check_name(name: &str, rule: NameRule, path: &FieldCursor, findings: &mut Findings) {
    if !rule.accepts(name) {
        findings.error(path, format!("must be {}", rule.description()));
    }
}

fn check(metadata: &Object, rule: NameRule, path: &FieldCursor, findings: &mut Findings) {
    let given = |field: &str| metadata.at(field).as_str().filter(|text| !text.is_empty());
    if let Some(name) = given("name") {
        check_name(name, rule, &path.field("name"), findings);
    }
    if let Some(prefix) = given("generateName") {
        check_name(&rule.complete_prefix(prefix), rule, &path.field("generateName"), findings);
    }
    if let Some(namespace) = given("namespace") {
        check_name(namespace, NameRule::Label, &path.field("namespace"), findings);
    }
    let labels = path.field("labels");
    for (key, value) in members(metadata.at("labels")) {
        check_key(key, &labels.field(key), findings);
        check_name(text(value), NameRule::LabelValue, &labels.field(key), findings);
    }
    check_annotations(metadata.at("annotations"), &path.field("annotations"), findings);
    check_finalizers(elements(metadata.at("finalizers")), &path.field("finalizers"), findings);
    check_owners(elements(metadata.at("ownerReferences")), &path.field("ownerReferences"), findings);
}

fn check_key(key: &str, path: &FieldCursor, findings: &mut Findings) {
    if !NameRule::Qualified.accepts(key) {
        findings.error(path, format!("its key must be {}", NameRule::Qualified.description()));
    }
}

fn check_annotations(annotations: &Value, path: &FieldCursor, findings: &mut Findings) {
    for (key, _) in members(annotations) {
        check_key(&key.to_lowercase(), &path.field(key), findings);
    }
    let size: usize = members(annotations).map(|(key, value)| key.len() + text(value).len()).sum();
    if size > MAX_ANNOTATIONS_BYTES {
        findings.malformed(path, format!("must be at most {MAX_ANNOTATIONS_BYTES} bytes in all, and are {size}"));
    }
}

fn check_finalizers(finalizers: &[Value], path: &FieldCursor, findings: &mut Findings) {
    for (index, finalizer) in finalizers.iter().enumerate().filter(|(_, it)| it.is_string() || it.is_null()) {
        check_name(text(finalizer), NameRule::Qualified, &path.index(index), findings);
    }
    let has_both = finalizers.contains(&"orphan".into()) && finalizers.contains(&"foregroundDeletion".into());
    findings.require(!has_both, path, "cannot have both `orphan` and `foregroundDeletion`");
}

fn check_owners(owners: &[Value], path: &FieldCursor, findings: &mut Findings) {
    for (index, owner) in owners.iter().enumerate() {
        let path = &path.index(index);
        let version = match Vec::from_iter(text(&owner["apiVersion"]).split('/'))[..] {
            [version] | [_, version] => version,
            _ => "",
        };
        findings.require(!version.is_empty(), &path.field("apiVersion"), "must name a version");
        for field in ["kind", "name", "uid"] {
            findings.require(!text(&owner[field]).is_empty(), &path.field(field), "is required");
        }
        findings.require(owner["apiVersion"] != "v1" || owner["kind"] != "Event", path, "an Event cannot be an owner");
    }
    // The server drops an owner that is repeated exactly.
    let mut controllers = owners.iter().filter(|owner| owner["controller"] == true);
    let first = controllers.next();
    findings.require(controllers.all(|other| Some(other) == first), path, "only one owner can be the controller");
}
