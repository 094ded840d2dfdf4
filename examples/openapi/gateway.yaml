# A REST API as tools. The API here is the gateway's own, so nothing else has to run:
#   export API_TOKEN=$(gateway token -c examples/openapi/gateway.yaml --subject reports --role auditor)
#   gateway serve -c examples/openapi/gateway.yaml
# Then call api__getMe, or api__findRecords with {"limit": 3}. See docs/openapi.md.
mcpServers:
  api:
    openapi:
      spec: api.yaml # or a URL
      baseUrl: ${API_URL:-http://127.0.0.1:8080}/admin/api
      methods: [GET]
    headers: {Authorization: "Bearer ${API_TOKEN}"}
