//! Runs the CEL rules of a schema over an object.

use cel::Value;
use cel::objects::Key;

use super::findings::Findings;
use crate::gocompat::expression::{self, Budget, Stop};
use crate::schema::structural::{FieldCursor, Rule, Schema, rule_value};

const MAX_MESSAGE_LEN: usize = 5 << 10;

pub fn check(json: &serde_json::Value, schema: &Schema, place: &FieldCursor, findings: &mut Findings) {
    if schema.has_rules && !findings.is_malformed {
        let value = rule_value(json, Some(schema));
        Run { budget: Budget::default(), findings }.walk(&value, schema, place);
    }
}

/// The server also tries a default as an update that changes nothing.
pub fn check_unchanged(json: &serde_json::Value, schema: &Schema, place: &FieldCursor, findings: &mut Findings) {
    let value = rule_value(json, Some(schema));
    let mut run = Run { budget: Budget::default(), findings };
    for rule in schema.rules.iter().filter(|rule| rule.uses_old_self()) {
        let old = if rule.is_old_self_optional() { expression::present(value.clone()) } else { value.clone() };
        run.apply(rule, &value, Some(old), schema, place);
    }
}

struct Run<'a> {
    budget: Budget,
    findings: &'a mut Findings,
}

impl Run<'_> {
    fn walk(&mut self, value: &Value, schema: &Schema, place: &FieldCursor) {
        if !schema.has_rules || *value == Value::Null {
            return;
        }
        for rule in &schema.rules {
            let old = rule.is_old_self_optional().then(expression::absent);
            self.apply(rule, value, old, schema, place);
        }
        if let Some((items, of_items)) = expression::items_of(value).zip(schema.items.as_ref()) {
            for (index, item) in items.iter().enumerate() {
                self.walk(item, of_items, &place.index(index));
            }
        }
        for (name, property) in schema.properties.iter().filter(|(_, property)| property.has_rules) {
            if let Some(field) = expression::field_of(value, name) {
                self.walk(field, property, &place.field(name));
            }
        }
        if let (Value::Map(entries), Some(of_values)) = (value, schema.values()) {
            let mut entries = Vec::from_iter(entries.map.iter());
            entries.sort_by_key(|(key, _)| *key);
            for (key, entry) in entries {
                let Key::String(key) = key else { continue };
                self.walk(entry, of_values, &place.field(key));
            }
        }
    }

    fn apply(&mut self, rule: &Rule, value: &Value, old: Option<Value>, schema: &Schema, place: &FieldCursor) {
        let source = rule.condition.source();
        let outcome = match (rule.condition.program(), old) {
            (Err(error), _) => Err(Stop::Undecided(error.to_string())),
            (Ok(program), None) if program.uses_old_self => return,
            (Ok(program), old) => program.evaluate(value, &old.unwrap_or(Value::Null), &mut self.budget),
        };
        match outcome {
            Ok(Value::Bool(true)) => {}
            Ok(_) => {
                let (fields, _) = schema.follow(&rule.field_path).unzip();
                let message = self.message(rule, value);
                self.findings.fault_at(place.path_to(&fields.unwrap_or_default()), message);
            }
            Err(Stop::Error(cause)) => {
                let name = if rule.message.is_empty() { source } else { &rule.message };
                self.findings.fault(place, format!("a rule cannot be evaluated, as {cause}: {name}"));
            }
            Err(Stop::Undecided(cause)) => {
                self.findings.not_checked(place, format_args!("the rule `{source}`: {cause}"))
            }
        }
    }

    fn message(&mut self, rule: &Rule, value: &Value) -> String {
        let program = rule.message_expression.as_ref().and_then(|expression| expression.program().ok());
        let computed =
            program.and_then(|program| program.evaluate(value, &expression::absent(), &mut self.budget).ok());
        let is_usable = |text: &str| (1..=MAX_MESSAGE_LEN).contains(&text.len()) && !text.contains('\n');
        match computed {
            Some(Value::String(text)) if is_usable(text.trim()) => text.trim().to_owned(),
            _ if rule.message.is_empty() => format!("breaks the rule {}", rule.condition.source()),
            _ => rule.message.clone(),
        }
    }
}
