apiVersion: v1
kind: Pod
metadata:
  name: {{ include "gateway.name" . }}-test
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gateway.labels" . | nindent 4 }}
    app.kubernetes.io/component: test
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "gateway.podBasics" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: probe
      {{- include "gateway.containerBasics" . | nindent 6 }}
      args: [probe, --wait=20s, "{{ include "gateway.scheme" . }}://{{ include "gateway.name" . }}:{{ .Values.service.port }}"]
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {cpu: 500m, memory: 128Mi}
