//! Makes the documents of an API set: compiles each schema once, and splices the results per request.

mod bundle;
mod bundle_options;
mod cache;
mod compile;
mod content;
mod crds;
mod delivery;
mod discovery;
mod document;
mod encoding;
mod filter;
mod fragment;
mod json_schema;
mod kinds;
mod listings;
mod plan;
mod reference;
mod render;
mod splice;
mod stock;
mod streaming;
#[cfg(test)]
mod tests;
mod v3_index;
mod whole;

pub use self::bundle_options::{BundleOptions, Naming, PatchType, ServerUrl, Style, Title};
pub use self::cache::CacheStats;
pub use self::content::Content;
pub use self::delivery::{Error, Requester};
pub use self::document::{Document, Missing};
pub use self::encoding::{Encoding, Format};
pub use self::filter::Filter;
pub use self::json_schema::file_of;
pub use self::kinds::{Kind, KindName, kinds};
pub use self::listings::listing_of_documents;
pub use self::reference::index::is_user_defined;
pub use self::render::Documents;
pub use self::v3_index::v3_keys;
#[cfg(any(fuzzing, test))]
pub use self::whole::build_unspliced;
