//! The typed schema, and the work of `validate`, `check` and `diff` over it. No I/O.

pub mod diff;
pub mod rules;
pub mod structural;
pub mod validation;

/// The largest request body that kube-apiserver accepts.
pub const MAX_REQUEST_BYTES: usize = 3 << 20;
