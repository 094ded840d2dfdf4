{{- if .Values.shipClaim }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "gateway.name" . }}-ship
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gateway.labels" . | nindent 4 }}
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        {{- $labels := set (include "gateway.releaseLabels" . | fromYaml) "app.kubernetes.io/component" "ship" }}
        {{- merge $labels .Values.podLabels | toYaml | nindent 8 }}
    spec:
      {{- include "gateway.podBasics" . | nindent 6 }}
      restartPolicy: Never
      {{- with include "gateway.sidecars" . }}
      {{- . | nindent 6 }}
      {{- end }}
      containers:
        - name: gateway
          {{- include "gateway.containerBasics" . | nindent 10 }}
          args: [audit, ship, /var/lib/mcp-gateway]
          {{- include "gateway.environment" . | nindent 10 }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts: {{- include "gateway.mounts" . | nindent 12 }}
      volumes:
        {{- include "gateway.volumes" . | nindent 8 }}
        - name: data
          persistentVolumeClaim: {claimName: {{ quote .Values.shipClaim }}}
{{- end }}
