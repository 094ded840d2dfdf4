{{- /* Refuses what the schema cannot, or not in words that help. It renders nothing. */ -}}
{{- if include "gateway.many" . }}
  {{- if not (include "gateway.sharedStores" .) }}
    {{- fail "more than one replica, or autoscaling, needs Redis and PostgreSQL: set redis.existingSecret and database.existingSecret to Secrets that hold their URLs" }}
  {{- end }}
  {{- if and (contains "${userDir}" (toJson .Values.config.mcpServers)) (not .Values.persistence.usersClaim) }}
    {{- fail "a server uses ${userDir}, so users would find other files on each replica: set persistence.usersClaim to a ReadWriteMany claim" }}
  {{- end }}
{{- end }}

{{- range $key, $advice := dict "secret" "set secret.existingSecret" "redisUrl" "set redis.existingSecret" "databaseUrl" "set database.existingSecret" "listen" "set service.port" "metricsListen" "it is port 9464" "dataDir" "see persistence" "replica" "it is the pod's name" }}
  {{- if hasKey $.Values.config $key }}
    {{- fail (printf "config.%s is the chart's to set: %s" $key $advice) }}
  {{- end }}
{{- end }}

{{- $credentials := dict "llm.apiKey" (dig "llm" "apiKey" "" .Values.config) "embeddings.apiKey" (dig "embeddings" "apiKey" "" .Values.config) }}
{{- range $key := list "previousSecrets" "revokedSecrets" }}
  {{- range $i, $secret := get $.Values.config $key | default list }}
    {{- $_ := set $credentials (printf "%s[%d]" $key $i) $secret }}
  {{- end }}
{{- end }}
{{- $senders := dict "audit.otlp" (dig "audit" "otlp" dict .Values.config) "approvals.webhook" (dig "approvals" "webhook" dict .Values.config) }}
{{- range $key, $server := .Values.config.mcpServers }}
  {{- /* Helm has made 1.1 of 1.10, and false of off, before the chart sees them. */}}
  {{- range $part := list "args" "env" "headers" }}
    {{- range $name, $value := get ($server | default dict) $part | default list }}
      {{- if or (not (kindIs "string" $value)) (has (toString $name) (list "true" "false")) }}
        {{- fail (printf "config.mcpServers.%s.%s: put %v: %v in quotes, or Helm may change it" $key $part $name $value) }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- $_ := set $senders (printf "mcpServers.%s" $key) $server }}
  {{- $_ := set $credentials (printf "mcpServers.%s.web.search.apiKey" $key) (get (get (get ($server | default dict) "web" | default dict) "search" | default dict) "apiKey") }}
  {{- $database := get ($server | default dict) "database" | default dict }}
  {{- $_ := set $credentials (printf "mcpServers.%s.database.url" $key) (regexFind "//[^:/@]*:[^@]+@" (get $database "url")) }}
  {{- $_ := set $credentials (printf "mcpServers.%s.database.password" $key) (get $database "password") }}
{{- end }}
{{- range $key, $sender := $senders }}
  {{- range $name, $value := ($sender | default dict).headers }}
    {{- if eq (lower $name) "authorization" }}
      {{- $_ := set $credentials (printf "%s.headers.%s" $key $name) $value }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $key, $value := $credentials }}
  {{- if and $value (not (contains "${" (toString $value))) }}
    {{- fail (printf "config.%s would put a secret into a ConfigMap: write ${NAME}, and set NAME from a Secret in env" $key) }}
  {{- end }}
{{- end }}

{{- if and .Values.secret.existingSecret (not .Values.config.previousSecrets) (not .Values.config.revokedSecrets) }}
  {{- $name := printf "%s-secret" (include "gateway.name" .) }}
  {{- $generated := lookup "v1" "Secret" .Release.Namespace $name | dig "data" "secret" "" }}
  {{- $given := lookup "v1" "Secret" .Release.Namespace .Values.secret.existingSecret | dig "data" .Values.secret.key "" }}
  {{- if and $generated (ne $generated $given) }}
    {{- fail (printf "the audit log is signed with the secret in %s, and secret.existingSecret does not hold that one: copy it there, name it in config.previousSecrets, or delete %s if no record needs it" $name $name) }}
  {{- end }}
{{- end }}

{{- if not (regexMatch "^[a-z]" (include "gateway.name" .)) }}
  {{- fail "a Service's name must start with a letter: choose another name for the release, or set fullnameOverride" }}
{{- end }}
{{- if and .Values.ingress.enabled (not .Values.ingress.host) }}
  {{- fail "ingress.enabled needs ingress.host" }}
{{- end }}
{{- if and .Values.prometheusRule.enabled (not .Values.serviceMonitor.enabled) }}
  {{- fail "prometheusRule.enabled needs serviceMonitor.enabled, whose labels the rules select" }}
{{- end }}
{{- if and .Values.autoscaling.enabled (gt (int .Values.autoscaling.minReplicas) (int .Values.autoscaling.maxReplicas)) }}
  {{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas" }}
{{- end }}
