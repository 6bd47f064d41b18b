//! The built-in resources of kcp and of Kubernetes.

use std::cmp::Reverse;

use k8s_openapi::api::{
    admissionregistration::v1 as admission, apps::v1 as apps, authentication::v1 as authentication,
    authorization::v1 as authorization, autoscaling, batch::v1 as batch, certificates::v1 as certificates,
    coordination::v1 as coordination, core::v1 as core, discovery::v1 as discovery, events::v1 as events,
    flowcontrol::v1 as flowcontrol, networking::v1 as networking, node::v1 as node, policy::v1 as policy,
    rbac::v1 as rbac, resource::v1 as resource, scheduling::v1 as scheduling, storage::v1 as storage,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1 as apiregistration;

use super::Server;
use super::releases::Release;
use super::row::{CREATE, Row, Types};

const EXTENSIONS: &str = "api-extensions";
/// The first word of each group, in the order of kube-apiserver's discovery. The core group comes before them.
const GROUP_ORDER: &str = "apiregistration apps events authentication authorization autoscaling batch certificates \
    networking policy rbac storage admissionregistration apiextensions scheduling coordination node discovery resource \
    flowcontrol storagemigration";

pub fn rows(server: Server, release: Release, types: &mut Types) -> Vec<Row> {
    let mut rows = of_both(types);
    if server == Server::Kubernetes {
        rows.extend(core_of_kubernetes(types));
        rows.extend(others_of_kubernetes(types));
    }
    apply_differences(&mut rows, server, release);
    let position = |group: &str| GROUP_ORDER.split(' ').position(|word| group.split('.').next() == Some(word));
    rows.sort_by_key(|row| (position(row.group), Reverse(row.version), row.plural));
    rows
}

fn apply_differences(rows: &mut Vec<Row>, server: Server, release: Release) {
    let differences = release.differences();
    for (key, resource) in &differences.resources {
        let mut segments = key.rsplit('/');
        let [plural, version, group] = [(); 3].map(|()| segments.next().unwrap_or_default());
        let embedded =
            rows.extract_if(.., |row| (row.group, row.version, row.plural) == (group, version, plural)).next();
        let Some(resource) = resource else { continue };
        // Of the kinds that are newer than the embedded ones, kcp serves only the admission policies.
        let is_served = server == Server::Kubernetes || group == "admissionregistration.k8s.io";
        let definition = differences.definition_of(group, version, resource.kind).filter(|_| is_served);
        let added = definition.map(|name| Row { group, version, plural, definition: name.into(), ..Row::default() });
        rows.extend(embedded.or(added).map(|row| row.changed_to(resource)));
    }
}

fn of_both(types: &mut Types) -> Vec<Row> {
    const OF_NAMESPACES: &[&str] = &["create", "delete", "get", "list", "patch", "update", "watch"];
    vec![
        types.namespaced::<core::ConfigMap>().short("cm"),
        types.namespaced::<core::Event>().short("ev"),
        types.cluster::<core::Namespace>().verbs(OF_NAMESPACES).short("ns").with("finalize status"),
        types.namespaced::<core::ResourceQuota>().short("quota").with("status").returned_on_delete(),
        types.namespaced::<core::Secret>(),
        types.namespaced::<core::ServiceAccount>().short("sa").with("token").returned_on_delete(),
        types.namespaced::<events::Event>().short("ev"),
        types.cluster::<authentication::SelfSubjectReview>().verbs(CREATE),
        types.cluster::<authentication::TokenReview>().verbs(CREATE),
        types.namespaced::<authorization::LocalSubjectAccessReview>().verbs(CREATE),
        types.cluster::<authorization::SelfSubjectAccessReview>().verbs(CREATE),
        types.cluster::<authorization::SelfSubjectRulesReview>().verbs(CREATE),
        types.cluster::<authorization::SubjectAccessReview>().verbs(CREATE),
        types.cluster::<certificates::CertificateSigningRequest>().short("csr").with("approval status"),
        types.cluster::<rbac::ClusterRoleBinding>(),
        types.cluster::<rbac::ClusterRole>(),
        types.namespaced::<rbac::RoleBinding>(),
        types.namespaced::<rbac::Role>(),
        types.cluster::<admission::MutatingWebhookConfiguration>().category(EXTENSIONS),
        types.cluster::<admission::ValidatingAdmissionPolicy>().category(EXTENSIONS).with("status"),
        types.cluster::<admission::ValidatingAdmissionPolicyBinding>().category(EXTENSIONS),
        types.cluster::<admission::ValidatingWebhookConfiguration>().category(EXTENSIONS),
        types.cluster::<CustomResourceDefinition>().short("crd").short("crds").category(EXTENSIONS).with("status"),
        types.namespaced::<coordination::Lease>(),
    ]
}

fn core_of_kubernetes(types: &mut Types) -> Vec<Row> {
    const OF_PODS: &str = "attach binding ephemeralcontainers eviction exec log portforward proxy resize status";
    types.kind::<policy::Eviction>();
    vec![
        types.namespaced::<core::Binding>().verbs(CREATE),
        types.cluster::<core::ComponentStatus>().verbs(&["get", "list"]).short("cs"),
        types.namespaced::<core::Endpoints>().short("ep"),
        types.namespaced::<core::LimitRange>().short("limits"),
        types.cluster::<core::Node>().short("no").with("proxy status"),
        types.namespaced::<core::PersistentVolumeClaim>().short("pvc").with("status").returned_on_delete(),
        types.cluster::<core::PersistentVolume>().short("pv").with("status").returned_on_delete(),
        types.namespaced::<core::Pod>().short("po").category("all").with(OF_PODS).returned_on_delete(),
        types.namespaced::<core::PodTemplate>().returned_on_delete(),
        types.namespaced::<core::ReplicationController>().short("rc").category("all").with("scale status"),
        types.namespaced::<core::Service>().short("svc").category("all").with("proxy status").returned_on_delete(),
    ]
}

fn others_of_kubernetes(types: &mut Types) -> Vec<Row> {
    vec![
        types.cluster::<apiregistration::APIService>().category(EXTENSIONS).with("status"),
        types.namespaced::<apps::ControllerRevision>(),
        types.namespaced::<apps::DaemonSet>().short("ds").category("all").with("status"),
        types.namespaced::<apps::Deployment>().short("deploy").category("all").with("scale status"),
        types.namespaced::<apps::ReplicaSet>().short("rs").category("all").with("scale status"),
        types.namespaced::<apps::StatefulSet>().short("sts").category("all").with("scale status"),
        types.namespaced::<autoscaling::v2::HorizontalPodAutoscaler>().short("hpa").category("all").with("status"),
        types.namespaced::<autoscaling::v1::HorizontalPodAutoscaler>().short("hpa").category("all").with("status"),
        types.namespaced::<batch::CronJob>().short("cj").category("all").with("status"),
        types.namespaced::<batch::Job>().category("all").with("status"),
        types.cluster::<networking::IngressClass>(),
        types.namespaced::<networking::Ingress>().short("ing").with("status"),
        types.cluster::<networking::IPAddress>().short("ip"),
        types.namespaced::<networking::NetworkPolicy>().short("netpol"),
        types.cluster::<networking::ServiceCIDR>().with("status"),
        types.namespaced::<policy::PodDisruptionBudget>().short("pdb").with("status"),
        types.cluster::<storage::CSIDriver>().returned_on_delete(),
        types.cluster::<storage::CSINode>().returned_on_delete(),
        types.namespaced::<storage::CSIStorageCapacity>(),
        types.cluster::<storage::StorageClass>().short("sc").returned_on_delete(),
        types.cluster::<storage::VolumeAttachment>().with("status").returned_on_delete(),
        types.cluster::<storage::VolumeAttributesClass>().short("vac").returned_on_delete(),
        types.cluster::<scheduling::PriorityClass>().short("pc"),
        types.cluster::<node::RuntimeClass>(),
        types.namespaced::<discovery::EndpointSlice>(),
        types.cluster::<resource::DeviceClass>().returned_on_delete(),
        types.namespaced::<resource::ResourceClaim>().with("status").returned_on_delete(),
        types.namespaced::<resource::ResourceClaimTemplate>().returned_on_delete(),
        types.cluster::<resource::ResourceSlice>().returned_on_delete(),
        types.cluster::<flowcontrol::FlowSchema>().with("status"),
        types.cluster::<flowcontrol::PriorityLevelConfiguration>().with("status"),
    ]
}
