{{- $scheme := include "specgate.scheme" . }}
apiVersion: v1
kind: Service
metadata:
  {{- include "specgate.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "specgate.selector" . | nindent 4 }}
  ports:
    - {name: {{ $scheme }}, port: {{ include "specgate.port" . }}, targetPort: {{ $scheme }}, appProtocol: {{ $scheme }}}
