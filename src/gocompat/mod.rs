//! The kinds of text that a schema or a rule can ask for, read as Go and Kubernetes read them.

pub mod expression;
pub mod format;
pub mod go;
pub mod names;
pub mod pattern;

pub use self::pattern::{Pattern, PatternError};
