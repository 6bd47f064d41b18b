//! What the API server works out about a CEL rule when it accepts a schema: the types in it, and its estimated cost.

mod checker;
mod declared;
mod estimate;
mod format_string;
mod signatures;
mod types;

pub use self::checker::{Checked, check};
pub use self::declared::{Bounds, Declared};
pub use self::estimate::estimate;
pub use self::types::CelType;
