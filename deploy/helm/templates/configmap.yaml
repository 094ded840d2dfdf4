apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gateway.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gateway.labels" . | nindent 4 }}
data:
  gateway.yaml: | {{- include "gateway.config" . | nindent 4 }}
