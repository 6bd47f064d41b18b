//! The one loader: from files, pipes and git trees to objects with their lines.

pub mod documents;
pub mod file;
pub mod git;
pub mod input;
pub mod outline;
pub mod pieces;
pub mod tree;
