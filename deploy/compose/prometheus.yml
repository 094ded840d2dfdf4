global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: mcp-gateway # the rules select this name
    static_configs:
      - targets: ["gateway-1:9464", "gateway-2:9464"]
