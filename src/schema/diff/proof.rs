//! Tries to show that a new rule holds for every object that the old schema accepted.
//!
//! The rule is evaluated once for each combination of choices, such as whether a field is set and which value of its
//! enum it has. What the old schema does not fix can have any result, so a rule that passes every run is safe.

use std::collections::HashMap;

use cel::Value;

use super::schema::Pair;
use crate::gocompat::expression::ast::{Access, Loop, LoopKind, Node, Operator};
use crate::gocompat::expression::{Budget, MAX_RULE_COST, apply_operator};
use crate::model::embedded::Release;
use crate::schema::rules::{self, Bounds, Declared};
use crate::schema::structural::{Additional, Count, Rule, Schema, Type};

/// The most parts of the rule that are evaluated, in all runs together. A rule that needs more stays breaking.
const MAX_STEPS: usize = 200_000;
/// How many of the old rules are taken as known to hold.
const MAX_KNOWN_RULES: usize = 16;

/// The conditions that the old rules guarantee. They say nothing about an object that now gets other defaults.
pub fn known_conditions(pair: Pair<'_>) -> Vec<&Node> {
    let mut known = Vec::new();
    if !pair.old.rules.is_empty() && has_same_defaults(pair.old, pair.new) {
        for old in pair.old.rules.iter().take(MAX_KNOWN_RULES).filter(|old| !old.uses_old_self()) {
            old.condition.program().into_iter().for_each(|program| add_conjuncts(&program.root, &mut known));
        }
    }
    known
}

pub fn holds_for_old_objects<'a>(rule: &'a Rule, pair: Pair<'a>, known: &'a [&'a Node]) -> bool {
    let Ok(program) = rule.condition.program() else { return false };
    let mut steps = 0;
    if known.iter().any(|old| implies(old, &program.root, &mut steps)) {
        return true;
    }
    let mut run = Run {
        known,
        choices: Vec::new(),
        made: 0,
        by_path: HashMap::new(),
        scope: Vec::new(),
        steps: 0,
        has_nested_loops: false,
    };
    loop {
        let mut part = |path: &str| run.value_at(path.into(), pair.old, pair.new, pair.keeps_unknown[0]);
        let own = part("self");
        let old = if program.uses_old_self && !rule.is_old_self_optional() { part("oldSelf") } else { Symbol::Unknown };
        run.scope = vec![own, old];
        if run.condition(&program.root) != Ok(true) || run.steps > MAX_STEPS {
            return false;
        }
        if !run.advance() {
            // A loop in a loop can pass the server's limit on cost with an object of ordinary size.
            let checked = |is_root| {
                rules::check(program, Declared::new(pair.new, is_root), rule.is_old_self_optional(), Release::newest())
            };
            let is_cheap = |checked| rules::estimate(&checked, Bounds::default()).cost <= MAX_RULE_COST;
            return !run.has_nested_loops || checked(false).or_else(|_| checked(true)).is_ok_and(is_cheap);
        }
    }
}

fn add_conjuncts<'a>(node: &'a Node, all: &mut Vec<&'a Node>) {
    match node {
        Node::And(sides) => sides.iter().for_each(|side| add_conjuncts(side, all)),
        other => all.push(other),
    }
}

/// Whether `new` is `old` with more ways to pass. Either side of `||` decides, even if the other fails.
fn implies(old: &Node, new: &Node, steps: &mut usize) -> bool {
    *steps += 1;
    match (old, new) {
        _ if *steps > MAX_STEPS => false,
        _ if old == new => true,
        (Node::Or(sides), _) => sides.iter().all(|side| implies(side, new, steps)),
        (_, Node::And(sides)) => sides.iter().all(|side| implies(old, side, steps)),
        (Node::And(sides), _) if sides.iter().any(|side| implies(side, new, steps)) => true,
        (_, Node::Or(sides)) => sides.iter().any(|side| implies(old, side, steps)),
        (Node::Conditional(old), Node::Conditional(new)) => {
            old[0] == new[0] && implies(&old[1], &new[1], steps) && implies(&old[2], &new[2], steps)
        }
        (Node::Loop(old), Node::Loop(new)) if matches!(old.kind, LoopKind::All | LoopKind::Exists) => {
            let head = |it: &'_ Loop| (it.kind, it.has_two_variables);
            head(old) == head(new) && old.range == new.range && implies(&old.body, &new.body, steps)
        }
        _ => false,
    }
}

fn has_same_defaults(old: &Schema, new: &Schema) -> bool {
    let members = |schema: &'_ Schema| schema.items.is_some() || schema.values().is_some();
    let has_same_fields = new.properties.iter().all(|(name, new)| match old.properties.get(name) {
        Some(old) => old.default == new.default && old.is_nullable == new.is_nullable && has_same_defaults(old, new),
        None => new.default.is_none(),
    });
    let [old_member, new_member] = [old, new].map(|schema| schema.items.as_deref().or(schema.values()));
    let has_same_members = members(old) == members(new)
        && old_member
            .zip(new_member)
            .is_none_or(|(old, new)| old.default == new.default && has_same_defaults(old, new));
    old.types() == new.types() && has_same_fields && has_same_members
}

#[derive(Clone)]
enum Symbol<'a> {
    Known(Value),
    /// An integer within these bounds.
    Range(i64, i64),
    /// A part of the object.
    Part(Part<'a>),
    /// A list with at most so many of the items of a part.
    Some(Part<'a>),
    Unknown,
}

#[derive(Clone)]
struct Part<'a> {
    /// Equal paths are the same value, and get the same choices.
    path: String,
    old: &'a Schema,
    new: &'a Schema,
    keeps_unknown: bool,
}

/// The evaluation ends in an error.
#[derive(PartialEq)]
struct Fails;

struct Run<'a> {
    /// Conditions that the old rules guarantee.
    known: &'a [&'a Node],
    /// Each choice of this run, and the number of its options.
    choices: Vec<(usize, usize)>,
    made: usize,
    by_path: HashMap<String, usize>,
    scope: Vec<Symbol<'a>>,
    steps: usize,
    has_nested_loops: bool,
}

impl<'a> Run<'a> {
    /// Moves to the next combination of choices. Returns false after the last.
    fn advance(&mut self) -> bool {
        while self.choices.pop_if(|(chosen, options)| *chosen + 1 == *options).is_some() {}
        self.made = 0;
        self.by_path.clear();
        self.choices.last_mut().map(|(chosen, _)| *chosen += 1).is_some()
    }

    fn choose(&mut self, options: usize) -> usize {
        if self.made == self.choices.len() {
            self.choices.push((0, options));
        }
        self.made += 1;
        self.choices[self.made - 1].0
    }

    fn choose_once(&mut self, key: String, options: usize) -> usize {
        let chosen = self.by_path.get(&key).copied().unwrap_or_else(|| self.choose(options));
        *self.by_path.entry(key).or_insert(chosen)
    }

    /// The result of an operation that is not modelled, and may fail.
    fn anything(&mut self) -> Result<Symbol<'a>, Fails> {
        if self.choose(2) == 0 { Err(Fails) } else { Ok(Symbol::Unknown) }
    }

    fn value_at(&mut self, path: String, old: &'a Schema, new: &'a Schema, keeps_unknown: bool) -> Symbol<'a> {
        if old.types() != new.types() || old.is_converted_for_rules() || new.is_converted_for_rules() {
            return Symbol::Unknown;
        }
        match old.types() {
            [Type::String | Type::Integer | Type::Boolean] if !old.allowed.is_empty() => {
                scalar(&old.allowed[self.choose_once(path, old.allowed.len())], old)
            }
            [Type::Boolean] => Symbol::Known(Value::Bool(self.choose_once(path, 2) == 1)),
            [Type::Integer] => {
                // An exclusive bound is taken as inclusive, and a huge one is not exact.
                let [min, max] =
                    [old.minimum, old.maximum].map(|bound| bound.map(|it| it.limit).filter(|it| it.abs() < 1e15));
                Symbol::Range(
                    min.map_or(i64::MIN, |min| min.floor() as i64),
                    max.map_or(i64::MAX, |max| max.ceil() as i64),
                )
            }
            [Type::String | Type::Array | Type::Object] => {
                Symbol::Part(Part { path, old, new, keeps_unknown: keeps_unknown || old.preserves_unknown })
            }
            _ => Symbol::Unknown,
        }
    }

    /// `None` if the field is not set.
    fn field(&mut self, holder: &Part<'a>, name: &str) -> Option<Symbol<'a>> {
        let path = format!("{}.{name:?}", holder.path);
        let is_closed = !holder.keeps_unknown && holder.old.additional == Additional::Unset;
        let (old, new) = (holder.old.properties.get(name), holder.new.properties.get(name));
        let is_given = match old {
            Some(old)
                if !old.is_nullable && old.default.is_none() && holder.old.required.iter().any(|it| it == name) =>
            {
                true
            }
            None if is_closed => false,
            _ => self.choose_once(format!("has {path}"), 2) == 1,
        };
        match (old, new) {
            // A null is kept now, and the rule sees it as not set.
            (_, Some(new)) if !is_given && new.is_nullable && self.choose_once(format!("null {path}"), 2) == 1 => None,
            (_, Some(new)) if !is_given => new.default.as_ref().map(|default| scalar(default, new)),
            (Some(old), Some(new)) => Some(self.value_at(path, old, new, false)),
            _ => is_given.then_some(Symbol::Unknown),
        }
    }

    fn condition(&mut self, node: &'a Node) -> Result<bool, Fails> {
        match self.evaluate(node)? {
            Symbol::Known(Value::Bool(truth)) => Ok(truth),
            // A field of no fixed type need not be a boolean.
            _ if matches!(node, Node::Variable(_) | Node::Select { access: Access::Value, .. }) => Err(Fails),
            _ => Ok(self.choose(2) == 1),
        }
    }

    fn evaluate(&mut self, node: &'a Node) -> Result<Symbol<'a>, Fails> {
        self.steps += 1;
        let truth = |truth| Symbol::Known(Value::Bool(truth));
        match node {
            _ if self.steps > MAX_STEPS => Err(Fails),
            // Inside a loop, the positions of variables would mean something else.
            _ if self.scope.len() == 2 && self.known.contains(&node) => Ok(truth(true)),
            Node::Literal(value) => Ok(Symbol::Known(value.clone())),
            Node::Variable(position) => Ok(self.scope[*position].clone()),
            Node::Select { operand, field, access, .. } => match (self.evaluate(operand)?, access) {
                (Symbol::Part(holder), Access::Presence) => Ok(truth(self.field(&holder, field).is_some())),
                (Symbol::Part(holder), Access::Value) => self.field(&holder, field).ok_or(Fails),
                _ => self.optional(node).map(|_| Symbol::Unknown),
            },
            Node::Not(operand) => self.condition(operand).map(|it| truth(!it)),
            Node::And(sides) => self.logical(sides, false).map(truth),
            Node::Or(sides) => self.logical(sides, true).map(truth),
            Node::Conditional(parts) => {
                let chosen = if self.condition(&parts[0])? { &parts[1] } else { &parts[2] };
                self.evaluate(chosen)
            }
            Node::Binary(operator, sides) => {
                let (left, right) = (self.evaluate(&sides[0])?, self.evaluate(&sides[1])?);
                self.binary(*operator, left, right)
            }
            Node::List(elements)
                if elements.iter().all(|it| matches!(it.value, Node::Literal(_)) && !it.is_optional) =>
            {
                node.evaluate_constant().map(Symbol::Known).or(Err(Fails))
            }
            Node::Loop(loop_node) => self.run_loop(loop_node),
            Node::Call { function, arguments, .. } => self.call(function.name(), arguments),
            _ => self.anything(),
        }
    }

    /// Evaluates a path with `.?`. `None` is an optional with no value.
    fn optional(&mut self, node: &'a Node) -> Result<Option<Symbol<'a>>, Fails> {
        if let Node::Select { operand, field, access, .. } = node {
            let holder = match (is_optional_path(operand), access) {
                (true, Access::Value | Access::Optional) => self.optional(operand)?,
                (false, Access::Optional) => Some(self.evaluate(operand)?),
                _ => Some(Symbol::Unknown),
            };
            match holder {
                None => return Ok(None),
                // After `.?`, a plain select of a missing field is not an error.
                Some(Symbol::Part(holder)) => return Ok(self.field(&holder, field)),
                Some(_) => {}
            }
        }
        let unknown = self.anything()?;
        Ok((self.choose(2) == 1).then_some(unknown))
    }

    fn logical(&mut self, [left, right]: &'a [Node; 2], decisive: bool) -> Result<bool, Fails> {
        let left = self.condition(left);
        if left == Ok(decisive) {
            return left;
        }
        self.condition(right).and_then(|right| if right == decisive { Ok(right) } else { left })
    }

    fn binary(&mut self, operator: Operator, left: Symbol<'a>, right: Symbol<'a>) -> Result<Symbol<'a>, Fails> {
        let range = |symbol: &Symbol| match symbol {
            Symbol::Range(min, max) => Some((*min, *max)),
            Symbol::Known(Value::Int(number)) => Some((*number, *number)),
            _ => None,
        };
        let apply = |left, right| apply_operator(operator, left, right, &mut Budget::for_one_rule()).or(Err(Fails));
        let is_equality = matches!(operator, Operator::Equal | Operator::NotEqual);
        let is_order =
            matches!(operator, Operator::Less | Operator::LessOrEqual | Operator::Greater | Operator::GreaterOrEqual);
        match (range(&left).zip(range(&right)), left, right) {
            (_, Symbol::Known(left), Symbol::Known(right)) => apply(left, right).map(Symbol::Known),
            (Some(((min, max), (other_min, other_max))), ..) if is_order || is_equality => {
                let [one, other] = [apply(min.into(), other_max.into())?, apply(max.into(), other_min.into())?];
                let is_settled = if is_order {
                    one == other
                } else {
                    max < other_min || other_max < min || (min == other_max && max == other_min)
                };
                Ok(if is_settled { Symbol::Known(one) } else { Symbol::Unknown })
            }
            _ if is_equality => Ok(Symbol::Unknown),
            _ => self.anything(),
        }
    }

    fn call(&mut self, name: &str, arguments: &'a [Node]) -> Result<Symbol<'a>, Fails> {
        match (name, arguments) {
            ("hasValue", [path]) if is_optional_path(path) => {
                Ok(Symbol::Known(Value::Bool(self.optional(path)?.is_some())))
            }
            ("orValue", [path, default]) if is_optional_path(path) => {
                self.optional(path)?.map_or_else(|| self.evaluate(default), Ok)
            }
            ("size", [sized]) => match self.evaluate(sized)? {
                Symbol::Known(Value::List(items)) => Ok(Symbol::Known(Value::Int(items.len() as i64))),
                Symbol::Part(Part { old, .. }) if old.items.is_some() => Ok(between(old.item_count)),
                Symbol::Part(Part { old, .. }) if old.types() == [Type::String] => Ok(between(old.length)),
                Symbol::Part(Part { old, new, .. }) if old == new => Ok(between(old.property_count)),
                Symbol::Some(list) => Ok(between(Count { min: None, ..list.old.item_count })),
                _ => self.anything(),
            },
            _ => self.anything(),
        }
    }

    /// A loop's result is that of no item, or is decided by some item. So one item, chosen anew, stands for all.
    fn run_loop(
        &mut self,
        Loop { kind, range, has_two_variables, filter, body }: &'a Loop,
    ) -> Result<Symbol<'a>, Fails> {
        let empty = match kind {
            LoopKind::All => Value::Bool(true),
            LoopKind::Exists | LoopKind::ExistsOne => Value::Bool(false),
            LoopKind::ToList => Value::List(Vec::new().into()),
            _ => return self.anything(),
        };
        let list = match self.evaluate(range)? {
            Symbol::Known(Value::List(items)) if items.is_empty() => return Ok(Symbol::Known(empty)),
            Symbol::Part(list) | Symbol::Some(list) => list,
            _ => return self.anything(),
        };
        if self.choose(2) == 0 {
            return Ok(Symbol::Known(empty));
        }
        self.has_nested_loops |= self.scope.len() > 2;
        let is_list = list.old.items.is_some();
        let [old, new] = [list.old, list.new].map(|schema| schema.items.as_deref().or(schema.values()));
        let member = match old.zip(new).filter(|_| is_list || *has_two_variables) {
            // A null member could have become a default, or stay null.
            Some((old, new)) if !old.is_nullable && !new.is_nullable && old.default == new.default => {
                self.value_at(format!("item {}", self.made), old, new, is_list && list.keeps_unknown)
            }
            _ => Symbol::Unknown,
        };
        let outer_variables = self.scope.len();
        self.scope.extend(has_two_variables.then_some(Symbol::Unknown).into_iter().chain([member]));
        let is_filter = *body == Node::Variable(self.scope.len() - 1) && is_list;
        let result = filter.as_ref().map_or(Ok(true), |filter| self.condition(filter)).and_then(|is_kept| match kind {
            _ if !is_kept => Ok(Symbol::Known(empty)),
            LoopKind::ToList if is_filter => Ok(Symbol::Some(list)),
            LoopKind::ToList => self.evaluate(body).map(|_| Symbol::Unknown),
            LoopKind::ExistsOne => Ok(if self.condition(body)? { Symbol::Unknown } else { Symbol::Known(empty) }),
            _ => Ok(Symbol::Known(Value::Bool(self.condition(body)?))),
        });
        self.scope.truncate(outer_variables);
        result
    }
}

fn is_optional_path(node: &Node) -> bool {
    match node {
        Node::Select { access: Access::Optional, .. } => true,
        Node::Select { operand, access: Access::Value, .. } => is_optional_path(operand),
        _ => false,
    }
}

fn between<'a>(count: Count) -> Symbol<'a> {
    Symbol::Range(count.min.unwrap_or(0), count.max.unwrap_or(i64::MAX))
}

fn scalar<'a>(json: &serde_json::Value, schema: &Schema) -> Symbol<'a> {
    let value = match schema.types() {
        [Type::String] if schema.format.is_empty() => json.as_str().map(Value::from),
        [Type::Integer] => json.as_i64().map(Value::Int),
        [Type::Boolean] => json.as_bool().map(Value::Bool),
        _ => None,
    };
    value.map_or(Symbol::Unknown, Symbol::Known)
}
