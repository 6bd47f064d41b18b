//! Strict JSON Schemas of kinds. Where draft 7 cannot express a server's rule, the schema accepts more.

pub mod all;
mod branches;
mod keywords;
mod node;

use serde_json::{Value, json};

use self::node::Origin;
use super::kinds::{self, Kind, KindName};
use crate::gocompat::go;
use crate::gocompat::names::NameRule;
use crate::model::api_set::ApiSet;
use crate::model::discovery::api_version;
use crate::openapi::json::{Object, ObjectExt, elements, into_object, object, text};
use crate::openapi::schema;
use crate::schema::structural::{GoType, built_in};

pub const DRAFT: &str = "http://json-schema.org/draft-07/schema#";
const LABEL: &str = "[a-z0-9](?:[a-z0-9-]*[a-z0-9])?";
const WORD: &str = "[A-Za-z0-9](?:[A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?";

/// Builds the self-contained schema of one kind.
pub fn build(set: &ApiSet, name: &KindName) -> Option<Object> {
    let kind = kinds::find(set, name)?;
    let mut spec = kind.spec(set);
    spec.make_consistent();
    let root_name = kind.definition(&spec)?;
    let published = spec.schemas.at(&root_name).clone();
    let definitions = definitions(schema::closure(std::slice::from_ref(&published), &spec.schemas));
    let mut root = root(&kind, &root_name, into_object(published));
    root.set("$schema", DRAFT);
    root.set("definitions", definitions);
    Some(root)
}

/// Returns the path of a kind's schema below `jsonschema/`.
pub fn file_of(kind: &Kind) -> String {
    format!("{}/{}_{}.json", kind.group_name(), kind.name.to_lowercase(), kind.version)
}

pub fn definitions(mut published: Object) -> Object {
    for (name, definition) in &mut published {
        if let Some(definition) = definition.as_object_mut() {
            convert_built_in(name, definition, true);
        }
    }
    published
}

/// Converts a kind's own schema. `name` is its name in OpenAPI.
pub fn root(kind: &Kind, name: &str, mut root: Object) -> Object {
    let custom = kind.custom_version().map(|(_, version)| version);
    if custom.is_some() && root.contains_key("properties") {
        node::convert(&mut root, Origin::Custom, false);
    } else {
        convert_built_in(name, &mut root, false);
    }
    let mut properties = into_object(root.take("properties"));
    if let Some(status) = properties.child("status").filter(|_| custom.is_some_and(|version| version.has_status)) {
        schema::walk(status, &mut keep_only_fields);
    }
    let mut required = elements(root.at("required")).to_vec();
    for (field, value) in [("apiVersion", api_version(kind.group, kind.version)), ("kind", kind.name.to_owned())] {
        properties.set(field, json!({"type": "string", "enum": [value]}));
        required.retain(|name| name != field);
        required.push(field.into());
    }
    let name_rule =
        if custom.is_some() { Some(NameRule::Subdomain) } else { built_in::name_rule(kind.group, kind.name) };
    if let Some(rule) = name_rule {
        keywords::add_to_all_of(&mut root, metadata_constraints(rule));
    }
    // OpenAPI refers to the common type of `metadata` in place of the CRD's own constraints.
    let own: Value =
        custom.and_then(|version| serde_json::from_str(version.schema.as_deref()?).ok()).unwrap_or_default();
    let mut metadata = into_object(own["properties"]["metadata"].clone());
    if metadata.contains_key("properties") {
        let mut names = into_object(metadata.take("properties"));
        names.values_mut().filter_map(Value::as_object_mut).for_each(|name| node::convert(name, Origin::Custom, true));
        keywords::add_to_all_of(&mut root, object! {"properties": {"metadata": {"properties": names}}});
    }
    root.extend(object! {"title": kind.name, "required": required});
    root.set("properties", properties);
    root
}

/// On create, the server checks the status only for unknown fields, and then drops it.
fn keep_only_fields(node: &mut Object) {
    const KEPT: [&str; 5] = ["description", "properties", "additionalProperties", "items", "$ref"];
    node.retain(|keyword, _| KEPT.contains(&keyword.as_str()));
}

/// Adjusts a built-in type to what Go's decoder and the server enforce, which differs from its OpenAPI.
fn convert_built_in(name: &str, definition: &mut Object, optional: bool) {
    if let Some(Value::Array(required)) = definition.get_mut("required") {
        required.retain(|field| built_in::is_required(name, text(field)));
    }
    let is_of_a_status = name.ends_with("Status") || name.ends_with("Condition");
    schema::walk(definition, &mut |node| {
        if is_of_a_status {
            node.remove("enum");
        }
        // Go treats an empty string as unset.
        if let Some(Value::Array(allowed)) = node.get_mut("enum")
            && !allowed.contains(&"".into())
        {
            allowed.push("".into());
        }
        if node.at("format") == "int32" || node.at("format") == "int-or-string" {
            node.set("minimum", i32::MIN);
            node.set("maximum", i32::MAX);
        }
    });
    node::convert(definition, Origin::Kubernetes, optional);
    if GoType::of(name) == Some(GoType::Quantity) {
        definition.set("pattern", go::QUANTITY);
        definition.set("minLength", 1);
    }
}

/// Returns the server's rules for `metadata` on create.
fn metadata_constraints(rule: NameRule) -> Object {
    let subdomain = format!(r"{LABEL}(?:\.{LABEL})*");
    // An empty name counts as unset.
    let name = match rule {
        NameRule::Label => json!({"pattern": format!("^(?:{LABEL})?$"), "maxLength": 63}),
        NameRule::Subdomain => json!({"pattern": format!("^(?:{subdomain})?$"), "maxLength": 253}),
        _ => json!({"pattern": "^[^/%]*$", "not": {"enum": [".", ".."]}}),
    };
    let non_empty =
        |field: &str| json!({"required": [field], "properties": {field: {"type": "string", "minLength": 1}}});
    let key = |prefix: &str| -> Value { json!({"pattern": format!("^(?:{prefix}/)?{WORD}$")}) };
    let metadata = json!({
        "type": "object",
        "anyOf": [non_empty("name"), non_empty("generateName")],
        "properties": {
            "name": name,
            "labels": {"propertyNames": key(&subdomain), "additionalProperties": {"pattern": format!("^(?:{WORD})?$")}},
            "annotations": {"propertyNames": key(&subdomain.replace("a-z", "A-Za-z"))},
        },
    });
    object! {"required": ["metadata"], "properties": {"metadata": metadata}}
}
