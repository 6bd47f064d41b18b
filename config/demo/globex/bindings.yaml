apiVersion: apis.kcp.io/v1alpha2
kind: APIBinding
metadata:
  name: databases
spec:
  reference:
    export: {path: "root:providers", name: databases}
