//! What has changed between two sets of APIs, and whom it breaks.

mod change;
mod constraints;
mod fields;
mod fleet;
mod observers;
mod resource;
mod schema;

pub use self::change::{Change, Grade};
pub use self::fleet::{Affected, Side, compare};

#[cfg(test)]
mod tests;
