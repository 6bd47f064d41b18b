//! Comparison and arithmetic.

use std::cmp::Ordering;
use std::sync::Arc;

use cel::{ExecutionError, Value};
use chrono::TimeDelta;

use super::outcome::{Budget, Outcome, as_key, fail, unfit};
use super::tree::Operator;
use super::values::{Unordered, field_of, items_of, opaque, optional, type_name};

pub fn apply(operator: Operator, left: Value, right: Value, budget: &mut Budget) -> Outcome {
    let left = typed_like(&right, left);
    let right = typed_like(&left, right);
    let is_ordered = |holds: fn(Ordering) -> bool| match order(&left, &right) {
        Some(ordering) => Ok(Value::Bool(holds(ordering))),
        None => unfit("an order", &[&left, &right]),
    };
    let result = match operator {
        Operator::Equal => return equal(&left, &right, budget).map(Value::Bool),
        Operator::Unequal => return equal(&left, &right, budget).map(|is_equal| Value::Bool(!is_equal)),
        Operator::In => return contains(&right, left, budget).map(Value::Bool),
        Operator::Less => return is_ordered(Ordering::is_lt),
        Operator::AtMost => return is_ordered(Ordering::is_le),
        Operator::Greater => return is_ordered(Ordering::is_gt),
        Operator::AtLeast => return is_ordered(Ordering::is_ge),
        Operator::Add => return add(left, right, budget),
        Operator::Subtract => left - right,
        Operator::Multiply => left * right,
        Operator::Divide => left / right,
        Operator::Remainder => left % right,
    };
    result.or_else(explain)
}

/// The sum of an empty list is the zero of its items' type, which only the type checker knows.
fn typed_like(other: &Value, value: Value) -> Value {
    match (&value, other) {
        (Value::Int(0), Value::Float(_)) => Value::Float(0.0),
        (Value::Int(0), Value::UInt(_)) => Value::UInt(0),
        (Value::Int(0), Value::Duration(_) | Value::Timestamp(_)) => Value::Duration(TimeDelta::zero()),
        _ => value,
    }
}

/// The crate's own messages would print whole values, in Rust's notation.
pub fn explain(error: ExecutionError) -> Outcome {
    match error {
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => fail("it divides by zero"),
        ExecutionError::Overflow(..) => fail("a number overflows"),
        ExecutionError::UnsupportedBinaryOperator(name, left, right) => unfit(name, &[&left, &right]),
        ExecutionError::FunctionError { function, message } => fail(format!("{function}: {message}")),
        _ => fail("a function has arguments that do not fit it"),
    }
}

pub fn negate(operand: Value) -> Outcome {
    match operand {
        Value::Int(_) => (Value::Int(0) - operand).or_else(explain),
        Value::Float(number) => Ok(Value::Float(-number)),
        _ => unfit("a minus", &[&operand]),
    }
}

/// The items in the order of their keys, which come first.
pub fn sorted(mut keyed: Vec<(Value, Value)>) -> Outcome {
    let have_order = |left, right| type_name(left) == type_name(right) && order(left, right).is_some();
    if let Some(pair) = keyed.windows(2).find(|pair| !have_order(&pair[0].0, &pair[1].0)) {
        return unfit("sorting", &[&pair[0].0, &pair[1].0]);
    }
    keyed.sort_by(|(left, _), (right, _)| order(left, right).unwrap_or(Ordering::Equal));
    Ok(Value::List(Vec::from_iter(keyed.into_iter().map(|(_, item)| item)).into()))
}

fn order(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::Bytes(left), Value::Bytes(right)) => Some(left.cmp(right)),
        (Value::Null, _) => None,
        _ => left.partial_cmp(right),
    }
}

/// As on the server, the left side says whether the order of a list counts.
fn equal(left: &Value, right: &Value, budget: &mut Budget) -> Outcome<bool> {
    budget.spend(1)?;
    if let (Some(own), Some(others)) = (items_of(left), items_of(right)) {
        if own.len() != others.len() {
            return Ok(false);
        }
        if opaque::<Unordered>(left).is_some() {
            return all(others.iter(), |other| has_item(own, other, budget));
        }
        return all(own.iter().zip(others.iter()), |(item, other)| equal(item, other, budget));
    }
    if let (Some(Some(left)), Some(Some(right))) = (optional(left), optional(right)) {
        return equal(left, right, budget);
    }
    let (Value::Map(own), Value::Map(others)) = (left, right) else {
        if let (Value::String(_), Value::String(_)) = (left, right) {
            budget.spend_on(left)?;
        }
        return Ok(left == right);
    };
    let has_entry = |(key, value)| others.get(key).map_or(Ok(false), |other| equal(value, other, budget));
    Ok(own.map.len() == others.map.len() && all(own.map.iter().map(|(key, value)| (key as _, value)), has_entry)?)
}

fn all<T>(items: impl IntoIterator<Item = T>, holds: impl FnMut(T) -> Outcome<bool>) -> Outcome<bool> {
    items.into_iter().map(holds).find(|outcome| *outcome != Ok(true)).unwrap_or(Ok(true))
}

fn has_item(items: &[Value], wanted: &Value, budget: &mut Budget) -> Outcome<bool> {
    Ok(!all(items, |item| Ok(!equal(item, wanted, budget)?))?)
}

fn contains(container: &Value, wanted: Value, budget: &mut Budget) -> Outcome<bool> {
    match (container, items_of(container)) {
        (Value::Map(entries), _) => Ok(entries.get(&as_key(wanted)?).is_some()),
        (_, Some(items)) => has_item(items, &wanted, budget),
        _ => unfit("`in`", &[container]),
    }
}

fn add(left: Value, right: Value, budget: &mut Budget) -> Outcome {
    budget.spend_on(&left)?;
    budget.spend_on(&right)?;
    match (&left, &right, items_of(&right)) {
        (_, _, Some(more)) if let Some(unordered) = opaque::<Unordered>(&left) => merge(unordered, more, budget),
        (Value::List(items), _, Some(more)) => Ok(Value::List([items.as_slice(), more].concat().into())),
        (Value::Bytes(bytes), Value::Bytes(more), _) => Ok(Value::Bytes([bytes.as_slice(), more].concat().into())),
        _ => (left + right).or_else(explain),
    }
}

/// A set gains what it lacks. In a map, an item takes the place of the one with its keys.
fn merge(Unordered { items, keys }: &Unordered, more: &[Value], budget: &mut Budget) -> Outcome {
    let mut items = items.to_vec();
    for new in more {
        let weight = budget.spend_on(new)?;
        budget.spend(weight * items.len() as u64)?;
        let has_same_keys = |old: &Value| keys.iter().all(|key| field_of(old, key) == field_of(new, key));
        match items.iter_mut().find(|old| if keys.is_empty() { *old == new } else { has_same_keys(old) }) {
            Some(old) => *old = new.clone(),
            None => items.push(new.clone()),
        }
    }
    Ok(Value::Opaque(Arc::new(Unordered { items: items.into(), keys: keys.clone() })))
}
