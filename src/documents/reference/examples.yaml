# Objects to start from, by resource, where the server's Go code asks for more than the schema says.

pods:
  spec: &pod
    containers: &containers [{name: main, image: example.com/app:1.0}]
podtemplates:
  template: &template
    metadata: {labels: &labels {app: example}}
    spec: *pod
replicationcontrollers:
  spec: {template: *template}
daemonsets.apps: &workload
  spec:
    selector: {matchLabels: *labels}
    template: *template
deployments.apps: *workload
replicasets.apps: *workload
statefulsets.apps: *workload
controllerrevisions.apps: {revision: 1, data: {}}
jobs.batch: &job
  spec:
    template:
      spec: {restartPolicy: Never, containers: *containers}
cronjobs.batch:
  spec: {schedule: "@daily", jobTemplate: *job}
horizontalpodautoscalers.autoscaling:
  spec:
    maxReplicas: 3
    scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: example}
bindings:
  target: {kind: Node, name: example}
configmaps:
  data: {key: value}
secrets:
  stringData: {key: value}
events:
  involvedObject: {kind: Pod, namespace: default, name: example}
events.events.k8s.io:
  eventTime: "2030-01-01T00:00:00.000000Z"
  type: Normal
  action: Example
  reason: Example
  reportingController: example.com/controller
  reportingInstance: example
  regarding: {kind: Pod, namespace: default, name: example}

services:
  spec:
    selector: *labels
    ports: [{port: 80}]
ingresses.networking.k8s.io:
  spec:
    defaultBackend:
      service: {name: example, port: {number: 80}}
ingressclasses.networking.k8s.io:
  spec: {controller: example.com/controller}
ipaddresses.networking.k8s.io:
  metadata: {name: 192.0.2.1}
  spec:
    parentRef: {resource: services, namespace: default, name: example}
servicecidrs.networking.k8s.io:
  spec: {cidrs: [192.0.2.0/24]}

persistentvolumes:
  spec:
    accessModes: [ReadWriteOnce]
    capacity: {storage: 1Gi}
    csi: {driver: example.com, volumeHandle: example}
persistentvolumeclaims:
  spec:
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 1Gi}}
volumeattachments.storage.k8s.io:
  spec: {attacher: example.com, nodeName: example, source: {persistentVolumeName: example}}
volumeattributesclasses.storage.k8s.io:
  driverName: example.com
  parameters: {key: value}
resourceslices.resource.k8s.io:
  spec: {driver: example.com, nodeName: example, pool: {name: example, generation: 1, resourceSliceCount: 1}}
endpointslices.discovery.k8s.io: {addressType: IPv4, endpoints: []}

rolebindings.rbac.authorization.k8s.io: &binding
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: example}
  subjects: [{kind: User, name: example}]
clusterrolebindings.rbac.authorization.k8s.io: *binding
selfsubjectaccessreviews.authorization.k8s.io:
  metadata: {name: ""}
  spec:
    resourceAttributes: &attributes {verb: list, resource: configmaps, namespace: default}
subjectaccessreviews.authorization.k8s.io: &review
  metadata: {name: ""}
  spec: {user: example, resourceAttributes: *attributes}
localsubjectaccessreviews.authorization.k8s.io: *review
selfsubjectrulesreviews.authorization.k8s.io:
  spec: {namespace: default}
tokenreviews.authentication.k8s.io:
  spec: {token: example}

validatingadmissionpolicies.admissionregistration.k8s.io:
  spec:
    matchConstraints:
      resourceRules: [{apiGroups: [example.com], apiVersions: [v1], operations: [CREATE], resources: [examples]}]
    validations: [{expression: "true"}]
validatingadmissionpolicybindings.admissionregistration.k8s.io:
  spec: {policyName: example, validationActions: [Warn]}
flowschemas.flowcontrol.apiserver.k8s.io:
  spec:
    priorityLevelConfiguration: {name: global-default}
prioritylevelconfigurations.flowcontrol.apiserver.k8s.io:
  spec:
    type: Limited
    limited: {limitResponse: {type: Reject}}
apiservices.apiregistration.k8s.io:
  metadata: {name: v1.example.com}
  spec: {group: example.com, version: v1, groupPriorityMinimum: 1000, versionPriority: 100}
customresourcedefinitions.apiextensions.k8s.io:
  metadata: {name: examples.example.com}
  spec:
    group: example.com
    scope: Namespaced
    names: &names {kind: Example, listKind: ExampleList, plural: examples, singular: example}
    versions:
      - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}

apiresourceschemas.apis.kcp.io:
  metadata: {name: v1.examples.example.com}
  spec:
    group: example.com
    scope: Namespaced
    names: *names
    versions:
      - {name: v1, served: true, storage: true, schema: {type: object}}
apibindings.apis.kcp.io:
  spec:
    reference: {export: {path: root, name: topology.kcp.io}}
