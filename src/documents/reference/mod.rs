//! What the explorer reads: an index of the kinds, and a page for each. Only the same build's explorer reads them.

mod example;
mod example_text;
pub mod index;
pub mod page;
