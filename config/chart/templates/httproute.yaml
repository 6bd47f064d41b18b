{{- if .Values.httpRoute.enabled }}
{{- $host := required "httpRoute.enabled needs host" .Values.host | quote }}
{{- if not .Values.httpRoute.parentRefs }}{{ fail "httpRoute.enabled needs httpRoute.parentRefs" }}{{ end }}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "specgate.metadata" . | nindent 2 }}
spec:
  parentRefs: {{ toJson .Values.httpRoute.parentRefs }}
  hostnames: [{{ $host }}]
  rules:
    - backendRefs:
        - {name: {{ include "specgate.name" . }}, port: {{ include "specgate.port" . }}}
      # None, as a watch is one response that lasts for hours.
      timeouts: {request: 0s, backendRequest: 0s}
{{- if .Values.tls.enabled }}
{{- if contains "*" $host }}{{ fail "httpRoute.enabled with TLS needs a host with no wildcard" }}{{ end }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata:
  {{- include "specgate.metadata" . | nindent 2 }}
spec:
  targetRefs:
    - {group: "", kind: Service, name: {{ include "specgate.name" . }}}
  validation:
    hostname: {{ $host }}
    {{- with .Values.httpRoute.caConfigMapName }}
    caCertificateRefs:
      - {group: "", kind: ConfigMap, name: {{ quote . }}}
    {{- else }}
    wellKnownCACertificates: System
    {{- end }}
{{- end }}
{{- end }}
