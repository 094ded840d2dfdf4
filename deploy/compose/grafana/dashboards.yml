apiVersion: 1
providers:
  - name: mcp-gateway
    type: file
    options:
      path: /etc/grafana/dashboards
