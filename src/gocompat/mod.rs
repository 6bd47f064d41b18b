//! CEL, regular expressions, formats and names, implemented to behave as in Go and Kubernetes.

pub mod expression;
pub mod format;
pub mod go;
pub mod names;
pub mod pattern;

pub use self::pattern::{Pattern, PatternError};
