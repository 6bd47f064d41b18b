apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "specgate.metadata" . | nindent 2 }}
data:
  specgate.yaml: |
    {{- include "specgate.configuration" . | nindent 4 }}
