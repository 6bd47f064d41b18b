//! What every downstream connection goes by.

use std::time::Duration;

use ipnet::IpNet;
use tokio_util::sync::CancellationToken;

use crate::net::tls::server::Acceptor;
use crate::util::reload::Reloading;

pub struct ListenerConfig {
    pub tls: Option<Reloading<Acceptor>>,
    pub trusted_proxies: Vec<IpNet>,
    pub header_timeout: Duration,
    pub stall_timeout: Duration,
    pub max_connections: usize,
    /// Cancelled when the process has been told to stop.
    pub stopping: CancellationToken,
    /// Cancelled some time later, when no more connections are to be taken.
    pub draining: CancellationToken,
}
