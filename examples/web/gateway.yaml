# Pages of some sites, as Markdown, and a search through your own SearXNG.
# Call web__http_request with {"url": "https://go.dev/doc/"}. See docs/connectors.md.
mcpServers:
  web:
    web:
      hosts: [go.dev, "*.go.dev", "${LOCAL_SITE:-127.0.0.1:3000}"]
      search:
        engine: searxng # or brave, with an apiKey and no url
        url: ${SEARXNG_URL:-http://127.0.0.1:8888}
