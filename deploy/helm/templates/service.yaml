apiVersion: v1
kind: Service
metadata:
  name: {{ include "gateway.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gateway.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "gateway.selector" . | nindent 4 }}
    {{- if not (include "gateway.sharedStores" .) }}
    # A pod that kubectl scale adds would have sessions, blocks and a log of its own.
    statefulset.kubernetes.io/pod-name: {{ include "gateway.name" . }}-0
    {{- end }}
  ports:
    - {name: {{ include "gateway.scheme" . }}, port: {{ .Values.service.port }}, targetPort: http}
---
# Metrics are on this Service alone, which is never exposed and lists unready pods too.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "gateway.name" . }}-pods
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gateway.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "gateway.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
