package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers lists the packages of the binary from the top down. Each may import only later ones.
var layers = []string{
	"cmd/gateway", "connect", "gateway/metrics", "gateway/transport", "gateway/admin", "gateway/admin/console", "auth/login", "gateway", "gateway/catalog", "gateway/omni", "gateway/llm", "gateway/status",
	"upstream", "upstream/openapi", "upstream/database", "upstream/knowledge", "upstream/files", "upstream/web", "upstream/memory", "upstream/code", "upstream/plugin",
	"upstream/builtin", "upstream/oauth", "session", "audit/siem", "audit", "auth", "registry", "auth/policy", "config", "auth/condition",
	"cluster", "internal/telemetry", "internal/database", "internal/http1", "internal/frame", "internal/sandbox", "internal/search", "internal/authserver", "internal/outbound", "internal/seal", "internal/redact", "internal/wire",
}

func TestImportsRunOneWay(t *testing.T) {
	const module = "github.com/mcpgateway/mcp-gateway/"
	out, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	if strings.Contains(string(out), "modelcontextprotocol/go-sdk/mcp") {
		t.Error("the binary links the Go SDK's messages, which are for tests")
	}
	for line := range strings.Lines(string(out)) {
		paths := slices.DeleteFunc(strings.Fields(line), func(path string) bool { return !strings.HasPrefix(path, module) })
		layer := func(path string) int { return slices.Index(layers, strings.TrimPrefix(path, module)) }
		for i, path := range paths {
			if layer(path) < 0 || i > 0 && layer(path) <= layer(paths[0]) {
				t.Errorf("%s may not import %s", paths[0], path)
			}
		}
	}
}
