//! Merges the lists or watches of several servers, whose resource versions are unrelated.

mod array_scanner;
mod events;
mod list;
mod versions;

pub use self::events::{Event, EventMerger, LineReader, ObjectType, Start, error_event};
pub use self::list::{Envelope, ListReader, ListWriter};
pub use self::versions::{Continuation, EndpointId, Versions, is_merged};
