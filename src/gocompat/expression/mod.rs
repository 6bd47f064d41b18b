//! Evaluates the CEL of `x-kubernetes-validations`.
//!
//! The `cel` crate supplies the parser, values and arithmetic, and with `kube-cel` most functions. specgate has its own
//! evaluator, because the crate's has no cost limit, copies a value at each field access, and differs from Go's on
//! errors and optional fields.

pub mod ast;
mod compile;
pub mod cost;
mod error;
mod evaluate;
mod functions;
mod operators;
mod values;

use std::fmt;
use std::sync::{Arc, LazyLock, OnceLock};

use dashmap::DashMap;

pub use self::ast::Program;
pub use self::error::{Budget, EvalError, MAX_RULE_COST};
pub use self::operators::apply as apply_operator;
pub use self::values::{UnorderedList, field_of, items_of, map, none, some, type_name, type_of_literal};

type Compiled = OnceLock<anyhow::Result<Program>>;

/// A CEL expression. It is compiled on first use, once for all schemas that have the same text.
pub struct Expression {
    source: String,
    compiled: Arc<Compiled>,
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source || matches!((self.program(), other.program()), (Ok(old), Ok(new)) if old == new)
    }
}

/// Equal expressions print the same, so the text can be a key.
impl fmt::Debug for Expression {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.program().map_err(|_| &self.source).fmt(formatter)
    }
}

impl Expression {
    pub fn new(source: &str) -> Self {
        static SHARED: LazyLock<DashMap<String, Arc<Compiled>>> = LazyLock::new(DashMap::new);
        let source = source.trim().to_owned();
        let compiled = SHARED.entry(source.clone()).or_default().clone();
        Self { source, compiled }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn program(&self) -> Result<&Program, &anyhow::Error> {
        self.compiled.get_or_init(|| compile::compile(&self.source)).as_ref()
    }
}

#[cfg(test)]
mod tests;
