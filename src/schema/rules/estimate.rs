//! Estimates the highest cost of a rule, with the API server's arithmetic and its quirks.
//!
//! The server expands each macro into a fold, whose own steps have the small costs that appear here.

use std::cell::RefCell;
use std::rc::Rc;

use cel::Value;

use super::checker::Checked;
use super::declared::{Bounds, Declared};
use super::signatures::Signature;
use super::types::CelType;
use crate::gocompat::expression::ast::{Access, Loop, LoopKind, Node, OLD_SELF};
use crate::gocompat::expression::cost::{NEW_LIST, NEW_MAP, of_pattern, of_text, scaled};
use crate::gocompat::expression::type_of_literal;
use crate::schema::structural::Type;

/// The size of a value that the server knows nothing about.
const UNKNOWN: u64 = u64::MAX;

pub struct Estimate<'a> {
    pub cost: u64,
    /// The fields whose size counted, each with its path below `self`.
    pub sized: Vec<(Declared<'a>, String)>,
}

pub fn estimate<'a>(checked: &Checked<'a>, bounds: Bounds) -> Estimate<'a> {
    let mut estimator = Estimator { checked, bounds, scope: Vec::new(), sized: Vec::new() };
    let cost = estimator.node(checked.root).cost;
    Estimate { cost, sized: estimator.sized }
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Field(&'a str),
    Member,
    Key,
    /// Leads to nothing that has a size.
    Other,
}

/// How a value is reached. The server takes any first step for `self`.
///
/// It holds a path in a Go slice, so two paths that extend one parent can overwrite each other. That changes its
/// estimates, and so this type shares and grows its storage as a slice does.
#[derive(Clone, Default)]
struct Path<'a> {
    storage: Rc<RefCell<Vec<Step<'a>>>>,
    len: usize,
}

impl<'a> Path<'a> {
    fn then(&self, step: Step<'a>) -> Self {
        let mut storage = self.storage.clone();
        if self.len == storage.borrow().len() {
            let mut grown = storage.borrow().clone();
            grown.resize((2 * self.len).max(1), Step::Other);
            storage = Rc::new(grown.into());
        }
        storage.borrow_mut()[self.len] = step;
        Self { storage, len: self.len + 1 }
    }
}

/// The sizes inside a list or a map that the rule has made.
#[derive(Clone, Copy)]
struct Entries {
    key: u64,
    value: u64,
}

/// A part of a rule.
#[derive(Clone, Default)]
struct Part<'a> {
    cost: u64,
    size: Option<u64>,
    /// The size of a loop's variable, which counts only if its path gives none.
    fallback_size: Option<u64>,
    path: Path<'a>,
    entries: Option<Entries>,
}

/// An argument of a call, whose size is settled.
struct Argument<'a> {
    node: &'a Node,
    part: Part<'a>,
    size: u64,
}

struct Estimator<'a, 'b> {
    checked: &'b Checked<'a>,
    bounds: Bounds<'b>,
    /// The loops' variables.
    scope: Vec<Part<'a>>,
    sized: Vec<(Declared<'a>, String)>,
}

fn sum(costs: impl IntoIterator<Item = u64>) -> u64 {
    costs.into_iter().fold(0, u64::saturating_add)
}

impl<'a> Estimator<'a, '_> {
    fn node(&mut self, node: &'a Node) -> Part<'a> {
        let named = || Part { cost: 1, path: Path::default().then(Step::Other), ..Part::default() };
        match node {
            Node::Literal(value) if type_of_literal(value).is_some() => named(),
            Node::Literal(value) => Part { size: Some(literal_size(value)), ..Part::default() },
            Node::Variable(position) if *position <= OLD_SELF => named(),
            Node::Variable(position) => self.scope[position - OLD_SELF - 1].clone(),
            Node::Select { operand, field, access, is_unescaped_keyword } => {
                let holder = self.node(operand);
                let has_fields = self.checked.type_of(operand).is("map object");
                let step = if is_unescaped_keyword.0 { Step::Other } else { Step::Field(field) };
                match access {
                    Access::Presence => Part { cost: holder.cost, ..Part::default() },
                    Access::Optional => Part { cost: sum([holder.cost, 1]), ..Part::default() },
                    Access::Value => Part {
                        cost: sum([holder.cost, has_fields.into()]),
                        path: holder.path.then(step),
                        ..Part::default()
                    },
                }
            }
            Node::List(elements) => {
                let items = self.arguments(elements.iter().map(|element| &element.value));
                container(NEW_LIST, Entries { key: 1, value: largest(&items) }, items.len(), &items)
            }
            Node::Map(entries) => {
                let parts = self.arguments(entries.iter().flat_map(|(key, element)| [key, &element.value]));
                let [key, value] = [0, 1].map(|first| largest(parts.iter().skip(first).step_by(2)));
                container(NEW_MAP, Entries { key, value }, entries.len(), &parts)
            }
            Node::Index { operand, key, is_optional } => self.index(node, operand, key, *is_optional),
            Node::Not(operand) | Node::Negate(operand) => self.call(node, "", false, std::slice::from_ref(operand)),
            Node::And(sides) | Node::Or(sides) => {
                Part { cost: sum(sides.iter().map(|side| self.node(side).cost)), ..Part::default() }
            }
            Node::Conditional(parts) => {
                let [condition, then, otherwise] = parts.each_ref().map(|part| self.argument(part));
                let cost = sum([condition.part.cost, then.part.cost.max(otherwise.part.cost)]);
                Part {
                    cost,
                    size: Some(then.size.max(otherwise.size)),
                    entries: union(&then, &otherwise),
                    ..Part::default()
                }
            }
            Node::Binary(operator, sides) => self.call(node, operator.symbol(), false, &**sides),
            Node::Loop(loop_node) => self.run_loop(node, loop_node),
            Node::Call { function, arguments, is_method } => self.call(node, function.name(), is_method.0, arguments),
        }
    }

    fn argument(&mut self, node: &'a Node) -> Argument<'a> {
        let part = self.node(node);
        Argument { node, size: self.size(node, &part).unwrap_or(UNKNOWN), part }
    }

    fn arguments(&mut self, nodes: impl Iterator<Item = &'a Node>) -> Vec<Argument<'a>> {
        nodes.map(|node| self.argument(node)).collect()
    }

    fn size(&mut self, node: &Node, part: &Part<'a>) -> Option<u64> {
        let is_scalar = self.checked.type_of(node).unwrapped().is("bool int uint double duration timestamp");
        part.size.or_else(|| self.size_at(&part.path, None)).or(is_scalar.then_some(1)).or(part.fallback_size)
    }

    /// The size of the field at a path, or at one more step.
    fn size_at(&mut self, path: &Path<'a>, last: Option<Step<'a>>) -> Option<u64> {
        let storage = path.storage.borrow();
        let mut steps = storage[..path.len].split_first()?.1.iter().copied().chain(last);
        let (mut declared, mut name) = (self.checked.declared, String::new());
        while let Some(step) = steps.next() {
            match step {
                Step::Field(field) if declared.schema.types() == [Type::Object] && declared.member().is_none() => {
                    declared = declared.field(field)?;
                    name += &format!(".{field}");
                }
                Step::Member => {
                    declared = declared.member()?;
                    name += "[*]";
                }
                // The server assumes that a map's keys are empty.
                Step::Key if declared.schema.values().is_some() => return steps.next().is_none().then_some(0),
                _ => return None,
            }
        }
        self.sized.push((declared, name));
        Some(declared.max_size(self.bounds, self.checked.release))
    }

    fn index(&mut self, node: &Node, operand: &'a Node, key: &'a Node, is_optional: bool) -> Part<'a> {
        let [holder, key] = [operand, key].map(|node| self.argument(node).part);
        let mut part = Part { cost: sum([holder.cost, key.cost, 1]), ..Part::default() };
        if !is_optional && self.checked.signatures_of(node).iter().any(|it| it.arguments[0].is("list map")) {
            part.path = holder.path.then(Step::Member);
            part.size = holder.entries.map(|entries| entries.value);
        }
        part.size = self.size(node, &part);
        part
    }

    fn call(&mut self, node: &Node, name: &str, is_method: bool, nodes: &'a [Node]) -> Part<'a> {
        // The server visits a receiver last.
        let (receiver, others) = nodes.split_at(is_method.into());
        let mut arguments = self.arguments(others.iter().chain(receiver));
        arguments.rotate_right(receiver.len());
        let (mut cost, mut size) = (0, None);
        for signature in self.checked.signatures_of(node) {
            let (own_cost, own_size) = self.function(name, signature, &arguments);
            (cost, size) = (cost.max(own_cost), size.max(own_size));
        }
        let (size, entries) = match (name, arguments.as_slice()) {
            ("dyn", [only]) => (self.size(only.node, &only.part), only.part.entries),
            ("+", [left, right]) => (size, union(left, right)),
            _ => (size, None),
        };
        Part { cost: sum(arguments.iter().map(|it| it.part.cost).chain([cost])), size, entries, ..Part::default() }
    }

    /// The cost of a call without its arguments, and the size of its result if the server knows it.
    fn function(&mut self, name: &str, signature: &Signature, arguments: &[Argument<'a>]) -> (u64, Option<u64>) {
        let [first, second, third] = [0, 1, 2].map(|position| arguments.get(position).map_or(0, |it| it.size));
        let takes = |position: usize, types| signature.arguments.get(position).is_some_and(|it| it.is(types));
        let constant = |position: usize| match arguments.get(position)?.node {
            Node::Literal(Value::Int(number)) => Some(*number),
            _ => None,
        };
        let count = |position, default| constant(position).map_or(default, |number| number.max(0).unsigned_abs());
        let new_list = |factor, size| (sum([scaled(size, factor), 1, NEW_LIST]), Some(size));
        let both = sum([first, second]);
        let cost = match name {
            "+" if takes(0, "string bytes") => return (of_text(both), Some(both)),
            "+" if takes(0, "list") => return (1, Some(both)),
            "==" if let Some(cost) = self.library_equality(arguments) => cost,
            "==" | "!=" => of_text(first.min(second)),
            "<" | "<=" | ">" | ">=" if takes(0, "string bytes") => of_text(first.min(second)),
            "in" if takes(1, "list") => second,
            "bytes" if takes(0, "string") => return (of_text(first), Some(first.wrapping_mul(4))),
            "string" if takes(0, "bytes") => return (of_text(first), Some(first)),
            "strings.quote" => return (of_text(first), Some(first.wrapping_mul(2).wrapping_add(2))),
            "startsWith" | "endsWith" => of_text(second),
            "contains" => of_text(first).saturating_mul(of_text(second)),
            "matches" if signature.is_method => of_pattern(first, second),
            "find" | "findAll" => return (of_pattern(first, second), Some(first)),
            "url" | "lowerAscii" | "upperAscii" | "substring" | "trim" => return (of_text(first), Some(first)),
            "split" => return (scaled(first, 0.2), Some(constant(2).map_or(first, |limit| limit as u64))),
            "replace" => return (scaled(first, 0.2), Some(replaced_size(first, arguments[1].node, third))),
            "join" => {
                let items = self.item_size(&arguments[0]).map_or(0, |item| first.saturating_mul(item));
                let size = sum([items, second.saturating_mul(first.saturating_sub(1))]);
                return (of_text(size), Some(size));
            }
            "isSorted" | "sum" | "min" | "max" | "indexOf" | "lastIndexOf" => {
                match self.checked.type_of(arguments[0].node).parameters() {
                    [] => of_text(first),
                    [item, ..] if item.is("string bytes") => {
                        first.saturating_mul(sum([1, of_text(self.item_size(&arguments[0]).unwrap_or(0))]))
                    }
                    _ => first,
                }
            }
            "format" | "cidr" | "isIP" | "isCIDR" | "quantity" | "isQuantity" | "semver" | "isSemver" => of_text(first),
            "ip" if takes(0, "string") => of_text(first),
            "ip.isCanonical" => scaled(first, 0.2),
            "containsIP" | "containsCIDR" => {
                sum([if name == "containsIP" { 4 } else { 7 }, if takes(1, "string") { of_text(second) } else { 0 }])
            }
            "validate" => scaled(of_text(second), 32.0),
            "sets.contains" | "sets.intersects" => sum([first.saturating_mul(second), 1]),
            "sets.equivalent" => sum([scaled(first.saturating_mul(second), 2.0), 1]),
            "slice" => return new_list(1.0, count(2, first).wrapping_sub(count(1, 0))),
            "lists.range" => return new_list(1.0, count(0, UNKNOWN)),
            "reverse" => return new_list(1.0, first),
            "flatten" => return new_list(if arguments.len() > 1 { count(1, UNKNOWN) as f64 } else { 1.0 }, first),
            "distinct" => return new_list(2.0, first.saturating_mul(first)),
            "sort" => return new_list(sort_factor(&signature.arguments[0]), first.saturating_mul(first)),
            _ => 1,
        };
        (cost, None)
    }

    /// The server knows the cost of `==`, but not of `!=`, for the types of its own libraries.
    fn library_equality(&self, arguments: &[Argument]) -> Option<u64> {
        let [left, right] = [0, 1].map(|position| self.checked.type_of(arguments[position].node));
        match left.name() {
            _ if left != right => None,
            "IP" | "CIDR" | "Quantity" | "Semver" => Some(1),
            "Format" => Some(of_text(64)),
            "URL" => Some(of_text(Some(arguments[1].size).filter(|size| *size != UNKNOWN).unwrap_or(1))),
            _ => None,
        }
    }

    /// `None` if the argument is not known to be a list.
    fn item_size(&mut self, list: &Argument<'a>) -> Option<u64> {
        self.checked.type_of(list.node).parameters().first()?;
        Some(self.size_at(&list.part.path, Some(Step::Member)).unwrap_or(UNKNOWN))
    }

    fn run_loop(&mut self, node: &Node, loop_node: &'a Loop) -> Part<'a> {
        let Loop { kind, has_two_variables, filter, body, .. } = loop_node;
        let range = self.node(&loop_node.range);
        let outer_variables = self.scope.len();
        let variable = |step, size: fn(Entries) -> u64| Part {
            cost: 1,
            path: range.path.then(step),
            fallback_size: range.entries.map(size),
            ..Part::default()
        };
        let is_list = self.checked.type_of(&loop_node.range).is("list");
        let is_over_optional = matches!(kind, LoopKind::OptionalMap | LoopKind::OptionalFlatMap);
        if *has_two_variables || !(is_list || is_over_optional) {
            self.scope.push(variable(if is_list { Step::Other } else { Step::Key }, |entries| entries.key));
        }
        if is_over_optional {
            self.scope.push(Part { cost: 1, ..Part::default() });
        } else if *has_two_variables || is_list {
            self.scope.push(variable(Step::Member, |entries| entries.value));
        }
        let filter = filter.as_ref().map_or(0, |filter| self.node(filter).cost);
        let body = self.argument(body);
        self.scope.truncate(outer_variables);
        if is_over_optional {
            let wrapping = u64::from(*kind == LoopKind::OptionalMap);
            return Part {
                cost: sum([range.cost, range.cost, body.part.cost, NEW_LIST, 2, wrapping]),
                ..Part::default()
            };
        }

        let count = self.size(&loop_node.range, &range).unwrap_or(UNKNOWN);
        let (once, each) = match kind {
            LoopKind::All => (1, 3),
            LoopKind::Exists => (1, 4),
            LoopKind::ExistsOne => (2, 2),
            LoopKind::ToMap => (NEW_MAP + 1, 3),
            LoopKind::ToMapEntries => (NEW_MAP + 1, 2),
            _ => (NEW_LIST + 1, NEW_LIST + 2),
        };
        let cost = sum([range.cost, once, count.saturating_mul(sum([each, filter, body.part.cost]))]);
        match kind {
            LoopKind::All | LoopKind::Exists | LoopKind::ExistsOne => Part { cost, size: Some(1), ..Part::default() },
            LoopKind::SortBy => {
                let factor =
                    self.checked.signatures_of(node).iter().map(|it| sort_factor(&it.arguments[1])).fold(0.0, f64::max);
                let size = count.saturating_mul(count);
                Part { cost: sum([cost, scaled(size, factor), 2 * NEW_LIST, 3]), size: Some(size), ..Part::default() }
            }
            _ => {
                let entries = (*kind == LoopKind::ToList).then_some(Entries { key: 1, value: body.size });
                Part { cost, size: Some(count), entries, ..Part::default() }
            }
        }
    }
}

fn literal_size(value: &Value) -> u64 {
    match value {
        Value::String(text) => text.chars().count() as u64,
        Value::Bytes(bytes) => bytes.len() as u64,
        _ => 1,
    }
}

fn largest<'a: 'b, 'b>(arguments: impl IntoIterator<Item = &'b Argument<'a>>) -> u64 {
    arguments.into_iter().map(|it| it.size).max().unwrap_or(0)
}

fn container<'a>(base_cost: u64, entries: Entries, len: usize, parts: &[Argument]) -> Part<'a> {
    let cost = sum(parts.iter().map(|it| it.part.cost).chain([base_cost]));
    Part { cost, size: Some(len as u64), entries: Some(entries), ..Part::default() }
}

fn union(one: &Argument, other: &Argument) -> Option<Entries> {
    let (one, other) = one.part.entries.zip(other.part.entries)?;
    Some(Entries { key: one.key.max(other.key), value: one.value.max(other.value) })
}

fn sort_factor(list: &CelType) -> f64 {
    if list.parameters().iter().any(|item| item.is("string bytes")) { 2.1 } else { 2.0 }
}

/// The longest result of replacing `old` in a text.
fn replaced_size(text: u64, old: &Node, new: u64) -> u64 {
    let shortest = if let Node::Literal(value) = old { literal_size(value) } else { 0 };
    match shortest {
        0 => sum([sum([text, 1]).saturating_mul(new), text]),
        _ if new <= shortest => text,
        _ => text.div_ceil(shortest).saturating_mul(new),
    }
}
