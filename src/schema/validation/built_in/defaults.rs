//! The defaults that the server applies to a built-in object, as far as a rule or an immutable field depends on them.

use serde_json::Value;

use crate::gocompat::go;
use crate::openapi::json::{Object, ObjectExt, members, text};
use crate::schema::structural::{GoType, Schema, Type};

/// Also removes null fields, and turns null items and entries into zero values, as Go's decoder does.
pub fn apply(value: &mut Value, schema: &Schema) {
    match value {
        Value::Null => {
            *value = match schema.declared_type {
                Some(Type::Object) if schema.go_type.is_none() => Object::new().into(),
                Some(Type::String) => "".into(),
                _ if schema.go_type == Some(GoType::Quantity) => "0".into(),
                _ => 0.into(),
            };
            if value.is_object() {
                apply(value, schema);
            }
        }
        Value::Object(fields) => {
            fields.retain(|name, value| !value.is_null() || !schema.properties.contains_key(name));
            of_type(&schema.go_name, fields);
            for (name, value) in fields.iter_mut().filter(|(name, _)| *name != "status") {
                schema.field(name).into_iter().for_each(|declared| apply(value, declared));
            }
        }
        _ if schema.go_type == Some(GoType::Quantity) => {
            go::quantity_millis(value).into_iter().for_each(|millis| *value = shortest_quantity(millis).into())
        }
        Value::Array(items) if let Some(item_schema) = &schema.items => {
            items.iter_mut().for_each(|item| apply(item, item_schema))
        }
        _ => {}
    }
}

/// Gives equal amounts the same spelling, so that they compare as equal.
fn shortest_quantity(millis: i128) -> String {
    let units =
        |base: i128, suffixes: &'static str| suffixes.split(' ').zip(0..).map(move |(it, n)| (it, base.pow(n) * 1000));
    let all = units(1000, " k M G T P E").chain(units(1024, " Ki Mi Gi Ti Pi Ei")).chain([("m", 1)]);
    let exact = all.filter(|(_, size)| millis % size == 0).map(|(suffix, size)| format!("{}{suffix}", millis / size));
    exact.min_by_key(String::len).unwrap_or_default()
}

trait Defaults {
    /// For a pointer in Go: sets the field if it is missing.
    fn if_missing(&mut self, name: &str, default: impl Into<Value>) -> &mut Self;
    /// For any other field: also replaces `""`, 0 and `[]`.
    fn if_zero(&mut self, name: &str, default: impl Into<Value>) -> &mut Self;
    /// Adds the entries of the map `from` that the map `to` lacks.
    fn fill_map(&mut self, to: &str, from: &str) -> &mut Self;
}

impl Defaults for Object {
    fn if_missing(&mut self, name: &str, default: impl Into<Value>) -> &mut Self {
        if self.at(name).is_null() {
            self.set(name, default);
        }
        self
    }

    fn if_zero(&mut self, name: &str, default: impl Into<Value>) -> &mut Self {
        let value = self.at(name);
        if value.is_null() || value == "" || value == 0 || value.as_array().is_some_and(Vec::is_empty) {
            self.set(name, default);
        }
        self
    }

    fn fill_map(&mut self, to: &str, from: &str) -> &mut Self {
        if let Value::Object(mut entries) = self.at(from).clone()
            && (self.at(to).is_null() || self.at(to).is_object())
        {
            entries.extend(members(self.at(to)).map(|(key, value)| (key.clone(), value.clone())));
            self.set(to, entries);
        }
        self
    }
}

fn of_type<'a>(go_name: &str, it: &'a mut Object) -> &'a mut Object {
    const RBAC: &str = "rbac.authorization.k8s.io";
    match go_name.strip_prefix("core.v1.").unwrap_or(go_name) {
        "Pod" => pod(it),
        "PodSpec" => {
            let account = it.take("serviceAccount");
            it.if_zero("serviceAccountName", text(&account))
                .if_zero("dnsPolicy", "ClusterFirst")
                .if_zero("restartPolicy", "Always")
                .if_zero("schedulerName", "default-scheduler")
                .if_missing("terminationGracePeriodSeconds", 30)
        }
        "Container" | "EphemeralContainer" => it
            .if_zero("imagePullPolicy", pull_policy(it.at("image")))
            .if_zero("terminationMessagePath", "/dev/termination-log")
            .if_zero("terminationMessagePolicy", "File"),
        "ContainerPort" | "EndpointPort" => it.if_zero("protocol", "TCP"),
        "Probe" => it
            .if_zero("timeoutSeconds", 1)
            .if_zero("periodSeconds", 10)
            .if_zero("successThreshold", 1)
            .if_zero("failureThreshold", 3),
        "HTTPGetAction" => it.if_zero("path", "/").if_zero("scheme", "HTTP"),
        "ObjectFieldSelector" => it.if_zero("apiVersion", "v1"),
        "Volume" if it.keys().all(|field| field == "name") => it.if_missing("emptyDir", Object::new()),
        "SecretVolumeSource" | "ConfigMapVolumeSource" | "DownwardAPIVolumeSource" | "ProjectedVolumeSource" => {
            it.if_missing("defaultMode", 0o644)
        }
        "ServiceAccountTokenProjection" => it.if_missing("expirationSeconds", 3600),
        "ImageVolumeSource" => it.if_zero("pullPolicy", pull_policy(it.at("reference"))),
        "ISCSIVolumeSource" | "ISCSIPersistentVolumeSource" => it.if_zero("iscsiInterface", "default"),
        "RBDVolumeSource" | "RBDPersistentVolumeSource" => {
            it.if_zero("pool", "rbd").if_zero("user", "admin").if_zero("keyring", "/etc/ceph/keyring")
        }
        "ScaleIOVolumeSource" | "ScaleIOPersistentVolumeSource" => {
            it.if_zero("storageMode", "ThinProvisioned").if_zero("fsType", "xfs")
        }
        "AzureDiskVolumeSource" => {
            it.if_missing("cachingMode", "ReadWrite").if_missing("fsType", "ext4").if_missing("kind", "Shared")
        }
        "PersistentVolumeSpec" | "PersistentVolumeClaimSpec" => it.if_missing("volumeMode", "Filesystem"),
        "ReplicationControllerSpec" if members(it.at("selector")).next().is_none() => {
            it.set("selector", it.at("template")["metadata"]["labels"].as_object().cloned().unwrap_or_default());
            it
        }
        "Namespace" => {
            // The server sets this label to the name.
            it.child("metadata").and_then(|it| it.child("labels")).map(|it| it.remove("kubernetes.io/metadata.name"));
            it
        }
        // If the two fields disagree, the older one counts.
        "NodeSpec" if !text(it.at("podCIDR")).is_empty() && it.at("podCIDRs")[0] != *it.at("podCIDR") => {
            it.set("podCIDRs", [it.at("podCIDR").clone()]);
            it
        }
        "NodeSpec" => it.if_zero("podCIDR", text(&it.at("podCIDRs")[0]).to_owned()),
        "ServiceSpec" => it.if_zero("type", "ClusterIP"),
        "ServicePort" => it.if_zero("protocol", "TCP"),
        "Secret" => it.if_zero("type", "Opaque"),
        "LimitRangeItem" if it.at("type") == "Container" => {
            it.fill_map("default", "max").fill_map("defaultRequest", "default").fill_map("defaultRequest", "min")
        }
        "apps.v1.DeploymentSpec" => it.if_missing("progressDeadlineSeconds", 600),
        "apps.v1.RollingUpdateDeployment" => it.if_missing("maxUnavailable", "25%").if_missing("maxSurge", "25%"),
        "apps.v1.RollingUpdateDaemonSet" => it.if_missing("maxUnavailable", 1).if_missing("maxSurge", 0),
        "apps.v1.StatefulSetSpec" => it.if_zero("podManagementPolicy", "OrderedReady"),
        "batch.v1.Job" => job(it),
        "batch.v1.PodFailurePolicyOnPodConditionsPattern" => it.if_zero("status", "True"),
        "rbac.v1.RoleRef" => it.if_zero("apiGroup", RBAC),
        "rbac.v1.Subject" if it.at("kind") != "ServiceAccount" => it.if_zero("apiGroup", RBAC),
        "storage.v1.StorageClass" => {
            it.if_missing("reclaimPolicy", "Delete").if_missing("volumeBindingMode", "Immediate")
        }
        "storage.v1.CSIDriver" => it.if_missing("spec", Object::new()),
        "storage.v1.CSIDriverSpec" => {
            it.if_missing("attachRequired", true).if_zero("volumeLifecycleModes", ["Persistent"])
        }
        "scheduling.v1.PriorityClass" => it.if_missing("preemptionPolicy", "PreemptLowerPriority"),
        "networking.v1.NetworkPolicyPort" | "discovery.v1.EndpointPort" => it.if_missing("protocol", "TCP"),
        "flowcontrol.v1.QueuingConfiguration" => {
            it.if_zero("queues", 64).if_zero("handSize", 8).if_zero("queueLengthLimit", 50)
        }
        _ => it,
    }
}

/// An image with no tag and no digest has the tag `latest`.
pub fn pull_policy(image: &Value) -> &'static str {
    let (name, digest) = text(image).split_once('@').unzip();
    let last_segment = name.unwrap_or(text(image)).rsplit('/').next().unwrap_or_default();
    let is_latest = last_segment.split_once(':').map_or(digest.is_none(), |(_, tag)| tag == "latest");
    if is_latest { "Always" } else { "IfNotPresent" }
}

/// The objects in a list.
pub fn objects_in<'a>(holder: &'a mut Object, name: &str) -> impl Iterator<Item = &'a mut Object> + use<'a> {
    holder.get_mut(name).and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}

/// These apply to a Pod, and not to a template.
fn pod(pod: &mut Object) -> &mut Object {
    if let Some(spec) = pod.child("spec") {
        let has_host_network = spec.if_missing("enableServiceLinks", true).at("hostNetwork") == true;
        for list in ["containers", "initContainers"] {
            for container in objects_in(spec, list) {
                container.child("resources").map(|resources| resources.fill_map("requests", "limits"));
                for port in objects_in(container, "ports").filter(|_| has_host_network) {
                    port.if_zero("hostPort", port.at("containerPort").as_i64().unwrap_or_default());
                }
            }
        }
    }
    pod
}

/// These apply to a Job, and not to a CronJob's template.
fn job(job: &mut Object) -> &mut Object {
    if let Some(spec) = job.child("spec") {
        if spec.at("parallelism").is_null() {
            spec.if_missing("completions", 1);
        }
        spec.if_missing("parallelism", 1).if_missing("completionMode", "NonIndexed");
    }
    job
}
