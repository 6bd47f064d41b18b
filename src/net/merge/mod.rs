//! Makes one list or one watch of those of several servers, whose resource versions are unrelated.

mod array_scanner;
mod continuation;
mod events;
mod list_reader;
mod list_writer;
mod versions;

pub use self::continuation::Continuation;
pub use self::events::{Event, EventMerger, LineReader, ObjectType, Start, error_event};
pub use self::list_reader::{Envelope, ListReader};
pub use self::list_writer::ListWriter;
pub use self::versions::{EndpointId, Versions, is_merged};
