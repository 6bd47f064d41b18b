# Valid objects of built-in kinds.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, creationTimestamp: null}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 1}}
  template: &pod
    metadata: {labels: {app: web}}
    spec:
      dnsPolicy: ClusterFirst
      tolerations: [{key: a, operator: Exists, effect: NoSchedule}]
      securityContext: {runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]
      containers:
        - name: web
          image: nginx
          imagePullPolicy: Always
          ports: [{containerPort: 80, protocol: TCP, name: http}]
          env:
            - {name: A, value: b}
            - {name: B, valueFrom: {secretKeyRef: {name: a, key: b}}}
            - {name: C, valueFrom: {configMapKeyRef: {name: a, key: b}}}
            - {name: D, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          resources: {limits: {cpu: 1, memory: 1Gi}, requests: {cpu: 0.5}}
          readinessProbe: {httpGet: {path: /, port: http, scheme: HTTP}}
          livenessProbe: {tcpSocket: {port: 80}}
          volumeMounts: [{name: a, mountPath: /a}]
      volumes:
        - {name: a, configMap: {name: a, items: [{key: a, path: a}]}}
        - {name: b, hostPath: {path: /b, type: Directory}}
        - {name: c, persistentVolumeClaim: {claimName: c}}
status: {conditions: [{}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  podManagementPolicy: Parallel
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], volumeMode: Block, resources: {requests: {storage: 1Gi}}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: 0 0 * * *
  concurrencyPolicy: Forbid
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: ClusterIP, sessionAffinity: None, selector: {app: web}, ports: [{port: 80, targetPort: http}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  rules:
    - host: example.com
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec: {podSelector: {}, policyTypes: [Ingress], ingress: [{ports: [{port: 80, protocol: TCP}]}]}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 3
  metrics: [{type: Resource, resource: {name: cpu, target: {type: AverageValue, averageValue: 100m}}}]
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: A_b}, spec: {minAvailable: 50%}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: a}, provisioner: a.io/b, reclaimPolicy: Retain}
---
{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {a: YQ==, b: "YWJj\nZA==\n", c: ""}, stringData: {d: e}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: b}, binaryData: {c: YWI=}, immutable: true}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: a}, spec: {hard: {cpu: 1e3, pods: "10"}, scopes: [Terminating]}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "system:a"}
roleRef: {kind: Role, name: reader}
subjects: [{kind: ServiceAccount, name: app}, {kind: User, name: a}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader}
rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: a}
spec: {leaseDurationSeconds: 5, renewTime: "2024-12-31T23:59:00.000000Z"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: a}
webhooks:
  - name: a.example.com
    clientConfig: {service: {namespace: a, name: b}}
    sideEffects: None
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    rules: [{apiGroups: [a.io], apiVersions: [v1], operations: [CREATE], resources: [as]}]
