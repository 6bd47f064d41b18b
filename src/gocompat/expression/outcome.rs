//! Why an evaluation ends without a value: an error in the rule, or the limit on its work.

use cel::Value;
use cel::objects::Key;

use super::values::{items_of, optional, type_name};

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

/// Ten times the cost that the server allows, as a step here is less than a unit there.
const STEPS_OF_A_RULE: u64 = 10_000_000;
const STEPS_OF_AN_OBJECT: u64 = 100_000_000;

/// The work that is left for the rules of one object.
pub struct Budget {
    of_object: u64,
    of_rule: u64,
}

impl Default for Budget {
    fn default() -> Self {
        Self { of_object: STEPS_OF_AN_OBJECT, of_rule: 0 }
    }
}

impl Budget {
    pub(super) fn start_rule(&mut self) {
        self.of_rule = STEPS_OF_A_RULE.min(self.of_object);
    }

    pub fn spend(&mut self, steps: u64) -> Outcome<()> {
        if steps > self.of_rule {
            return undecided("it takes more work than specgate allows");
        }
        self.of_rule -= steps;
        self.of_object -= steps;
        Ok(())
    }

    /// For going through a whole value. One that is made of copies of itself can be far larger than its memory.
    pub fn spend_on(&mut self, value: &Value) -> Outcome<u64> {
        let before = self.of_rule;
        match value {
            Value::String(text) => self.spend(text.len() as u64 / 32)?,
            Value::Bytes(bytes) => self.spend(bytes.len() as u64 / 32)?,
            Value::Map(fields) => fields.map.values().try_for_each(|field| self.spend_on(field).map(drop))?,
            _ if let Some(items) = items_of(value) => {
                items.iter().try_for_each(|item| self.spend_on(item).map(drop))?
            }
            _ => optional(value).flatten().map_or(Ok(0), |inner| self.spend_on(inner)).map(drop)?,
        }
        self.spend(1)?;
        Ok(before - self.of_rule)
    }
}
