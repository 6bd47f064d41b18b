//! Runs the CEL rules of a schema on an object.

use std::sync::Arc;

use cel::Value;
use cel::objects::Key;
use chrono::NaiveTime;
use serde_json::Value as Json;

use super::correlation::Old;
use super::findings::Findings;
use crate::gocompat::expression::{self, Budget, EvalError, UnorderedList, map};
use crate::gocompat::{format, go};
use crate::openapi::json::elements;
use crate::schema::structural::{FieldCursor, ListType, Rule, Schema, Type};

const MAX_MESSAGE_LEN: usize = 5 << 10;

pub fn check(json: &Json, old: Option<Old>, schema: &Schema, path: &FieldCursor, findings: &mut Findings) {
    if schema.has_rules && !findings.is_malformed {
        let node = Node::new(&rule_value(json, Some(schema)), json, old, false);
        Run { budget: Budget::default(), findings }.walk(&node, schema, path);
    }
}

/// The server also validates a default as an update in which `oldSelf` equals `self`.
pub fn check_unchanged(json: &Json, schema: &Schema, path: &FieldCursor, findings: &mut Findings) {
    let node = Node::new(&rule_value(json, Some(schema)), json, None, false);
    let mut run = Run { budget: Budget::default(), findings };
    for rule in schema.rules.iter().filter(|rule| rule.uses_old_self()) {
        run.apply(rule, &node, Some(&node.value), schema, path);
    }
}

/// A value that rules run on.
struct Node<'a> {
    value: Value,
    json: &'a Json,
    old: Option<Old<'a>>,
    /// If so, a rule that does not read `oldSelf` may fail, which Kubernetes calls ratcheting.
    is_unchanged: bool,
}

impl<'a> Node<'a> {
    fn new(value: &Value, json: &'a Json, old: Option<Old<'a>>, is_parent_unchanged: bool) -> Self {
        let is_unchanged = is_parent_unchanged || old.is_some_and(|old| old.is_unchanged_in(json));
        Self { value: value.clone(), json, old, is_unchanged }
    }

    fn field(&self, name: &str, value: &Value) -> Self {
        Self::new(value, &self.json[name], self.old.and_then(|old| old.field(name)), self.is_unchanged)
    }
}

struct Run<'a> {
    budget: Budget,
    findings: &'a mut Findings,
}

impl Run<'_> {
    fn walk(&mut self, node: &Node, schema: &Schema, path: &FieldCursor) {
        if !schema.has_rules || node.value == Value::Null {
            return;
        }
        let old = node.old.filter(|old| !schema.rules.is_empty() && !old.value.is_null());
        let old = old.map(|old| rule_value(old.value, Some(schema)));
        for rule in &schema.rules {
            self.apply(rule, node, old.as_ref(), schema, path);
        }
        if let Some((items, item_schema)) = expression::items_of(&node.value).zip(schema.items.as_ref()) {
            let json = elements(node.json);
            for (index, ((item, json), old)) in items.iter().zip(json).zip(Old::items(node.old, json)).enumerate() {
                self.walk(&Node::new(item, json, old, node.is_unchanged), item_schema, &path.index(index));
            }
        }
        for (name, property) in schema.properties.iter().filter(|(_, property)| property.has_rules) {
            if let Some(field) = expression::field_of(&node.value, name) {
                self.walk(&node.field(name, field), property, &path.field(name));
            }
        }
        if let (Value::Map(entries), Some(value_schema)) = (&node.value, schema.values()) {
            let mut entries = Vec::from_iter(entries.map.iter());
            entries.sort_by_key(|(key, _)| *key);
            for (key, entry) in entries {
                let Key::String(key) = key else { continue };
                self.walk(&node.field(key, entry), value_schema, &path.field(key));
            }
        }
    }

    fn apply(&mut self, rule: &Rule, node: &Node, old: Option<&Value>, schema: &Schema, path: &FieldCursor) {
        if self.budget.is_used_up() {
            return;
        }
        let source = rule.condition.source();
        let old_self = match old {
            _ if rule.is_old_self_optional() => old.cloned().map_or_else(expression::none, expression::some),
            None if rule.uses_old_self() => return,
            _ => old.cloned().unwrap_or(Value::Null),
        };
        let outcome = match rule.condition.program() {
            Err(error) => Err(EvalError::Unsupported(error.to_string())),
            Ok(program) => program.evaluate(&node.value, &old_self, &mut self.budget),
        };
        match outcome {
            Ok(Value::Bool(true)) => {}
            Ok(_) if node.is_unchanged && !rule.uses_old_self() => {}
            Ok(_) => {
                let (fields, _) = schema.follow(&rule.field_path).unzip();
                let message = self.message(rule, &node.value, &old_self);
                self.findings.error_at(path.path_to(&fields.unwrap_or_default()), message);
            }
            Err(EvalError::Failed(cause) | EvalError::TooCostly(cause)) => {
                let name = if rule.message.is_empty() { source } else { &rule.message };
                self.findings.error(path, format!("a rule cannot be evaluated, as {cause}: {name}"));
            }
            Err(EvalError::Unsupported(cause)) => {
                self.findings.not_checked(path, format_args!("the rule `{source}`: {cause}"))
            }
        }
    }

    fn message(&mut self, rule: &Rule, value: &Value, old_self: &Value) -> String {
        let program = rule.message_expression.as_ref().and_then(|expression| expression.program().ok());
        let computed = program.and_then(|program| program.evaluate(value, old_self, &mut self.budget).ok());
        let is_usable = |text: &str| (1..=MAX_MESSAGE_LEN).contains(&text.len()) && !text.contains('\n');
        match computed {
            Some(Value::String(text)) if is_usable(text.trim()) => text.trim().to_owned(),
            _ if rule.message.is_empty() => format!("breaks the rule {}", rule.condition.source()),
            _ => rule.message.clone(),
        }
    }
}

/// Converts JSON to CEL. The schema says which strings are times, durations or bytes, and which numbers are doubles.
fn rule_value(json: &Json, schema: Option<&Schema>) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(truth) => Value::Bool(*truth),
        Json::Number(number) => match number.as_i64() {
            Some(whole) if schema.is_none_or(|schema| schema.types() != [Type::Number]) => Value::Int(whole),
            _ => Value::Float(number.as_f64().unwrap_or_default()),
        },
        Json::String(text) => schema.and_then(|schema| formatted(text, schema)).unwrap_or_else(|| text.as_str().into()),
        Json::Array(items) => {
            let item_schema = schema.and_then(|schema| schema.items.as_deref());
            let items = Arc::new(items.iter().map(|item| rule_value(item, item_schema)).collect());
            match schema.filter(|schema| schema.list_type != ListType::Atomic) {
                Some(schema) => Value::Opaque(Arc::new(UnorderedList { items, keys: schema.list_keys.clone() })),
                None => Value::List(items),
            }
        }
        Json::Object(fields) => {
            let is_map = schema.is_none_or(|schema| schema.properties.is_empty());
            let set = fields.iter().filter(|(_, value)| is_map || !value.is_null());
            let field = |(name, value): (&String, _)| {
                (name.clone().into(), rule_value(value, schema.and_then(|schema| schema.field(name))))
            };
            map(set.map(field).collect())
        }
    }
}

fn formatted(text: &str, schema: &Schema) -> Option<Value> {
    match schema.format.as_str() {
        _ if schema.is_int_or_string => None,
        "duration" => format::duration(text).map(Value::Duration),
        "date" => Some(Value::Timestamp(go::date(text)?.and_time(NaiveTime::MIN).and_utc().into())),
        "date-time" => go::time(text).map(Value::Timestamp),
        "byte" => go::base64(text).map(|bytes| Value::Bytes(bytes.into())),
        _ => None,
    }
}
