//! TLS, connections to upstreams, and merging their lists and watches. It knows nothing of workspaces.

pub mod fetch;
pub mod headers;
pub mod keepalive;
pub mod merge;
pub mod proxy;
pub mod tls;
