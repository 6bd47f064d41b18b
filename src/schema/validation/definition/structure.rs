//! What the API server requires of a schema besides being structural: of `metadata`, list types and CEL rules.

use std::collections::HashSet;

use crate::gocompat::expression::{Expression, Program};
use crate::model::embedded::Release;
use crate::openapi::schema::{EMBEDDED, LIST_MAP_KEYS, RESOURCE_FIELDS};
use crate::schema::structural::field_usage::FieldUsage;
use crate::schema::structural::{FieldCursor, ListType, Rule, Schema, Type};
use crate::schema::validation::{Findings, custom};

/// What the schemas above a node mean for it.
#[derive(Clone, Copy)]
struct Position {
    release: Release,
    is_root: bool,
    /// The node is inside a list without keys, so the server cannot find its `oldSelf`.
    is_uncorrelated: bool,
    is_in_resource_fields: bool,
    forbids_defaults: bool,
}

pub fn check(root: &Schema, release: Release, path: &FieldCursor, findings: &mut Findings) {
    if let Some(metadata) = root.properties.get("metadata") {
        let mut allowed = Schema {
            declared_type: metadata.declared_type,
            default: metadata.default.clone(),
            default_len: metadata.default_len,
            properties: metadata.properties.clone(),
            has_rules: metadata.has_rules,
            annotations: metadata.annotations.clone(),
            ..Schema::default()
        };
        allowed.annotations.retain(|keyword, _| ["example", "externalDocs"].contains(keyword));
        let cause = "can only have a type, and constrain `name` and `generateName`";
        findings.require(**metadata == allowed, &path.field("properties").field("metadata"), cause);
    }
    let position = Position {
        release,
        is_root: true,
        is_uncorrelated: false,
        is_in_resource_fields: false,
        forbids_defaults: false,
    };
    check_node(root, position, path, findings);
}

fn check_node(schema: &Schema, position: Position, path: &FieldCursor, findings: &mut Findings) {
    let is_forbidden_default = position.forbids_defaults && schema.default.is_some();
    findings.require(!is_forbidden_default, &path.field("default"), "cannot be given in this part of a resource");
    custom::check_size(schema.default_len, &path.field("default"), findings);
    let is_misplaced = schema.is_embedded && position.is_in_resource_fields;
    findings.require(!is_misplaced, &path.field(EMBEDDED), "is not allowed in a resource's metadata");
    check_list(schema, path, findings);
    check_rules(schema, position, &path.field("x-kubernetes-validations"), findings);

    let below = Position { is_root: false, ..position };
    for (name, property) in &schema.properties {
        let mut position_of_property = below;
        if (position.is_root || schema.is_embedded) && RESOURCE_FIELDS.contains(&name.as_str()) {
            position_of_property.is_in_resource_fields = true;
            position_of_property.forbids_defaults |= position.is_root;
        }
        check_node(property, position_of_property, &path.field("properties").field(name), findings);
    }
    if let Some(items) = &schema.items {
        let is_uncorrelated = below.is_uncorrelated || schema.list_type != ListType::Map;
        check_node(items, Position { is_uncorrelated, ..below }, &path.field("items"), findings);
    }
    if let Some(values) = schema.values() {
        let forbids_defaults = below.forbids_defaults || below.is_in_resource_fields;
        check_node(values, Position { forbids_defaults, ..below }, &path.field("additionalProperties"), findings);
    }
}

fn check_list(list: &Schema, path: &FieldCursor, findings: &mut Findings) {
    let in_keys = &path.field(LIST_MAP_KEYS);
    let is_map = list.list_type == ListType::Map;
    findings.require(is_map || list.list_keys.is_empty(), in_keys, "needs `x-kubernetes-list-type: map`");
    findings.require(!is_map || !list.list_keys.is_empty(), in_keys, "is required in a list of the type map");
    let Some(items) = list.items.as_ref().filter(|_| list.list_type != ListType::Atomic) else { return };
    let in_items = &path.field("items");
    findings.require(!items.is_nullable, &in_items.field("nullable"), "cannot be true in a set or a map");
    if !is_map {
        let is_atomic = match items.declared_type {
            Some(Type::Object) => items.is_atomic_map,
            _ => items.list_type == ListType::Atomic,
        };
        return findings.require(is_atomic, in_items, "in a set, must be scalars, or objects or lists marked atomic");
    }
    if items.declared_type != Some(Type::Object) {
        return findings.error(&in_items.field("type"), "must be `object` in a list of the type map");
    }
    let mut seen = HashSet::new();
    for (index, name) in list.list_keys.iter().enumerate() {
        let cause = match items.properties.get(name) {
            _ if !seen.insert(name) => "is listed twice",
            None => "is not a property of the items",
            Some(key) if matches!(key.declared_type, Some(Type::Object | Type::Array)) => "must be a scalar",
            Some(key) if key.is_nullable => "cannot be nullable",
            Some(key) if key.default.is_none() && !items.required.contains(name) => {
                "must be required, or have a default"
            }
            Some(_) => continue,
        };
        findings.error(&in_keys.index(index), format!("the key {name:?} {cause}"));
    }
}

/// Checks `x-kubernetes-validations` as far as that is possible without a CEL type checker.
fn check_rules(schema: &Schema, position: Position, path: &FieldCursor, findings: &mut Findings) {
    if !schema.rules.is_empty() && schema.types().is_empty() {
        return findings.error(path, "a rule needs a schema with a type");
    }
    for (index, rule) in schema.rules.iter().enumerate() {
        check_rule(rule, schema, position, &path.index(index), findings);
    }
}

fn check_rule(rule: &Rule, schema: &Schema, position: Position, path: &FieldCursor, findings: &mut Findings) {
    let has_lines = |text: &str| text.contains(['\n', '\r']);
    findings.require(!has_lines(&rule.message), &path.field("message"), "must be one line");
    let lacks_message = rule.message.is_empty() && has_lines(rule.condition.source());
    findings.require(!lacks_message, &path.field("message"), "is required for a rule of several lines");
    let is_field = schema.follow(&rule.field_path).is_some() && !has_lines(&rule.field_path);
    findings.require(is_field, &path.field("fieldPath"), "must lead to a field below the rule, as in `.a.b`");
    if let Some(message) = &rule.message_expression {
        compile(message, schema, position, &path.field("messageExpression"), findings);
    }
    let Some(program) = compile(&rule.condition, schema, position, &path.field("rule"), findings) else { return };
    if program.uses_old_self {
        let cause = "cannot use oldSelf inside a list that is not of the type map";
        findings.require(!position.is_uncorrelated, &path.field("rule"), cause);
    } else {
        let cause = "can only be given for a rule that uses oldSelf";
        findings.require(rule.optional_old_self.is_none(), &path.field("optionalOldSelf"), cause);
    }
}

fn compile<'a>(
    expression: &'a Expression,
    schema: &Schema,
    position: Position,
    path: &FieldCursor,
    findings: &mut Findings,
) -> Option<&'a Program> {
    if expression.source().is_empty() {
        findings.error(path, "cannot be empty");
        return None;
    }
    let program =
        expression.program().inspect_err(|error| findings.error(path, format!("does not compile: {error}"))).ok()?;
    if let Some(field) = FieldUsage::of(program, schema, position.is_root).undeclared.first() {
        findings.error(path, format!("does not compile: a rule can see no field `{field}` there"));
    }
    if let Some(function) = program.newer_function.filter(|_| !position.release.is_at_least(35)) {
        findings.error(path, format!("does not compile: a new rule can use `{function}` only from Kubernetes 1.35 on"));
    }
    Some(program)
}
