apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "specgate.metadata" . | nindent 2 }}
{{- if include "specgate.isInCluster" . }}
{{- $role := printf "%s:%s" (include "specgate.name" .) .Release.Namespace | quote }}
---
# Requests carry their callers' credentials, so specgate needs only what it watches itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "specgate.name" . }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
