//! Chooses a replica for each request, and a protocol from the replica's `appProtocol`.

use std::net::SocketAddr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use http::uri::Authority;

use super::error::Error;
use super::request::Outbound;
use crate::model::services::{Replica, ServiceDirectory};
use crate::model::target::Target;
use crate::net::tls::client::Trust;

/// For this long after a failure, a replica is tried last.
const EJECTION_TIME: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Protocol {
    Http1,
    /// Cleartext HTTP/2 with prior knowledge.
    Http2,
    /// Chosen by ALPN in the TLS handshake.
    Negotiated,
}

/// One way to reach a target. Requests with equal candidates can share connections.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Candidate {
    pub authority: Authority,
    /// If `None`, DNS resolves the authority.
    pub address: Option<SocketAddr>,
    pub tls: bool,
    pub trust: Trust,
    pub protocol: Protocol,
    pub identified: bool,
    /// kube-apiserver follows each 401 with a GOAWAY, which strands the connection's watches on it. So known callers
    /// have HTTP/2 connections of their own.
    pub is_for_known_callers: bool,
}

pub struct Balancer {
    /// Searched in order.
    directories: OnceLock<Vec<ServiceDirectory>>,
    ejected: moka::sync::Cache<SocketAddr, ()>,
    rotation: AtomicUsize,
}

impl Default for Balancer {
    fn default() -> Self {
        let ejected = moka::sync::Cache::builder().max_capacity(10_000).time_to_live(EJECTION_TIME).build();
        Self { directories: OnceLock::new(), ejected, rotation: AtomicUsize::new(0) }
    }
}

impl Balancer {
    pub fn look_up_services_in(&self, directories: Vec<ServiceDirectory>) {
        let _ = self.directories.set(directories);
    }

    /// `None` if DNS should resolve the host.
    pub fn replicas(&self, target: &Target) -> Option<Vec<Replica>> {
        target.service()?;
        self.directories.get()?.iter().find_map(|directory| directory.load().replicas(target))
    }

    /// Returns the candidates in the order to try them.
    pub(super) fn candidates(&self, outbound: &Outbound) -> Result<Vec<Candidate>, Error> {
        let mut candidates = match self.replicas(outbound.target) {
            None => vec![candidate(outbound, None)],
            Some(mut replicas) => {
                replicas.sort_by_cached_key(|replica| self.ejected.contains_key(&replica.address));
                let healthy =
                    replicas.iter().take_while(|replica| !self.ejected.contains_key(&replica.address)).count();
                // Hash the counter, or alternating requests to two services would always pick the same replicas.
                let rotation = self.rotation.fetch_add(1, Ordering::Relaxed).wrapping_mul(0x9e37_79b9) >> 16;
                replicas[..healthy].rotate_left(rotation % healthy.max(1));
                replicas.iter().map(|replica| candidate(outbound, Some(replica))).collect()
            }
        };
        if outbound.identified && !candidates.is_empty() {
            candidates.retain(|candidate| candidate.tls);
            if candidates.is_empty() {
                return Err(Error::IdentityInCleartext);
            }
        }
        Ok(candidates)
    }

    pub(super) fn eject(&self, candidate: &Candidate) {
        if let Some(address) = candidate.address {
            self.ejected.insert(address, ());
        }
    }
}

fn candidate(outbound: &Outbound, replica: Option<&Replica>) -> Candidate {
    let app_protocol = replica.and_then(|replica| replica.app_protocol.as_deref()).unwrap_or_default();
    // An `appProtocol` can turn TLS on, but cannot turn it off for an https URL.
    let tls = outbound.target.tls || matches!(app_protocol, "https" | "kubernetes.io/wss");
    let protocol = match app_protocol {
        _ if outbound.upgrade => Protocol::Http1,
        "http" | "kubernetes.io/ws" | "kubernetes.io/wss" => Protocol::Http1,
        _ if tls => Protocol::Negotiated,
        "kubernetes.io/h2c" => Protocol::Http2,
        _ => Protocol::Http1,
    };
    Candidate {
        authority: outbound.target.authority.clone(),
        address: replica.map(|replica| replica.address),
        tls,
        trust: outbound.trust.clone(),
        protocol,
        identified: outbound.identified,
        is_for_known_callers: outbound.sender.is_known && protocol != Protocol::Http1,
    }
}
