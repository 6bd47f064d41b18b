{{- $repository := required "give image.repository" .Values.image.repository }}
{{- $image := printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) }}
{{- with .Values.image.digest }}{{ $image = printf "%s@%s" $image . }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "specgate.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "specgate.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "specgate.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        # The file is read only at the start, so a change must replace the pods.
        checksum/config: {{ include "specgate.configuration" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "specgate.name" . }}
      automountServiceAccountToken: {{ contains ": in-cluster" (include "specgate.configuration" .) }}
      # A Service's variables could be taken for specgate's own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "specgate.selector" . | nindent 14 }}
      {{- range $key, $value := pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      containers:
        - name: specgate
          image: {{ quote $image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --config, /etc/specgate/config/specgate.yaml]
          ports:
            - {name: {{ include "specgate.scheme" . }}, containerPort: 8443}
            - {name: admin, containerPort: 9090}
          livenessProbe:
            httpGet: {path: /livez, port: admin}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/specgate/config, readOnly: true}
            {{- if .Values.tls.enabled }}
            - {name: tls, mountPath: /etc/specgate/tls, readOnly: true}
            {{- end }}
            {{- if .Values.source.upstreamCA.secretName }}
            - {name: upstream-ca, mountPath: /etc/specgate/upstream-ca, readOnly: true}
            {{- end }}
            {{- if .Values.source.kubeconfig.secretName }}
            - {name: kubeconfig, mountPath: /etc/specgate/kubeconfig, readOnly: true}
            {{- end }}
            {{- range $number, $secret := .Values.secrets }}
            - {name: secret-{{ $number }}, mountPath: {{ printf "/etc/specgate/secrets/%s" $secret.name | quote }}, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "specgate.name" . }}}
        {{- if .Values.tls.enabled }}
        - name: tls
          secret: {secretName: {{ include "specgate.tlsSecret" . | quote }}}
        {{- end }}
        {{- with .Values.source.upstreamCA.secretName }}
        - name: upstream-ca
          secret:
            secretName: {{ quote . }}
            items: [{key: {{ quote $.Values.source.upstreamCA.key }}, path: ca.crt}]
        {{- end }}
        {{- with .Values.source.kubeconfig.secretName }}
        - name: kubeconfig
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- range $number, $secret := .Values.secrets }}
        - name: secret-{{ $number }}
          secret:
            secretName: {{ quote $secret.name }}
            {{- with $secret.keys }}
            items:
              {{- range . }}
              - {key: {{ quote . }}, path: {{ quote . }}}
              {{- end }}
            {{- end }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "specgate.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "specgate.selector" . | nindent 6 }}
