//! The explorer's data: an index of kinds, and a page for each. The format may change between builds.

mod example;
mod example_text;
pub mod index;
pub mod page;
