//! Why an evaluation ends without a value.

use cel::Value;
use cel::objects::Key;

use super::values::type_name;

#[derive(Debug, PartialEq)]
pub enum Stop {
    /// The server would fail too.
    Error(String),
    /// It is not known what the server would make of it.
    Undecided(String),
}

pub type Outcome<T = Value> = Result<T, Stop>;

pub fn fail<T>(cause: impl Into<String>) -> Outcome<T> {
    Err(Stop::Error(cause.into()))
}

pub fn undecided<T>(cause: impl Into<String>) -> Outcome<T> {
    Err(Stop::Undecided(cause.into()))
}

pub fn unfit<T>(operation: &str, operands: &[&Value]) -> Outcome<T> {
    let types: Vec<&str> = operands.iter().map(|operand| type_name(operand)).collect();
    fail(format!("{operation} does not apply to {}", types.join(" and ")))
}

pub fn as_key(value: Value) -> Outcome<Key> {
    value.try_into().or_else(|value| unfit("a map's key", &[&value]))
}
