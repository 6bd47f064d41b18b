# What kcp would publish about two shards. The demo fills in their URLs.
apiVersion: v1
kind: List
items:
  - {apiVersion: core.kcp.io/v1alpha1, kind: Shard, metadata: {name: east}, spec: {baseURL: $EAST}}
  - {apiVersion: core.kcp.io/v1alpha1, kind: Shard, metadata: {name: west}, spec: {baseURL: $WEST}}
  - apiVersion: core.kcp.io/v1alpha1
    kind: LogicalCluster
    metadata: {name: cluster, annotations: {kcp.io/path: "root:acme", kcp.io/cluster: acme1, core.kcp.io/shard: east}}
  - apiVersion: core.kcp.io/v1alpha1
    kind: LogicalCluster
    metadata: {name: cluster, annotations: {kcp.io/path: "root:globex", kcp.io/cluster: globex1, core.kcp.io/shard: west}}
  - apiVersion: core.kcp.io/v1alpha1
    kind: LogicalCluster
    metadata: {name: cluster, annotations: {kcp.io/path: "root:initech", kcp.io/cluster: initech1, core.kcp.io/shard: east}}
  - apiVersion: apis.kcp.io/v1alpha1
    kind: APIExportEndpointSlice
    metadata: {name: databases-in-memory, annotations: {kcp.io/path: "root:providers"}}
    spec: {export: {name: databases}}
    status:
      endpoints:
        - url: $EAST/services/apiexport/root:providers/databases
        - url: $WEST/services/apiexport/root:providers/databases
  - apiVersion: apis.kcp.io/v1alpha1
    kind: APIExportEndpointSlice
    metadata: {name: queues-in-memory, annotations: {kcp.io/path: "root:providers"}}
    spec: {export: {name: queues}}
    status:
      endpoints:
        - url: $EAST/services/apiexport/root:providers/queues
