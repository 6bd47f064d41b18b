//! PersistentVolumes, storage classes and CSI's kinds.

use super::field::Field;
use super::{scheduling, volumes};
use crate::gocompat::names::NameRule;

pub fn persistent_volume(volume: Field) {
    let spec = volume.get("spec");
    volumes::access_modes(spec.get("accessModes"));
    spec.get("capacity").keys(|name| name == "storage", "`storage`").get("storage").required().positive_quantity();
    spec.get("storageClassName").nonzero().subdomain();
    spec.get("volumeMode").not_empty();
    let class = spec.get("volumeAttributesClassName").only_if(spec.since(34)).subdomain();
    class.forbidden_if(!spec.get("csi").is_set(), "without csi");
    let affinity = spec.get("nodeAffinity").required_if(spec.get("local").is_set(), "for a local volume");
    affinity.requires("required").get("required").if_set(scheduling::node_selector);

    spec.require(spec.entries().any(|(name, _)| volumes::is_source(name)), "must have a source, such as csi or nfs");
    volumes::one_source(spec.entries(), volume.get("metadata.name").text());
    let is_root = spec.get("hostPath.path").value.as_str().is_some_and(|path| path.chars().all(|letter| letter == '/'));
    let policy = spec.get("persistentVolumeReclaimPolicy");
    policy.require(!is_root || !policy.is("Recycle"), "cannot be Recycle for the host's root");
    spec.get("glusterfs.endpointsNamespace").dns_label();
    spec.get("azureFile.secretNamespace").not_empty();
    spec.get("iscsi.secretRef").requires("name");
    spec.all("cinder.secretRef storageos.secretRef").for_each(|secret| _ = secret.requires("namespace"));
    let secrets = "controllerExpandSecretRef controllerPublishSecretRef nodeExpandSecretRef nodePublishSecretRef";
    for secret in spec.get("csi").requires("volumeHandle").all(secrets) {
        secret.requires("name namespace").get("name").subdomain();
        secret.get("namespace").dns_label();
    }
}

fn parameters(parameters: Field) -> Field {
    parameters.max_count(512).max_total_len(256 << 10).keys(|key| !key.is_empty(), "at least one character")
}

pub fn storage_class(class: Field) {
    class.get("provisioner").required().any_case(NameRule::Qualified);
    parameters(class.get("parameters"));
    class.get("reclaimPolicy").nonzero().one_of("Delete Retain");
    class.get("volumeBindingMode").not_empty();
    for term in class.get("allowedTopologies").unique().items() {
        let expressions = term.get("matchLabelExpressions").required().unique_by("key");
        for expression in expressions.items() {
            expression.get("key").required().qualified_name();
            expression.get("values").required().unique();
        }
    }
}

pub fn attributes_class(class: Field) {
    class.get("driverName").required().any_case(NameRule::Qualified);
    let parameters = parameters(class.get("parameters"));
    parameters.require(parameters.count() > 0, "is required");
}

pub fn attachment(attachment: Field) {
    let spec = attachment.get("spec");
    volumes::csi_driver_name(spec.get("attacher"));
    spec.get("nodeName").required().subdomain();
    spec.get("source")
        .required()
        .exactly_one_of("inlineVolumeSpec persistentVolumeName")
        .get("persistentVolumeName")
        .subdomain();
}

pub fn csi_driver(driver: Field) {
    driver.get("metadata.name").subdomain();
    let spec = driver.get("spec");
    spec.get("fsGroupPolicy").one_of("File None ReadWriteOnceWithFSType");
    spec.get("volumeLifecycleModes").each(|mode| mode.one_of("Ephemeral Persistent"));
    let tokens = spec.get("tokenRequests").unique_by("audience");
    tokens.each(|token| token.get("expirationSeconds").within(600..=1 << 32));
    spec.get("nodeAllocatableUpdatePeriodSeconds").only_if(spec.since(35)).at_least(10);
    spec.get("serviceAccountTokenInSecrets").forbidden_if(tokens.count() == 0, "without tokenRequests");
}

pub fn csi_node(node: Field) {
    for driver in node.get("spec.drivers").unique_by("name").items() {
        volumes::csi_driver_name(driver.get("name"));
        driver.get("nodeID").required().max_len(256);
        driver.get("allocatable.count").at_least(0);
        driver.get("topologyKeys").unique().each(Field::qualified_name);
    }
}

pub fn csi_capacity(capacity: Field) {
    capacity.get("nodeTopology").selector();
    capacity.get("storageClassName").required().subdomain();
    capacity.get("capacity").nonnegative_quantity();
}
