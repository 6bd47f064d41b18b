# Valid objects of the corpus's kinds, with enough fields for mutations to find each kind of constraint.
apiVersion: shapes.example.com/v1
kind: Gadget
metadata: {name: full, labels: {app.kubernetes.io/name: a}, annotations: {Example.com/note: b}, finalizers: [a.io/b]}
spec:
  colour: "on"
  replicas: 2
  ratio: 0.75
  maybe: {inner: a}
  port: http
  anything: {a: [1, null, {b: c}]}
  open: {known: a, unknown: {deep: 1}}
  template: {apiVersion: v1, kind: Pod, metadata: {name: a, namespace: b, labels: {a: b}}, spec: {}}
  labels: {a: b, c: d}
  source: {git: a}
  ports: [{name: a, appProtocol: h2c}, {name: b}]
status: {replicas: -1}
---
apiVersion: shapes.example.com/v1
kind: Gadget
metadata: {generateName: least-}
spec: {maybe: null, port: 80, source: {git: null, image: a}}
---
{apiVersion: shapes.example.com/v1beta1, kind: Gadget, metadata: {name: empty}}
---
{apiVersion: shapes.example.com/v2alpha1, kind: Blob, metadata: {name: a.b}, spec: {whatever: [1]}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachine
metadata: {name: worker}
spec:
  instanceType: t3.large
  ami: {id: ami-1, eksLookupType: AmazonLinux}
  additionalTags: {team: a}
  additionalSecurityGroups: [{id: sg-1}, {filters: [{name: tag, values: [a, b]}]}]
  rootVolume: {size: 40, type: gp3, iops: 3000, encrypted: true}
  nonRootVolumes: [{deviceName: /dev/sdb, size: 100}]
  networkInterfaces: [eni-1, eni-2]
  instanceMetadataOptions: {httpTokens: required, httpPutResponseHopLimit: 2}
  ignition: {version: "3.4", proxy: {httpProxy: "http://proxy", noProxy: [example.com]}}
  privateDnsName: {hostnameType: ip-name}
  spotMarketOptions: {maxPrice: "0.1"}
  placementGroupPartition: 3
  tenancy: default
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachinePool
metadata: {name: pool}
spec:
  minSize: 1
  maxSize: 5
  availabilityZones: [eu-west-1a]
  availabilityZoneSubnetType: private
  subnets: [{id: subnet-1}]
  awsLaunchTemplate: {instanceType: t3.large, rootVolume: {size: 20}, versionNumber: 1}
  mixedInstancesPolicy:
    instancesDistribution: {spotAllocationStrategy: lowest-price, onDemandBaseCapacity: 1}
    overrides: [{instanceType: t3.xlarge}]
  refreshPreferences: {minHealthyPercentage: 50, maxHealthyPercentage: 150}
  defaultCoolDown: 5m
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSManagedMachinePool
metadata: {name: managed}
spec:
  amiType: AL2_x86_64
  capacityType: spot
  diskSize: 50
  labels: {a: b}
  taints: [{effect: no-schedule, key: a, value: b}]
  scaling: {minSize: 1, maxSize: 3}
  updateConfig: {maxUnavailable: 1}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSCluster
metadata: {name: cluster}
spec:
  region: eu-west-1
  controlPlaneEndpoint: {host: example.com, port: 6443}
  identityRef: {kind: AWSClusterRoleIdentity, name: a}
  controlPlaneLoadBalancer: {name: api, loadBalancerType: nlb, additionalListeners: [{port: 8443}]}
  network:
    vpc: {cidrBlock: 10.0.0.0/16, availabilityZoneUsageLimit: 2}
    subnets: [{id: a, cidrBlock: 10.0.1.0/24, isPublic: true}, {id: b}]
  s3Bucket: {name: a-bucket, presignedURLDuration: 1h}
---
apiVersion: argoproj.io/v1alpha1
kind: RolloutManager
metadata: {name: manager}
spec:
  version: v1.7.0
  namespaceScoped: true
  extraCommandArgs: [--loglevel, debug]
  env: [{name: A, value: b}, {name: B, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}}]
  controllerResources: {limits: {cpu: 1, memory: 1Gi}, claims: [{name: a}, {name: b}]}
  nodePlacement: {nodeSelector: {a: b}, tolerations: [{key: a, operator: Exists, tolerationSeconds: 5}]}
  additionalMetadata: {labels: {a: b}}
