# The config of both replicas, which reload it when it changes. See docs/configuration.md.
publicUrl: ${GATEWAY_PUBLIC_URL}
metricsListen: 0.0.0.0:9464
dataDir: /var/lib/mcp-gateway
secret: ${GATEWAY_SECRET}
redisUrl: ${GATEWAY_REDIS_URL}
databaseUrl: ${GATEWAY_DATABASE_URL}
trustedProxies: [172.16.0.0/12, 192.168.0.0/16] # where Docker puts its networks
log: {format: json}

mcpServers:
  memory:
    command: npx
    args: [-y, "@modelcontextprotocol/server-memory@2026.8.31"]
    env: {MEMORY_FILE_PATH: "${userDir}/memory.jsonl"} # a graph for each user
    concurrency: 1 # this server loses parallel writes

roles: # admin is built in, and may use everything
  developer:
    allow:
      - servers: [memory]
