# docs/kubernetes.md explains these. values-production.yaml is an example with many replicas.

image:
  repository: ghcr.io/mcpgateway/mcp-gateway
  tag: "" # empty: the chart's appVersion
  digest: "" # sha256:…, in place of the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

# More than one, like autoscaling, needs redis and database.
replicaCount: 1

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 6
  targetCPUUtilization: 70 # percent of resources.requests.cpu

# The gateway's own config, as in docs/configuration.md. It goes into a ConfigMap, so
# write each credential as ${NAME}, and set that in env or envFrom.
config:
  log:
    format: json
  shutdown:
    timeout: 20s # how long running calls may go on when a pod stops
  limits:
    messageSize: 32MiB
    processes: 32 # of users; raise it together with resources.limits.memory

# Each of these three names a Secret in the release's namespace, and a key in it.
secret: # signs tokens and the audit log
  existingSecret: "" # empty: one is generated, and kept. Set it if you use helm template or Argo CD
  key: secret
redis:
  existingSecret: "" # empty: sessions are in memory
  key: redisUrl
database:
  existingSecret: "" # empty: SQLite on the replica's volume
  key: databaseUrl

env: []
envFrom: []

# Each replica has a claim for its data folder. Kubernetes lets no upgrade change size or storageClass.
persistence:
  size: 10Gi
  storageClass: "" # empty: the cluster's default
  usersClaim: "" # a ReadWriteMany claim of yours, which replicas share for ${userDir}

service:
  type: ClusterIP
  port: 8080
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: "" # https://HOST is the default of config.publicUrl
  tlsSecret: "" # empty: the controller's own certificate
  annotations: {} # added to those for ingress-nginx, or in their place

networkPolicy:
  enabled: true
  clients: [] # peers that may reach the gateway; empty: all
  scrapers: # peers that may read metrics, which takes no token; empty: none
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
  egress: # rules for what the pods may reach, beside DNS; empty: nothing, not even DNS
    - {}

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false # needs serviceMonitor
  labels: {}
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# Child processes count too: about 40 MB for each user of each Node.js server.
resources:
  requests:
    cpu: 250m
    memory: 256Mi
  limits:
    memory: 2Gi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch # Always would open the data folder's files to the group at each start
  seccompProfile:
    type: RuntimeDefault

serviceAccount:
  annotations: {}

sidecars: [] # containers, which start before the gateway and stop after it
extraVolumes: []
extraVolumeMounts: []

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: [] # empty: over nodes, where possible
priorityClassName: ""

fullnameOverride: ""

# The claim of a replica that is gone. It adds a Job that ships the journal on it.
shipClaim: ""
