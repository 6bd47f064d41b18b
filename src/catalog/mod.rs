//! Which workspaces there are, what APIs each has, and where its requests go.
//!
//! Sources put objects into a [`Store`], which works out what they change and publishes that in the [`Catalog`].
//! Requests read only the catalog.
//!
//! As in kcp, a *cluster path* is a workspace's path or its logical cluster's name. The store keeps an object under the
//! cluster path that the object names.

mod bindings;
mod collect_routing;
mod consumer_publisher;
mod endpoint_sets;
mod endpoint_watch;
pub mod export_apis;
mod exports;
mod lookup;
pub mod object;
mod published;
pub mod read;
mod resolve;
pub mod routing;
mod store;
mod table;
#[cfg(test)]
mod tests;
mod workspace;
mod workspace_publisher;

pub use self::endpoint_sets::SliceRef;
pub use self::endpoint_watch::{EndpointWatch, Gap};
pub use self::exports::PublishedExport;
pub use self::object::SourceKind;
pub use self::published::Catalog;
pub use self::store::Store;
pub use self::table::{Entry, FeedState, Key, Line, ListGeneration, Origin, PROVIDER, Position};
pub use self::workspace::{Explanation, Problem, Revision, Workspace, WorkspaceApis};
