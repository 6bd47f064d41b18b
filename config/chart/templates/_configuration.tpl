{{/* The keys of the configuration file that choose the source. Paths start at the file's folder. */}}
{{- define "specgate.source" -}}
{{- $source := .Values.source -}}
{{- $isExport := eq $source.mode "export" -}}
{{- $isClusters := eq $source.mode "clusters" -}}

{{- if ne (len (compact (list $source.endpointSlice $source.apiExport))) (ternary 1 0 $isExport) -}}
{{- fail "source.mode=export takes one of source.endpointSlice and source.apiExport, and no other mode takes either" -}}
{{- end -}}
{{- if and $source.upstream (or $isExport $isClusters) -}}
{{- fail (printf "source.upstream has no use with source.mode=%s" $source.mode) -}}
{{- end -}}
{{- if and $source.contexts (not $source.kubeconfig.secretName) -}}
{{- fail "source.contexts needs source.kubeconfig.secretName" -}}
{{- end -}}
{{- if and (gt (len ($source.contexts | default list)) 1) (not $isClusters) -}}
{{- fail "only source.mode=clusters takes more than one context" -}}
{{- end -}}
{{- if and .Values.publicURL $isClusters -}}
{{- fail "publicURL needs kcp, and has no use with source.mode=clusters" -}}
{{- end -}}
{{- if ne (not (empty $source.shards)) (and (not (empty .Values.publicURL)) (ne $source.mode "mirror")) -}}
{{- fail "publicURL needs source.shards with source.mode=onDemand or export, and nothing else takes source.shards" -}}
{{- end -}}

{{- if eq $source.mode "onDemand" }}
{{- if $source.kubeconfig.secretName }}{{ fail "source.mode=onDemand takes no kubeconfig: choose another mode" }}{{ end }}
{{- $_ := required "source.mode=onDemand needs source.upstream" $source.upstream }}
{{- else if and $isClusters (not $source.kubeconfig.secretName) }}
kubeconfig: in-cluster
{{- else }}
{{- $_ := required (printf "source.mode=%s needs source.kubeconfig.secretName" $source.mode) $source.kubeconfig.secretName }}
kubeconfig: {{ printf "../kubeconfig/%s" $source.kubeconfig.key | quote }}
{{- if $source.contexts }}
context: {{ toJson $source.contexts }}
{{- else if $isClusters }}
all-contexts: true
{{- end }}
{{- end }}

{{- with $source.upstream }}
upstream: {{ quote . }}
{{- end }}
{{- if $source.upstreamCA.secretName }}
upstream-ca: ../upstream-ca/ca.crt
{{- end }}
{{- with $source.endpointSlice }}
apiexportendpointslice-ref: {{ quote . }}
{{- end }}
{{- with $source.apiExport }}
apiexport-ref: {{ quote . }}
{{- end }}
{{- with .Values.publicURL }}
public-url: {{ quote . }}
{{- end }}
{{- with $source.shards }}
shard:
{{- range $name, $url := . }}
  - {{ printf "%s=%s" $name $url | quote }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "specgate.defaults" -}}
listen: 0.0.0.0:8443
admin-listen: 0.0.0.0:9090
log-format: json
# Long enough for an ingress controller to see the pod leave its EndpointSlice.
shutdown-delay: 10s
{{- if .Values.tls.enabled }}
tls-cert: ../tls/tls.crt
tls-key: ../tls/tls.key
{{- end }}
{{ include "specgate.source" . }}
{{- end -}}

{{- define "specgate.configuration" -}}
{{- $config := mergeOverwrite (include "specgate.defaults" . | fromYaml) (.Values.config | default dict) -}}
{{- range $key, $port := dict "listen" "8443" "admin-listen" "9090" -}}
{{- if not (has (get $config $key) (list (print "0.0.0.0:" $port) (print "[::]:" $port))) -}}
{{- fail (printf "config.%s must be 0.0.0.0:%s or [::]:%s, where the Service and the probes look" $key $port $port) -}}
{{- end -}}
{{- end -}}
{{- toYaml $config -}}
{{- end -}}
