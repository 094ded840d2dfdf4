# Two built-ins and three reference servers behind one endpoint. The last three need Node.js, for npx.
# Every key is described in docs/configuration.md.
listen: 127.0.0.1:8080

mcpServers:
  manual:
    knowledge: {folder: ../docs, about: the manual of MCP Gateway}

  notes:
    memory: {}

  everything:
    command: npx
    args: [-y, "@modelcontextprotocol/server-everything@2026.8.31"]

  memory:
    command: npx
    args: [-y, "@modelcontextprotocol/server-memory@2026.8.31"]
    env: {MEMORY_FILE_PATH: "${userDir}/memory.jsonl"} # a graph for each user
    concurrency: 1 # this server loses parallel writes

  filesystem:
    command: npx
    args: [-y, "@modelcontextprotocol/server-filesystem@2026.8.31", "."]
    cwd: "${userDir}/files" # a folder for each user; name a real one to share it

  # A remote server takes one entry:
  # reference:
  #   url: http://127.0.0.1:9000/mcp

profiles:
  lean: {servers: ["*"], expose: search}   # at /mcp/lean, three tools find and run the others

roles: # admin is built in, and may use everything
  developer:
    allow:
      - servers: ["*"]
    deny:
      - servers: [everything]
        tools: [get-env]

  reader:
    allow:
      - servers: [manual, notes, memory, filesystem]
        readOnly: true
      - servers: [everything]
        tools: [echo]
