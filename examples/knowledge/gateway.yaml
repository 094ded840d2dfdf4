# The gateway's own manual, and a prompt. Call manual__search with {"query": "rotate the secret"}.
# See docs/connectors.md.
mcpServers:
  manual:
    knowledge:
      folder: ../../docs # or, for a site, url: https://docs.example.com/llms.txt
      about: the manual of MCP Gateway
      prompts: prompts
