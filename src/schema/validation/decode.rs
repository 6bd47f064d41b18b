//! What the server does to a custom object before it checks it: unknown fields and nulls go, and defaults come.

use serde_json::Value;

use super::findings::Findings;
use crate::model::definition::MAX_DEFINITION_BYTES;
use crate::openapi::json::Object;
use crate::openapi::schema::RESOURCE_FIELDS;
use crate::schema::structural::{Additional, FieldCursor, Schema, Type};

/// Reports and removes the fields that the schema does not declare.
pub fn prune(value: &mut Value, schema: &Schema, is_resource: bool, place: &FieldCursor, findings: &mut Findings) {
    Pruning { is_resource, keeps_unknown: false }.prune(value, schema, place, findings);
}

#[derive(Clone, Copy, Default)]
struct Pruning {
    is_resource: bool,
    /// A list that preserves unknown fields does so in its items too.
    keeps_unknown: bool,
}

impl Pruning {
    fn prune(self, value: &mut Value, schema: &Schema, place: &FieldCursor, findings: &mut Findings) {
        let keeps_unknown = self.keeps_unknown || schema.preserves_unknown;
        let is_resource = self.is_resource || schema.is_embedded;
        match value {
            Value::Object(fields) => Self { is_resource, keeps_unknown }.prune_fields(fields, schema, place, findings),
            Value::Array(items) => {
                let undeclared = Schema::default();
                let of_items = schema.items.as_deref().unwrap_or(&undeclared);
                for (index, item) in items.iter_mut().enumerate() {
                    Self { is_resource: false, keeps_unknown }.prune(item, of_items, &place.index(index), findings);
                }
            }
            _ => {}
        }
    }

    fn prune_fields(self, fields: &mut Object, schema: &Schema, place: &FieldCursor, findings: &mut Findings) {
        // A map where something else belongs gets one fault, for its type, and not one for each key.
        if !schema.types().is_empty() && schema.types() != [Type::Object] {
            return;
        }
        fields.retain(|name, value| {
            match schema.field(name) {
                _ if self.is_resource && RESOURCE_FIELDS.contains(&name.as_str()) => {}
                Some(declared) => Self::default().prune(value, declared, &place.field(name), findings),
                None if schema.additional != Additional::Unsaid => {
                    Self::default().prune(value, &Schema::default(), &place.field(name), findings)
                }
                None if self.keeps_unknown => {}
                None => {
                    findings.unknown(place, name, schema.properties.keys());
                    return false;
                }
            }
            true
        });
    }
}

/// Applies defaults, unless the value would become too large. Returns whether it did.
pub fn apply_defaults(value: &mut Value, schema: &Schema, findings: &mut Findings) -> bool {
    let fits = check_size(schema.len_with_defaults(value), &FieldCursor::Root, findings);
    if fits {
        complete(value, schema);
    }
    fits
}

/// Returns whether a value of `len` bytes, with its defaults, is within the limit on an object's size.
pub fn check_size(len: usize, place: &FieldCursor, findings: &mut Findings) -> bool {
    let fits = len <= MAX_DEFINITION_BYTES;
    if !fits {
        let limit = MAX_DEFINITION_BYTES >> 20;
        findings.fault(place, format!("is larger than the limit of {limit} MiB once defaults are applied"));
    }
    fits
}

/// A null that the schema does not allow is replaced by the default. A field with no default is then removed.
fn complete(value: &mut Value, schema: &Schema) {
    if let Some(default) = schema.default.as_ref().filter(|_| value.is_null() && !schema.is_nullable) {
        *value = default.clone();
    }
    match (value, &schema.items) {
        (Value::Object(fields), _) => {
            for (name, property) in &schema.properties {
                if let Some(default) = &property.default {
                    fields.entry(name).or_insert_with(|| default.clone());
                }
            }
            fields.retain(|name, value| {
                let Some(declared) = schema.field(name) else { return true };
                complete(value, declared);
                declared.is_nullable || !value.is_null()
            });
        }
        (Value::Array(items), Some(of_items)) => items.iter_mut().for_each(|item| complete(item, of_items)),
        _ => {}
    }
}
