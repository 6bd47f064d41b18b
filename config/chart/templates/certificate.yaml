{{- if .Values.tls.issuerRef }}
{{- $names := prepend (.Values.tls.dnsNames | default list) .Values.host | compact | uniq }}
{{- if not $names }}{{ fail "tls.issuerRef needs host or tls.dnsNames" }}{{ end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "specgate.metadata" . | nindent 2 }}
spec:
  secretName: {{ include "specgate.tlsSecret" . | quote }}
  issuerRef: {{ toJson .Values.tls.issuerRef }}
  dnsNames: {{ toJson $names }}
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
{{- end }}
