//! Services and their endpoints.

use super::field::{Field, no_repeats};
use crate::gocompat::names::NameRule;

pub fn service(service: Field) {
    let spec = service.get("spec");
    let kind = spec.get("type");
    let is_headless = spec.get("clusterIP").is("None");
    let is_balanced = kind.is("LoadBalancer");
    let ports = spec.get("ports").required_if(!is_headless && !kind.is("ExternalName"), "unless clusterIP is None");
    port_names(ports.unique_by("port protocol"));
    for port in ports.items() {
        port.get("port").required().port();
        port.get("targetPort").nonzero().port_or_name();
        port.get("appProtocol").qualified_name();
        // The range of node ports is a flag of the server. An update of the type drops what the new type cannot have.
        port.get("nodePort")
            .nonzero()
            .forbidden_if(kind.is("ClusterIP") && service.is_create(), "with the type ClusterIP");
    }
    no_repeats(ports.items().filter(|port| port.get("nodePort").nonzero().is_set()), "nodePort protocol");
    spec.get("selector").labels();
    if kind.is("ExternalName") {
        let is_name = |name: &str| NameRule::Subdomain.accepts(name.strip_suffix('.').unwrap_or(name));
        spec.get("externalName").required().format(is_name, NameRule::Subdomain.description());
        for field in spec.all("clusterIP ipFamilies ipFamilyPolicy").filter(|_| service.is_create()) {
            field.nonzero().forbidden_if(true, "with the type ExternalName");
        }
    } else {
        spec.get("clusterIP")
            .require(!is_headless || !kind.is("NodePort LoadBalancer"), "cannot be None with this type");
        cluster_ips(spec);
    }
    let has_external_ips = spec.get("externalIPs").each(Field::routable_ip).count() > 0;
    let is_affine = spec.get("sessionAffinity").is("ClientIP");
    spec.get("sessionAffinityConfig.clientIP.timeoutSeconds").only_if(is_affine).within(1..=86_400);
    spec.get("internalTrafficPolicy").only_if(!kind.is("ExternalName")).not_empty();
    spec.get("trafficDistribution").one_of("PreferClose PreferSameNode PreferSameZone");
    spec.get("loadBalancerClass").qualified_name();
    spec.get("healthCheckNodePort").nonzero().port();
    source_ranges(service, is_balanced);
    if service.is_create() {
        let is_external = kind.is("NodePort LoadBalancer") || (kind.is("ClusterIP") && has_external_ips);
        let policy = spec.get("externalTrafficPolicy").nonzero();
        policy.forbidden_if(!is_external, "unless the Service has a node port, a load balancer or externalIPs");
        let needs_check = is_balanced && policy.is("Local");
        spec.get("healthCheckNodePort")
            .nonzero()
            .forbidden_if(!needs_check, "unless a load balancer has the policy Local");
        for field in spec.all("allocateLoadBalancerNodePorts loadBalancerClass") {
            field.forbidden_if(!is_balanced, "unless the type is LoadBalancer");
        }
    }
}

fn port_names(ports: Field) {
    for port in ports.items() {
        port.get("name").required_if(ports.count() > 1, "if there are several ports").nonzero().dns_label();
    }
    ports.unique_by("name");
}

fn cluster_ips(spec: Field) {
    let (first, all) = (spec.get("clusterIP").nonzero(), spec.get("clusterIPs").nonzero().max_count(2));
    let is_headless = first.is("None");
    first.only_if(!is_headless).ip();
    all.require(!all.is_set() || all.value[0] == *first.value, "must start with clusterIP");
    if let Some(second) = all.items().nth(1) {
        let is_v4 = |field: Field| field.address().map(|address| address.is_ipv4());
        second
            .ip()
            .require(!is_headless && is_v4(first) != is_v4(second), "must be of the other IP family than clusterIP");
    }
    let families = spec.get("ipFamilies").unique().each(Field::required);
    let policy = spec.get("ipFamilyPolicy").not_empty();
    let is_dual = families.count() > 1 || all.count() > 1;
    let is_dual_by_default = is_headless && !spec.get("selector").nonzero().is_set() && !policy.is_set();
    policy.require(
        !is_dual || is_dual_by_default || !spec.is_create() || policy.is("PreferDualStack RequireDualStack"),
        "must allow two IP families",
    );
    if let Some((address, family)) = first.address().zip(families.items().next()) {
        family.require(address.is_ipv4() == family.is("IPv4"), "is not the family of clusterIP");
    }
}

fn source_ranges(service: Field, is_balanced: bool) {
    let ranges =
        service.get("spec.loadBalancerSourceRanges").nonzero().each(|range| range.cidr_in(range.text().trim()));
    let annotation = service.get("metadata.annotations").key("service.beta.kubernetes.io/load-balancer-source-ranges");
    let annotation = annotation.only_if(!ranges.is_set());
    let errors = service.error_count();
    for range in annotation.text().split(',').filter(|_| !annotation.text().trim().is_empty()) {
        annotation.only_if(service.error_count() == errors).cidr_in(range.trim());
    }
    for field in [ranges, annotation] {
        field.forbidden_if(!is_balanced, "unless the type is LoadBalancer");
    }
}

pub fn endpoints(endpoints: Field) {
    for subset in endpoints.get("subsets").items() {
        let lists = || subset.all("addresses notReadyAddresses");
        subset.require(lists().any(|list| list.count() > 0), "must have addresses or notReadyAddresses");
        for address in lists().flat_map(Field::items) {
            address.get("ip").required().routable_ip();
            address.get("hostname").nonzero().dns_label();
            address.get("nodeName").subdomain();
        }
        let ports = subset.get("ports");
        for port in ports.items() {
            port.get("name").required_if(ports.count() > 1, "if there are several ports").nonzero().dns_label();
            port.get("port").required().port();
            port.get("appProtocol").qualified_name();
        }
    }
}

pub fn endpoint_slice(slice: Field) {
    let kind = slice.get("addressType").required();
    for port in slice.get("ports").max_count(20_000).unique_by("name").items() {
        port.get("name").nonzero().dns_label();
        port.get("protocol").not_empty();
        port.get("appProtocol").qualified_name();
    }
    for endpoint in slice.get("endpoints").max_count(1000).items() {
        for address in endpoint.get("addresses").required().max_count(100).items() {
            if kind.is("FQDN") {
                let is_name =
                    |name: &str| name.contains('.') && name.split('.').all(|label| NameRule::Label.accepts(label));
                address.format(
                    |name| is_name(name.strip_suffix('.').unwrap_or(name)),
                    "a lower-case domain name with a dot",
                );
            } else if kind.is("IPv4 IPv6") {
                let is_of_family = address.routable_ip().address().is_none_or(|ip| ip.is_ipv4() == kind.is("IPv4"));
                address.require(is_of_family, "is not of the slice's addressType");
            }
        }
        endpoint.get("hostname").dns_label();
        endpoint.get("nodeName").subdomain();
        endpoint
            .get("hints.forZones")
            .max_count(8)
            .unique_by("name")
            .each(|zone| zone.get("name").name(NameRule::LabelValue));
    }
}
