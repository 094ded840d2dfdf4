apiVersion: v2
name: mcp-gateway
description: One MCP endpoint for a company's servers, with access rules and a signed audit log
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.29.0-0" # for sidecar containers
home: https://github.com/mcpgateway/mcp-gateway
