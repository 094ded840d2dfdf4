# For promtool test rules. Each check names all the alerts that fire at its time.
rule_files: [../../../deploy/helm/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: the only replica dies
    interval: 1m
    input_series:
      - {series: 'up{job="mcp-gateway", instance="a"}', values: 1x9 0x9}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="McpGatewayDown"}', value: 1}]
  - name: there is no target
    interval: 1m
    input_series:
      - {series: 'mcp_gateway_ready{job="mcp-gateway", instance="a"}', values: 1x1}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="McpGatewayDown"}', value: 1}]
  - name: one replica of two is unready
    interval: 1m
    input_series:
      - {series: 'up{job="mcp-gateway", instance="a"}', values: 1x200}
      - {series: 'mcp_gateway_ready{job="mcp-gateway", instance="a"}', values: 1x200}
      - {series: 'mcp_gateway_ready{job="mcp-gateway", instance="b"}', values: 0x200}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples: [{labels: '{alertname="McpGatewayReplicaUnready"}', value: 1}]
  - name: a reload is rejected
    interval: 1m
    input_series:
      - {series: 'up{job="mcp-gateway", instance="a"}', values: 1x200}
      - {series: 'mcp_gateway_config_last_reload_successful{job="mcp-gateway", instance="a"}', values: 1x9 0x9}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 13m
        exp_samples: [{labels: '{alertname="McpGatewayReloadRejected"}', value: 1}]
  - name: a restart is needed
    interval: 1m
    input_series:
      - {series: 'up{job="mcp-gateway", instance="a"}', values: 1x200}
      - {series: 'mcp_gateway_config_restart_needed{job="mcp-gateway", instance="a"}', values: 0x9 1x99}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 75m
        exp_samples: [{labels: '{alertname="McpGatewayRestartNeeded"}', value: 1}]
  - name: the journal cannot be written
    interval: 1m
    input_series:
      - {series: 'up{job="mcp-gateway", instance="a"}', values: 1x200}
      - {series: 'mcp_gateway_audit_journal_writable{job="mcp-gateway", instance="a"}', values: 1x9 0x9}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{alertname="McpGatewayAuditUnwritable"}', value: 1}]
  - name: the SIEM is away
    interval: 1m
    input_series:
      - {series: 'up{job="mcp-gateway", instance="a"}', values: 1x200}
      - {series: 'mcp_gateway_audit_delivery_up{job="mcp-gateway", instance="a"}', values: 1x9 0x99}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="McpGatewayAuditDeliveryFailing"}', value: 1}]
  - name: a journal is left for a restart, and then for good
    interval: 1m
    input_series:
      - {series: 'up{job="mcp-gateway", instance="a"}', values: 1x200}
      - {series: 'mcp_gateway_audit_journals_left_behind{job="mcp-gateway", instance="a"}', values: 1x4 0x4 1x99}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="McpGatewayJournalLeftBehind"}', value: 1}]
  - name: Redis is away
    interval: 1m
    input_series:
      - {series: 'up{job="mcp-gateway", instance="a"}', values: 1x200}
      - {series: 'mcp_gateway_redis_up{job="mcp-gateway", instance="a"}', values: 1x9 0x9}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 13m
        exp_samples: [{labels: '{alertname="McpGatewayRedisDown"}', value: 1}]
  - name: the database is away
    interval: 1m
    input_series:
      - {series: 'up{job="mcp-gateway", instance="a"}', values: 1x200}
      - {series: 'mcp_gateway_database_up{job="mcp-gateway", instance="a"}', values: 1x9 0x9}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples: [{labels: '{alertname="McpGatewayDatabaseDown"}', value: 1}]
  - name: a rollout is stuck
    interval: 1m
    input_series:
      - {series: 'up{job="mcp-gateway", instance="a"}', values: 1x200}
      - {series: 'mcp_gateway_config_info{job="mcp-gateway", instance="a", digest="x"}', values: 1x99}
      - {series: 'mcp_gateway_config_info{job="mcp-gateway", instance="b", digest="y"}', values: 1x99}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples: [{labels: '{alertname="McpGatewayConfigsDiffer"}', value: 1}]
  - name: shipping fails
    interval: 1m
    input_series:
      - {series: 'up{job="mcp-gateway", instance="a"}', values: 1x200}
      - {series: 'mcp_gateway_audit_backlog_entries{job="mcp-gateway", instance="a"}', values: 5+1x99}
      - {series: 'mcp_gateway_audit_shipping_up{job="mcp-gateway", instance="a"}', values: 1x19 0x99}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples: [{labels: '{alertname="McpGatewayAuditBacklog"}', value: 1}]
  - name: shipping falls behind
    interval: 1m
    input_series:
      - {series: 'up{job="mcp-gateway", instance="a"}', values: 1x200}
      - {series: 'mcp_gateway_audit_backlog_entries{job="mcp-gateway", instance="a"}', values: 0+10000x99}
      - {series: 'mcp_gateway_audit_shipping_up{job="mcp-gateway", instance="a"}', values: 1x99}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{alertname="McpGatewayAuditBacklog"}', value: 1}]
  - name: a half empty disk fills
    interval: 1m
    input_series:
      - {series: 'up{job="mcp-gateway", instance="a"}', values: 1x200}
      - {series: 'mcp_gateway_disk_free_bytes{job="mcp-gateway", instance="a"}', values: 500-1x200}
      - {series: 'mcp_gateway_disk_size_bytes{job="mcp-gateway", instance="a"}', values: 1000x200}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 100m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 150m
        exp_samples: [{labels: '{alertname="McpGatewayDiskFilling"}', value: 1}]
  - name: a disk stays a third free, and then nearly full
    interval: 1m
    input_series:
      - {series: 'up{job="mcp-gateway", instance="a"}', values: 1x200}
      - {series: 'mcp_gateway_disk_free_bytes{job="mcp-gateway", instance="a"}', values: 330x99 50x99}
      - {series: 'mcp_gateway_disk_size_bytes{job="mcp-gateway", instance="a"}', values: 1000x200}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 150m
        exp_samples: [{labels: '{alertname="McpGatewayDiskFilling"}', value: 1}]
  - name: a large database grows as ever, and then ten times as fast
    interval: 5m
    input_series:
      - {series: 'up{job="mcp-gateway", instance="a"}', values: 1x2400}
      - {series: 'mcp_gateway_storage_bytes{job="mcp-gateway", instance="a", store="database"}', values: 0+20000000x2200 44000000000+200000000x100}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 7d12h
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 7d23h
        exp_samples: [{labels: '{alertname="McpGatewayDatabaseGrowing"}', value: 1}]
  - name: a server is down, and is tried again and again
    interval: 1m
    input_series:
      - {series: 'up{job="mcp-gateway", instance="a"}', values: 1x200}
      - {series: 'mcp_gateway_server_up{job="mcp-gateway", instance="a", server="s"}', values: 1x9 0x99}
      - {series: 'mcp_gateway_server_restarts_total{job="mcp-gateway", instance="a", server="s"}', values: 0x9 0+12x99}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples: [{labels: '{alertname="McpGatewayServerDown"}', value: 1}]
  - name: processes keep ending
    interval: 1m
    input_series:
      - {series: 'up{job="mcp-gateway", instance="a"}', values: 1x200}
      - {series: 'mcp_gateway_server_up{job="mcp-gateway", instance="a", server="s"}', values: 1x99}
      - {series: 'mcp_gateway_server_restarts_total{job="mcp-gateway", instance="a", server="s"}', values: 0x19 0+5x99}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{alertname="McpGatewayServerRestarting"}', value: 1}]
  - name: calls are denied, and then time out
    interval: 1m
    input_series:
      - {series: 'up{job="mcp-gateway", instance="a"}', values: 1x200}
      - {series: 'mcp_gateway_requests_total{job="mcp-gateway", instance="a", method="tools/call", server="s", tool="t", outcome="ok"}', values: 0+60x99}
      - {series: 'mcp_gateway_requests_total{job="mcp-gateway", instance="a", method="tools/call", server="s", tool="t", outcome="denied"}', values: 0+60x99}
      - {series: 'mcp_gateway_requests_total{job="mcp-gateway", instance="a", method="tools/call", server="s", tool="t", outcome="timeout"}', values: 0x29 0+60x69}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{alertname="McpGatewayCallsFailing"}', value: 1}]
  - name: a rare call fails
    interval: 1m
    input_series:
      - {series: 'up{job="mcp-gateway", instance="a"}', values: 1x200}
      - {series: 'mcp_gateway_requests_total{job="mcp-gateway", instance="a", method="tools/call", server="s", tool="t", outcome="error"}', values: 0+0.2x99}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples: []
  - name: the gateway becomes slow
    interval: 1m
    input_series:
      - {series: 'up{job="mcp-gateway", instance="a"}', values: 1x200}
      - {series: 'mcp_gateway_overhead_duration_seconds_bucket{job="mcp-gateway", instance="a", method="tools/call", server="s", le="0.001"}', values: 0+60x30 1800x69}
      - {series: 'mcp_gateway_overhead_duration_seconds_bucket{job="mcp-gateway", instance="a", method="tools/call", server="s", le="0.1"}', values: 0+60x30 1800x69}
      - {series: 'mcp_gateway_overhead_duration_seconds_bucket{job="mcp-gateway", instance="a", method="tools/call", server="s", le="1"}', values: 0+60x99}
      - {series: 'mcp_gateway_overhead_duration_seconds_bucket{job="mcp-gateway", instance="a", method="tools/call", server="s", le="+Inf"}', values: 0+60x99}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 55m
        exp_samples: [{labels: '{alertname="McpGatewaySlow"}', value: 1}]
