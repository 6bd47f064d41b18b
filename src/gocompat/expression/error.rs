//! Why an evaluation ends without a value: an error in the rule, or the limit on its work.

use cel::Value;
use cel::objects::Key;

use super::values::{items_of, optional, type_name};

#[derive(Debug, PartialEq)]
pub enum EvalError {
    /// The rule would fail on the API server too.
    Failed(String),
    /// The API server stops at this cost, and refuses the object.
    TooCostly(String),
    /// specgate cannot tell what the API server's result would be.
    Unsupported(String),
}

pub type EvalResult<T = Value> = Result<T, EvalError>;

pub fn fail<T>(cause: impl Into<String>) -> EvalResult<T> {
    Err(EvalError::Failed(cause.into()))
}

pub fn unsupported<T>(cause: impl Into<String>) -> EvalResult<T> {
    Err(EvalError::Unsupported(cause.into()))
}

pub fn wrong_types<T>(operation: &str, operands: &[&Value]) -> EvalResult<T> {
    let types: Vec<&str> = operands.iter().map(|operand| type_name(operand)).collect();
    fail(format!("{operation} does not apply to {}", types.join(" and ")))
}

pub fn as_key(value: Value) -> EvalResult<Key> {
    value.try_into().or_else(|value| wrong_types("a map's key", &[&value]))
}

/// The API server's limits.
pub const MAX_RULE_COST: u64 = 1_000_000;
const MAX_OBJECT_COST: u64 = 10_000_000;
/// The server charges little for some slow operations, such as comparing deep lists, so the real work is limited too.
const MAX_RULE_STEPS: u64 = 10_000_000;
const MAX_OBJECT_STEPS: u64 = 100_000_000;

/// Counts and limits the cost and the evaluation steps of the rules of one object.
#[derive(Default)]
pub struct Budget {
    spent: u64,
    /// The value of `spent` at which the current rule must stop.
    limit: u64,
    rule_cost: u64,
    object_cost: u64,
}

impl Budget {
    pub fn for_one_rule() -> Self {
        Self { limit: MAX_RULE_STEPS, ..Self::default() }
    }

    pub(super) fn start_rule(&mut self) {
        self.limit = MAX_OBJECT_STEPS.min(self.spent + MAX_RULE_STEPS);
        self.rule_cost = 0;
    }

    pub(super) fn charge(&mut self, cost: u64) -> EvalResult<()> {
        self.rule_cost = self.rule_cost.saturating_add(cost);
        self.object_cost = self.object_cost.saturating_add(cost);
        let cause = match self.is_used_up() {
            false => return Ok(()),
            true if self.rule_cost > MAX_RULE_COST => format!("it costs more than the limit of {MAX_RULE_COST}"),
            true => format!("the object's rules together cost more than the limit of {MAX_OBJECT_COST}"),
        };
        Err(EvalError::TooCostly(cause))
    }

    /// The server then runs no more rules.
    pub fn is_used_up(&self) -> bool {
        self.rule_cost > MAX_RULE_COST || self.object_cost > MAX_OBJECT_COST
    }

    pub fn spend(&mut self, steps: u64) -> EvalResult<()> {
        if steps > self.limit - self.spent {
            return unsupported("it takes more work than specgate allows");
        }
        self.spent += steps;
        Ok(())
    }

    /// Charges for visiting a whole value, and returns the cost. Shared parts count each time they appear.
    pub fn spend_on(&mut self, value: &Value) -> EvalResult<u64> {
        let before = self.spent;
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
        Ok(self.spent - before)
    }
}
