//! One case for each area's rules. `tests/real` compares tens of thousands more with a real API server.

use serde_json::{Value, json};

use crate::model::embedded::{self, Release, Server};
use crate::schema::validation::tests::yaml;
use crate::schema::validation::{Validator, Verdict};

/// The valid objects that the real tests mutate.
const SAMPLES: &str = include_str!("../../../../tests/real/objects/kinds.yaml");

fn validator(release: &str) -> Validator {
    let release: Release = release.parse().unwrap();
    Validator::new([], Box::new(move || embedded::builtins(Server::Kubernetes, release)), release)
}

fn errors(validator: &Validator, mut object: Value, old: Option<Value>) -> Vec<String> {
    let Verdict::Validated(findings) = validator.validate(&mut object, old) else { panic!("no schema for {object}") };
    findings.errors.iter().map(ToString::to_string).collect()
}

fn samples() -> Vec<Value> {
    SAMPLES.split("\n---\n").map(yaml).collect()
}

/// A case is `Kind/name /json/pointer = value => the start of the only error`, with nothing after `=>` if it is valid.
fn assert_cases(release: &str, is_update: bool, cases: &str) {
    let (validator, samples) = (validator(release), samples());
    for case in cases.lines().map(str::trim).filter(|case| !case.is_empty()) {
        let (change, expected) = case.split_once(" =>").unwrap();
        let (place, value) = change.split_once(" = ").unwrap();
        let ((kind, name), pointer) = place.split_once(' ').map(|(it, at)| (it.split_once('/').unwrap(), at)).unwrap();
        let original = samples.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == name).unwrap();
        let mut changed = original.clone();
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        match changed.pointer_mut(parent).unwrap() {
            Value::Array(items) => items[key.parse::<usize>().unwrap()] = yaml(value),
            fields => fields[key] = yaml(value),
        }
        let found = errors(&validator, changed, is_update.then(|| original.clone()));
        let is_expected =
            found.len() == usize::from(!expected.is_empty()) && found.iter().all(|it| it.starts_with(expected.trim()));
        assert!(is_expected, "{case}\n{found:#?}");
    }
}

#[test]
fn every_sample_is_valid_as_a_create_and_as_an_unchanged_update() {
    for validator in ["1.34", "1.37"].map(validator) {
        for sample in samples() {
            assert_eq!(errors(&validator, sample.clone(), None), [""; 0]);
            assert_eq!(errors(&validator, sample.clone(), Some(sample)), [""; 0]);
        }
    }
}

#[test]
fn each_area_reports_a_slip_once_and_at_its_field() {
    let cases = r#"
        Pod/containers /spec/containers/0/ports/1/name = metrics-and-health => spec.containers[0].ports[1].name: "metrics-and-health" must be
        Pod/containers /spec/containers/0/resources/requests/cpu = 1001m => spec.containers[0].resources.requests.cpu: must be at most the limit
        Pod/containers /spec/containers/0/resources/requests/cpu = "1.0" =>
        Pod/containers /spec/volumes/0/name = other => spec.containers[0].volumeMounts[0].name: the pod has no volume "cache"
        Pod/containers /spec/containers/0/livenessProbe/exec = {command: [a]} => spec.containers[0].livenessProbe.httpGet: cannot be set together
        Pod/placement /spec/containers = 5 => spec.containers: must be of type array
        Pod/placement /spec/tolerations/1/value = a => spec.tolerations[1].value: cannot be set with the operator Exists
        Pod/placement /spec/securityContext/fsGroup = -1 => spec.securityContext.fsGroup: must be from 0
        PodTemplate/volumes /template/spec/volumes/1/configMap/defaultMode = 644 => template.spec.volumes[1].configMap.defaultMode: must be from 0 to 511
        Deployment/shop /spec/template/metadata/labels/app = store => spec.template.metadata.labels: do not match the selector
        Deployment/shop /spec/template/spec = null => spec.template.spec.containers: is required
        Deployment/shop /spec/strategy/rollingUpdate/maxSurge = 0% => spec.strategy.rollingUpdate.maxUnavailable: cannot be 0
        StatefulSet/db /spec/volumeClaimTemplates = [] => spec.template.spec.containers[0].volumeMounts[0].name: the pod has no volume
        CronJob/nightly /spec/schedule = "0 24 * * *" => spec.schedule: the hour "24"
        CronJob/nightly /spec/timeZone = Europe/paris => spec.timeZone:
        CronJob/nightly /spec/jobTemplate/spec/template/spec/restartPolicy = null => spec.jobTemplate.spec.template.spec.restartPolicy: must be Never
        Service/shop /spec/ports/1/name = null => spec.ports[1].name: is required if there are several
        Ingress/shop /spec/rules/0/http/paths/0/path = api => spec.rules[0].http.paths[0].path:
        NetworkPolicy/shop /spec/egress/0/to/0/ipBlock/except/0 = 11.0.0.0/16 => spec.egress[0].to[0].ipBlock.except[0]: must be a smaller range
        ClusterRoleBinding/probers /subjects/0/namespace = "" => subjects[0].namespace: is required
        Secret/tls /stringData = {} => stringData[tls.key]: is required
        PersistentVolumeClaim/disk /spec/resources = {} => spec.resources.requests.storage: is required
        HorizontalPodAutoscaler/shop /spec/maxReplicas = 1 => spec.maxReplicas: must be at least 2
        LimitRange/claims /metadata = {} =>
        LimitRange/claims /spec/limits/1/default/cpu = 3 => spec.limits[1].default.cpu: must be at most the max
        MutatingWebhookConfiguration/inject /webhooks/0/name = inject => webhooks[0].name:
        FlowSchema/shop /spec/matchingPrecedence = 1 => spec.matchingPrecedence:
        ConfigMap/settings /metadata/finalizers = [cleanup] => metadata.finalizers[0]:"#;
    assert_cases("1.34", false, cases);
}

#[test]
fn rules_and_fields_follow_the_release() {
    let older = "
        Service/db /metadata/name = 1db => metadata.name:
        NetworkPolicy/shop /spec/egress/0/to/0/ipBlock/cidr = 10.0.0.1/8 =>
        Pod/containers /spec/containers/0/livenessProbe/httpGet/protocol = HTTP2 => spec.containers[0].livenessProbe.httpGet.protocol: unknown
        CronJob/nightly /apiVersion = batch/v1beta1 => apiVersion: Kubernetes 1.34 has no CronJob in batch/v1beta1: use batch/v1
        Ingress/shop /apiVersion = extensions/v1beta1 => apiVersion: Kubernetes 1.34 has no Ingress in extensions/v1beta1: use networking.k8s.io/v1";
    assert_cases("1.34", false, older);
    let newer = "
        Service/db /metadata/name = 1db =>
        NetworkPolicy/shop /spec/egress/0/to/0/ipBlock/cidr = 10.0.0.1/8 => spec.egress[0].to[0].ipBlock.cidr:
        Pod/containers /spec/containers/0/livenessProbe/httpGet/protocol = HTTP2 =>
        Pod/placement /spec/tolerations/0 = {key: cores, operator: Gt, value: '4'} =>";
    assert_cases("1.37", false, newer);
    // A server can be configured to serve this version, so it is only unknown.
    let mut beta = json!({"apiVersion": "resource.k8s.io/v1beta2", "kind": "DeviceClass"});
    assert!(matches!(validator("1.34").validate(&mut beta, None), Verdict::NoSchema(_)));
}

#[test]
fn an_update_cannot_change_an_immutable_field() {
    let cases = r#"
        Deployment/shop /spec/selector/matchExpressions = null => spec.selector.matchExpressions: cannot be changed
        Deployment/shop /spec/template/spec/containers/0/image = web:2 =>
        StatefulSet/db /spec/volumeClaimTemplates/0/spec/resources/requests/storage = 2Gi => spec.volumeClaimTemplates[0].spec.resources.requests.storage: cannot be changed, and was "1Gi"
        StatefulSet/db /spec/volumeClaimTemplates/0/spec/resources/requests/storage = 1024Mi =>
        StatefulSet/db /spec/volumeClaimTemplates/0/spec/volumeMode = Filesystem =>
        Job/report /spec/template/spec/containers/0/image = run:2 => spec.template.spec.containers[0].image: cannot be changed
        Job/report /spec/template/spec/automountServiceAccountToken = false => spec.template.spec.automountServiceAccountToken: cannot be changed
        Job/report /spec/template/spec/hostNetwork = false =>
        Job/report /spec/template/spec/nodeSelector = {spot: ""} => spec.template.spec.nodeSelector: cannot be changed
        Pod/containers /spec/initContainers/0/image = example.com/prepare =>
        Pod/containers /spec/hostname = other => spec.hostname: cannot be changed
        Service/shop /spec/loadBalancerClass = null => spec.loadBalancerClass: cannot be changed
        Service/db /spec/clusterIP = 10.0.0.9 => spec.clusterIP: cannot be changed
        PersistentVolumeClaim/disk /spec/resources/requests/storage = 6Gi =>
        PersistentVolumeClaim/disk /spec/resources/requests/storage = 4Gi => spec.resources.requests.storage: cannot shrink
        Secret/tls /data = {tls.crt: Yg==} => data: cannot be changed, because
        Secret/tls /stringData = {tls.crt: a, tls.key: b} =>
        RoleBinding/readers /roleRef/apiGroup = null =>
        RoleBinding/readers /roleRef/name = other => roleRef.name: cannot be changed"#;
    assert_cases("1.34", true, cases);
}
