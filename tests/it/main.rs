//! The real binary, between real sockets, with scripted upstreams. Needs nothing but Rust.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod admin;
mod bundle_options;
mod cluster;
mod clusters;
mod command_line;
mod credentials;
mod derived;
mod diff;
mod documents;
mod endpoints;
mod explorer;
mod export_address;
mod files;
mod formats;
mod front_door;
mod identity;
mod layers;
mod lists;
mod manifests;
mod merged_lists;
mod merged_watches;
mod mirror;
mod on_demand;
mod one_export;
mod permits;
mod process;
mod proxy;
mod reloading;
mod repositories;
mod signposts;
mod stalls;
mod support;
mod validate;
mod watches;
mod writes;
