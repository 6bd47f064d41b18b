{{- if .Values.podMonitor.enabled }}
{{- if and .Values.networkPolicy.enabled (not .Values.networkPolicy.adminFrom) }}
{{- fail "podMonitor.enabled needs networkPolicy.adminFrom to let Prometheus in" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "specgate.metadata" . | nindent 2 }}
    {{- with .Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "specgate.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: admin, interval: {{ quote .Values.podMonitor.interval }}}
{{- end }}
