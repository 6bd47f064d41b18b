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
mod fragment;
mod json_schema;
mod kinds;
mod plan;
mod reference;
mod render;
mod standard;
#[cfg(test)]
mod tests;
mod unspliced;
mod v3_index;

pub use self::bundle_options::{BundleOptions, Naming, OpenObjects, PatchType, ServerUrl, Style, Title};
pub use self::cache::CacheStats;
pub use self::content::Content;
pub use self::delivery::{Error, Requester};
pub use self::document::{Document, Missing};
pub use self::fragment::{Encoding, Format};
pub use self::json_schema::file_of;
pub use self::kinds::{Filter, Kind, KindName, kinds};
pub use self::reference::is_user_defined;
pub use self::render::Documents;
#[cfg(any(fuzzing, test))]
pub use self::unspliced::build_unspliced;
pub use self::unspliced::listing_of_documents;
pub use self::v3_index::v3_keys;
