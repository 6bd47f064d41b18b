//! Learns a workspace's APIs from what its server publishes: the v3 index, v3 documents and discovery.

mod assemble;
mod finding;
mod index;
mod requests;
mod surveyor;
mod v3_documents;

pub use self::assemble::Parts;
pub use self::finding::may_be_custom;
pub use self::index::Index;
pub use self::requests::{group_versions, resources};
pub use self::surveyor::{Examined, Extent, Subject, Survey, Surveyor};
