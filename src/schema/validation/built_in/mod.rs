//! Validates a built-in object in the API server's order: decode, apply defaults, check the rules of its kind.
//!
//! Each area's file lists its rules, in terms of the checks in `field` and `formats`. A rule that depends on
//! admission, on a cluster's state or on its flags is left out, and a field that needs a feature gate is accepted.

pub mod admission;
mod autoscaling;
mod cluster;
pub mod compare;
mod config;
mod containers;
mod defaults;
mod field;
mod flow_control;
mod formats;
mod jobs;
mod networking;
mod pods;
mod policy;
mod rbac;
mod resources;
mod schedule;
mod scheduling;
mod security;
mod services;
mod storage;
mod updates;
mod volumes;
mod workloads;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use self::field::{Check, Field, Write};
use super::findings::Findings;
use super::{decode, metadata};
use crate::gocompat::names::NameRule;
use crate::model::embedded::Release;
use crate::openapi::json::text;
use crate::schema::structural::built_in::name_rule;
use crate::schema::structural::{FieldCursor, Schema, Step};

pub struct BuiltInKind {
    pub group: String,
    pub name: String,
    pub schema: Arc<Schema>,
    pub is_namespaced: bool,
    pub release: Release,
}

impl BuiltInKind {
    pub fn validate(&self, object: &mut Value, old: Option<Value>, findings: &mut Findings) {
        // A stored object is what the server made of the manifest, and no change to it.
        let mut old = old.filter(|old| metadata::is_stored(old) || !metadata::is_stored(object));
        decode::check(object, &self.schema, &FieldCursor::Root, findings);
        let write = match old {
            Some(_) => Write::Update,
            None if metadata::is_stored(object) => Write::Stored,
            None => Write::Create,
        };
        if let Some(old) = &mut old {
            updates::keep_server_fields(&self.name, object, old);
            defaults::apply(old, &self.schema);
        }
        defaults::apply(object, &self.schema);
        if let Some((rule, fields)) = self.name_rule(object, write).zip(object.as_object_mut()) {
            metadata::create(fields, rule, self.is_namespaced, findings);
        }

        let check = Check::new(self.release, write);
        let root = check.root(object);
        cluster::finalizers(&self.group, &self.name, root.get("metadata.finalizers"));
        rules_of(&self.group, &self.name)(root);
        if let Some(old) = &old {
            updates::check(&self.group, &self.name, root, old);
        }
        // One error for a field is enough, and a value of the wrong type looks to the rules as if it were missing.
        let undecoded: BTreeSet<Vec<Step>> = findings.errors.iter().map(|error| error.path.0.clone()).collect();
        let mut reported = BTreeSet::new();
        for error in check.take_errors() {
            let is_undecoded = (1..=error.path.0.len()).any(|length| undecoded.contains(&error.path.0[..length]));
            if !is_undecoded && reported.insert(error.path.clone()) {
                findings.errors.push(error);
            }
        }
    }

    fn name_rule(&self, object: &Value, write: Write) -> Option<NameRule> {
        let is_unnamed = ["name", "generateName"].iter().all(|field| text(&object["metadata"][field]).is_empty());
        match (self.group.as_str(), self.name.as_str()) {
            ("", "Service") if write == Write::Create && !self.release.is_at_least(36) => Some(NameRule::Identifier),
            // The server makes up a name.
            ("", "LimitRange") if is_unnamed => None,
            (group, kind) => name_rule(group, kind),
        }
    }
}

fn rules_of(group: &str, kind: &str) -> fn(Field) {
    match (group.trim_end_matches(".k8s.io"), kind) {
        ("", "Pod") => pods::pod,
        ("", "PodTemplate") => |object| pods::template(object.get("template")),
        ("", "ReplicationController") => workloads::replication_controller,
        ("apps", "Deployment") => workloads::deployment,
        ("apps", "ReplicaSet") => workloads::replica_set,
        ("apps", "DaemonSet") => workloads::daemon_set,
        ("apps", "StatefulSet") => workloads::stateful_set,
        ("apps", "ControllerRevision") => workloads::controller_revision,
        ("batch", "Job") => jobs::job,
        ("batch", "CronJob") => jobs::cron_job,
        ("", "Service") => services::service,
        ("", "Endpoints") => services::endpoints,
        ("discovery", "EndpointSlice") => services::endpoint_slice,
        ("networking", "Ingress") => networking::ingress,
        ("networking", "IngressClass") => networking::ingress_class,
        ("networking", "NetworkPolicy") => networking::network_policy,
        ("networking", "ServiceCIDR") => networking::service_cidr,
        ("networking", "IPAddress") => networking::ip_address,
        ("rbac.authorization", "Role" | "ClusterRole") => rbac::role,
        ("rbac.authorization", "RoleBinding" | "ClusterRoleBinding") => rbac::binding,
        ("", "ConfigMap") => config::config_map,
        ("", "Secret") => config::secret,
        ("", "PersistentVolume") => storage::persistent_volume,
        ("", "PersistentVolumeClaim") => |object| volumes::claim_spec(object.get("spec")),
        ("storage", "StorageClass") => storage::storage_class,
        ("storage", "VolumeAttributesClass") => storage::attributes_class,
        ("storage", "VolumeAttachment") => storage::attachment,
        ("storage", "CSIDriver") => storage::csi_driver,
        ("storage", "CSINode") => storage::csi_node,
        ("storage", "CSIStorageCapacity") => storage::csi_capacity,
        ("autoscaling", "HorizontalPodAutoscaler") => autoscaling::autoscaler,
        ("policy", "PodDisruptionBudget") => policy::disruption_budget,
        ("", "ResourceQuota") => policy::resource_quota,
        ("", "LimitRange") => policy::limit_range,
        ("scheduling", "PriorityClass") => policy::priority_class,
        ("flowcontrol.apiserver", "FlowSchema") => flow_control::flow_schema,
        ("flowcontrol.apiserver", "PriorityLevelConfiguration") => flow_control::priority_level,
        ("admissionregistration", "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration") => {
            admission::webhooks
        }
        ("admissionregistration", "ValidatingAdmissionPolicy") => admission::validating_policy,
        ("admissionregistration", "MutatingAdmissionPolicy") => admission::mutating_policy,
        ("admissionregistration", "ValidatingAdmissionPolicyBinding" | "MutatingAdmissionPolicyBinding") => {
            admission::binding
        }
        ("", "Namespace") => cluster::namespace,
        ("", "Node") => cluster::node,
        ("node", "RuntimeClass") => cluster::runtime_class,
        ("coordination", "Lease") => cluster::lease,
        ("apiregistration", "APIService") => cluster::api_service,
        _ => |_| {},
    }
}

#[cfg(test)]
mod tests;
