# Alerts for a gateway that is scraped under the job mcp-gateway. The chart puts its own job in.
groups:
  - name: mcp-gateway
    rules:
      - alert: McpGatewayDown
        expr: |
          max by (job, namespace) (up{job="mcp-gateway"}) == 0
          or absent(up{job="mcp-gateway"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "No replica of the gateway can be scraped."
          runbook_url: https://github.com/mcpgateway/mcp-gateway/blob/main/docs/alerts.md#mcpgatewaydown
      - alert: McpGatewayReplicaUnready
        expr: |
          mcp_gateway_ready{job="mcp-gateway"} == 0
          or up{job="mcp-gateway"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The replica {{ or $labels.pod $labels.instance }} takes no requests."
          runbook_url: https://github.com/mcpgateway/mcp-gateway/blob/main/docs/alerts.md#mcpgatewayreplicaunready
      - alert: McpGatewayReloadRejected
        expr: mcp_gateway_config_last_reload_successful{job="mcp-gateway"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.pod $labels.instance }} has rejected its config, and goes by the one before."
          runbook_url: https://github.com/mcpgateway/mcp-gateway/blob/main/docs/alerts.md#mcpgatewayreloadrejected
      - alert: McpGatewayRestartNeeded
        expr: mcp_gateway_config_restart_needed{job="mcp-gateway"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A part of the config of {{ or $labels.pod $labels.instance }} waits for a restart."
          runbook_url: https://github.com/mcpgateway/mcp-gateway/blob/main/docs/alerts.md#mcpgatewayrestartneeded
      - alert: McpGatewayConfigsDiffer
        expr: count by (job, namespace) (count by (job, namespace, digest) (mcp_gateway_config_info{job="mcp-gateway"})) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The replicas have {{ $value }} different configs."
          runbook_url: https://github.com/mcpgateway/mcp-gateway/blob/main/docs/alerts.md#mcpgatewayconfigsdiffer
      - alert: McpGatewayAuditUnwritable
        expr: mcp_gateway_audit_journal_writable{job="mcp-gateway"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ or $labels.pod $labels.instance }} cannot write its audit journal, and refuses requests."
          runbook_url: https://github.com/mcpgateway/mcp-gateway/blob/main/docs/alerts.md#mcpgatewayauditunwritable
      - alert: McpGatewayAuditBacklog
        expr: |
          mcp_gateway_audit_backlog_entries{job="mcp-gateway"} > 100000
          or (mcp_gateway_audit_backlog_entries{job="mcp-gateway"} and mcp_gateway_audit_shipping_up{job="mcp-gateway"} == 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.pod $labels.instance }} cannot ship audit entries, or not fast enough: {{ $value | humanize }} are only on its disk."
          runbook_url: https://github.com/mcpgateway/mcp-gateway/blob/main/docs/alerts.md#mcpgatewayauditbacklog
      - alert: McpGatewayAuditDeliveryFailing
        expr: mcp_gateway_audit_delivery_up{job="mcp-gateway"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.pod $labels.instance }} cannot deliver audit records to the SIEM."
          runbook_url: https://github.com/mcpgateway/mcp-gateway/blob/main/docs/alerts.md#mcpgatewayauditdeliveryfailing
      - alert: McpGatewayJournalLeftBehind
        expr: max by (job, namespace) (mcp_gateway_audit_journals_left_behind{job="mcp-gateway"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Replicas that are gone have left audit journals open ({{ $value }})."
          runbook_url: https://github.com/mcpgateway/mcp-gateway/blob/main/docs/alerts.md#mcpgatewayjournalleftbehind
      - alert: McpGatewayDiskFilling
        expr: |
          mcp_gateway_disk_free_bytes{job="mcp-gateway"} / mcp_gateway_disk_size_bytes{job="mcp-gateway"} < 0.1
          or (mcp_gateway_disk_free_bytes{job="mcp-gateway"} / mcp_gateway_disk_size_bytes{job="mcp-gateway"} < 0.4
            and predict_linear(mcp_gateway_disk_free_bytes{job="mcp-gateway"}[6h], 4 * 86400) < 0)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ or $labels.pod $labels.instance }} has {{ $value | humanizePercentage }} free, and is nearly full or will be in four days."
          runbook_url: https://github.com/mcpgateway/mcp-gateway/blob/main/docs/alerts.md#mcpgatewaydiskfilling
      - alert: McpGatewayDatabaseGrowing
        expr: |
          max by (job, namespace) (mcp_gateway_storage_bytes{job="mcp-gateway", store="database"}) - max by (job, namespace) (mcp_gateway_storage_bytes{job="mcp-gateway", store="database"} offset 6h) > 2^30
          unless 4 * (max by (job, namespace) (mcp_gateway_storage_bytes{job="mcp-gateway", store="database"}) - max by (job, namespace) (mcp_gateway_storage_bytes{job="mcp-gateway", store="database"} offset 6h))
            < max by (job, namespace) (mcp_gateway_storage_bytes{job="mcp-gateway", store="database"} offset 6h) - max by (job, namespace) (mcp_gateway_storage_bytes{job="mcp-gateway", store="database"} offset 7d6h)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The database has grown by {{ $value | humanize1024 }}B in six hours."
          runbook_url: https://github.com/mcpgateway/mcp-gateway/blob/main/docs/alerts.md#mcpgatewaydatabasegrowing
      - alert: McpGatewayRedisDown
        expr: mcp_gateway_redis_up{job="mcp-gateway"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ or $labels.pod $labels.instance }} cannot reach Redis."
          runbook_url: https://github.com/mcpgateway/mcp-gateway/blob/main/docs/alerts.md#mcpgatewayredisdown
      - alert: McpGatewayDatabaseDown
        expr: mcp_gateway_database_up{job="mcp-gateway"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.pod $labels.instance }} cannot reach its database."
          runbook_url: https://github.com/mcpgateway/mcp-gateway/blob/main/docs/alerts.md#mcpgatewaydatabasedown
      - alert: McpGatewayServerDown
        expr: min by (job, namespace, server) (mcp_gateway_server_up{job="mcp-gateway"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The server {{ $labels.server }} is down."
          runbook_url: https://github.com/mcpgateway/mcp-gateway/blob/main/docs/alerts.md#mcpgatewayserverdown
      - alert: McpGatewayServerRestarting
        expr: |
          sum by (job, namespace, server) (increase(mcp_gateway_server_restarts_total{job="mcp-gateway"}[15m])) > 15
          and min by (job, namespace, server) (mcp_gateway_server_up{job="mcp-gateway"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Processes or sessions of the server {{ $labels.server }} keep ending."
          runbook_url: https://github.com/mcpgateway/mcp-gateway/blob/main/docs/alerts.md#mcpgatewayserverrestarting
      - alert: McpGatewayCallsFailing
        expr: |
          sum by (job, namespace, server) (rate(mcp_gateway_requests_total{job="mcp-gateway", server!="", method=~"tools/call|prompts/get|resources/read", outcome=~"error|timeout|unknown"}[10m]))
            / sum by (job, namespace, server) (rate(mcp_gateway_requests_total{job="mcp-gateway", server!="", method=~"tools/call|prompts/get|resources/read"}[10m])) > 0.1
          and sum by (job, namespace, server) (rate(mcp_gateway_requests_total{job="mcp-gateway", server!="", method=~"tools/call|prompts/get|resources/read", outcome=~"error|timeout|unknown"}[10m])) > 10 / 600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to the server {{ $labels.server }} fail."
          runbook_url: https://github.com/mcpgateway/mcp-gateway/blob/main/docs/alerts.md#mcpgatewaycallsfailing
      - alert: McpGatewaySlow
        expr: histogram_quantile(0.95, sum by (job, namespace, le) (rate(mcp_gateway_overhead_duration_seconds_bucket{job="mcp-gateway", method=~"tools/call|prompts/get|resources/read"}[10m]))) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The gateway itself adds {{ $value | humanizeDuration }} to one call in twenty."
          runbook_url: https://github.com/mcpgateway/mcp-gateway/blob/main/docs/alerts.md#mcpgatewayslow
