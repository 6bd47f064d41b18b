//! Looks up and calls the CEL functions that Kubernetes offers.

mod library;
mod native;

use anyhow::{Context, bail};
use cel::Value;

use super::ast::{Function, Node};
use super::error::{Budget, EvalResult, fail, unsupported, wrong_types};
use crate::gocompat::{Pattern, PatternError, go};

const SEARCHES: &str = "matches find findAll";
/// The evaluator implements these, because they evaluate their argument only if it is needed.
const LAZY: &str = "or orValue";

pub fn find(name: &str, is_method: bool, arguments: &[Node]) -> anyhow::Result<Function> {
    let find_in = |names: &'static str| names.split_whitespace().find(|known| *known == name);
    if let Some(name) = find_in(SEARCHES) {
        let pattern = match arguments.get(1) {
            Some(Node::Literal(Value::String(source))) => Some(Pattern::new(source)),
            _ => None,
        };
        if let Some(Err(error)) = pattern.as_ref().map(Pattern::to_hir) {
            bail!("the pattern of `{name}`: {error}");
        }
        return Ok(Function::Search(name, pattern));
    }
    if let [Node::Literal(Value::String(text))] = arguments
        && ((name == "duration" && go::duration(text).is_none()) || (name == "timestamp" && go::time(text).is_none()))
    {
        bail!("{text:?} is not a {name}");
    }
    if let Some(name) = [native::NAMES, LAZY].into_iter().find_map(find_in) {
        return Ok(Function::Native(name));
    }
    let name = find_in(library::NAMES).with_context(|| format!("there is no function `{name}`"))?;
    Ok(Function::Library(library::call_of(name, is_method, arguments.len()).into()))
}

pub fn call(function: &Function, arguments: Vec<Value>, budget: &mut Budget) -> EvalResult {
    for text in arguments.iter().filter(|argument| matches!(argument, Value::String(_))) {
        budget.spend_on(text)?;
    }
    match function {
        Function::Native(name) => native::call(name, &arguments, budget),
        Function::Search(name, Some(pattern)) => search(name, pattern, &arguments),
        Function::Search(name, None) => {
            const COMPILE_STEPS: u64 = 1000;
            budget.spend(COMPILE_STEPS)?;
            match arguments.get(1) {
                Some(Value::String(source)) => search(name, &Pattern::new(source), &arguments),
                _ => wrong_types(name, &Vec::from_iter(&arguments)),
            }
        }
        Function::Library(call) => library::call(call, arguments, budget),
    }
}

fn search(name: &str, pattern: &Pattern, arguments: &[Value]) -> EvalResult {
    let regex = match pattern.regex() {
        Ok(regex) => regex,
        Err(error @ PatternError::TooLarge) => return unsupported(format!("its pattern: {error}")),
        Err(error) => return fail(format!("its pattern: {error}")),
    };
    let find_all = |text: &str, limit: usize| {
        Value::List(Vec::from_iter(regex.find_iter(text).take(limit).map(|found| found.as_str().into())).into())
    };
    Ok(match (name, arguments) {
        ("matches", [Value::String(text), _]) => Value::Bool(regex.is_match(text)),
        ("find", [Value::String(text), _]) => regex.find(text).map_or("", |found| found.as_str()).into(),
        ("findAll", [Value::String(text), _]) => find_all(text, usize::MAX),
        ("findAll", [Value::String(text), _, Value::Int(limit)]) => {
            find_all(text, usize::try_from(*limit).unwrap_or(usize::MAX))
        }
        _ => return wrong_types(name, &Vec::from_iter(arguments)),
    })
}

#[cfg(test)]
pub fn names() -> impl Iterator<Item = &'static str> {
    [SEARCHES, LAZY, native::NAMES, library::NAMES].into_iter().flat_map(str::split_whitespace)
}
