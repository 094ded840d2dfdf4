{{/* What every pod of the release has. */}}
{{- define "gateway.podBasics" -}}
serviceAccountName: {{ include "gateway.name" . }}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- with get $.Values $key }}
{{ $key }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- define "gateway.restricted" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end }}

{{/* What every container of the gateway's image has. */}}
{{- define "gateway.containerBasics" -}}
{{- with .Values.image -}}
image: {{ ternary (printf "%s:%s" .repository (.tag | default $.Chart.AppVersion)) (printf "%s@%s" .repository .digest) (empty .digest) | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
command: [tini, -s, --, gateway]
terminationMessagePolicy: FallbackToLogsOnError
securityContext: {{- include "gateway.restricted" . | nindent 2 }}
{{- end }}

{{/*
The gateway's secrets are variables and not files. A child process can read any file that
the gateway can, but not the environment of a program that the image makes execute-only.
*/}}
{{- define "gateway.environment" -}}
env:
  - name: GATEWAY_CONFIG
    value: /etc/mcp-gateway/gateway.yaml
  - name: HOME
    value: /home/nonroot
  - name: GATEWAY_SECRET
    valueFrom:
      secretKeyRef: {name: {{ include "gateway.secretName" . | quote }}, key: {{ ternary "secret" .Values.secret.key (empty .Values.secret.existingSecret) | quote }}}
  {{- range $name, $store := dict "GATEWAY_REDIS_URL" .Values.redis "GATEWAY_DATABASE_URL" .Values.database }}
  {{- if $store.existingSecret }}
  - name: {{ $name }}
    valueFrom:
      secretKeyRef: {name: {{ $store.existingSecret | quote }}, key: {{ $store.key | quote }}}
  {{- end }}
  {{- end }}
  {{- with .Values.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with .Values.envFrom }}
envFrom: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The config is mounted as a folder, since a subPath never gets updates. */}}
{{- define "gateway.mounts" -}}
- {name: config, mountPath: /etc/mcp-gateway, readOnly: true}
- {name: data, mountPath: /var/lib/mcp-gateway}
- {name: home, mountPath: /home/nonroot}
- {name: tmp, mountPath: /tmp}
{{- with .Values.extraVolumeMounts }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* All but data. */}}
{{- define "gateway.volumes" -}}
- name: config
  configMap: {name: {{ include "gateway.name" . }}}
- name: home
  emptyDir: {}
- name: tmp
  emptyDir: {}
{{- with .Values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* As init containers that keep running, they are there for as long as the gateway drains. */}}
{{- define "gateway.sidecars" -}}
{{- with .Values.sidecars -}}
initContainers:
{{- range . }}
{{- $defaults := dict "restartPolicy" "Always" "securityContext" (include "gateway.restricted" $ | fromYaml) }}
{{- list (mergeOverwrite $defaults .) | toYaml | nindent 2 }}
{{- end }}
{{- end -}}
{{- end }}
