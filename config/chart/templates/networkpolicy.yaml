{{- if .Values.networkPolicy.enabled }}
# The kubelet's probes come from the pod's own node, which no policy shuts out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "specgate.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "specgate.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8443}]
    {{- with .Values.networkPolicy.adminFrom }}
    - ports: [{port: 9090}]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
