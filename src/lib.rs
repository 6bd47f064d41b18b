//! specgate serves complete OpenAPI and discovery for every workspace of kcp or Kubernetes, and
//! proxies resource requests. It is a program: its command line is its interface.
//!
//! `docs/architecture.md` maps the modules.

mod catalog;
mod cli;
mod demo;
mod documents;
#[cfg(any(fuzzing, test))]
pub mod fuzz;
mod gocompat;
mod manifests;
mod model;
mod net;
mod openapi;
mod schema;
mod serve;
mod sources;
mod util;

pub use cli::run;

const USER_AGENT: &str = concat!("specgate/", env!("CARGO_PKG_VERSION"));
