//! Where workspaces and their APIs come from. Everything else knows a source only as a [`Source`].

mod discovery;
mod export_scope;
pub mod folder;
pub mod health;
pub mod live;
pub mod on_demand;
mod scope;
pub mod shards;
mod shared_store;
mod source;

pub use self::export_scope::ExportApis;
pub use self::on_demand::api_reader::{ApiRequest, ApiResult, ReadFailure};
pub use self::scope::{Addressing, ApiServer, Apis, Destination, EndpointLookup, ResourceName, Scope, Wildcard};
pub use self::source::{Inspection, Source};
