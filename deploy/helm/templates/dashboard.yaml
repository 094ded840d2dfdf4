{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gateway.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- mergeOverwrite (include "gateway.labels" . | fromYaml) .Values.dashboard.labels | toYaml | nindent 4 }}
data:
  mcp-gateway.json: {{ .Files.Get "files/dashboard.json" | required "files/dashboard.json is missing" | toJson }}
{{- end }}
