//! A pod's volumes, the sources that they share with PersistentVolumes, and claims.

use std::collections::HashSet;

use super::field::Field;
use super::resources;
use crate::gocompat::go::is_match;
use crate::gocompat::names::NameRule;

/// The fields that each source requires.
const REQUIRED: [(&str, &str); 27] = [
    ("awsElasticBlockStore", "volumeID"),
    ("azureDisk", "diskName diskURI"),
    ("azureFile", "secretName shareName"),
    ("cephfs", "monitors"),
    ("cinder", "volumeID"),
    ("configMap", "name"),
    ("csi", "driver"),
    ("ephemeral", "volumeClaimTemplate"),
    ("fc", ""),
    ("flexVolume", "driver"),
    ("flocker", ""),
    ("gcePersistentDisk", "pdName"),
    ("gitRepo", "repository"),
    ("glusterfs", "endpoints path"),
    ("hostPath", "path"),
    ("iscsi", "targetPortal iqn"),
    ("local", "path"),
    ("nfs", "server path"),
    ("persistentVolumeClaim", "claimName"),
    ("photonPersistentDisk", "pdID"),
    ("portworxVolume", "volumeID"),
    ("quobyte", "registry volume"),
    ("rbd", "monitors image"),
    ("scaleIO", "gateway system volumeName"),
    ("secret", "secretName"),
    ("storageos", "volumeName"),
    ("vsphereVolume", "volumePath"),
];

pub fn volume(volume: Field) {
    let name = volume.get("name").required().dns_label();
    // A server whose feature gate for images is off drops that source.
    let sources = volume.entries().filter(|(kind, _)| *kind != "name" && (*kind != "image" || volume.since(35)));
    one_source(sources, name.text());
}

/// Checks a volume's sources, of which there can be only one.
pub fn one_source<'a>(sources: impl Iterator<Item = (&'a str, Field<'a>)>, volume_name: &str) {
    let mut first = None;
    for (kind, it) in sources.filter(|(kind, _)| is_source(kind)) {
        let first = *first.get_or_insert(kind);
        it.require(first == kind, format_args!("cannot be set together with {first}"));
        it.requires(REQUIRED.iter().find(|(known, _)| *known == kind).map_or("", |(_, fields)| fields));
        source(kind, it, volume_name);
    }
}

pub fn is_source(kind: &str) -> bool {
    REQUIRED.iter().any(|(known, _)| *known == kind)
        || matches!(kind, "downwardAPI" | "emptyDir" | "image" | "projected")
}

fn source(kind: &str, it: Field, volume_name: &str) {
    match kind {
        "emptyDir" => _ = it.get("sizeLimit").nonnegative_quantity(),
        "hostPath" | "local" => _ = it.get("path").no_parent_segment(),
        "gitRepo" => _ = it.get("directory").relative_path(),
        "awsElasticBlockStore" | "gcePersistentDisk" => _ = it.get("partition").within(0..=255),
        "nfs" => _ = it.get("path").format(|path| path.starts_with('/'), "an absolute path"),
        "cinder" => _ = it.get("secretRef").requires("name"),
        "secret" | "configMap" => _ = file_mode(it, "defaultMode").get("items").each(key_to_path),
        "downwardAPI" => _ = file_mode(it, "defaultMode").get("items").each(downward_file),
        "projected" => projected(it),
        "ephemeral" => _ = it.get("volumeClaimTemplate").if_set(claim_template),
        "csi" => {
            csi_driver_name(it.get("driver"));
            it.get("nodePublishSecretRef").requires("name").get("name").subdomain();
        }
        "iscsi" => iscsi(it, volume_name),
        "fc" => {
            let by_target = it.get("targetWWNs").nonzero().is_set();
            it.get("wwids").nonzero().required_only_if(!by_target, "without targetWWNs");
            it.get("lun").required_if(by_target, "with targetWWNs").only_if(by_target).within(0..=255);
        }
        "flocker" => {
            let name = it.get("datasetName").nonzero().format(|name| !name.contains('/'), "a name without `/`");
            it.get("datasetUUID").nonzero().required_only_if(!name.is_set(), "without datasetName");
        }
        "flexVolume" => {
            let is_free = |key: &str| !is_match!(key, r"(?i)^([^/]*\.)?(kubernetes|k8s)\.io(/|$)");
            it.get("options").keys(is_free, "outside kubernetes.io and k8s.io");
        }
        "azureDisk" => {
            let start = if it.get("kind").is("Managed") { "/subscriptions/" } else { "https://" };
            let uri = it.get("diskURI");
            uri.require(uri.text().starts_with(start), format_args!("must start with {start}, for this kind of disk"));
            it.all("cachingMode kind").for_each(|field| _ = field.not_empty());
        }
        "quobyte" => {
            let is_address = |address: &str| is_match!(address, r"^(\[[^\[\]]*\]|[^:\[\]]*):[^:\[\]]*$");
            it.get("registry").format(|list| list.split(',').all(is_address), "host:port pairs, separated by commas");
            it.get("tenant").max_len(64);
        }
        "storageos" => {
            it.all("volumeName volumeNamespace").for_each(|name| _ = name.nonzero().dns_label());
            it.get("secretRef").requires("name");
        }
        _ => {}
    }
}

pub fn csi_driver_name(name: Field) {
    name.required().max_len(63).any_case(NameRule::Subdomain);
}

fn iscsi(it: Field, volume_name: &str) {
    let is_name = |name: &str| {
        is_match!(name, r"^(eui.[[:alnum:]]{16}|naa.[[:alnum:]]{32})$")
            || (name.starts_with("iqn") && is_match!(name, r"iqn\.\d{4}-\d\d\.[[:alnum:].-]+:[^,;*&$|\s]+$"))
    };
    it.all("iqn initiatorName")
        .for_each(|name| _ = name.format(is_name, "an iSCSI name, such as iqn.2001-04.com.example:disk"));
    it.get("lun").within(0..=255);
    it.get("secretRef").required_if(it.all("chapAuthDiscovery chapAuthSession").any(Field::is_true), "for CHAP");
    let portal = it.get("targetPortal");
    let fits = !it.get("initiatorName").is_set() || volume_name.len() + portal.text().len() < 64;
    portal.require(fits, "must have at most 63 characters with the volume's name, if there is an initiatorName");
}

fn file_mode<'a>(holder: Field<'a>, name: &'static str) -> Field<'a> {
    let mode = holder.get(name);
    mode.require(
        mode.integer().is_none_or(|mode| (0..=0o777).contains(&mode)),
        "must be from 0 to 511, which is 0777 in octal",
    );
    holder
}

fn key_to_path(item: Field) {
    file_mode(item, "mode").requires("key path").get("path").file_path();
}

fn downward_file(file: Field) {
    file_mode(file, "mode").exactly_one_of("fieldRef resourceFieldRef").get("path").required().file_path();
    let fields = "metadata.annotations metadata.labels metadata.name metadata.namespace metadata.uid";
    file.get("fieldRef").if_set(|reference| field_reference(reference, fields));
    file.get("resourceFieldRef").requires("containerName").if_set(resources::field_reference);
}

/// A `fieldRef`, which names one of `fields` or a single label or annotation.
pub fn field_reference(reference: Field, fields: &str) {
    reference.get("apiVersion").one_of("v1");
    let path = reference.get("fieldPath").required();
    let is_key = |key: &str| NameRule::Qualified.accepts(key);
    match path.text().strip_suffix("']").and_then(|rest| rest.split_once("['")) {
        Some(("metadata.labels", key)) => path.require(is_key(key), "has an invalid label key"),
        Some(("metadata.annotations", key)) => {
            path.require(is_key(&key.to_lowercase()), "has an invalid annotation key")
        }
        // An old name of `spec.nodeName`.
        _ if path.is("spec.host") && fields.contains("spec.nodeName") => path,
        _ => path.one_of(fields),
    };
}

fn projected(projected: Field) {
    let mut paths = HashSet::new();
    for source in file_mode(projected, "defaultMode").get("sources").items() {
        source.at_most_one_of("secret configMap downwardAPI serviceAccountToken");
        source.all("secret configMap").for_each(|it| _ = it.requires("name").get("items").each(key_to_path));
        source.get("downwardAPI.items").each(downward_file);
        let token = source.get("serviceAccountToken").requires("path");
        token.get("path").file_path();
        token.get("expirationSeconds").within(600..=1 << 32);
        for file in source.all("secret.items configMap.items downwardAPI.items").flat_map(Field::items) {
            let path = file.get("path");
            path.require(paths.insert(path.text()), "another file of the volume has the same path");
        }
    }
}

fn claim_template(template: Field) {
    for (name, field) in template.get("metadata").template_metadata().entries() {
        field.nonzero().forbidden_if(name != "labels" && name != "annotations", "in a claim's template");
    }
    claim_spec(template.get("spec"));
}

pub fn access_modes(modes: Field) {
    let is_mixed = modes.has_item("ReadWriteOncePod") && !modes.items().all(|mode| mode.is("ReadWriteOncePod"));
    modes.required().each(Field::required).require(!is_mixed, "cannot have other modes beside ReadWriteOncePod");
}

pub fn claim_spec(spec: Field) {
    access_modes(spec.get("accessModes"));
    spec.get("selector").selector();
    spec.get("resources.requests.storage").required().positive_quantity();
    spec.get("storageClassName").nonzero().subdomain();
    spec.get("volumeAttributesClassName").only_if(spec.since(34)).nonzero().subdomain();
    spec.get("volumeMode").not_empty();
    // Without a dataSourceRef, the server drops a dataSource that it does not know. A namespace needs a feature gate.
    let (source, reference) = (spec.get("dataSource"), spec.get("dataSourceRef"));
    let reference = reference.only_if(!reference.get("namespace").nonzero().is_set());
    let is_known = source.get("kind").is("PersistentVolumeClaim") && !source.get("apiGroup").nonzero().is_set()
        || source.get("kind").is("VolumeSnapshot") && source.get("apiGroup").is("snapshot.storage.k8s.io");
    for it in [source.only_if(is_known || reference.is_set()), reference] {
        let group = it.requires("kind name").get("apiGroup").nonzero();
        group.only_if(it.is_create()).subdomain();
        it.get("kind").only_if(!group.is_set()).one_of("PersistentVolumeClaim");
    }
    let is_same = ["apiGroup", "kind", "name"].iter().all(|name| source.value[name] == reference.value[name]);
    source.require(is_same || !source.is_set() || !reference.is_set(), "must equal dataSourceRef");
}
