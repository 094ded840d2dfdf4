# Three or more replicas behind ingress-nginx, watched by the Prometheus Operator.
# Make the Secret first, as docs/kubernetes.md shows.

image:
  repository: registry.example.com/mcp-gateway

autoscaling:
  enabled: true
  minReplicas: 3
  maxReplicas: 10

secret: {existingSecret: mcp-gateway-credentials}
redis: {existingSecret: mcp-gateway-credentials}
database: {existingSecret: mcp-gateway-credentials}

env:
  - name: WIKI_TOKEN
    valueFrom:
      secretKeyRef: {name: mcp-gateway-credentials, key: wikiToken}

config:
  trustedProxies: [10.0.0.0/8] # the addresses of the ingress controller's pods
  shutdown: {delay: 5s, timeout: 1m}
  auth:
    issuers:
      - issuer: https://login.example.com/
        audience: https://mcp.example.com/mcp
  mcpServers:
    wiki:
      url: https://wiki.example.com/mcp
      headers: {Authorization: "Bearer ${WIKI_TOKEN}"}
  roles:
    developer:
      members: ["group:engineering"]
      allow: [{servers: [wiki]}]

ingress:
  enabled: true
  className: nginx
  host: mcp.example.com
  tlsSecret: mcp-gateway-tls

networkPolicy:
  clients: # no other pod can then pass itself off as a trusted proxy
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: ingress-nginx

serviceMonitor: {enabled: true}
prometheusRule: {enabled: true}
dashboard: {enabled: true}

resources:
  requests: {cpu: "1", memory: 512Mi}
