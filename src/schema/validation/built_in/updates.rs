//! What an update of a built-in object cannot change.

use std::collections::BTreeSet;

use serde_json::Value;

use super::compare::is_same;
use super::defaults::{objects_in, pull_policy};
use super::field::Field;
use super::jobs::{NAME_LABELS, UID_LABELS};
use super::{autoscaling, config, volumes};
use crate::gocompat::go;
use crate::openapi::json::{Object, ObjectExt, elements, members, text};
use crate::schema::validation::applied::drop_added_fields;
use crate::schema::validation::metadata::is_stored;

pub fn check<'a>(group: &str, kind: &str, new: Field<'a>, old: &'a Value) {
    let (spec, old_spec) = (new.get("spec"), &old["spec"]);
    let immutable = |paths| new.immutable_fields(old, paths);
    match (group.trim_end_matches(".k8s.io"), kind) {
        ("apps", "Deployment" | "ReplicaSet" | "DaemonSet") => immutable("spec.selector"),
        ("apps", "StatefulSet") => stateful_set(spec, old_spec),
        ("apps", "ControllerRevision") => immutable("data"),
        ("batch", "Job") => job(spec, old),
        ("", "Pod") => pod(spec, old_spec),
        ("", "Service") => service(spec, old_spec),
        ("", "ConfigMap" | "Secret") => data(new, old),
        ("", "PersistentVolume") => persistent_volume(spec, old_spec),
        ("", "PersistentVolumeClaim") => claim(new, old),
        ("", "ResourceQuota") => {
            let scopes = |spec: &'a Value| BTreeSet::from_iter(elements(&spec["scopes"]).iter().map(text));
            spec.get("scopes").require(scopes(spec.value) == scopes(old_spec), "cannot be changed");
        }
        ("", "Node") => {
            ["podCIDR", "podCIDRs", "providerID"].into_iter().for_each(|name| once_set(spec.get(name), &old_spec[name]))
        }
        ("autoscaling", _) => {
            let target = spec.get("scaleTargetRef");
            let is_changed =
                ["apiVersion", "kind"].iter().any(|name| target.value[name] != old_spec["scaleTargetRef"][name]);
            target.only_if(is_changed).if_set(autoscaling::target_version);
        }
        ("rbac.authorization", "RoleBinding" | "ClusterRoleBinding") => immutable("roleRef"),
        ("storage", "StorageClass") => immutable("parameters provisioner reclaimPolicy volumeBindingMode"),
        ("storage", "VolumeAttributesClass") => immutable("driverName parameters"),
        ("storage", "VolumeAttachment") | ("resource", "ResourceClaim" | "ResourceClaimTemplate") => {
            // The defaults of a claim's requests are not known here.
            spec.immutable_except(old_spec, "devices.requests spec.devices.requests");
        }
        ("storage", "CSIDriver") => immutable("spec.attachRequired spec.volumeLifecycleModes"),
        ("storage", "CSIStorageCapacity") => immutable("nodeTopology storageClassName"),
        ("scheduling", "PriorityClass") => immutable("value preemptionPolicy"),
        ("node", "RuntimeClass") => immutable("handler"),
        ("discovery", "EndpointSlice") => immutable("addressType"),
        ("networking", "IngressClass") => immutable("spec.controller"),
        ("networking", "IPAddress") => immutable("spec.parentRef"),
        ("networking", "ServiceCIDR") => {
            let ranges = spec.get("cidrs");
            let keeps_old = elements(ranges.value).starts_with(elements(&old_spec["cidrs"]));
            ranges.require(keeps_old, "can only gain a second range");
        }
        _ => {}
    }
}

/// A field that the server or a controller may fill in, and that a manifest may therefore leave out.
fn once_set<'a>(field: Field<'a>, old: &'a Value) {
    if field.nonzero().is_set() && !is_same(old, &Value::Null) {
        field.immutable(old);
    }
}

fn stateful_set<'a>(spec: Field<'a>, old: &'a Value) {
    let mutable = "replicas ordinals template updateStrategy minReadySeconds revisionHistoryLimit \
        persistentVolumeClaimRetentionPolicy volumeClaimTemplates.apiVersion volumeClaimTemplates.kind \
        volumeClaimTemplates.status";
    spec.immutable_except(old, mutable);
}

fn job<'a>(spec: Field<'a>, old_job: &'a Value) {
    let old = &old_job["spec"];
    spec.immutable_fields(old, "selector completionMode podFailurePolicy backoffLimitPerIndex managedBy successPolicy");
    let completions = spec.get("completions");
    if spec.get("completionMode").is("Indexed") {
        let is_allowed = *completions.value == old["completions"] || completions.value == spec.get("parallelism").value;
        completions.require(is_allowed, "can only be changed to equal parallelism");
    } else {
        completions.immutable(&old["completions"]);
    }
    // Before 1.36, changing the resources needs a feature gate.
    let while_suspended = "metadata spec.nodeSelector spec.tolerations spec.schedulingGates spec.affinity.nodeAffinity \
        spec.containers.resources spec.initContainers.resources";
    let mutable = if old["suspend"] == true { while_suspended } else { "" };
    spec.get("template").immutable_except(&old["template"], mutable);
}

fn pod<'a>(spec: Field<'a>, old: &'a Value) {
    let mut mutable =
        "containers.image initContainers.image activeDeadlineSeconds tolerations schedulingGates resources".to_owned();
    if !elements(&old["schedulingGates"]).is_empty() {
        mutable += " nodeSelector affinity.nodeAffinity";
        gated_pod(spec, old);
    }
    if old["terminationGracePeriodSeconds"].as_i64().is_some_and(i64::is_negative) {
        mutable += " terminationGracePeriodSeconds";
    }
    spec.immutable_except(old, &mutable);
    if let Some(before) = old["activeDeadlineSeconds"].as_i64() {
        spec.get("activeDeadlineSeconds").required_if(true, "once it has been set").at_most(before);
    }
    let identity = |it: &'a Value| ["key", "operator", "value", "effect"].map(|name| text(&it[name]));
    let tolerations = spec.get("tolerations");
    let kept = BTreeSet::from_iter(elements(tolerations.value).iter().map(identity));
    let is_added_by_admission = |it: &Value| text(&it["key"]).starts_with("node.kubernetes.io/");
    let keeps_all =
        elements(&old["tolerations"]).iter().all(|it| kept.contains(&identity(it)) || is_added_by_admission(it));
    tolerations.require(keeps_all, "can only be added to");
    let gates = BTreeSet::from_iter(elements(&old["schedulingGates"]).iter().map(|gate| text(&gate["name"])));
    spec.get("schedulingGates")
        .each(|gate| gate.require(gates.contains(gate.get("name").text()), "cannot be added to a Pod"));
}

/// A Pod that waits at a scheduling gate can be limited to fewer nodes.
fn gated_pod<'a>(spec: Field<'a>, old: &'a Value) {
    members(&old["nodeSelector"]).for_each(|(key, value)| spec.get("nodeSelector").key(key).immutable(value));
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    let terms = spec.get("affinity.nodeAffinity").get(required).get("nodeSelectorTerms");
    let old_terms = elements(&old["affinity"]["nodeAffinity"][required]["nodeSelectorTerms"]);
    let is_narrower = |(new, old): (Field, &Value)| {
        ["matchExpressions", "matchFields"]
            .iter()
            .all(|list| elements(&new.value[list]).starts_with(elements(&old[list])))
    };
    let is_allowed = terms.count() == old_terms.len() && terms.items().zip(old_terms).all(is_narrower);
    terms.require(is_allowed || old_terms.is_empty(), "can only gain expressions");
}

fn service<'a>(spec: Field<'a>, old: &'a Value) {
    let kind = spec.get("type");
    if !kind.is("ExternalName") && old["type"] != "ExternalName" {
        let address = spec.get("clusterIP");
        once_set(address, &old["clusterIP"]);
        // The server has given the old Service an address, even if its manifest names none.
        address.require(!address.is("None") || old["clusterIP"] == "None", "cannot be changed to None");
        if !address.is("None") {
            spec.get("ipFamilies").items().take(1).for_each(|family| once_set(family, &old["ipFamilies"][0]));
        }
    }
    if kind.is("LoadBalancer") && old["type"] == "LoadBalancer" {
        once_set(spec.get("healthCheckNodePort"), &old["healthCheckNodePort"]);
        spec.get("loadBalancerClass").immutable(&old["loadBalancerClass"]);
    }
}

fn data<'a>(new: Field<'a>, old: &'a Value) {
    new.immutable_fields(old, "type");
    if old["immutable"] != true {
        return;
    }
    new.get("immutable").require(new.get("immutable").is_true(), "cannot be turned off");
    let is_secret = new.get("kind").is("Secret");
    for name in ["data", "binaryData"] {
        let is_unchanged = match name {
            "data" if is_secret => config::secret_data(new.value) == config::secret_data(old),
            _ => {
                members(&new.value[name]).count() == members(&old[name]).count()
                    && members(&old[name]).all(|(key, value)| new.value[name][key] == *value)
            }
        };
        new.get(name).require(is_unchanged, "cannot be changed, because the object is immutable");
    }
}

fn persistent_volume<'a>(spec: Field<'a>, old: &'a Value) {
    let sources = members(spec.value).chain(members(old)).map(|(name, _)| name).filter(|name| volumes::is_source(name));
    for name in BTreeSet::from_iter(sources) {
        let may_gain_secret = old[name]["controllerExpandSecretRef"].is_null();
        spec.key(name).immutable_except(&old[name], if may_gain_secret { "controllerExpandSecretRef" } else { "" });
    }
    spec.immutable_fields(old, "volumeMode");
    spec.get("volumeAttributesClassName")
        .required_if(old["volumeAttributesClassName"].is_string(), "once it has been set");
    // A beta label can give way to its stable name. From 1.35 on, a feature gate allows any change.
    if !spec.since(35) && !old["nodeAffinity"].is_null() {
        let has_beta_label = old["nodeAffinity"].to_string().contains("beta.kubernetes.io/");
        let mutable = if has_beta_label { "required.nodeSelectorTerms.matchExpressions.key" } else { "" };
        spec.get("nodeAffinity").immutable_except(&old["nodeAffinity"], mutable);
    }
}

fn claim<'a>(claim: Field<'a>, old_claim: &'a Value) {
    const CLASS: &str = "volume.beta.kubernetes.io/storage-class";
    let (spec, old) = (claim.get("spec"), &old_claim["spec"]);
    // A manifest does not say whether its claim is bound, and most are.
    let is_bound = !is_stored(old_claim) || old_claim["status"]["phase"] == "Bound";
    let mut mutable = "dataSource dataSourceRef".to_owned();
    for (is_mutable, name) in [
        (is_bound, " resources.requests.storage volumeAttributesClassName"),
        (text(&old["volumeName"]).is_empty(), " volumeName"),
        (old["storageClassName"].is_null(), " storageClassName"),
    ] {
        mutable += if is_mutable { name } else { "" };
    }
    spec.immutable_except(old, &mutable);
    // The server copies each of these fields to the other, and drops a `dataSource` of any other kind.
    let source = |spec: &'a Value| match text(&spec["dataSource"]["kind"]) {
        "PersistentVolumeClaim" | "VolumeSnapshot" if spec["dataSourceRef"].is_null() => &spec["dataSource"],
        _ => &spec["dataSourceRef"],
    };
    let field = spec.get(if spec.get("dataSourceRef").is_set() { "dataSourceRef" } else { "dataSource" });
    field.require(is_same(source(spec.value), source(old)), "cannot be changed");
    let (size, before) = (spec.get("resources.requests.storage"), &old["resources"]["requests"]["storage"]);
    // A failed expansion can be taken back, to above the size that the volume has.
    let capacity = go::quantity_millis(&old_claim["status"]["capacity"]["storage"]);
    let is_allowed = size.millis() >= go::quantity_millis(before) || (capacity.is_some() && size.millis() > capacity);
    size.require(is_allowed || !size.is_set(), format_args!("cannot shrink, and was {before}"));
    let (class, old_class) =
        (claim.get("metadata.annotations").key(CLASS), &old_claim["metadata"]["annotations"][CLASS]);
    if class.is_set() || spec.get("storageClassName").value != old_class {
        class.immutable(old_class);
    }
}

/// The server, and `kubectl apply`, keep some fields that an update leaves out.
pub fn keep_server_fields(kind: &str, new: &mut Value, old: &mut Value) {
    if kind == "Service"
        && new["spec"]["type"] != "ExternalName"
        && let (Some(Value::Object(new)), Value::Object(old)) = (new.get_mut("spec"), &old["spec"])
    {
        keep(new, old, "clusterIP");
    }
    drop_added_fields(old, new, true);
    let is_manifest = !is_stored(new);
    let [Some(Value::Object(new)), Some(Value::Object(old))] = [new.get_mut("spec"), old.get_mut("spec")] else {
        return;
    };
    match kind {
        "Pod" if is_manifest => keep_pull_policies(new, old),
        "Pod" => keep(new, old, "priority preemptionPolicy"),
        "Job" if is_manifest => keep_in_job(new, old),
        _ => {}
    }
}

fn keep(new: &mut Object, old: &Object, names: &str) {
    for name in names.split(' ').filter(|name| !old.at(name).is_null()) {
        if new.at(name).is_null() || new.at(name) == "" {
            new.set(name, old.at(name).clone());
        }
    }
}

/// A new image does not change the pull policy that the old one got by default.
fn keep_pull_policies(new: &mut Object, old: &mut Object) {
    for list in ["containers", "initContainers"] {
        for (new, old) in objects_in(new, list).zip(objects_in(old, list)) {
            let default = pull_policy(old.at("image"));
            if old.at("imagePullPolicy").as_str().is_none_or(|policy| policy == default) {
                new.entry("imagePullPolicy").or_insert(default.into());
            }
        }
    }
}

fn keep_in_job(new: &mut Object, old: &mut Object) {
    // A Job that had neither field got 1 for both.
    if old.at("completions").is_null() && old.at("parallelism").is_null() {
        new.entry("completions").or_insert(1.into());
    }
    if old.at("manualSelector") == true {
        return;
    }
    for spec in [new, old] {
        spec.remove("selector");
        if let Some(Value::Object(labels)) = spec.get_mut("template").and_then(|it| it.pointer_mut("/metadata/labels"))
        {
            labels.retain(|key, _| !NAME_LABELS.contains(&key.as_str()) && !UID_LABELS.contains(&key.as_str()));
        }
    }
}
