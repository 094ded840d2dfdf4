{{- $scheme := include "gateway.scheme" . | upper -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "gateway.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gateway.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicaCount }}
  {{- end }}
  serviceName: {{ include "gateway.name" . }}-pods
  # Updates still go one pod at a time. With OrderedReady, a pod that never gets ready would block the rollback.
  podManagementPolicy: Parallel
  # A claim can hold records that are not in the database yet.
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  selector:
    matchLabels: {{- include "gateway.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "gateway.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        checksum/restart: {{ include "gateway.restartDigest" . | quote }}
        kubectl.kubernetes.io/default-container: gateway
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "gateway.podBasics" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ include "gateway.graceSeconds" . }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- $overNodes := dict "topologyKey" "kubernetes.io/hostname" "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" (dict "matchLabels" (include "gateway.selector" . | fromYaml)) }}
      topologySpreadConstraints: {{- .Values.topologySpreadConstraints | default (list $overNodes) | toYaml | nindent 8 }}
      {{- with include "gateway.sidecars" . }}
      {{- . | nindent 6 }}
      {{- end }}
      containers:
        - name: gateway
          {{- include "gateway.containerBasics" . | nindent 10 }}
          args: [serve]
          {{- include "gateway.environment" . | nindent 10 }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9464}
          # Ten minutes, for a migration of the database or the recovery of a long journal.
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            {{- include "gateway.mounts" . | nindent 12 }}
            {{- if .Values.persistence.usersClaim }}
            - {name: users, mountPath: /var/lib/mcp-gateway/users}
            {{- end }}
      volumes:
        {{- include "gateway.volumes" . | nindent 8 }}
        {{- with .Values.persistence.usersClaim }}
        - name: users
          persistentVolumeClaim: {claimName: {{ quote . }}}
        {{- end }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size | quote }}
