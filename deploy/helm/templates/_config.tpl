{{/* The config file: the values' config, with the keys that must match the pod. */}}
{{- define "gateway.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- $_ := set $config "listen" "0.0.0.0:8080" -}}
{{- $_ = set $config "metricsListen" "0.0.0.0:9464" -}}
{{- $_ = set $config "dataDir" "/var/lib/mcp-gateway" -}}
{{- $_ = set $config "secret" "${GATEWAY_SECRET}" -}}
{{- if .Values.redis.existingSecret -}}
{{- $_ = set $config "redisUrl" "${GATEWAY_REDIS_URL}" -}}
{{- end -}}
{{- if .Values.database.existingSecret -}}
{{- $_ = set $config "databaseUrl" "${GATEWAY_DATABASE_URL}" -}}
{{- end -}}
{{- if and .Values.ingress.enabled (not $config.publicUrl) -}}
{{- $_ = set $config "publicUrl" (printf "https://%s" .Values.ingress.host) -}}
{{- end -}}
{{- toYaml $config -}}
{{- end }}

{{/* Changes with the keys that a running gateway does not reload. The others of that kind change the pod's env. */}}
{{- define "gateway.restartDigest" -}}
{{- with .Values.config -}}
{{- list .previousSecrets .revokedSecrets .pprofListen (empty .tls) (dig "log" "format" "" .) (dig "limits" "sessionIdle" "" .) (dig "audit" "stdout" false .) (empty (dig "audit" "otlp" "url" "" .)) | toJson | sha256sum -}}
{{- end -}}
{{- end }}

{{/* After shutdown.timeout a stop takes up to 1 s for errors to reach clients, 4 s for children, 2 s for spans and 4 s for the journal. */}}
{{- define "gateway.graceSeconds" -}}
{{- $start := toDate "2006-01-02" "2000-01-01" -}}
{{- add (sub (mustDateModify .Values.config.shutdown.timeout $start | unixEpoch) (unixEpoch $start)) 15 -}}
{{- end }}

{{- define "gateway.messageBytes" -}}
{{- $size := .Values.config.limits.messageSize -}}
{{- if kindIs "string" $size -}}
{{- $units := dict "" 1 "k" 1000 "ki" 1024 "m" 1000000 "mi" 1048576 "g" 1000000000 "gi" 1073741824 -}}
{{- $size = mulf (regexFind "^[0-9.]+" $size) (get $units (regexFind "[kmg]i?" (lower $size))) -}}
{{- end -}}
{{- int64 $size -}}
{{- end }}
