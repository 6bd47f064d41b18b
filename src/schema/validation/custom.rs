//! The steps that a custom object goes through, in the server's order.

use serde_json::Value;

use super::findings::Findings;
use super::{decode, lists, metadata, rules, values};
use crate::gocompat::names::NameRule;
use crate::model::api::{Api, Version};
use crate::model::details::ScalePaths;
use crate::openapi::json::{elements, members};
use crate::schema::structural::{FieldCursor, Schema};

/// One version of a custom kind.
pub struct CustomKind {
    /// `None` if the server publishes none.
    pub schema: Option<Schema>,
    pub is_namespaced: bool,
    pub has_status: bool,
    /// The old `spec.preserveUnknownFields`.
    pub keeps_unknown: bool,
    pub scale: Option<ScalePaths>,
}

impl CustomKind {
    pub fn new(api: &Api, version: &Version) -> Self {
        let details = api.version_details(version);
        Self {
            schema: version.schema.as_deref().map(Schema::parse),
            is_namespaced: api.namespaced,
            has_status: version.has_status,
            keeps_unknown: api.preserves_unknown_fields,
            scale: details.and_then(|details| details.scale.clone()),
        }
    }

    /// Leaves `object` as it would be stored.
    pub fn create(&self, object: &mut Value, findings: &mut Findings) {
        let root = &FieldCursor::Root;
        metadata::decode(&object["metadata"], &root.field("metadata"), findings);
        if let Some(schema) = &self.schema {
            if !self.keeps_unknown {
                decode::prune(object, schema, true, root, findings);
            }
            if !decode::apply_defaults(object, schema, findings) {
                return;
            }
        }
        let Some(fields) = object.as_object_mut() else { return };
        if self.has_status {
            fields.remove("status");
        }
        metadata::create(fields, NameRule::Subdomain, self.is_namespaced, findings);
        let Some(schema) = &self.schema else {
            return findings.not_checked(root, "anything but metadata, as no schema of this kind is known");
        };
        check_value(object, schema, root, findings);
        if let Some(scale) = &self.scale {
            check_scale(object, scale, findings);
        }
        rules::check(object, schema, root, findings);
    }
}

/// All that is asked of a complete value, but for the rules.
fn check_value(value: &Value, schema: &Schema, place: &FieldCursor, findings: &mut Findings) {
    check_as_default(value, schema, place, findings);
    visit(value, schema, place, &mut |value, schema, place| {
        if let Value::Array(items) = value {
            lists::check(items, schema, place, findings);
        }
    });
}

/// The same without list types, which the server forgets in a default.
pub fn check_as_default(value: &Value, schema: &Schema, place: &FieldCursor, findings: &mut Findings) {
    values::check(value, schema, place, findings);
    visit(value, schema, place, &mut |value, schema, place| {
        if let Some(resource) = value.as_object().filter(|_| schema.is_embedded) {
            metadata::check_embedded(resource, place, findings);
        }
    });
}

/// Whether a field passes with this value, whatever the rest of its object.
pub fn accepts_alone(value: &Value, schema: &Schema) -> bool {
    let mut value = value.clone();
    let mut findings = Findings::default();
    decode::prune(&mut value, schema, false, &FieldCursor::Root, &mut findings);
    if !decode::apply_defaults(&mut value, schema, &mut findings) {
        return false;
    }
    check_value(&value, schema, &FieldCursor::Root, &mut findings);
    rules::check(&value, schema, &FieldCursor::Root, &mut findings);
    findings.faults.is_empty() && findings.notes.is_empty()
}

/// Visits each object and list that has a schema.
fn visit(value: &Value, schema: &Schema, place: &FieldCursor, visitor: &mut impl FnMut(&Value, &Schema, &FieldCursor)) {
    visitor(value, schema, place);
    let is_compound = |value: &Value| value.is_object() || value.is_array();
    for (name, value) in members(value).filter(|(_, value)| is_compound(value)) {
        if let Some(declared) = schema.field(name) {
            visit(value, declared, &place.field(name), visitor);
        }
    }
    let Some(of_items) = &schema.items else { return };
    for (index, item) in elements(value).iter().enumerate().filter(|(_, item)| is_compound(item)) {
        visit(item, of_items, &place.index(index), visitor);
    }
}

fn check_scale(object: &Value, scale: &ScalePaths, findings: &mut Findings) {
    for (fields, is_replicas) in scale.fields() {
        let mut found = Some(object);
        let mut is_reachable = true;
        for field in &fields {
            is_reachable &= found.is_none_or(|holder| holder.is_object() || holder.is_null());
            found = found.and_then(|holder| holder.get(field));
        }
        let is_count = |value: &Value| value.as_i64().is_some_and(|count| (0..=i64::from(i32::MAX)).contains(&count));
        let is_fit = found.is_none_or(|value| if is_replicas { is_count(value) } else { value.is_string() });
        let path = FieldCursor::Root.path_to(&fields);
        if (!is_reachable || !is_fit) && findings.faults.iter().all(|fault| fault.path != path) {
            let expected = if is_replicas { "an integer from 0 to 2147483647" } else { "a string" };
            findings.fault_at(path, format!("must be {expected}, for the scale subresource"));
        }
    }
}
