# Valid objects that together set most of the fields that kube-apiserver has a hand-written rule for.
apiVersion: v1
kind: Pod
metadata:
  name: containers
  labels: {app: shop}
  finalizers: [example.com/cleanup]
  annotations: {controller.kubernetes.io/pod-deletion-cost: "5", container.apparmor.security.beta.kubernetes.io/web: runtime/default}
spec:
  terminationGracePeriodSeconds: 20
  activeDeadlineSeconds: 600
  restartPolicy: OnFailure
  hostname: web
  subdomain: shop
  serviceAccountName: shop
  initContainers:
    - {name: prepare, image: "example.com/prepare:1", command: [prepare]}
    - name: sidecar
      image: example.com/sidecar:1
      restartPolicy: Always
      startupProbe: {grpc: {port: 9000}, failureThreshold: 30}
  containers:
    - name: web
      image: example.com/web:1
      imagePullPolicy: IfNotPresent
      terminationMessagePolicy: File
      ports:
        - {name: http, containerPort: 8080, hostPort: 80, protocol: TCP}
        - {name: metrics, containerPort: 9090}
      env:
        - {name: MODE, value: live}
        - {name: NODE, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: spec.nodeName}}}
        - {name: APP, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}}
        - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
        - {name: COLOUR, valueFrom: {configMapKeyRef: {name: settings, key: colour}}}
        - {name: TOKEN, valueFrom: {secretKeyRef: {name: tokens, key: api.token, optional: true}}}
      envFrom:
        - {prefix: SHOP_, configMapRef: {name: settings}}
        - secretRef: {name: tokens}
      resources:
        requests: {cpu: 100m, memory: 64Mi, example.com/gpu: 1, hugepages-2Mi: 4Mi}
        limits: {cpu: 1, memory: 128Mi, example.com/gpu: 1, hugepages-2Mi: 4Mi, ephemeral-storage: 1Gi}
        claims: [{name: device}]
      resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]
      livenessProbe:
        httpGet: {path: /livez, port: http, scheme: HTTP, httpHeaders: [{name: X-Probe, value: live}]}
        initialDelaySeconds: 5
        successThreshold: 1
        terminationGracePeriodSeconds: 5
      readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 3, successThreshold: 2}
      lifecycle: {postStart: {exec: {command: [warm]}}, preStop: {sleep: {seconds: 5}}}
      securityContext:
        runAsUser: 1000
        runAsGroup: 1000
        allowPrivilegeEscalation: false
        procMount: Default
        capabilities: {add: [NET_BIND_SERVICE], drop: [ALL]}
        seccompProfile: {type: Localhost, localhostProfile: profiles/web.json}
      volumeMounts:
        - {name: cache, mountPath: /cache, subPath: web, mountPropagation: None, readOnly: true, recursiveReadOnly: Enabled}
      volumeDevices: [{name: disk, devicePath: /dev/xvda}]
  resourceClaims: [{name: device, resourceClaimName: device}]
  volumes:
    - {name: cache, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
    - {name: disk, persistentVolumeClaim: {claimName: disk}}
---
apiVersion: v1
kind: Pod
metadata: {name: placement}
spec:
  containers: [{name: web, image: web, resources: {requests: {cpu: 1}, limits: {memory: 1Gi}}}]
  resources: {requests: {cpu: 2}, limits: {cpu: 4, memory: 2Gi}}
  os: {name: linux}
  hostUsers: false
  nodeSelector: {kubernetes.io/os: linux}
  schedulingGates: [{name: example.com/quota}]
  readinessGates: [{conditionType: example.com/ready}]
  imagePullSecrets: [{name: registry}]
  dnsPolicy: None
  dnsConfig: {nameservers: [192.0.2.1], searches: [example.com], options: [{name: ndots, value: "2"}]}
  hostAliases: [{ip: 192.0.2.7, hostnames: [db.example.com]}]
  securityContext:
    fsGroup: 2000
    fsGroupChangePolicy: OnRootMismatch
    supplementalGroups: [3000]
    sysctls: [{name: net.core.somaxconn, value: "1024"}]
    appArmorProfile: {type: Localhost, localhostProfile: web}
    seccompProfile: {type: RuntimeDefault}
  tolerations:
    - {key: example.com/spot, operator: Equal, value: "true", effect: NoExecute, tolerationSeconds: 30}
    - {operator: Exists, effect: NoSchedule}
  topologySpreadConstraints:
    - maxSkew: 1
      minDomains: 2
      topologyKey: topology.kubernetes.io/zone
      whenUnsatisfiable: DoNotSchedule
      nodeTaintsPolicy: Honor
      labelSelector: {matchLabels: {app: shop}}
      matchLabelKeys: [pod-template-hash]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: disk, operator: In, values: [ssd]}, {key: cores, operator: Gt, values: ["4"]}]
            matchFields: [{key: metadata.name, operator: NotIn, values: [node-1]}]
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 10, preference: {matchExpressions: [{key: fast, operator: Exists}]}}
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          namespaces: [shop]
          labelSelector: {matchExpressions: [{key: app, operator: In, values: [shop]}]}
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 100, podAffinityTerm: {topologyKey: zone, namespaceSelector: {matchLabels: {team: a}}}}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: volumes}
template:
  metadata: {labels: {app: shop}, annotations: {example.com/note: a}}
  spec:
    hostNetwork: true
    containers:
      - name: agent
        image: agent
        ports: [{containerPort: 53, hostPort: 53, protocol: UDP}]
        securityContext: {privileged: true}
        volumeMounts: [{name: host, mountPath: /host, mountPropagation: Bidirectional, subPathExpr: $(POD)}]
    volumes:
      - {name: host, hostPath: {path: /var/log, type: Directory}}
      - {name: settings, configMap: {name: settings, defaultMode: 420, items: [{key: a, path: a/b.txt, mode: 256}]}}
      - {name: tokens, secret: {secretName: tokens}}
      - {name: share, nfs: {server: nfs.example.com, path: /export}}
      - {name: store, csi: {driver: store.example.com, nodePublishSecretRef: {name: store}}}
      - {name: block, iscsi: {targetPortal: "192.0.2.1:3260", iqn: "iqn.2001-04.com.example:disk", lun: 1}}
      - {name: fibre, fc: {targetWWNs: ["5001"], lun: 2}}
      - name: facts
        downwardAPI:
          items:
            - {path: labels, fieldRef: {fieldPath: metadata.labels}}
            - {path: cpu, resourceFieldRef: {containerName: agent, resource: requests.cpu, divisor: 1m}}
      - name: all
        projected:
          sources:
            - serviceAccountToken: {path: token, expirationSeconds: 3600, audience: shop}
            - configMap: {name: roots, items: [{key: ca.crt, path: ca.crt}]}
            - secret: {name: tokens, items: [{key: a, path: a}]}
      - name: scratch
        ephemeral:
          volumeClaimTemplate:
            metadata: {labels: {use: scratch}}
            spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 2
  minReadySeconds: 10
  progressDeadlineSeconds: 60
  revisionHistoryLimit: 3
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}}
  selector: {matchLabels: {app: shop}, matchExpressions: [{key: tier, operator: In, values: [web]}]}
  template: {metadata: {labels: {app: shop, tier: web}}, spec: {restartPolicy: Always, containers: [{name: web, image: web}]}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 10%, maxSurge: 0}}
  selector: {matchLabels: {app: agent}}
  template: {metadata: {labels: {app: agent}}, spec: {containers: [{name: agent, image: agent}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  replicas: 3
  ordinals: {start: 1}
  podManagementPolicy: Parallel
  updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Retain}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: db, volumeMounts: [{name: data, mountPath: /data}]}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: old}
spec:
  replicas: 1
  selector: {app: old}
  template: {metadata: {labels: {app: old}}, spec: {containers: [{name: old, image: old}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: report}
spec:
  completionMode: Indexed
  completions: 10
  parallelism: 2
  backoffLimitPerIndex: 1
  maxFailedIndexes: 5
  ttlSecondsAfterFinished: 60
  podReplacementPolicy: Failed
  managedBy: example.com/queue
  successPolicy: {rules: [{succeededIndexes: "0,2-4", succeededCount: 2}]}
  podFailurePolicy:
    rules:
      - {action: FailIndex, onExitCodes: {containerName: run, operator: In, values: [1, 42]}}
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
  template: {metadata: {labels: {app: report}}, spec: {restartPolicy: Never, containers: [{name: run, image: "run:1"}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "*/15 1-5 * jan,JUL mon"
  timeZone: Europe/Paris
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 60
  successfulJobsHistoryLimit: 1
  jobTemplate: {spec: {backoffLimit: 2, template: {spec: {restartPolicy: OnFailure, containers: [{name: run, image: run}]}}}}
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec:
  type: LoadBalancer
  selector: {app: shop}
  externalTrafficPolicy: Local
  internalTrafficPolicy: Cluster
  trafficDistribution: PreferClose
  loadBalancerClass: example.com/lb
  loadBalancerSourceRanges: [192.0.2.0/24]
  externalIPs: [192.0.2.9]
  allocateLoadBalancerNodePorts: true
  ipFamilies: [IPv4]
  ipFamilyPolicy: SingleStack
  sessionAffinity: ClientIP
  sessionAffinityConfig: {clientIP: {timeoutSeconds: 600}}
  ports:
    - {name: http, port: 80, targetPort: http, protocol: TCP, appProtocol: kubernetes.io/h2c}
    - {name: https, port: 443, targetPort: 8443}
---
{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {clusterIP: None, ports: [{port: 5432}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: outside}, spec: {type: ExternalName, externalName: db.example.com}}
---
apiVersion: v1
kind: Endpoints
metadata: {name: outside}
subsets: [{addresses: [{ip: 192.0.2.1, hostname: a, nodeName: node-1}], ports: [{name: a, port: 1}, {name: b, port: 2, protocol: UDP}]}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: outside}
addressType: IPv4
ports: [{name: http, port: 80, protocol: TCP}]
endpoints: [{addresses: [192.0.2.1], hostname: a, nodeName: node-1, hints: {forZones: [{name: a}]}}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec:
  ingressClassName: public
  defaultBackend: {resource: {apiGroup: example.com, kind: Bucket, name: pages}}
  tls: [{hosts: ["*.example.com"], secretName: shop-tls}]
  rules:
    - host: shop.example.com
      http:
        paths:
          - {path: /api, pathType: Prefix, backend: {service: {name: api, port: {number: 80}}}}
          - {path: /.*, pathType: ImplementationSpecific, backend: {service: {name: web, port: {name: http}}}}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: public}
spec:
  controller: example.com/ingress
  parameters: {apiGroup: example.com, kind: Settings, name: public, scope: Namespace, namespace: ingress}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: shop}
spec:
  podSelector: {matchLabels: {app: shop}}
  policyTypes: [Ingress, Egress]
  ingress: [{from: [{podSelector: {}, namespaceSelector: {matchLabels: {team: a}}}], ports: [{port: http}]}]
  egress: [{to: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16]}}], ports: [{protocol: UDP, port: 53, endPort: 55}]}]
---
{apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: more}, spec: {cidrs: [10.9.0.0/24]}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "shop:reader"}
rules: [{apiGroups: [""], resources: [pods], resourceNames: [web], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: prober}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {probe: "true"}}]}
rules: [{nonResourceURLs: [/livez], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: readers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "shop:reader"}
subjects: [{kind: ServiceAccount, name: shop}, {kind: Group, name: Readers, apiGroup: rbac.authorization.k8s.io}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: probers}
roleRef: {kind: ClusterRole, name: prober}
subjects: [{kind: ServiceAccount, name: shop, namespace: shop}, {kind: User, name: a@example.com}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, immutable: true, data: {colour: red}, binaryData: {logo.png: AAEC}}
---
{apiVersion: v1, kind: Secret, metadata: {name: tls}, type: kubernetes.io/tls, immutable: true, data: {tls.crt: YQ==}, stringData: {tls.key: b}}
---
{apiVersion: v1, kind: Secret, metadata: {name: pull}, type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: "{}"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login}, type: kubernetes.io/basic-auth, stringData: {username: a}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec:
  capacity: {storage: 10Gi}
  accessModes: [ReadWriteOnce, ReadOnlyMany]
  persistentVolumeReclaimPolicy: Retain
  volumeMode: Block
  storageClassName: fast
  volumeAttributesClassName: gold
  csi: {driver: store.example.com, volumeHandle: disk-1, nodeExpandSecretRef: {name: store, namespace: system}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: local}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOncePod]
  local: {path: /mnt/a}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node-1]}]}]}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: disk}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: fast
  volumeMode: Filesystem
  selector: {matchLabels: {tier: gold}}
  resources: {requests: {storage: 5Gi}}
  dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: monday}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast}
provisioner: store.example.com
parameters: {type: ssd}
reclaimPolicy: Retain
volumeBindingMode: WaitForFirstConsumer
allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a, b]}]}]
---
{apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: {name: gold}, driverName: store.example.com, parameters: {iops: "9"}}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: store.example.com}
spec:
  attachRequired: false
  fsGroupPolicy: File
  volumeLifecycleModes: [Persistent, Ephemeral]
  tokenRequests: [{audience: store, expirationSeconds: 600}]
---
{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: old}, spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}, maxReplicas: 3, targetCPUUtilizationPercentage: 50}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: shop}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}
  minReplicas: 2
  maxReplicas: 9
  metrics:
    - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}
    - {type: ContainerResource, containerResource: {name: memory, container: web, target: {type: AverageValue, averageValue: 1Gi}}}
    - {type: Pods, pods: {metric: {name: requests}, target: {type: AverageValue, averageValue: 1k}}}
    - {type: Object, object: {metric: {name: hits}, describedObject: {apiVersion: v1, kind: Service, name: shop}, target: {type: Value, value: 5}}}
    - {type: External, external: {metric: {name: queue}, target: {type: Value, value: "30"}}}
  behavior: {scaleDown: {stabilizationWindowSeconds: 300, selectPolicy: Min, policies: [{type: Percent, value: 10, periodSeconds: 60}]}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: shop}
spec: {minAvailable: 50%, unhealthyPodEvictionPolicy: AlwaysAllow, selector: {matchLabels: {app: shop}}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: urgent}
spec:
  hard: {pods: 10, requests.cpu: 4, count/jobs.batch: 5}
  scopes: [Terminating]
  scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [urgent]}]}
---
apiVersion: v1
kind: LimitRange
metadata: {name: claims}
spec:
  limits:
    - {type: PersistentVolumeClaim, min: {storage: 1Mi}, max: {storage: 1Ti}}
    - {type: Container, min: {cpu: 10m}, defaultRequest: {cpu: 100m}, default: {cpu: 1}, max: {cpu: 2}, maxLimitRequestRatio: {cpu: 10}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000000, preemptionPolicy: Never}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: inject}
webhooks:
  - name: inject.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    failurePolicy: Ignore
    matchPolicy: Exact
    reinvocationPolicy: IfNeeded
    clientConfig: {service: {name: inject, namespace: system, path: /mutate, port: 8443}}
    objectSelector: {matchLabels: {inject: "true"}}
    rules: [{operations: [CREATE], apiGroups: [example.com], apiVersions: [v1], resources: [things, things/status], scope: Namespaced}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: check}
webhooks: [{name: check.example.com, admissionReviewVersions: [v1, v1beta1], sideEffects: NoneOnDryRun, clientConfig: {url: "https://127.0.0.1/check"}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: few}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints: {resourceRules: [{operations: ["*"], apiGroups: [example.com], apiVersions: ["*"], resources: [things]}]}
  validations: [{expression: "true", message: too many, reason: Invalid}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: few}
spec: {policyName: few, validationActions: [Warn, Audit], paramRef: {name: settings, parameterNotFoundAction: Allow}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: shop}
spec:
  matchingPrecedence: 900
  distinguisherMethod: {type: ByUser}
  priorityLevelConfiguration: {name: shop}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {name: shop, namespace: shop}}, {kind: Group, group: {name: shoppers}}]
      resourceRules: [{verbs: [list], apiGroups: ["*"], resources: [pods], namespaces: [shop]}]
      nonResourceRules: [{verbs: [get], nonResourceURLs: [/livez/*]}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: shop}
spec:
  type: Limited
  limited: {nominalConcurrencyShares: 5, lendablePercent: 50, limitResponse: {type: Queue, queuing: {queues: 16, handSize: 4}}}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sandbox}
handler: sandbox
overhead: {podFixed: {cpu: 100m}}
scheduling: {nodeSelector: {sandbox: "true"}, tolerations: [{key: sandbox, operator: Exists}]}
---
{apiVersion: v1, kind: Node, metadata: {name: node-1}, spec: {podCIDR: 10.8.0.0/24, taints: [{key: spot, value: "true", effect: NoSchedule}]}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}, spec: {finalizers: [example.com/cleanup]}}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: leader}, spec: {leaseDurationSeconds: 15, leaseTransitions: 1}}
