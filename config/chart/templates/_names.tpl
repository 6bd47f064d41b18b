{{- define "specgate.name" -}}
{{- $name := ternary .Release.Name (printf "%s-specgate" .Release.Name) (contains "specgate" .Release.Name) -}}
{{- $name | replace "." "-" | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "specgate.selector" -}}
app.kubernetes.io/name: specgate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Labels may follow it. */}}
{{- define "specgate.metadata" -}}
name: {{ include "specgate.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "specgate.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{- define "specgate.scheme" -}}
{{- ternary "https" "http" .Values.tls.enabled -}}
{{- end -}}

{{- define "specgate.port" -}}
{{- ternary 443 80 .Values.tls.enabled -}}
{{- end -}}

{{- define "specgate.tlsSecret" -}}
{{- if .Values.tls.issuerRef -}}
{{- .Values.tls.secretName | default (printf "%s-tls" (include "specgate.name" .)) -}}
{{- else -}}
{{- required "give tls.secretName or tls.issuerRef" .Values.tls.secretName -}}
{{- end -}}
{{- end -}}
