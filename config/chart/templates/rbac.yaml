apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "specgate.metadata" . | nindent 2 }}
{{- $config := include "specgate.configuration" . | fromYaml }}
{{- $watchesCrds := eq (get $config "kubeconfig") "in-cluster" }}
{{- $watchesServices := eq (get $config "services-kubeconfig") "in-cluster" }}
{{- if or $watchesCrds $watchesServices }}
{{- $role := printf "%s:%s" (include "specgate.name" .) .Release.Namespace | quote }}
---
# Requests carry their callers' credentials, so specgate needs only what it watches itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
rules:
  {{- if $watchesCrds }}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  {{- end }}
  {{- if $watchesServices }}
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "specgate.name" . }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
