//! Sends requests upstream and streams the answers back. Knows nothing of workspaces.

mod balancer;
mod body;
mod client;
mod dial;
mod error;
mod http1;
mod http2;
mod outbound;
mod pool;
mod relay;
mod send;

pub use self::balancer::Balancer;
pub use self::body::{RequestBody, SMALL_BODY_BYTES};
pub use self::client::UpstreamClient;
pub use self::error::{Error, SendError};
pub use self::outbound::Outbound;
pub use self::relay::UpstreamBody;
pub use self::send::Proxy;
