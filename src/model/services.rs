//! The replicas behind `<service>.<namespace>.svc` hosts.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use arc_swap::ArcSwap;
use foldhash::HashMap;

use super::target::Target;

/// The services, as a source last published them.
pub type ServiceDirectory = Arc<ArcSwap<Services>>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Port {
    pub name: String,
    pub number: u16,
    pub app_protocol: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Backend {
    pub address: IpAddr,
    pub port: Port,
    pub ready: bool,
    /// The pod is terminating but still serving.
    pub draining: bool,
}

#[derive(Default)]
pub struct Service {
    pub ports: Vec<Port>,
    pub from_slices: Option<Vec<Backend>>,
    pub from_endpoints: Option<Vec<Backend>>,
}

/// The services, by `<namespace>/<name>`.
#[derive(Default)]
pub struct Services(HashMap<String, Service>);

#[derive(Clone, Debug, PartialEq)]
pub struct Replica {
    pub address: SocketAddr,
    pub app_protocol: Option<String>,
}

impl Services {
    /// Returns the service `<namespace>/<name>`, and adds it if it is new.
    pub fn entry(&mut self, name: &str) -> &mut Service {
        self.0.entry(name.to_owned()).or_default()
    }

    /// Returns the addresses to balance over, or `None` if the host should be resolved by DNS.
    pub fn replicas(&self, target: &Target) -> Option<Vec<Replica>> {
        let (name, namespace) = target.service()?;
        let service = self.0.get(&format!("{namespace}/{name}").to_ascii_lowercase())?;
        let backends = service.from_slices.as_ref().or(service.from_endpoints.as_ref())?;
        let declared = service.ports.iter().find(|port| port.number == target.port());
        // Slices have the pods' port numbers, so ports match by name. Without the Service, only a sole port is certain.
        let is_lone = backends.iter().all(|backend| backend.port.name == backends[0].port.name);
        let serves_port = |backend: &&Backend| match declared {
            Some(declared) => backend.port.name == declared.name,
            None => service.ports.is_empty() && (is_lone || backend.port.number == target.port()),
        };
        let any_ready = backends.iter().filter(serves_port).any(|backend| backend.ready);
        let is_usable = |backend: &&Backend| if any_ready { backend.ready } else { backend.draining };
        let usable = backends.iter().filter(serves_port).filter(is_usable);
        let replica = |backend: &Backend| Replica {
            address: SocketAddr::new(backend.address, backend.port.number),
            app_protocol: backend.port.app_protocol.clone().or_else(|| declared?.app_protocol.clone()),
        };
        let mut replicas: Vec<Replica> = usable.map(replica).collect();
        replicas.sort_by_key(|replica| replica.address);
        replicas.dedup_by_key(|replica| replica.address);
        Some(replicas)
    }
}
