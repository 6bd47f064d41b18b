//! The immutable values that everything else shares: APIs, sets of them, and their content hashes.

pub mod api;
pub mod api_set;
pub mod builtins;
pub mod definition;
pub mod digest;
pub mod discovery;
pub mod embedded;
pub mod path;
pub mod recover;
pub mod selector;
pub mod services;
pub mod status;
pub mod target;
