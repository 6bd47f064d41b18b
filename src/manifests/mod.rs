//! The one loader: from files, pipes and git trees to objects with their lines.

pub mod file;
pub mod git;
pub mod input;
pub mod outline;
pub mod parse;
pub mod pieces;
pub mod stream;
pub mod tree;
