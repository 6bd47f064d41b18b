//! Reads Services, EndpointSlices and Endpoints.

use std::net::IpAddr;

use anyhow::anyhow;
use serde::Deserialize;

use super::envelope::{Envelope, parse};
use crate::catalog::object::{Addresses, ObjectData};
use crate::model::discovery::null_as_default;
use crate::model::services::{Backend, Port};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PortSpec {
    name: Option<String>,
    port: Option<u16>,
    protocol: Option<String>,
    app_protocol: Option<String>,
}

fn ports(specs: Option<Vec<PortSpec>>) -> Vec<Port> {
    let tcp = specs.into_iter().flatten().filter(|spec| spec.protocol.as_deref().is_none_or(|name| name == "TCP"));
    tcp.filter_map(|spec| {
        Some(Port { number: spec.port?, name: spec.name.unwrap_or_default(), app_protocol: spec.app_protocol })
    })
    .collect()
}

pub fn service(envelope: &Envelope) -> anyhow::Result<ObjectData> {
    #[derive(Deserialize)]
    struct Spec {
        ports: Option<Vec<PortSpec>>,
    }
    Ok(ObjectData::Service(ports(envelope.spec::<Spec>()?.ports).into()))
}

pub fn endpoint_slice(envelope: &Envelope, json: &str) -> anyhow::Result<Option<ObjectData>> {
    #[derive(Deserialize)]
    struct Labels {
        #[serde(rename = "kubernetes.io/service-name")]
        service: Option<String>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Slice {
        address_type: Option<String>,
        ports: Option<Vec<PortSpec>>,
        endpoints: Option<Vec<Endpoint>>,
    }
    #[derive(Deserialize)]
    struct Endpoint {
        addresses: Vec<String>,
        #[serde(default, deserialize_with = "null_as_default")]
        conditions: Conditions,
    }
    #[derive(Default, Deserialize)]
    struct Conditions {
        ready: Option<bool>,
        serving: Option<bool>,
        terminating: Option<bool>,
    }

    let labels: Labels = envelope.labels()?;
    let slice: Slice = parse("", json)?;
    let Some(service) = labels.service else { return Ok(None) };
    if slice.address_type.as_deref() == Some("FQDN") {
        return Ok(None);
    }
    let ports = ports(slice.ports);
    let mut backends = Vec::new();
    for Endpoint { addresses, conditions } in slice.endpoints.into_iter().flatten() {
        // Kubernetes uses only the first address of an endpoint.
        let Some(first) = addresses.first() else { continue };
        let address = first.parse().map_err(|_| anyhow!("endpoints: {first:?} is not an IP address"))?;
        let ready = conditions.ready.unwrap_or(true);
        let draining = conditions.serving.unwrap_or(true) && conditions.terminating.unwrap_or(false);
        backends.extend(ports.iter().map(|port| Backend { address, port: port.clone(), ready, draining }));
    }
    Ok(Some(ObjectData::Addresses(Box::new(Addresses { service: envelope.namespaced(&service), backends }))))
}

pub fn endpoints(service: &str, json: &str) -> anyhow::Result<ObjectData> {
    #[derive(Deserialize)]
    struct Endpoints {
        subsets: Option<Vec<Subset>>,
    }
    #[derive(Deserialize)]
    struct Subset {
        addresses: Option<Vec<Address>>,
        ports: Option<Vec<PortSpec>>,
    }
    #[derive(Deserialize)]
    struct Address {
        ip: IpAddr,
    }

    let mut backends = Vec::new();
    for subset in parse::<Endpoints>("", json)?.subsets.into_iter().flatten() {
        let ports = ports(subset.ports);
        for Address { ip } in subset.addresses.into_iter().flatten() {
            let backend = |port: &Port| Backend { address: ip, port: port.clone(), ready: true, draining: false };
            backends.extend(ports.iter().map(backend));
        }
    }
    Ok(ObjectData::Addresses(Box::new(Addresses { service: service.to_owned(), backends })))
}
