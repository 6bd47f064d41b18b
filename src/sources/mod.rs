//! Where workspaces and their APIs come from. Everything else knows a source only as a [`Source`].

mod api_reader;
mod contact;
pub mod health;
pub mod live;
pub mod manifests;
pub mod on_demand;
mod shared_store;
mod source;
mod survey;

pub use self::api_reader::{Reading, ReadingRequest, Trouble};
pub use self::source::{Addressing, ApiServer, Apis, Destination, Inspection, ResourceName, Scope, Source};
