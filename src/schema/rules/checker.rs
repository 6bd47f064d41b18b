//! Infers the type of each part of a rule, and refuses a rule whose types do not fit.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use cel::Value;

use super::declared::Declared;
use super::format_string;
use super::signatures::{self, Signature};
use super::types::{CelType, Variables};
use crate::gocompat::expression::ast::{Access, Element, Loop, LoopKind, Node, Program};
use crate::gocompat::expression::{EvalError, type_name, type_of_literal};
use crate::model::embedded::Release;

/// A macro can double a type with each call, so its size needs a limit.
const MAX_TYPE_SIZE: usize = 1000;

/// A rule whose types fit.
pub struct Checked<'a> {
    pub root: &'a Node,
    pub declared: Declared<'a>,
    pub release: Release,
    types: HashMap<*const Node, CelType<'a>>,
    signatures: HashMap<*const Node, Vec<&'static Signature>>,
}

impl<'a> Checked<'a> {
    pub fn type_of(&self, node: &Node) -> &CelType<'a> {
        &self.types[&std::ptr::from_ref(node)]
    }

    /// The signatures that fit a call or an operator. With `dyn`, there can be several.
    pub fn signatures_of(&self, node: &Node) -> &[&'static Signature] {
        self.signatures.get(&std::ptr::from_ref(node)).map_or(&[], Vec::as_slice)
    }
}

/// `declared` is the schema of `self`.
pub fn check<'a>(
    program: &'a Program,
    declared: Declared<'a>,
    is_old_self_optional: bool,
    release: Release,
) -> Result<Checked<'a>> {
    let own = CelType::of(declared).context("a rule needs a schema with a type")?;
    let old = if is_old_self_optional { CelType::optional(own.clone()) } else { own.clone() };
    let checked = Checked { root: &program.root, declared, release, types: HashMap::new(), signatures: HashMap::new() };
    let mut checker = Checker { checked, scope: vec![own, old], variables: Variables::default(), literals: Vec::new() };
    checker.node(&program.root)?;
    let Checker { mut checked, variables, literals, .. } = checker;
    for types in literals {
        let types = Vec::from_iter(types.iter().map(|it| variables.finish(it)));
        if let Some(other) = types.iter().find(|other| **other != types[0]) {
            bail!("a list or a map mixes {} and {other}", types[0]);
        }
    }
    checked.types.values_mut().for_each(|it| *it = variables.finish(it));
    Ok(checked)
}

struct Checker<'a> {
    checked: Checked<'a>,
    /// The types of `self`, `oldSelf` and the loops' variables.
    scope: Vec<CelType<'a>>,
    variables: Variables<'a>,
    /// The types of each list's items, and of each map's keys and values. Each group must end up with one type.
    literals: Vec<Vec<CelType<'a>>>,
}

impl<'a> Checker<'a> {
    fn node(&mut self, node: &Node) -> Result<CelType<'a>> {
        let found = self.infer(node)?;
        let found = self.variables.resolve(&found);
        ensure!(found.size() <= MAX_TYPE_SIZE, "a type in it is nested too deep");
        self.checked.types.insert(node, found.clone());
        Ok(found)
    }

    fn infer(&mut self, node: &Node) -> Result<CelType<'a>> {
        match node {
            Node::Literal(value) => Ok(literal(value)),
            Node::Variable(position) => Ok(self.scope[*position].clone()),
            Node::Select { operand, field, access, .. } => self.select(operand, field, *access),
            Node::Index { operand, key, is_optional } => {
                self.apply(node, if *is_optional { "[?]" } else { "[]" }, false, [&**operand, key])
            }
            Node::List(elements) => {
                let items = elements.iter().map(|element| self.element(element)).collect::<Result<_>>()?;
                Ok(CelType::list(self.join(items)))
            }
            Node::Map(entries) => {
                let entry = |(key, value): &(Node, Element)| Ok((self.node(key)?, self.element(value)?));
                let (keys, values) = entries.iter().map(entry).collect::<Result<_>>()?;
                Ok(CelType::map(self.join(keys), self.join(values)))
            }
            Node::Not(operand) => self.apply(node, "!", false, [&**operand]),
            Node::Negate(operand) => self.apply(node, "-", false, [&**operand]),
            Node::And(sides) => self.apply(node, "&&", false, &**sides),
            Node::Or(sides) => self.apply(node, "||", false, &**sides),
            Node::Conditional(parts) => self.apply(node, "?", false, &**parts),
            Node::Binary(operator, sides) => self.apply(node, operator.symbol(), false, &**sides),
            Node::Loop(loop_node) => self.run_loop(node, loop_node),
            Node::Call { function, arguments, is_method } => self.call(node, function.name(), is_method.0, arguments),
        }
    }

    fn select(&mut self, operand: &Node, field: &str, access: Access) -> Result<CelType<'a>> {
        let holder = self.node(operand)?;
        let found = match holder.unwrapped() {
            CelType::Generic("map", parameters) => parameters[1].clone(),
            CelType::Object(declared) => declared.field(field).and_then(CelType::of).with_context(|| {
                let is_metadata = matches!(operand, Node::Select { field, .. } if field == "metadata");
                format!("a rule can see no field `{}{field}` there", if is_metadata { "metadata." } else { "" })
            })?,
            other if other.is("dyn") => CelType::DYN,
            other => bail!("{other} has no fields, so it has no `{field}`"),
        };
        Ok(match access {
            Access::Presence => CelType::BOOL,
            Access::Value if !holder.is("optional") => found,
            _ => CelType::optional(found),
        })
    }

    fn element(&mut self, element: &Element) -> Result<CelType<'a>> {
        let found = self.node(&element.value)?;
        ensure!(!element.is_optional || found.is("optional dyn"), "`?` needs an optional, and not {found}");
        Ok(if element.is_optional { found.unwrapped().clone() } else { found })
    }

    fn join(&mut self, types: Vec<CelType<'a>>) -> CelType<'a> {
        let joined = types
            .iter()
            .cloned()
            .reduce(|all, next| if self.fits(&all, &next) { all.more_general(next) } else { CelType::DYN });
        self.literals.push(types);
        joined.unwrap_or_else(|| self.variables.add())
    }

    fn fits(&mut self, given: &CelType<'a>, wanted: &CelType<'a>) -> bool {
        self.variables.assign(std::slice::from_ref(given), std::slice::from_ref(wanted))
    }

    fn call(&mut self, node: &Node, name: &str, is_method: bool, arguments: &[Node]) -> Result<CelType<'a>> {
        let earlier_literals = self.literals.len();
        let result = self.apply(node, name, is_method, arguments)?;
        match (name, arguments) {
            ("format", [template, list]) => {
                // Its arguments may be of different types.
                self.literals.truncate(earlier_literals);
                if let (Node::Literal(Value::String(template)), Node::List(elements)) = (template, list) {
                    let types = elements.iter().map(|element| self.checked.type_of(&element.value).clone());
                    format_string::check(template, &Vec::from_iter(types))?;
                }
            }
            // The server converts a constant when it compiles the rule.
            ("bool" | "int" | "uint" | "double" | "string" | "timestamp", [Node::Literal(_)]) => {
                if let Err(EvalError::Failed(cause)) = node.evaluate_constant() {
                    bail!("{cause}");
                }
            }
            _ => {}
        }
        Ok(result)
    }

    fn apply<'n>(
        &mut self,
        node: &Node,
        name: &str,
        is_method: bool,
        arguments: impl IntoIterator<Item = &'n Node>,
    ) -> Result<CelType<'a>> {
        let given = arguments.into_iter().map(|argument| self.node(argument)).collect::<Result<Vec<_>>>()?;
        self.resolve(node, name, is_method, &given)
    }

    /// If several signatures fit and their results differ, the result is `dyn`.
    fn resolve(&mut self, node: &Node, name: &str, is_method: bool, given: &[CelType<'a>]) -> Result<CelType<'a>> {
        let minor = signatures::first_release(name);
        ensure!(
            self.checked.release.is_at_least(minor),
            "a new rule can use `{name}` only from Kubernetes 1.{minor} on"
        );
        let mut result: Option<CelType> = None;
        for signature in signatures::of(name).iter().filter(|signature| signature.is_method == is_method) {
            let fresh = [self.variables.add(), self.variables.add()];
            let instance = |of: &CelType<'a>| of.with_variables(&mut |number| fresh[number].clone());
            if self.variables.assign(given, &Vec::from_iter(signature.arguments.iter().map(instance))) {
                let own = self.variables.resolve(&instance(&signature.result));
                result = Some(if result.is_none_or(|earlier| earlier == own) { own } else { CelType::DYN });
                self.checked.signatures.entry(node).or_default().push(signature);
            }
        }
        result.with_context(|| mismatch(name, is_method, given))
    }

    fn condition(&mut self, node: &Node) -> Result<()> {
        let found = self.node(node)?;
        ensure!(self.fits(&found, &CelType::BOOL), "a macro's condition must be a bool, and is {found}");
        Ok(())
    }

    fn run_loop(
        &mut self,
        node: &Node,
        Loop { kind, range, has_two_variables, filter, body }: &Loop,
    ) -> Result<CelType<'a>> {
        let range = self.node(range)?;
        let is_over_optional = matches!(kind, LoopKind::OptionalMap | LoopKind::OptionalFlatMap);
        let (key, value) = match (range.name(), range.parameters(), is_over_optional) {
            ("dyn", ..) => (CelType::DYN, CelType::DYN),
            ("optional", [inner], true) | ("list", [inner], false) => (CelType::INT, inner.clone()),
            ("map", [key, value], false) => (key.clone(), if *has_two_variables { value } else { key }.clone()),
            _ if is_over_optional => bail!("optMap and optFlatMap need an optional, and not {range}"),
            _ => bail!("a macro needs a list or a map, and not {range}"),
        };
        let outer_variables = self.scope.len();
        self.scope.extend(has_two_variables.then(|| key.clone()).into_iter().chain([value]));
        filter.iter().try_for_each(|filter| self.condition(filter))?;
        let is_condition = matches!(kind, LoopKind::All | LoopKind::Exists | LoopKind::ExistsOne);
        let body = if is_condition { self.condition(body).map(|()| CelType::BOOL) } else { self.node(body) }?;
        self.scope.truncate(outer_variables);
        Ok(match kind {
            LoopKind::All | LoopKind::Exists | LoopKind::ExistsOne => body,
            LoopKind::ToList => CelType::list(body),
            LoopKind::ToMap => CelType::map(key, body),
            LoopKind::SortBy => self.resolve(node, "sortBy", true, &[range, CelType::list(body)])?,
            LoopKind::OptionalMap => CelType::optional(body),
            LoopKind::ToMapEntries if body.is("dyn") => CelType::map(CelType::DYN, CelType::DYN),
            LoopKind::ToMapEntries if body.is("map") => body,
            LoopKind::OptionalFlatMap if body.is("optional dyn") => body,
            LoopKind::ToMapEntries | LoopKind::OptionalFlatMap => bail!("the macro's result cannot be {body}"),
        })
    }
}

fn literal<'a>(value: &Value) -> CelType<'a> {
    let named = |name: &str| {
        let known = ["bool", "int", "uint", "double", "string", "bytes"].into_iter().find(|known| *known == name);
        match name {
            "list" => CelType::list(CelType::DYN),
            "map" => CelType::map(CelType::DYN, CelType::DYN),
            "null_type" => CelType::Named("null"),
            _ => known.map_or(CelType::DYN, CelType::Named),
        }
    };
    type_of_literal(value).map_or_else(|| named(type_name(value)), |name| CelType::Generic("type", vec![named(name)]))
}

fn mismatch(name: &str, is_method: bool, given: &[CelType]) -> String {
    let types = Vec::from_iter(given.iter().map(CelType::to_string));
    let are_objects = given.iter().filter(|it| it.to_string().contains("object")).count() > 1;
    let hint = match name {
        _ if are_objects => ". Each object in a schema has its own type",
        "hasValue" | "value" | "orValue" | "or" if is_method => ". oldSelf is an optional only with optionalOldSelf",
        _ if given.iter().any(|it| it.is("optional")) => ". An optional needs value() or orValue()",
        _ => "",
    };
    match (types.as_slice(), name.starts_with(char::is_alphabetic) && name != "in") {
        ([receiver, rest @ ..], _) if is_method => {
            format!("there is no method {receiver}.{name}({}){hint}", rest.join(", "))
        }
        (_, true) => format!("there is no function {name}({}){hint}", types.join(", ")),
        _ => format!("`{name}` does not apply to {}{hint}", types.join(" and ")),
    }
}
