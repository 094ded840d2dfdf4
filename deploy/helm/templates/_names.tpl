{{/* A StatefulSet's name must leave room for the hash in its pods' revision label. */}}
{{- define "gateway.name" -}}
{{- $usual := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- .Values.fullnameOverride | default $usual | replace "." "-" | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "gateway.releaseLabels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* These go into fields that no upgrade can change. */}}
{{- define "gateway.selector" -}}
{{ include "gateway.releaseLabels" . }}
app.kubernetes.io/component: gateway
{{- end }}

{{- define "gateway.labels" -}}
{{ include "gateway.releaseLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "gateway.secretName" -}}
{{- .Values.secret.existingSecret | default (printf "%s-secret" (include "gateway.name" .)) -}}
{{- end }}

{{/* Not empty if there can be several replicas. */}}
{{- define "gateway.many" -}}
{{- if or .Values.autoscaling.enabled (gt (int .Values.replicaCount) 1) }}true{{ end -}}
{{- end }}

{{/* Not empty if replicas would act as one. */}}
{{- define "gateway.sharedStores" -}}
{{- if and .Values.redis.existingSecret .Values.database.existingSecret }}true{{ end -}}
{{- end }}

{{- define "gateway.scheme" -}}
{{- if .Values.config.tls }}https{{ else }}http{{ end -}}
{{- end }}
