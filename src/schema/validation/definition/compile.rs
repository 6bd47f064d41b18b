//! Compiles each CEL rule of a schema, as the API server does, and checks its types and its estimated cost.

use super::budget::{Budget, Priced};
use crate::gocompat::expression::Expression;
use crate::model::embedded::Release;
use crate::schema::rules::{self, CelType, Checked, Declared};
use crate::schema::structural::{FieldCursor, FieldPath, ListType, Rule, Schema, Type};
use crate::schema::validation::Findings;

pub fn check(root: &Schema, release: Release, path: &FieldCursor, findings: &mut Findings) {
    let mut compiler =
        Compiler { release, findings, containers: Vec::new(), is_in_unkeyed_list: false, budget: Budget::default() };
    compiler.walk(Declared::new(root, true), &FieldCursor::Root, path);
    compiler.budget.check(path, findings);
}

struct Compiler<'a, 'f> {
    release: Release,
    findings: &'f mut Findings,
    /// The lists and maps above the current field, each with its place in an object.
    containers: Vec<(Declared<'a>, FieldPath)>,
    /// In a list that is not of the type map, the server cannot tell which old item a new one replaces.
    is_in_unkeyed_list: bool,
    budget: Budget<'a>,
}

impl<'a> Compiler<'a, '_> {
    /// `field` is the place in an object, and `path` the place in the definition.
    fn walk(&mut self, declared: Declared<'a>, field: &FieldCursor, path: &FieldCursor) {
        let schema = declared.schema;
        if !schema.has_rules {
            return;
        }
        if !schema.rules.is_empty() && schema.types().is_empty() {
            return self.findings.error(&path.field("x-kubernetes-validations"), "a rule needs a schema with a type");
        }
        for (index, rule) in schema.rules.iter().enumerate() {
            self.check_rule(rule, declared, field, &path.field("x-kubernetes-validations").index(index));
        }
        // The server prices a rule by the declared types above it, whatever other keywords they have.
        let is_container = match schema.declared_type {
            Some(Type::Array) => true,
            Some(Type::Object) => schema.additional != Default::default(),
            _ => false,
        };
        self.containers.extend(is_container.then(|| (declared, field.path())));
        for (name, property) in &schema.properties {
            self.walk(Declared::new(property, false), &field.field(name), &path.field("properties").field(name));
        }
        if let Some(values) = schema.values() {
            self.walk(Declared::new(values, false), &field.each(), &path.field("additionalProperties"));
        }
        if let Some(items) = &schema.items {
            let outer = self.is_in_unkeyed_list;
            self.is_in_unkeyed_list |= schema.list_type != ListType::Map;
            self.walk(Declared::new(items, false), &field.each(), &path.field("items"));
            self.is_in_unkeyed_list = outer;
        }
        self.containers.truncate(self.containers.len() - usize::from(is_container));
    }

    fn check_rule(&mut self, rule: &'a Rule, declared: Declared<'a>, field: &FieldCursor, path: &FieldCursor) {
        self.check_settings(rule, declared.schema, path);
        let expressions = [
            (Some(&rule.condition), "rule", CelType::BOOL),
            (rule.message_expression.as_ref(), "messageExpression", CelType::STRING),
        ];
        for (expression, name, wanted) in expressions {
            let path = &path.field(name);
            let Some(checked) = expression.and_then(|it| self.compile(it, rule, declared, path)) else { continue };
            let found = checked.type_of(checked.root);
            if *found != wanted {
                self.findings.error(path, format!("must give a {wanted}, and gives {found}"));
                continue;
            }
            // The server counts a message once, however often its rule runs.
            let containers = if name == "rule" { self.containers.clone() } else { Vec::new() };
            self.budget.add(Priced { checked, containers, field: field.path(), path: path.path() });
        }
    }

    fn check_settings(&mut self, rule: &Rule, schema: &Schema, path: &FieldCursor) {
        let findings = &mut *self.findings;
        let has_lines = |text: &str| text.contains(['\n', '\r']);
        findings.require(!has_lines(&rule.message), &path.field("message"), "must be one line");
        let lacks_message = rule.message.is_empty() && has_lines(rule.condition.source());
        findings.require(!lacks_message, &path.field("message"), "is required for a rule of several lines");
        let is_field = schema.follow(&rule.field_path).is_some() && !has_lines(&rule.field_path);
        findings.require(is_field, &path.field("fieldPath"), "must lead to a field below the rule, as in `.a.b`");
        if rule.uses_old_self() {
            let cause = "cannot use oldSelf inside a list that is not of the type map";
            findings.require(!self.is_in_unkeyed_list, &path.field("rule"), cause);
        } else if rule.condition.program().is_ok() {
            let cause = "can only be given for a rule that uses oldSelf";
            findings.require(rule.optional_old_self.is_none(), &path.field("optionalOldSelf"), cause);
        }
    }

    fn compile(
        &mut self,
        expression: &'a Expression,
        rule: &Rule,
        declared: Declared<'a>,
        path: &FieldCursor,
    ) -> Option<Checked<'a>> {
        let cause = match expression
            .program()
            .map(|it| rules::check(it, declared, rule.is_old_self_optional(), self.release))
        {
            Ok(Ok(checked)) => return Some(checked),
            _ if expression.source().is_empty() => "cannot be empty".to_owned(),
            Ok(Err(error)) => format!("does not compile: {error}"),
            Err(error) => format!("does not compile: {error}"),
        };
        self.findings.error(path, cause);
        None
    }
}
