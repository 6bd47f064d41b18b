# One object of each built-in kind that the server does not make itself, with as much unset as it allows.
---
apiVersion: v1
kind: ConfigMap
metadata: {name: sparse}
---
apiVersion: v1
kind: Secret
metadata: {name: sparse}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: default}
---
apiVersion: v1
kind: Endpoints
metadata: {name: sparse}
---
apiVersion: v1
kind: Event
metadata: {name: sparse}
involvedObject: {namespace: default}
---
apiVersion: v1
kind: LimitRange
metadata: {name: sparse}
---
apiVersion: v1
kind: Node
metadata: {name: sparse}
status: {images: [{sizeBytes: 1}], conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: sparse}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /a}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: sparse}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  dataSource: {kind: PersistentVolumeClaim, name: a}
---
apiVersion: v1
kind: Pod
metadata: {name: sparse}
spec:
  containers: [{name: a, image: a, livenessProbe: {grpc: {port: 1}}, readinessProbe: {tcpSocket: {port: http}}}]
  volumes: [{name: a, projected: {}}]
---
apiVersion: v1
kind: PodTemplate
metadata: {name: sparse}
template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: sparse}
spec:
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: sparse}
---
apiVersion: apps/v1
kind: ControllerRevision
metadata: {name: sparse}
revision: 1
data: {}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: sparse}
spec:
  selector: {matchLabels: {a: b}}
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: sparse}
spec:
  selector: {matchLabels: {a: b}}
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: sparse}
spec:
  selector: {matchLabels: {a: b}}
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: sparse}
spec:
  selector: {matchLabels: {a: b}}
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: sparse}
spec: {maxReplicas: 1, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: sparse}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: sparse}
spec:
  schedule: "@daily"
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: sparse}
webhooks:
  - {name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1"}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: sparse}
webhooks:
  - {name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1"}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: sparse}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [a], apiVersions: [v1], operations: [CREATE], resources: [a]}]}
  validations: [{expression: "true"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: sparse}
spec: {policyName: sparse, validationActions: [Warn]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: sparse}
addressType: IPv4
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: sparse}
spec: {rules: [{host: a.example.com}]}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: sparse}
spec: {controller: example.com/a, parameters: {kind: A, name: a}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: sparse}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sparse}
handler: a
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: sparse}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: sparse}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: sparse}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: sparse}
spec: {}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: sparse}
spec: {}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: sparse}
spec: {spec: {}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: sparse}
spec: {driver: a.example.com, nodeName: a, pool: {name: a, resourceSliceCount: 1}}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: sparse}
spec: {}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: sparse}
spec: {drivers: [{name: a, nodeID: a}]}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: empty}
spec: {}
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
metadata: {name: sparse}
storageClassName: a
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: sparse}
provisioner: example.com/a
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: sparse}
spec: {attacher: a, nodeName: a, source: {persistentVolumeName: a}}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata: {name: sparse}
driverName: a
parameters: {a: b}
