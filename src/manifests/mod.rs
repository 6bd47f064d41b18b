//! The one manifest loader: from files, pipes and git trees to objects with their lines.
//!
//! `input` and `git` find the files, and `parse` turns the text of any of them into objects. `file` makes catalog
//! entries of those, for `serve` and for `tree`, which reads a whole repository for a command. `stream` parses inputs
//! that are too large to hold, for `validate`.

pub mod file;
pub mod git;
pub mod input;
mod outline;
pub mod parse;
mod pieces;
pub mod stream;
pub mod tree;
mod yaml;
