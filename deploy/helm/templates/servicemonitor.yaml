{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "gateway.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- mergeOverwrite (include "gateway.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "gateway.releaseLabels" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ include "gateway.name" . }}}
        # The default is the pod's address, which changes at each restart.
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name]}
{{- end }}
