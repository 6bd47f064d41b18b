{{- if .Values.alerts.enabled }}
{{- if not .Values.podMonitor.enabled }}{{ fail "alerts.enabled needs podMonitor.enabled" }}{{ end }}
{{- /* The name that the Prometheus operator gives a PodMonitor's job. */}}
{{- $job := printf `job="%s/%s"` .Release.Namespace (include "specgate.name" .) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "specgate.metadata" . | nindent 2 }}
    {{- with .Values.alerts.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    - name: specgate
      rules:
        - alert: SpecgateDown
          expr: absent(specgate_ready{ {{- $job -}} } == 1)
          for: 5m
          labels: {severity: critical, namespace: {{ quote .Release.Namespace }}}
          annotations:
            summary: No replica is ready, or none can be scraped.
        - alert: SpecgateFailsRequests
          expr: |
            sum by (namespace, job) (rate(specgate_requests_total{ {{- $job -}} , route!="health", code=~"499|5.."}[5m]))
              / sum by (namespace, job) (rate(specgate_requests_total{ {{- $job -}} , route!="health"}[5m]))
              > {{ .Values.alerts.errorRatio }}
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: Too many requests get a 5xx or are given up. specgate_upstream_errors_total tells whether an upstream is the cause.
        - alert: SpecgateSlowDocuments
          expr: |
            histogram_quantile(0.99, sum by (namespace, job, le) (
              rate(specgate_request_duration_seconds_bucket{ {{- $job -}} , route=~"discovery|openapi_.*"}[5m])
            )) > {{ .Values.alerts.documentSeconds }}
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Discovery and OpenAPI are slow. specgate_upstream_duration_seconds has the upstream's part.
        - alert: SpecgateSourceStale
          expr: max by (namespace, job, feed) (specgate_source_staleness_seconds{ {{- $job -}} }) > 300
          labels: {severity: warning}
          annotations:
            summary: A feed has been failing for five minutes, so documents may be outdated. /status has its error.
        - alert: SpecgateShardDown
          expr: min by (namespace, job, shard) (specgate_shard_up{ {{- $job -}} }) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A shard fails its health probe, so controllers may not reach its consumers. /status has the error.
        - alert: SpecgateCacheTooSmall
          expr: sum by (namespace, job) (rate(specgate_cache_evictions_total{ {{- $job -}} , cache="fragments"}[5m])) > 1
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Schemas are compiled again and again. Raise cache-size.
        - alert: SpecgateRunsOutOfFiles
          expr: process_open_fds{ {{- $job -}} } / process_max_fds > 0.8
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A replica has used four fifths of its file descriptors.
{{- end }}
