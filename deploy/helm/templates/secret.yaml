{{- if not .Values.secret.existingSecret }}
{{- $name := include "gateway.secretName" . }}
{{- $secret := lookup "v1" "Secret" .Release.Namespace $name | dig "data" "secret" "" }}
{{- $claim := printf "data-%s-0" (include "gateway.name" .) }}
{{- if and (not $secret) (lookup "v1" "PersistentVolumeClaim" .Release.Namespace $claim) }}
{{- fail (printf "the claim %s is there, but not the Secret %s, and a new secret cannot verify the old audit log: restore the Secret, name one in secret.existingSecret, or delete the claim to start afresh" $claim $name) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "gateway.name" . }}-secret
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gateway.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
# Rendering without a cluster makes another secret each time. This has the API server refuse it.
immutable: true
data:
  secret: {{ $secret | default (randAlphaNum 52 | b64enc) | quote }}
{{- end }}
