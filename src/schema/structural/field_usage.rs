//! Finds the fields that CEL expressions read.

use std::collections::HashSet;
use std::ptr::from_ref;

use cel::Value;

use super::Schema;
use crate::gocompat::expression::ast::{Access, Function, Loop, LoopKind, Node, Program, SELF};
use crate::openapi::schema::RESOURCE_FIELDS;

#[derive(Default)]
pub struct FieldUsage<'a> {
    /// The fields whose presence may change the result.
    named: HashSet<*const Schema>,
    /// The fields whose whole value is used, including everything below them.
    consumed: HashSet<*const Schema>,
    variables: Vec<Option<&'a Schema>>,
    /// `self` has `apiVersion`, `kind` and `metadata`, declared or not.
    is_resource: bool,
}

impl<'a> FieldUsage<'a> {
    /// Traces programs whose `self` has this schema.
    pub fn of<'p>(programs: impl Iterator<Item = &'p Program>, schema: &'a Schema, is_resource: bool) -> Self {
        let mut usage = Self { variables: vec![Some(schema); 2], is_resource, ..Self::default() };
        for program in programs {
            usage.name(Some(schema));
            usage.consume(&program.root);
        }
        usage
    }

    /// Whether a program reads `field`. `ancestors` are the schemas above it.
    pub fn covers(&self, field: &Schema, ancestors: &[&Schema]) -> bool {
        self.named.contains(&from_ref(field)) || ancestors.iter().any(|it| self.consumed.contains(&from_ref(*it)))
    }

    fn consume(&mut self, node: &Node) {
        let schema = self.follow(node);
        self.consumed.extend(schema.map(from_ref));
    }

    fn name(&mut self, schema: Option<&'a Schema>) -> Option<&'a Schema> {
        self.named.extend(schema.map(from_ref));
        schema
    }

    fn member(&mut self, container: Option<&'a Schema>) -> Option<&'a Schema> {
        self.name(container.and_then(|container| container.items.as_deref().or(container.values())))
    }

    /// Returns the schema of the node's value, if that value is a part of the object.
    fn follow(&mut self, node: &Node) -> Option<&'a Schema> {
        match node {
            Node::Literal(_) => {}
            Node::Variable(position) => return self.variables[*position],
            Node::Select { operand, field, access, .. } => {
                let holder = self.follow(operand)?;
                return self.select(holder, field).filter(|_| *access != Access::Presence);
            }
            Node::Index { operand, key, .. } => {
                self.consume(key);
                let container = self.follow(operand);
                return match (container, &**key) {
                    (Some(holder), Node::Literal(Value::String(field))) => self.name(holder.field(field)),
                    _ => self.member(container),
                };
            }
            Node::Loop(loop_node) => return self.follow_loop(loop_node),
            Node::Call { function: Function::Native("size" | "hasValue"), arguments, .. } => {
                for argument in arguments {
                    let counted = self.follow(argument);
                    self.member(counted);
                }
            }
            Node::Call { arguments, .. } => arguments.iter().for_each(|argument| self.consume(argument)),
            Node::List(elements) => elements.iter().for_each(|element| self.consume(&element.value)),
            Node::Map(entries) => {
                entries.iter().flat_map(|(key, element)| [key, &element.value]).for_each(|part| self.consume(part))
            }
            Node::Not(operand) | Node::Negate(operand) => self.consume(operand),
            Node::And(sides) | Node::Or(sides) | Node::Binary(_, sides) => {
                sides.iter().for_each(|side| self.consume(side))
            }
            Node::Conditional(parts) => parts.iter().for_each(|part| self.consume(part)),
        }
        None
    }

    fn select(&mut self, holder: &'a Schema, field: &str) -> Option<&'a Schema> {
        let is_self = self.variables[SELF].is_some_and(|own| std::ptr::eq(own, holder));
        let is_resource = holder.is_embedded || (is_self && self.is_resource);
        if is_resource && RESOURCE_FIELDS.contains(&field) {
            self.consumed.extend(holder.field(field).map(from_ref));
            self.name(holder.field(field));
            return None;
        }
        self.name(holder.field(field))
    }

    fn follow_loop(&mut self, loop_node: &Loop) -> Option<&'a Schema> {
        let range = self.follow(&loop_node.range);
        let outer_variables = self.variables.len();
        let is_optional = matches!(loop_node.kind, LoopKind::OptionalMap | LoopKind::OptionalFlatMap);
        let member = if is_optional { range } else { self.member(range) };
        let is_over_keys = range.and_then(Schema::values).is_some() && !loop_node.has_two_variables && !is_optional;
        if loop_node.has_two_variables {
            self.variables.push(None);
        }
        self.variables.push(member.filter(|_| !is_over_keys));
        loop_node.filter.iter().for_each(|filter| self.consume(filter));
        let is_filter =
            loop_node.kind == LoopKind::ToList && loop_node.body == Node::Variable(self.variables.len() - 1);
        if !is_filter {
            self.consume(&loop_node.body);
        }
        self.variables.truncate(outer_variables);
        range.filter(|range| range.items.is_some() && (is_filter || loop_node.kind == LoopKind::SortBy))
    }
}
