apiVersion: apis.kcp.io/v1alpha2
kind: APIBinding
metadata:
  name: databases
spec:
  reference:
    export: {path: "root:providers", name: databases}
---
apiVersion: apis.kcp.io/v1alpha2
kind: APIBinding
metadata:
  name: queues
spec:
  reference:
    export: {path: "root:providers", name: queues}
