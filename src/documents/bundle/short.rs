//! Changes that apply only with short names, because existing programs depend on the long form.

use std::collections::HashMap;

use serde_json::Value;

use crate::documents::kinds::Kind;
use crate::model::discovery::api_version;
use crate::openapi::json::{Object, ObjectExt, members, object, text};
use crate::openapi::schema::{self, RESOURCE_FIELDS};

/// Makes `apiVersion` and `kind` constants: generators fill in the default, and the enum allows no other value.
pub fn fix_type(root: &mut Object, kind: &Kind) {
    for (field, value) in [("apiVersion", api_version(kind.group, kind.version)), ("kind", kind.name.to_owned())] {
        let properties = root.entry("properties").or_insert_with(|| Object::new().into());
        let Some(properties) = properties.as_object_mut() else { return };
        properties.set(field, object! {"type": "string", "enum": [value], "default": value});
        // Both stay optional in a built-in kind: its list items lack them, and the server does not require them.
        if kind.custom.is_some() {
            schema::require(root, field);
        }
    }
}

/// If several fields would become the same class member, declares one and leaves the rest as additional properties.
pub fn separate_twins(root: &mut Object) {
    schema::walk(root, &mut |node| {
        let twins = twins_in(node.at("properties"));
        if twins.is_empty() {
            return;
        }
        if let Some(properties) = node.child("properties") {
            twins.iter().for_each(|twin| drop(properties.remove(twin)));
        }
        let mut required = node.take_array("required");
        required.retain(|field| node.at("properties").get(text(field)).is_some());
        node.set_nonempty("required", required);
        let note = format!("{} Among its additional properties: {}.", text(node.at("description")), twins.join(", "));
        node.set("description", note.trim_start());
        node.set("additionalProperties", true);
    });
}

/// Returns the fields to drop. In each colliding set, the one closest to camel case stays.
fn twins_in(properties: &Value) -> Vec<String> {
    let mut fields: Vec<&String> = members(properties).map(|(field, _)| field).collect();
    fields.sort_by_key(|field| {
        let is_resource_field = RESOURCE_FIELDS.contains(&field.as_str());
        let has_punctuation = field.contains(|letter: char| !letter.is_alphanumeric());
        (!is_resource_field, has_punctuation, field.starts_with(char::is_uppercase))
    });
    let mut declared = HashMap::new();
    fields.retain(|field| {
        let folded = field.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
        declared.entry(folded).or_insert(*field) != field
    });
    fields.into_iter().cloned().collect()
}
