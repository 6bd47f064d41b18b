//! The entries of `x-kubernetes-validations`, as far as they can be judged without CEL's type checker.

use super::position::Position;
use crate::gocompat::expression::{Expression, Program};
use crate::schema::structural::{FieldCursor, Reach, Rule, Schema};
use crate::schema::validation::Findings;

pub fn check(schema: &Schema, position: Position, place: &FieldCursor, findings: &mut Findings) {
    if !schema.rules.is_empty() && schema.types().is_empty() {
        return findings.fault(place, "a rule needs a schema with a type");
    }
    for (index, rule) in schema.rules.iter().enumerate() {
        check_rule(rule, schema, position, &place.index(index), findings);
    }
}

fn check_rule(rule: &Rule, schema: &Schema, position: Position, place: &FieldCursor, findings: &mut Findings) {
    let has_lines = |text: &str| text.contains(['\n', '\r']);
    findings.require(!has_lines(&rule.message), &place.field("message"), "must be one line");
    let lacks_message = rule.message.is_empty() && has_lines(rule.condition.source());
    findings.require(!lacks_message, &place.field("message"), "is required for a rule of several lines");
    let is_field = schema.follow(&rule.field_path).is_some() && !has_lines(&rule.field_path);
    findings.require(is_field, &place.field("fieldPath"), "must lead to a field below the rule, as in `.a.b`");
    if let Some(message) = &rule.message_expression {
        compile(message, schema, position, &place.field("messageExpression"), findings);
    }
    let Some(program) = compile(&rule.condition, schema, position, &place.field("rule"), findings) else { return };
    if program.uses_old_self {
        let cause = "cannot use oldSelf inside a list that is not of the type map";
        findings.require(!position.is_uncorrelated, &place.field("rule"), cause);
    } else {
        let cause = "can only be given for a rule that uses oldSelf";
        findings.require(rule.optional_old_self.is_none(), &place.field("optionalOldSelf"), cause);
    }
}

fn compile<'a>(
    expression: &'a Expression,
    schema: &Schema,
    position: Position,
    place: &FieldCursor,
    findings: &mut Findings,
) -> Option<&'a Program> {
    if expression.source().is_empty() {
        findings.fault(place, "cannot be empty");
        return None;
    }
    let program =
        expression.program().inspect_err(|error| findings.fault(place, format!("does not compile: {error}"))).ok()?;
    if let Some(field) = Reach::of(program, schema, position.is_root).undeclared.first() {
        findings.fault(place, format!("does not compile: a rule can see no field `{field}` there"));
    }
    if let Some(function) = program.later_function {
        findings.note(place, format!("Kubernetes 1.34 refuses `{function}` in a new rule, and later ones take it"));
    }
    Some(program)
}
