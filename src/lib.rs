//! specgate serves complete OpenAPI and discovery for every workspace of kcp or Kubernetes, and
//! proxies resource requests. It is a program: its command line is its interface.
//!
//! `docs/architecture.md` maps the modules.

mod admin;
mod auth;
mod budget;
mod builders;
mod catalog;
mod cli;
mod diff;
mod documents;
mod embedded;
mod explorer;
mod expression;
mod fetch;
#[cfg(any(fuzzing, test))]
pub mod fuzz;
mod gateway;
mod headers;
mod keepalive;
mod merge;
mod metrics;
mod model;
mod openapi;
mod proxy;
mod reload;
mod server;
mod service;
mod sources;
mod status;
mod structural;
mod syntax;
mod text;
mod tls;
mod validation;
mod weak_map;

pub use cli::run;

const USER_AGENT: &str = concat!("specgate/", env!("CARGO_PKG_VERSION"));
