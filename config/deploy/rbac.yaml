# Requests carry their callers' credentials, so specgate needs only what it watches itself.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: specgate
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: specgate
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: specgate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: specgate}
subjects:
  - {kind: ServiceAccount, name: specgate}
