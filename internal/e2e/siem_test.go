package e2e

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	logs "go.opentelemetry.io/proto/otlp/logs/v1"
	"google.golang.org/protobuf/proto"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func TestRecordsReachASIEM(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	away, got := true, map[string]record{}
	collector := serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		var data logs.LogsData
		if away || r.URL.Path != "/v1/logs" || r.Header.Get("X-Key") != "collector-key" || proto.Unmarshal(must(io.ReadAll(r.Body)), &data) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		if strings.Contains(data.String(), "too much") {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
			return
		}
		for _, entry := range data.ResourceLogs[0].ScopeLogs[0].LogRecords {
			r := decode[record](t, []byte(entry.Body.GetStringValue()))
			got[r.Method+" "+r.Outcome] = r
			equal(t, "its time and id", []any{int64(entry.TimeUnixNano), entry.Attributes[0].Value.GetStringValue()}, []any{r.Time.UnixNano(), r.ID})
		}
	}))
	d := configure(t, "mcpServers: {a: {%s}}\naudit: {otlp: {%s, headers: {X-Key: collector-key}}, stdout: true}", child(puppet.Options{}), strings.TrimSuffix(collector, "/mcp")).launch().ready()
	c := d.connect(modern, "ann")
	c.call("a__run", puppet.Script{Say: "password=hunter22"}).ok()
	d.awaitOutput(`"arguments":{"say":"password=[redacted]"}`)
	eventually(t, "the outage to show", func() bool {
		return strings.Contains(d.mustRun("status"), "cannot deliver audit records to otlp: it answered HTTP 503")
	})
	c.call("a__none", `{"say":"too much"}`)
	c.startCall("7", "a__run", puppet.Script{Steps: 1, SleepMs: 600_000})
	d.stop()
	d.mustRun("block", "user", "bob", "--reason", "while it is stopped")

	mu.Lock()
	away = false
	mu.Unlock()
	stdout, stderr := new(output), new(output)
	cmd := d.command(t.Context(), "serve", "--listen", "127.0.0.1:0")
	cmd.Stdout, cmd.Stderr = stdout, stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = cmd.Process.Signal(syscall.SIGTERM), cmd.Wait() }()
	eventually(t, "all records", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return got["tools/call ok"].Subject == "ann" && got["tools/call error"].Name == "a__none" && got["tools/call unknown"].Subject == "ann" && got["blocks/add ok"].Name == "bob" && strings.Contains(stdout.String(), "blocks/add")
	})
	for line := range strings.Lines(stdout.String()) {
		decode[record](t, []byte(line))
	}
	contains(t, stderr.String(), `"msg":"listening"`)
}
