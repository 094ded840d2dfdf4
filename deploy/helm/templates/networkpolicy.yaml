{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "gateway.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gateway.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "gateway.releaseLabels" . | nindent 6 }}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [gateway, ship]}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8080, protocol: TCP}]
      {{- with .Values.networkPolicy.clients }}
      from:
        {{- toYaml . | nindent 8 }}
        - podSelector:
            matchLabels:
              {{- include "gateway.releaseLabels" $ | nindent 14 }}
              app.kubernetes.io/component: test
      {{- end }}
    {{- with .Values.networkPolicy.scrapers }}
    - ports: [{port: 9464, protocol: TCP}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
      to: [{namespaceSelector: {}}]
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
