//! The functions that come from `cel` and `kube-cel`.

use std::sync::LazyLock;

use cel::common::ast::{CallExpr, Expr};
use cel::{Context, IdedExpr, Value};
use kube_cel::KubeCelExt;

use super::{adapt, strings};
use crate::gocompat::expression::budget::Budget;
use crate::gocompat::expression::operators::explain;
use crate::gocompat::expression::outcome::{Outcome, fail};
use crate::gocompat::expression::values::items_of;

pub const NAMES: &str = "
    bytes double uint optional.none optional.of optional.ofNonZeroValue
    getFullYear getMonth getDayOfYear getDayOfMonth getDate getDayOfWeek getHours getMinutes getSeconds getMilliseconds
    charAt indexOf lastIndexOf lowerAscii upperAscii replace split substring trim join format strings.quote
    isSorted min max slice flatten distinct reverse lists.range sets.contains sets.equivalent sets.intersects
    ip isIP ip.isCanonical family isLoopback isUnspecified isLinkLocalMulticast isLinkLocalUnicast isGlobalUnicast
    cidr isCIDR containsIP containsCIDR prefixLength masked
    quantity isInteger asInteger asApproximateFloat sign add sub isGreaterThan isLessThan compareTo
    semver isSemver major minor patch";

fn variable(position: usize) -> IdedExpr {
    IdedExpr { id: 0, expr: Expr::Ident(position.to_string()) }
}

pub fn call_of(name: &str, is_method: bool, argument_count: usize) -> IdedExpr {
    let mut arguments = (0..argument_count).map(variable);
    let target = is_method.then(|| arguments.next().map(Box::new)).flatten();
    IdedExpr { id: 0, expr: Expr::Call(CallExpr { func_name: name.to_owned(), target, args: arguments.collect() }) }
}

pub fn call(call: &IdedExpr, mut arguments: Vec<Value>, budget: &mut Budget) -> Outcome {
    static FUNCTIONS: LazyLock<Context<'static>> = LazyLock::new(|| Context::default().with_all());
    let Expr::Call(CallExpr { func_name: name, .. }) = &call.expr else { return fail("it is no call") };
    let steps = steps_of(name, &arguments, budget)?;
    budget.spend(steps)?;
    if let Some(outcome) = strings::call(name, &arguments) {
        return outcome;
    }
    let given = arguments.len();
    adapt::arguments(name, &mut arguments)?;
    let shortened = (arguments.len() < given).then(|| call_of(name, true, arguments.len()));
    let mut scope = FUNCTIONS.new_inner_scope();
    for (position, argument) in arguments.into_iter().enumerate() {
        let plain = items_of(&argument).cloned().map_or(argument, Value::List);
        scope.add_variable_from_value(position.to_string(), plain);
    }
    scope.resolve(shortened.as_ref().unwrap_or(call)).or_else(explain)
}

/// The crates have no limit of their own, so a call is paid for before it is made.
fn steps_of(name: &str, arguments: &[Value], budget: &mut Budget) -> Outcome<u64> {
    const OF_ANY_CALL: u64 = 5;
    let mut weights = Vec::new();
    for argument in arguments {
        weights.push(budget.spend_on(argument)?);
    }
    let steps = match (name, arguments, weights.as_slice()) {
        ("lists.range", [Value::Int(length), ..], _) => length.unsigned_abs(),
        ("split", [Value::String(text), Value::String(separator), ..], _) => text.matches(&**separator).count() as u64,
        ("replace", [Value::String(text), Value::String(old), Value::String(new), ..], _) => {
            (text.matches(&**old).count() as u64).saturating_mul(new.len() as u64) / 32
        }
        ("distinct", _, [weight, ..]) => weight.saturating_mul(*weight),
        ("join" | "sets.contains" | "sets.equivalent" | "sets.intersects", _, [left, right, ..]) => {
            left.saturating_mul(*right)
        }
        _ => 0,
    };
    Ok(steps.saturating_add(OF_ANY_CALL))
}
