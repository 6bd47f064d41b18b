//! Walks an expression, within a limit on its work.

use std::collections::HashMap;

use cel::Value;

use super::outcome::{Budget, Outcome, Stop, as_key, fail, unfit};
use super::tree::{Access, Element, Function, Loop, LoopKind, Node};
use super::values::{self, absent, field_of, items_of, optional, present};
use super::{functions, operators};

/// An index or a key, and what is there.
type Entry = (Value, Value);

pub fn run(root: &Node, variables: Vec<Value>, budget: &mut Budget) -> Outcome {
    budget.start_rule();
    Evaluator { variables, budget }.evaluate(root)
}

pub struct Evaluator<'a> {
    pub variables: Vec<Value>,
    pub budget: &'a mut Budget,
}

impl Evaluator<'_> {
    pub fn evaluate(&mut self, node: &Node) -> Outcome {
        self.budget.spend(1)?;
        match node {
            Node::Literal(value) => Ok(value.clone()),
            Node::Variable(position) => Ok(self.variables[*position].clone()),
            Node::Select { operand, field, access } => select(&self.evaluate(operand)?, field, *access),
            Node::Index { operand, key, is_optional } => {
                index(&self.evaluate(operand)?, &self.evaluate(key)?, *is_optional)
            }
            Node::List(elements) => {
                let items = elements.iter().filter_map(|element| self.element(element).transpose());
                Ok(Value::List(items.collect::<Outcome<Vec<_>>>()?.into()))
            }
            Node::Map(entries) => self.map(entries),
            Node::Not(operand) => Ok(Value::Bool(!self.truth(operand)?)),
            Node::Negate(operand) => operators::negate(self.evaluate(operand)?),
            Node::Logical { sides, decisive } => self.logical(sides, *decisive).map(Value::Bool),
            Node::Conditional(parts) => {
                let [condition, then, otherwise] = &**parts;
                let chosen = if self.truth(condition)? { then } else { otherwise };
                self.evaluate(chosen)
            }
            Node::Binary(operator, sides) => {
                let left = self.evaluate(&sides[0])?;
                let right = self.evaluate(&sides[1])?;
                operators::apply(*operator, left, right, self.budget)
            }
            Node::Loop(repeated) => self.repeat(repeated),
            Node::Call { function, arguments } => self.call(function, arguments),
        }
    }

    fn call(&mut self, function: &Function, arguments: &[Node]) -> Outcome {
        if let (Function::Own(name @ ("or" | "orValue")), [receiver, alternative]) = (function, arguments) {
            let receiver = self.evaluate(receiver)?;
            return match optional(&receiver) {
                Some(Some(_)) if *name == "or" => Ok(receiver),
                Some(Some(value)) => Ok(value.clone()),
                Some(None) => self.evaluate(alternative),
                None => unfit(name, &[&receiver]),
            };
        }
        let arguments = arguments.iter().map(|argument| self.evaluate(argument)).collect::<Outcome<_>>()?;
        functions::call(function, arguments, self.budget)
    }

    pub fn truth(&mut self, node: &Node) -> Outcome<bool> {
        match self.evaluate(node)? {
            Value::Bool(truth) => Ok(truth),
            other => unfit("a condition", &[&other]),
        }
    }

    /// An error on one side does not count if the other decides.
    fn logical(&mut self, [left, right]: &[Node; 2], decisive: bool) -> Outcome<bool> {
        let left = self.truth(left);
        if left == Ok(decisive) || matches!(left, Err(Stop::Undecided(_))) {
            return left;
        }
        match self.truth(right) {
            Ok(truth) if truth != decisive => left,
            right => right,
        }
    }

    fn element(&mut self, element: &Element) -> Outcome<Option<Value>> {
        let value = self.evaluate(&element.value)?;
        match optional(&value) {
            Some(inner) if element.is_optional => Ok(inner.cloned()),
            _ => Ok(Some(value)),
        }
    }

    fn map(&mut self, entries: &[(Node, Element)]) -> Outcome {
        let mut map = HashMap::new();
        for (key, element) in entries {
            let key = as_key(self.evaluate(key)?)?;
            map.extend(self.element(element)?.map(|value| (key, value)));
        }
        Ok(values::map(map))
    }

    pub fn repeat(&mut self, repeated: &Loop) -> Outcome {
        let range = self.evaluate(&repeated.range)?;
        let entries = entries(&range, repeated)?;
        self.budget.spend(entries.len() as u64)?;
        if let LoopKind::All | LoopKind::Exists = repeated.kind {
            return self.quantify(repeated, &entries).map(Value::Bool);
        }
        let mut results = Vec::new();
        for entry in entries {
            results.extend(self.step(repeated, &entry)?.map(|result| (entry, result)));
        }
        gather(repeated.kind, results)
    }

    /// `None` if the filter leaves the entry out.
    fn step(&mut self, repeated: &Loop, (key, value): &Entry) -> Outcome<Option<Value>> {
        let outer_variables = self.variables.len();
        if repeated.has_two_variables {
            self.variables.push(key.clone());
        }
        self.variables.push(value.clone());
        let is_kept = repeated.filter.as_ref().map_or(Ok(true), |filter| self.truth(filter));
        let result = is_kept.and_then(|is_kept| is_kept.then(|| self.evaluate(&repeated.body)).transpose());
        self.variables.truncate(outer_variables);
        result
    }

    /// An error for one entry does not count if another decides.
    fn quantify(&mut self, repeated: &Loop, entries: &[Entry]) -> Outcome<bool> {
        let decisive = repeated.kind == LoopKind::Exists;
        let mut outcome = Ok(!decisive);
        for entry in entries {
            match self.step(repeated, entry) {
                Ok(Some(Value::Bool(truth))) if truth == decisive => return Ok(decisive),
                Ok(_) => {}
                Err(error @ Stop::Error(_)) => outcome = outcome.and(Err(error)),
                Err(stop) => return Err(stop),
            }
        }
        outcome
    }
}

fn select(operand: &Value, field: &str, access: Access) -> Outcome {
    // Once a path has an optional step, all that follow are optional.
    let (holder, is_optional) = match optional(operand) {
        Some(inner) => (inner, true),
        None => (Some(operand), access == Access::Optional),
    };
    let found = holder.and_then(|holder| field_of(holder, field));
    match found {
        _ if access == Access::Presence => Ok(Value::Bool(found.is_some())),
        _ if is_optional => Ok(found.cloned().map_or_else(absent, present)),
        Some(value) => Ok(value.clone()),
        None => fail(format!("`{field}` is not set")),
    }
}

fn index(operand: &Value, key: &Value, is_optional: bool) -> Outcome {
    match optional(operand) {
        Some(Some(inner)) => return index(inner, key, true),
        Some(None) => return Ok(absent()),
        None => {}
    }
    let found = match (operand, items_of(operand), key) {
        (Value::Map(entries), ..) => entries.get(&as_key(key.clone())?),
        (_, Some(items), Value::Int(position)) => usize::try_from(*position).ok().and_then(|at| items.get(at)),
        (_, Some(items), Value::UInt(position)) => usize::try_from(*position).ok().and_then(|at| items.get(at)),
        _ => return unfit("an index", &[operand, key]),
    };
    match (found, key) {
        _ if is_optional => Ok(found.cloned().map_or_else(absent, present)),
        (Some(value), _) => Ok(value.clone()),
        (None, Value::String(key)) => fail(format!("there is no key {key:?}")),
        (None, _) => fail("there is nothing at that index"),
    }
}

fn entries(range: &Value, repeated: &Loop) -> Outcome<Vec<Entry>> {
    if let Some(items) = items_of(range) {
        return Ok((0..).map(Value::Int).zip(items.iter().cloned()).collect());
    }
    if let Some(inner) = optional(range) {
        return Ok(Vec::from_iter(inner.map(|inner| (Value::Null, inner.clone()))));
    }
    let Value::Map(map) = range else { return unfit("a loop", &[range]) };
    // Sorted, so that the same object always gets the same message.
    let mut entries: Vec<_> = map.map.iter().collect();
    entries.sort_by_key(|(key, _)| *key);
    let entry = |(key, value): (&_, &Value)| {
        let key = Value::from(key);
        (key.clone(), if repeated.has_two_variables { value.clone() } else { key })
    };
    Ok(entries.into_iter().map(entry).collect())
}

fn gather(kind: LoopKind, mut results: Vec<(Entry, Value)>) -> Outcome {
    Ok(match kind {
        LoopKind::ExistsOne => {
            Value::Bool(results.iter().filter(|(_, truth)| *truth == Value::Bool(true)).count() == 1)
        }
        LoopKind::OptionalMap => results.pop().map_or_else(absent, |(_, result)| present(result)),
        LoopKind::OptionalFlatMap => results.pop().map_or_else(absent, |(_, result)| result),
        LoopKind::ToMap => {
            let entries = results.into_iter().map(|((key, _), result)| Ok((as_key(key)?, result)));
            values::map(entries.collect::<Outcome<_>>()?)
        }
        LoopKind::ToMapEntries => {
            let mut merged = HashMap::new();
            for (_, result) in results {
                let Value::Map(entries) = result else { return unfit("transformMapEntry", &[&result]) };
                if entries.map.iter().any(|(key, value)| merged.insert(key.clone(), value.clone()).is_some()) {
                    return fail("transformMapEntry makes a key twice");
                }
            }
            values::map(merged)
        }
        LoopKind::SortBy => operators::sorted(results.into_iter().map(|((_, item), key)| (key, item)).collect())?,
        _ => Value::List(Vec::from_iter(results.into_iter().map(|(_, result)| result)).into()),
    })
}
