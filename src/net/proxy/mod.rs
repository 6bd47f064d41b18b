//! Sends requests to upstreams and streams the responses back.

mod balancer;
mod buffer;
mod client;
mod error;
mod http1;
mod http2;
mod pool;
mod request;
mod send;

pub use self::balancer::Balancer;
pub use self::buffer::BufferedBody;
pub use self::client::UpstreamClient;
pub use self::error::{Error, SendError};
pub use self::pool::UpstreamBody;
pub use self::request::{Outbound, RequestBody, Sender, is_read};
pub use self::send::Proxy;
