//! Ingresses, network policies and address ranges.

use std::net::IpAddr;

use super::field::Field;
use crate::gocompat::names::NameRule;

pub fn ingress(ingress: Field) {
    let spec = ingress.get("spec");
    let has_default = spec.get("defaultBackend").if_set(backend).is_set();
    for rule in spec.get("rules").required_if(!has_default, "without a defaultBackend").items() {
        let host = rule.get("host").nonzero();
        host_name(host.require(host.address().is_none(), "must be a name, and not an IP address"));
        rule.get("http").requires("paths").get("paths").each(path);
    }
    for tls in spec.get("tls").items() {
        tls.get("hosts").each(host_name);
        tls.get("secretName").nonzero().subdomain();
    }
    let class = spec.get("ingressClassName").subdomain();
    let annotation = ingress.get("metadata.annotations").key("kubernetes.io/ingress.class");
    let has_both = ingress.is_create() && class.is_set() && annotation.is_set();
    annotation.require(!has_both || annotation.value == class.value, "must equal spec.ingressClassName");
}

fn host_name(host: Field) {
    let is_valid =
        |name: &str| name.len() <= 253 && NameRule::Subdomain.accepts(name.strip_prefix("*.").unwrap_or(name));
    host.format(is_valid, "a lower-case domain name, with or without `*.` before it");
}

fn path(entry: Field) {
    let is_literal = entry.get("pathType").required().is("Exact Prefix");
    let path = entry.get("path").required_if(is_literal, "with this pathType").nonzero();
    path.format(|path| path.starts_with('/'), "a path that starts with `/`");
    let is_clean = |path: &str| {
        !["//", "%2f", "%2F"].iter().any(|part| path.contains(part))
            && path.split('/').all(|it| it != "." && it != "..")
    };
    path.only_if(is_literal).format(is_clean, "a path without `//`, `%2f`, and `.` or `..` segments");
    entry.get("backend").required().if_set(backend);
}

fn backend(backend: Field) {
    backend.exactly_one_of("service resource").get("resource").if_set(reference);
    backend.get("service").if_set(|service| {
        let is_strict = service.is_create() && !service.since(36);
        service.get("name").required().name(if is_strict { NameRule::Identifier } else { NameRule::Label });
        let name = service.get("port.name").nonzero().port_name();
        service.get("port.number").nonzero().port().required_only_if(!name.is_set(), "if the port has no name");
    });
}

fn reference(reference: Field) {
    reference.get("apiGroup").subdomain();
    reference.all("kind name").for_each(|name| _ = name.required().path_segment());
}

pub fn ingress_class(class: Field) {
    class.get("spec.controller").required().max_len(250).domain_and_path();
    let parameters = class.get("spec.parameters").if_set(reference);
    let is_namespaced = parameters.get("scope").one_of("Cluster Namespace").is("Namespace");
    parameters.get("namespace").required_only_if(is_namespaced, "with the scope Namespace").dns_label();
}

pub fn network_policy(policy: Field) {
    let spec = policy.get("spec");
    spec.get("podSelector").selector();
    spec.get("policyTypes").max_count(2).each(Field::required);
    for rule in spec.all("ingress egress").flat_map(Field::items) {
        rule.all("from to").flat_map(Field::items).for_each(peer);
        for entry in rule.get("ports").items() {
            entry.get("protocol").not_empty();
            let first = entry.get("port").port_or_name().integer();
            entry
                .get("endPort")
                .forbidden_if(first.is_none(), "unless port is a number")
                .port()
                .at_least(first.unwrap_or(1));
        }
    }
}

fn peer(peer: Field) {
    peer.needs_any_of("ipBlock namespaceSelector podSelector");
    let has_selector =
        peer.all("podSelector namespaceSelector").map(Field::selector).filter(|it| it.is_set()).count() > 0;
    let block = peer.get("ipBlock").forbidden_if(has_selector, "together with a selector").requires("cidr");
    let outer = block.get("cidr").cidr().network();
    for except in block.get("except").each(Field::cidr).items() {
        let Some((outer, inner)) = outer.zip(except.network()) else { continue };
        except.require(
            outer.contains(&inner) && outer.prefix_len() < inner.prefix_len(),
            "must be a smaller range inside cidr",
        );
    }
}

pub fn service_cidr(object: Field) {
    let ranges = object.get("spec.cidrs").required().max_count(2);
    let is_exact = |range: Field| range.network().is_some_and(|network| network.trunc().to_string() == range.text());
    ranges.each(|range| range.format(|_| is_exact(range), "an IP range in its shortest form, such as 10.0.0.0/8"));
    if let [first, second] = Vec::from_iter(ranges.items().filter_map(Field::network))[..] {
        ranges.require(first.addr().is_ipv4() != second.addr().is_ipv4(), "can have only one range of each IP family");
    }
}

pub fn ip_address(object: Field) {
    let is_exact = |name: &str| name.parse::<IpAddr>().is_ok_and(|address| address.to_string() == name);
    object.get("metadata.name").format(is_exact, "an IP address in its shortest form");
    let parent = object.get("spec.parentRef").required().requires("resource name");
    parent.get("group").nonzero().subdomain();
    parent.all("resource name namespace").for_each(|name| _ = name.path_segment());
}
