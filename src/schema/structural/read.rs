//! Reads a [`Schema`] from JSON. Keywords of the wrong type are ignored here, and reported by `check`.

use std::sync::Arc;

use serde_json::Value;

use super::{Additional, Bound, ListType, Range, Rule, Schema, Type};
use crate::gocompat::Pattern;
use crate::gocompat::expression::Expression;
use crate::gocompat::names::NameRule;
use crate::model::embedded::Release;
use crate::openapi::json::{elements, members, text};
use crate::openapi::schema::{EMBEDDED, INT_OR_STRING, LIST_MAP_KEYS, LIST_TYPE, MAP_TYPE, PRESERVE_UNKNOWN};
use crate::openapi::structural::int_or_string_branches;

const ANNOTATIONS: [&str; 4] = ["description", "title", "example", "externalDocs"];

impl Schema {
    pub fn read(json: &Value, release: Release) -> Self {
        Self::read_with(json, release, &mut |child| Arc::new(Self::read(child, release)))
    }

    pub(super) fn read_with(json: &Value, release: Release, read_child: &mut dyn FnMut(&Value) -> Arc<Schema>) -> Self {
        let mut schema = Self::default();
        for (keyword, value) in members(json).filter(|(_, value)| !value.is_null()) {
            match keyword.as_str() {
                "properties" => {
                    schema.properties = members(value).map(|(name, child)| (name.clone(), read_child(child))).collect()
                }
                "items" if value.is_object() => schema.items = Some(read_child(value)),
                "additionalProperties" => {
                    schema.additional = match value {
                        Value::Bool(is_allowed) => Additional::Allowed(*is_allowed),
                        values => Additional::Values(read_child(values)),
                    }
                }
                "minimum" => schema.minimum = bound(value, &json["exclusiveMinimum"]),
                "maximum" => schema.maximum = bound(value, &json["exclusiveMaximum"]),
                _ => schema.read_keyword(keyword, value, release),
            }
        }
        if schema.is_int_or_string {
            schema.drop_redundant_types(json);
        }
        schema.read_format(release);
        schema.default_len = schema.default.as_ref().map_or(0, |default| schema.len_with_defaults(default));
        schema.has_rules = !schema.rules.is_empty() || schema.children().any(|child| child.has_rules);
        schema
    }

    fn read_keyword(&mut self, keyword: &str, value: &Value, release: Release) {
        let branches = || elements(value).iter().map(|branch| Self::read(branch, release)).collect();
        let names = || elements(value).iter().map(|name| text(name).to_owned()).collect();

        match keyword {
            "minLength" => self.length.min = value.as_i64(),
            "maxLength" => self.length.max = value.as_i64(),
            "minItems" => self.item_count.min = value.as_i64(),
            "maxItems" => self.item_count.max = value.as_i64(),
            "minProperties" => self.property_count.min = value.as_i64(),
            "maxProperties" => self.property_count.max = value.as_i64(),
            "type" => self.declared_type = Type::ALL.into_iter().find(|known| value == known.name()),
            "format" => self.format = text(value).to_owned(),
            "nullable" => self.is_nullable = value == true,
            "default" => self.default = Some(value.clone()),
            "enum" => {
                self.allowed = elements(value).to_vec();
                if self.allowed.len() > 32 {
                    self.allowed_index = self.allowed.iter().map(Value::to_string).collect();
                }
            }
            "multipleOf" => self.multiple_of = value.as_f64(),
            "pattern" if value != "" => self.pattern = Some(Pattern::new(text(value))),
            "required" => self.required = names(),
            "allOf" => self.all_of = branches(),
            "anyOf" => self.any_of = branches(),
            "oneOf" => self.one_of = branches(),
            "not" => self.not = Some(Self::read(value, release).into()),
            INT_OR_STRING => self.is_int_or_string = value == true,
            PRESERVE_UNKNOWN => self.preserves_unknown = value == true,
            EMBEDDED => self.is_embedded = value == true,
            LIST_TYPE if value == "set" => self.list_type = ListType::Set,
            LIST_TYPE if value == "map" => self.list_type = ListType::Map,
            LIST_MAP_KEYS => self.list_keys = names(),
            MAP_TYPE => self.is_atomic_map = value == "atomic",
            "x-kubernetes-validations" => self.rules = elements(value).iter().map(rule).collect(),
            _ => self
                .annotations
                .extend(ANNOTATIONS.into_iter().find(|known| *known == keyword).map(|key| (key, value.clone()))),
        }
    }

    fn read_format(&mut self, release: Release) {
        self.name_format = match self.format.replace('-', "").as_str() {
            "k8sshortname" if release.is_at_least(35) => Some(NameRule::Label),
            "k8slongname" if release.is_at_least(35) => Some(NameRule::Subdomain),
            _ => None,
        };
        self.range = match (self.types(), self.format.as_str()) {
            _ if !release.is_at_least(36) => None,
            ([Type::Integer], "int32") => Some(Range::Int32),
            ([Type::Integer], _) => Some(Range::Int64),
            ([Type::Number], "float") => Some(Range::Float),
            _ => None,
        };
    }

    /// Drops the `anyOf` branches that only repeat `x-kubernetes-int-or-string`.
    fn drop_redundant_types(&mut self, json: &Value) {
        if json["anyOf"] == int_or_string_branches() {
            self.any_of.clear();
        }
        if json["allOf"][0]["anyOf"] == int_or_string_branches() {
            self.all_of[0].any_of.clear();
            self.all_of.retain(|branch| *branch != Self::default());
        }
    }
}

fn bound(limit: &Value, is_exclusive: &Value) -> Option<Bound> {
    Some(Bound { limit: limit.as_f64()?, is_exclusive: is_exclusive == true })
}

fn rule(json: &Value) -> Rule {
    let message_expression = json["messageExpression"].as_str().filter(|source| !source.is_empty());
    Rule {
        condition: Expression::new(text(&json["rule"])),
        message: text(&json["message"]).trim().to_owned(),
        message_expression: message_expression.map(Expression::new),
        reason: text(&json["reason"]).to_owned(),
        field_path: text(&json["fieldPath"]).to_owned(),
        optional_old_self: json["optionalOldSelf"].as_bool(),
    }
}
