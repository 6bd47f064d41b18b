//! TLS, connections to upstreams, and merging their lists and watches. It knows nothing of workspaces.

pub mod fetch;
pub mod headers;
pub mod merge;
pub mod proxy;
pub mod tls;

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};

/// Detects a dead peer after two minutes. The kernel's default is two hours.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(60)).with_interval(Duration::from_secs(15)).with_retries(4);

/// Accepted connections inherit this from a listening socket.
pub fn enable_keepalive(socket: &impl AsFd) -> io::Result<()> {
    SockRef::from(socket).set_tcp_keepalive(&KEEPALIVE)
}
