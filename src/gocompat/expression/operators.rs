//! Comparison and arithmetic.

use std::cmp::Ordering;
use std::sync::Arc;

use cel::{ExecutionError, Value};
use chrono::TimeDelta;

use super::ast::Operator;
use super::error::{Budget, EvalResult, as_key, fail, wrong_types};
use super::values::{UnorderedList, field_of, items_of, opaque, optional, type_name};

pub fn apply(operator: Operator, left: Value, right: Value, budget: &mut Budget) -> EvalResult {
    let left = coerce_zero(&right, left);
    let right = coerce_zero(&left, right);
    let is_ordered = |holds: fn(Ordering) -> bool| match order(&left, &right) {
        Some(ordering) => Ok(Value::Bool(holds(ordering))),
        None => wrong_types("an order", &[&left, &right]),
    };
    let result = match operator {
        Operator::Equal => return equal(&left, &right, budget).map(Value::Bool),
        Operator::NotEqual => return equal(&left, &right, budget).map(|is_equal| Value::Bool(!is_equal)),
        Operator::In => return contains(&right, left, budget).map(Value::Bool),
        Operator::Less => return is_ordered(Ordering::is_lt),
        Operator::LessOrEqual => return is_ordered(Ordering::is_le),
        Operator::Greater => return is_ordered(Ordering::is_gt),
        Operator::GreaterOrEqual => return is_ordered(Ordering::is_ge),
        Operator::Add => return add(left, right, budget),
        Operator::Subtract => left - right,
        Operator::Multiply => left * right,
        Operator::Divide => left / right,
        Operator::Remainder => left % right,
    };
    result.or_else(convert_error)
}

/// `sum` returns the integer 0 for an empty list, whatever its item type. This gives it the other operand's type.
fn coerce_zero(other: &Value, value: Value) -> Value {
    match (&value, other) {
        (Value::Int(0), Value::Float(_)) => Value::Float(0.0),
        (Value::Int(0), Value::UInt(_)) => Value::UInt(0),
        (Value::Int(0), Value::Duration(_) | Value::Timestamp(_)) => Value::Duration(TimeDelta::zero()),
        _ => value,
    }
}

/// Rewords the crate's errors, which print whole values in Rust's notation.
pub fn convert_error(error: ExecutionError) -> EvalResult {
    match error {
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => fail("it divides by zero"),
        ExecutionError::Overflow(..) => fail("a number overflows"),
        ExecutionError::UnsupportedBinaryOperator(name, left, right) => wrong_types(name, &[&left, &right]),
        ExecutionError::FunctionError { function, message } => fail(format!("{function}: {message}")),
        _ => fail("a function has arguments that do not fit it"),
    }
}

pub fn negate(operand: Value) -> EvalResult {
    match operand {
        Value::Int(_) => (Value::Int(0) - operand).or_else(convert_error),
        Value::Float(number) => Ok(Value::Float(-number)),
        _ => wrong_types("a minus", &[&operand]),
    }
}

/// Sorts pairs of a key and an item by key, and returns the items.
pub fn sorted(mut keyed: Vec<(Value, Value)>) -> EvalResult {
    let have_order = |left, right| type_name(left) == type_name(right) && order(left, right).is_some();
    if let Some(pair) = keyed.windows(2).find(|pair| !have_order(&pair[0].0, &pair[1].0)) {
        return wrong_types("sorting", &[&pair[0].0, &pair[1].0]);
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

/// As on the API server, the left operand's list type decides whether order matters.
fn equal(left: &Value, right: &Value, budget: &mut Budget) -> EvalResult<bool> {
    budget.spend(1)?;
    if let (Some(left_items), Some(right_items)) = (items_of(left), items_of(right)) {
        if left_items.len() != right_items.len() {
            return Ok(false);
        }
        if opaque::<UnorderedList>(left).is_some() {
            return all(right_items.iter(), |other| has_item(left_items, other, budget));
        }
        return all(left_items.iter().zip(right_items.iter()), |(item, other)| equal(item, other, budget));
    }
    if let (Some(Some(left)), Some(Some(right))) = (optional(left), optional(right)) {
        return equal(left, right, budget);
    }
    let (Value::Map(left_items), Value::Map(right_items)) = (left, right) else {
        if let (Value::String(_), Value::String(_)) = (left, right) {
            budget.spend_on(left)?;
        }
        return Ok(left == right);
    };
    let has_entry = |(key, value)| right_items.get(key).map_or(Ok(false), |other| equal(value, other, budget));
    Ok(left_items.map.len() == right_items.map.len()
        && all(left_items.map.iter().map(|(key, value)| (key as _, value)), has_entry)?)
}

fn all<T>(items: impl IntoIterator<Item = T>, holds: impl FnMut(T) -> EvalResult<bool>) -> EvalResult<bool> {
    items.into_iter().map(holds).find(|result| *result != Ok(true)).unwrap_or(Ok(true))
}

fn has_item(items: &[Value], wanted: &Value, budget: &mut Budget) -> EvalResult<bool> {
    Ok(!all(items, |item| Ok(!equal(item, wanted, budget)?))?)
}

fn contains(container: &Value, wanted: Value, budget: &mut Budget) -> EvalResult<bool> {
    match (container, items_of(container)) {
        (Value::Map(entries), _) => Ok(entries.get(&as_key(wanted)?).is_some()),
        (_, Some(items)) => has_item(items, &wanted, budget),
        _ => wrong_types("`in`", &[container]),
    }
}

fn add(left: Value, right: Value, budget: &mut Budget) -> EvalResult {
    budget.spend_on(&left)?;
    budget.spend_on(&right)?;
    match (&left, &right, items_of(&right)) {
        (_, _, Some(more)) if let Some(unordered) = opaque::<UnorderedList>(&left) => merge(unordered, more, budget),
        (Value::List(items), _, Some(more)) => Ok(Value::List([items.as_slice(), more].concat().into())),
        (Value::Bytes(bytes), Value::Bytes(more), _) => Ok(Value::Bytes([bytes.as_slice(), more].concat().into())),
        _ => (left + right).or_else(convert_error),
    }
}

/// Appends to a `set` or `map` list. An item replaces an equal one, or in a `map` list one with the same keys.
fn merge(UnorderedList { items, keys }: &UnorderedList, more: &[Value], budget: &mut Budget) -> EvalResult {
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
    Ok(Value::Opaque(Arc::new(UnorderedList { items: items.into(), keys: keys.clone() })))
}
