//! Evaluates a compiled expression within a [`Budget`].

use std::collections::HashMap;

use cel::Value;

use super::ast::{Access, Element, Function, Loop, LoopKind, Node, Program};
use super::error::{Budget, EvalError, EvalResult, as_key, fail, wrong_types};
use super::values::{self, field_of, items_of, none, optional, some};
use super::{cost, functions, operators};

/// An index or a key, and its value.
type Entry = (Value, Value);

impl Program {
    pub fn evaluate(&self, value: &Value, old_value: &Value, budget: &mut Budget) -> EvalResult {
        budget.start_rule();
        Evaluator { variables: vec![value.clone(), old_value.clone()], budget }.evaluate(&self.root)
    }
}

impl Node {
    /// For a node that reads no variable.
    pub fn evaluate_constant(&self) -> EvalResult {
        Evaluator { variables: Vec::new(), budget: &mut Budget::for_one_rule() }.evaluate(self)
    }
}

struct Evaluator<'a> {
    variables: Vec<Value>,
    budget: &'a mut Budget,
}

impl Evaluator<'_> {
    fn evaluate(&mut self, node: &Node) -> EvalResult {
        self.budget.charge(cost::of_start(node))?;
        self.continue_with(node)
    }

    /// Evaluates a node without charging for the start of a path, which the server does once for a whole path.
    fn continue_with(&mut self, node: &Node) -> EvalResult {
        self.budget.spend(1)?;
        self.budget.charge(cost::of_node(node))?;
        match node {
            Node::Literal(value) => Ok(value.clone()),
            Node::Variable(position) => Ok(self.variables[*position].clone()),
            Node::Select { operand, field, access, .. } => select(&self.continue_with(operand)?, field, *access),
            Node::Index { operand, key, is_optional } => {
                index(&self.continue_with(operand)?, &self.continue_with(key)?, *is_optional)
            }
            Node::List(elements) => {
                let items = elements.iter().filter_map(|element| self.element(element).transpose());
                Ok(Value::List(items.collect::<EvalResult<Vec<_>>>()?.into()))
            }
            Node::Map(entries) => self.map(entries),
            Node::Not(operand) => Ok(Value::Bool(!self.boolean(operand)?)),
            Node::Negate(operand) => operators::negate(self.evaluate(operand)?),
            Node::And(sides) => self.logical(sides, false).map(Value::Bool),
            Node::Or(sides) => self.logical(sides, true).map(Value::Bool),
            Node::Conditional(parts) => {
                let [condition, then, otherwise] = &**parts;
                let chosen = if self.boolean(condition)? { then } else { otherwise };
                self.continue_with(chosen)
            }
            Node::Binary(operator, sides) => {
                let left = self.evaluate(&sides[0])?;
                let right = self.evaluate(&sides[1])?;
                self.budget.charge(cost::of_operator(*operator, &left, &right, &sides[1]))?;
                operators::apply(*operator, left, right, self.budget)
            }
            Node::Loop(loop_node) => self.run_loop(loop_node),
            Node::Call { function, arguments, .. } => self.call(function, arguments, cost::is_constant(node)),
        }
    }

    fn call(&mut self, function: &Function, arguments: &[Node], is_free: bool) -> EvalResult {
        if let (Function::Native(name @ ("or" | "orValue")), [receiver, alternative]) = (function, arguments) {
            let receiver = self.evaluate(receiver)?;
            return match optional(&receiver) {
                Some(Some(_)) if *name == "or" => Ok(receiver),
                Some(Some(value)) => Ok(value.clone()),
                Some(None) => self.evaluate(alternative),
                None => wrong_types(name, &[&receiver]),
            };
        }
        let arguments: Vec<Value> =
            arguments.iter().map(|argument| self.evaluate(argument)).collect::<EvalResult<_>>()?;
        if !is_free {
            self.budget.charge(cost::of_call(function.name(), &arguments))?;
        }
        let result = functions::call(function, arguments, self.budget)?;
        self.budget.charge(cost::of_result(function.name(), &result))?;
        Ok(result)
    }

    fn boolean(&mut self, node: &Node) -> EvalResult<bool> {
        match self.evaluate(node)? {
            Value::Bool(boolean) => Ok(boolean),
            other => wrong_types("a condition", &[&other]),
        }
    }

    /// Evaluates `||` if `decisive` is true, else `&&`. An error on one side is ignored if the other side decides.
    fn logical(&mut self, [left, right]: &[Node; 2], decisive: bool) -> EvalResult<bool> {
        let left = self.boolean(left);
        if left == Ok(decisive) || matches!(left, Err(EvalError::Unsupported(_) | EvalError::TooCostly(_))) {
            return left;
        }
        match self.boolean(right) {
            Ok(boolean) if boolean != decisive => left,
            right => right,
        }
    }

    fn element(&mut self, element: &Element) -> EvalResult<Option<Value>> {
        let value = self.evaluate(&element.value)?;
        match optional(&value) {
            Some(inner) if element.is_optional => Ok(inner.cloned()),
            _ => Ok(Some(value)),
        }
    }

    fn map(&mut self, entries: &[(Node, Element)]) -> EvalResult {
        let mut map = HashMap::new();
        for (key, element) in entries {
            let key = as_key(self.evaluate(key)?)?;
            map.extend(self.element(element)?.map(|value| (key, value)));
        }
        Ok(values::map(map))
    }

    fn run_loop(&mut self, loop_node: &Loop) -> EvalResult {
        let range = self.evaluate(&loop_node.range)?;
        let entries = entries(&range, loop_node)?;
        self.budget.spend(entries.len() as u64)?;
        if loop_node.kind == LoopKind::SortBy {
            self.budget.charge(cost::of_sorting(entries.len() as u64))?;
        }
        if let LoopKind::All | LoopKind::Exists = loop_node.kind {
            return self.quantify(loop_node, &entries).map(Value::Bool);
        }
        let mut results = Vec::new();
        for entry in entries {
            results.extend(self.step(loop_node, &entry)?.map(|result| (entry, result)));
        }
        collect_results(loop_node.kind, results)
    }

    /// Evaluates the loop's body for one entry. Returns `None` if the filter rejects the entry.
    fn step(&mut self, loop_node: &Loop, (key, value): &Entry) -> EvalResult<Option<Value>> {
        let outer_variables = self.variables.len();
        if loop_node.has_two_variables {
            self.variables.push(key.clone());
        }
        self.variables.push(value.clone());
        let is_kept = loop_node.filter.as_ref().map_or(Ok(true), |filter| self.boolean(filter));
        let result = is_kept.and_then(|is_kept| is_kept.then(|| self.evaluate(&loop_node.body)).transpose());
        self.variables.truncate(outer_variables);
        self.budget.charge(cost::of_iteration(loop_node.kind, result.as_ref().ok().and_then(Option::as_ref)))?;
        result
    }

    /// Evaluates `all` or `exists`. An error for one entry is ignored if another entry decides the result.
    fn quantify(&mut self, loop_node: &Loop, entries: &[Entry]) -> EvalResult<bool> {
        let decisive = loop_node.kind == LoopKind::Exists;
        let mut result = Ok(!decisive);
        for (entry, number) in entries.iter().zip(1..) {
            match self.step(loop_node, entry) {
                Ok(Some(Value::Bool(boolean))) if boolean == decisive => {
                    // The server tests the loop's condition once more, if there is another entry.
                    let last_test = cost::of_iteration(loop_node.kind, None) - 1;
                    return self.budget.charge(if number < entries.len() { last_test } else { 0 }).map(|()| decisive);
                }
                Ok(_) => {}
                Err(error @ EvalError::Failed(_)) => result = result.and(Err(error)),
                Err(error) => return Err(error),
            }
        }
        result
    }
}

fn select(operand: &Value, field: &str, access: Access) -> EvalResult {
    // Once a path has an optional step, all that follow are optional.
    let (holder, is_optional) = match optional(operand) {
        Some(inner) => (inner, true),
        None => (Some(operand), access == Access::Optional),
    };
    let found = holder.and_then(|holder| field_of(holder, field));
    match found {
        _ if access == Access::Presence => Ok(Value::Bool(found.is_some())),
        _ if is_optional => Ok(found.cloned().map_or_else(none, some)),
        Some(value) => Ok(value.clone()),
        None => fail(format!("`{field}` is not set")),
    }
}

fn index(operand: &Value, key: &Value, is_optional: bool) -> EvalResult {
    match optional(operand) {
        Some(Some(inner)) => return index(inner, key, true),
        Some(None) => return Ok(none()),
        None => {}
    }
    let found = match (operand, items_of(operand), key) {
        (Value::Map(entries), ..) => entries.get(&as_key(key.clone())?),
        (_, Some(items), Value::Int(position)) => usize::try_from(*position).ok().and_then(|at| items.get(at)),
        (_, Some(items), Value::UInt(position)) => usize::try_from(*position).ok().and_then(|at| items.get(at)),
        _ => return wrong_types("an index", &[operand, key]),
    };
    match (found, key) {
        _ if is_optional => Ok(found.cloned().map_or_else(none, some)),
        (Some(value), _) => Ok(value.clone()),
        (None, Value::String(key)) => fail(format!("there is no key {key:?}")),
        (None, _) => fail("there is nothing at that index"),
    }
}

fn entries(range: &Value, loop_node: &Loop) -> EvalResult<Vec<Entry>> {
    if let Some(items) = items_of(range) {
        return Ok((0..).map(Value::Int).zip(items.iter().cloned()).collect());
    }
    if let Some(inner) = optional(range) {
        return Ok(Vec::from_iter(inner.map(|inner| (Value::Null, inner.clone()))));
    }
    let Value::Map(map) = range else { return wrong_types("a loop", &[range]) };
    // Sorted, so that the same object always gets the same message.
    let mut entries: Vec<_> = map.map.iter().collect();
    entries.sort_by_key(|(key, _)| *key);
    let entry = |(key, value): (&_, &Value)| {
        let key = Value::from(key);
        (key.clone(), if loop_node.has_two_variables { value.clone() } else { key })
    };
    Ok(entries.into_iter().map(entry).collect())
}

fn collect_results(kind: LoopKind, mut results: Vec<(Entry, Value)>) -> EvalResult {
    Ok(match kind {
        LoopKind::ExistsOne => {
            Value::Bool(results.iter().filter(|(_, boolean)| *boolean == Value::Bool(true)).count() == 1)
        }
        LoopKind::OptionalMap => results.pop().map_or_else(none, |(_, result)| some(result)),
        LoopKind::OptionalFlatMap => results.pop().map_or_else(none, |(_, result)| result),
        LoopKind::ToMap => {
            let entries = results.into_iter().map(|((key, _), result)| Ok((as_key(key)?, result)));
            values::map(entries.collect::<EvalResult<_>>()?)
        }
        LoopKind::ToMapEntries => {
            let mut merged = HashMap::new();
            for (_, result) in results {
                let Value::Map(entries) = result else { return wrong_types("transformMapEntry", &[&result]) };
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
