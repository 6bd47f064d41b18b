//! Judges an object as the server judges a create with strict field validation.

mod built_in;
mod custom;
mod decode;
pub mod definition;
mod findings;
mod judge;
mod lists;
mod metadata;
mod parse;
mod rules;
mod values;

#[cfg(test)]
pub use self::custom::CustomKind;
pub use self::custom::accepts_alone;
pub use self::findings::{Finding, Findings, quoted};
pub use self::judge::{LazyBuiltins, Validator, Verdict};
pub use self::parse::{bytes_outside_strings, parse};

#[cfg(test)]
mod tests;
