# A release that holds one less trusted stdio server, and serves it over HTTP to the
# release mcp-gateway alone. docs/kubernetes.md has the steps.

fullnameOverride: notes

image:
  repository: registry.example.com/notes-bridge # give its digest with --set image.digest=sha256:…

config:
  mcpServers:
    notes:
      command: notes-server
      namespace: "" # names pass unchanged
      isolation: session # the main gateway opens a session for each user
  roles:
    gateway:
      allow: [{servers: [notes]}]
  audit: {payloads: none, retention: 7d} # the server can read this log; the main gateway keeps the real one
  limits: {processesPerUser: 256} # all users arrive as one, so only limits.processes should count

persistence: {size: 1Gi}

networkPolicy:
  clients:
    - podSelector:
        matchLabels:
          app.kubernetes.io/instance: mcp-gateway
          app.kubernetes.io/component: gateway
  scrapers: []
  egress: []
