//! Makes the documents of an API set: compiles each schema once, and splices the results per request.

mod bundle;
mod cache;
mod compile;
mod discovery;
mod document;
mod encoding;
mod filter;
mod fragment;
mod json_schema;
mod kinds;
mod portable;
mod render;
mod splice;
#[cfg(test)]
mod tests;
mod v3_index;
mod whole;

pub use cache::CacheStats;
pub use document::{Document, Missing};
pub use encoding::{Encoding, Format};
pub use filter::{Filter, PatchType};
pub use kinds::{Kind, kinds};
pub use render::Documents;
pub use splice::Chunks;
pub use v3_index::v3_keys;
#[cfg(any(fuzzing, test))]
pub use whole::whole;
