//! Finds and calls the functions that Kubernetes gives to rules.

mod library;
mod own;

use cel::Value;

use super::outcome::{Budget, Outcome, fail, undecided, unfit};
use super::tree::{CompileError, Function, Node};
use crate::gocompat::{Pattern, PatternError, go};

const SEARCHES: &str = "matches find findAll";
/// Their argument is evaluated only if it is needed.
const LAZY: &str = "or orValue";

pub fn find(name: &str, is_method: bool, arguments: &[Node]) -> Result<Function, CompileError> {
    let among = |names: &'static str| names.split_whitespace().find(|known| *known == name);
    if let Some(name) = among(SEARCHES) {
        let pattern = match arguments.get(1) {
            Some(Node::Literal(Value::String(source))) => Some(Pattern::new(source)),
            _ => None,
        };
        if let Some(Err(error)) = pattern.as_ref().map(Pattern::meaning) {
            return Err(CompileError::Invalid(format!("the pattern of `{name}`: {error}")));
        }
        return Ok(Function::Search(name, pattern));
    }
    if let [Node::Literal(Value::String(text))] = arguments
        && ((name == "duration" && go::duration(text).is_none()) || (name == "timestamp" && go::time(text).is_none()))
    {
        return Err(CompileError::Invalid(format!("{text:?} is no {name}")));
    }
    if let Some(name) = [own::NAMES, LAZY].into_iter().find_map(among) {
        return Ok(Function::Own(name));
    }
    match among(library::NAMES) {
        Some(name) => Ok(Function::Library(library::call_of(name, is_method, arguments.len()).into())),
        None => Err(CompileError::Unknown(format!("function `{name}`"))),
    }
}

pub fn call(function: &Function, arguments: Vec<Value>, budget: &mut Budget) -> Outcome {
    for text in arguments.iter().filter(|argument| matches!(argument, Value::String(_))) {
        budget.spend_on(text)?;
    }
    match function {
        Function::Own(name) => own::call(name, &arguments, budget),
        Function::Search(name, Some(pattern)) => search(name, pattern, &arguments),
        Function::Search(name, None) => {
            const STEPS_OF_COMPILING: u64 = 1000;
            budget.spend(STEPS_OF_COMPILING)?;
            match arguments.get(1) {
                Some(Value::String(source)) => search(name, &Pattern::new(source), &arguments),
                _ => unfit(name, &Vec::from_iter(&arguments)),
            }
        }
        Function::Library(call) => library::call(call, arguments, budget),
    }
}

fn search(name: &str, pattern: &Pattern, arguments: &[Value]) -> Outcome {
    let regex = match pattern.regex() {
        Ok(regex) => regex,
        Err(error @ PatternError::TooLarge) => return undecided(format!("its pattern: {error}")),
        Err(error) => return fail(format!("its pattern: {error}")),
    };
    let find_all = |text: &str, most: usize| {
        Value::List(Vec::from_iter(regex.find_iter(text).take(most).map(|found| found.as_str().into())).into())
    };
    Ok(match (name, arguments) {
        ("matches", [Value::String(text), _]) => Value::Bool(regex.is_match(text)),
        ("find", [Value::String(text), _]) => regex.find(text).map_or("", |found| found.as_str()).into(),
        ("findAll", [Value::String(text), _]) => find_all(text, usize::MAX),
        ("findAll", [Value::String(text), _, Value::Int(most)]) => {
            find_all(text, usize::try_from(*most).unwrap_or(usize::MAX))
        }
        _ => return unfit(name, &Vec::from_iter(arguments)),
    })
}

#[cfg(test)]
pub fn names() -> impl Iterator<Item = &'static str> {
    [SEARCHES, LAZY, own::NAMES, library::NAMES].into_iter().flat_map(str::split_whitespace)
}
