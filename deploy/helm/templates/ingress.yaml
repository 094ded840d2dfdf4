{{- if .Values.ingress.enabled }}
{{- $annotations := dict }}
{{- range $key, $value := dict "proxy-buffering" "off" "proxy-request-buffering" "off" "proxy-read-timeout" "3600" "proxy-send-timeout" "3600" "proxy-body-size" (include "gateway.messageBytes" .) "backend-protocol" (include "gateway.scheme" . | upper) }}
{{- $_ := set $annotations (printf "nginx.ingress.kubernetes.io/%s" $key) $value }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "gateway.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gateway.labels" . | nindent 4 }}
  annotations: {{- mergeOverwrite $annotations .Values.ingress.annotations | toYaml | nindent 4 }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote .Values.ingress.host }}]
      {{- with .Values.ingress.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote .Values.ingress.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "gateway.name" . }}
                port: {number: {{ .Values.service.port }}}
{{- end }}
