//! What all callers share. `util/budget.rs` has the rule for sharing.

mod connection;
mod totals;

pub use self::connection::{Buffered, ConnectionShare};
pub use self::totals::{Limits, LimitsConfig, QUEUE_TIMEOUT, STREAM_BYTES, refusal};
