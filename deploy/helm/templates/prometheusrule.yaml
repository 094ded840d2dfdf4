{{- if .Values.prometheusRule.enabled }}
{{- $matchers := printf "job=%q,namespace=%q" (include "gateway.name" .) .Release.Namespace }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "gateway.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- mergeOverwrite (include "gateway.labels" . | fromYaml) .Values.prometheusRule.labels | toYaml | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | required "files/alerts.yaml is missing" | replace `job="mcp-gateway"` $matchers | nindent 2 }}
{{- end }}
