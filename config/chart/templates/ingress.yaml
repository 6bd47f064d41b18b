{{/* A watch is one response that lasts for hours, and each of its events must pass at once. */}}
{{- define "specgate.ingressAnnotations" -}}
nginx.ingress.kubernetes.io/backend-protocol: {{ include "specgate.scheme" . | upper }}
nginx.ingress.kubernetes.io/proxy-buffering: "off"
nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
nginx.ingress.kubernetes.io/proxy-read-timeout: "86400"
nginx.ingress.kubernetes.io/proxy-send-timeout: "86400"
# specgate has a limit of its own.
nginx.ingress.kubernetes.io/proxy-body-size: "0"
{{- end -}}

{{- if .Values.ingress.enabled }}
{{- $host := required "ingress.enabled needs host" .Values.host | quote }}
{{- $secret := .Values.ingress.secretName }}
{{- if and (not $secret) (or .Values.tls.secretName .Values.tls.issuerRef) }}{{ $secret = include "specgate.tlsSecret" . }}{{ end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "specgate.metadata" . | nindent 2 }}
  annotations:
    {{- mergeOverwrite (include "specgate.ingressAnnotations" . | fromYaml) (.Values.ingress.annotations | default dict) | toYaml | nindent 4 }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ $host }}]
      {{- with $secret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "specgate.name" . }}
                port: {name: {{ include "specgate.scheme" . }}}
{{- end }}
