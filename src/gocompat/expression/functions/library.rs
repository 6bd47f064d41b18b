//! Calls the functions of `cel` and `kube-cel`, and corrects them where they differ from Go.

use std::sync::LazyLock;

use cel::common::ast::{CallExpr, Expr};
use cel::{Context, IdedExpr, Value};
use chrono::FixedOffset;
use kube_cel::KubeCelExt;

use crate::gocompat::expression::error::{Budget, EvalResult, fail, unsupported};
use crate::gocompat::expression::operators::convert_error;
use crate::gocompat::expression::values::items_of;
use crate::gocompat::go::{self, is_match};

pub const NAMES: &str = "
    bytes double uint optional.none optional.of optional.ofNonZeroValue
    getFullYear getMonth getDayOfYear getDayOfMonth getDate getDayOfWeek getHours getMinutes getSeconds getMilliseconds
    charAt indexOf lastIndexOf lowerAscii upperAscii replace split substring trim join format strings.quote
    isSorted min max slice flatten distinct reverse lists.range sets.contains sets.equivalent sets.intersects
    ip isIP ip.isCanonical family isLoopback isUnspecified isLinkLocalMulticast isLinkLocalUnicast isGlobalUnicast
    cidr isCIDR containsIP containsCIDR prefixLength masked
    quantity isInteger asInteger asApproximateFloat sign add sub isGreaterThan isLessThan compareTo
    semver isSemver major minor patch";

pub fn call_of(name: &str, is_method: bool, argument_count: usize) -> IdedExpr {
    let mut arguments = (0..argument_count).map(|position| IdedExpr { id: 0, expr: Expr::Ident(position.to_string()) });
    let target = is_method.then(|| arguments.next().map(Box::new)).flatten();
    IdedExpr { id: 0, expr: Expr::Call(CallExpr { func_name: name.to_owned(), target, args: arguments.collect() }) }
}

pub fn call(call: &IdedExpr, mut arguments: Vec<Value>, budget: &mut Budget) -> EvalResult {
    static FUNCTIONS: LazyLock<Context<'static>> = LazyLock::new(|| Context::default().with_all());
    let Expr::Call(CallExpr { func_name: name, .. }) = &call.expr else { return fail("it is not a call") };
    let steps = steps_of(name, &arguments, budget)?;
    budget.spend(steps)?;
    if let Some(result) = call_string_edge_case(name, &arguments) {
        return result;
    }
    let given = arguments.len();
    adapt_arguments(name, &mut arguments)?;
    let shortened = (arguments.len() < given).then(|| call_of(name, true, arguments.len()));
    let mut scope = FUNCTIONS.new_inner_scope();
    for (position, argument) in arguments.into_iter().enumerate() {
        let plain = items_of(&argument).cloned().map_or(argument, Value::List);
        scope.add_variable_from_value(position.to_string(), plain);
    }
    scope.resolve(shortened.as_ref().unwrap_or(call)).or_else(convert_error)
}

/// Estimates the cost of a call before it is made, because the crates have no limit of their own.
fn steps_of(name: &str, arguments: &[Value], budget: &mut Budget) -> EvalResult<u64> {
    const STEPS_PER_CALL: u64 = 5;
    let weights = arguments.iter().map(|argument| budget.spend_on(argument)).collect::<EvalResult<Vec<_>>>()?;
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
    Ok(steps.saturating_add(STEPS_PER_CALL))
}

/// Handles the string calls in which `kube-cel` differs from Go. Returns `None` for all others.
fn call_string_edge_case(name: &str, arguments: &[Value]) -> Option<EvalResult> {
    Some(match (name, arguments) {
        ("indexOf" | "lastIndexOf", [Value::String(_), _, Value::Int(..0)]) => {
            fail(format!("{name} has a negative index"))
        }
        ("indexOf" | "lastIndexOf", [Value::String(text), Value::String(part), Value::Int(offset)]) => {
            let length = text.chars().count() as i64;
            if *offset < length {
                return None;
            }
            Ok(Value::Int(if part.is_empty() { length } else { -1 }))
        }
        ("replace", [Value::String(text), Value::String(old), Value::String(new), Value::Int(..0)]) => {
            Ok(text.replace(&**old, new).into())
        }
        ("split", [Value::String(text), Value::String(separator), limit @ ..]) if separator.is_empty() => {
            let limit = match limit {
                [Value::Int(limit @ 0..)] => *limit as usize,
                _ => usize::MAX,
            };
            let starts = Vec::from_iter(text.char_indices().map(|(start, _)| start).take(limit));
            let ends = starts.iter().copied().skip(1).chain([text.len()]);
            Ok(Value::List(Vec::from_iter(starts.iter().zip(ends).map(|(start, end)| text[*start..end].into())).into()))
        }
        _ => return None,
    })
}

/// kube-cel holds a quantity in 38 digits.
const MAX_WHOLE_DIGITS: i64 = 27;
const MAX_DECIMALS: i64 = 9;

/// Rewrites arguments so that the crates return what Go does, and refuses those that would overflow.
fn adapt_arguments(name: &str, arguments: &mut Vec<Value>) -> EvalResult<()> {
    match (name, arguments.as_mut_slice()) {
        (_, [Value::Timestamp(time), zone @ ..]) if name.starts_with("get") => {
            *time = time.with_timezone(&offset(zone.first())?);
            arguments.truncate(1);
        }
        ("quantity", [Value::String(text), ..]) => *text = quantity(text)?.into(),
        // Build metadata does not affect comparisons.
        ("semver", [Value::String(text), ..]) if is_match!(text, r"^[^+]*\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*$") => {
            *text = text.split('+').next().unwrap_or_default().to_owned().into()
        }
        ("cidr" | "isCIDR" | "containsCIDR", [.., Value::String(text)]) if is_match!(text, r"/0\d|\b0\d+\.|\.0\d") => {
            *text = String::new().into()
        }
        ("format", [Value::String(text), ..]) if is_match!(text, r"%\.\d{4}") => {
            return unsupported("its precision is too high");
        }
        _ => {}
    }
    Ok(())
}

fn offset(zone: Option<&Value>) -> EvalResult<FixedOffset> {
    let offset = match zone {
        Some(Value::String(zone)) if zone.contains(':') && zone.starts_with(['+', '-']) => zone.parse(),
        Some(Value::String(zone)) if zone.contains(':') => format!("+{zone}").parse(),
        Some(zone) if *zone != "UTC".into() => return unsupported("specgate does not support named time zones"),
        _ => "+00:00".parse(),
    };
    offset.or_else(|_| fail("the string is not a time zone"))
}

fn quantity(text: &str) -> EvalResult<String> {
    if !is_quantity(text) {
        return fail("the string is not a quantity");
    }
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
    let exponent = match "num kMGTPE".find(suffix.trim_end_matches('i').replace('K', "k").as_str()) {
        _ if suffix.is_empty() => 0,
        Some(position) => 3 * (position as i64 - 3),
        None => suffix[1..].parse::<i32>().map_or(i64::from(i32::MAX), i64::from),
    };
    let decimals_at_scale = decimals.len() as i64 - if suffix.ends_with('i') { 0 } else { exponent };
    if whole.len() as i64 + exponent.max(0) > MAX_WHOLE_DIGITS || decimals_at_scale > MAX_DECIMALS {
        return unsupported("a quantity is too large or too precise");
    }
    Ok(if number.contains(|ch: char| ch.is_ascii_digit()) { text.to_owned() } else { "0".to_owned() })
}

/// Unlike the decoder of a field, CEL does not trim spaces from a quantity.
pub fn is_quantity(text: &str) -> bool {
    text.trim() == text && go::is_quantity(text)
}
