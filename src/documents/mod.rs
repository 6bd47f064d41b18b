//! Makes the documents of an API set: compiles each schema once, and splices the results per request.

mod bundle;
mod cache;
mod compile;
mod discovery;
mod document;
mod fragment;
mod json_schema;
mod kinds;
mod portable;
mod render;
mod splice;
#[cfg(test)]
mod tests;
mod whole;

pub use bundle::{Filter, PatchType};
pub use cache::CacheStats;
pub use document::{Document, Encoding, Format, Missing, v3_keys};
pub use kinds::{Kind, kinds};
pub use render::Documents;
pub use splice::Chunks;
#[cfg(any(fuzzing, test))]
pub use whole::whole;
