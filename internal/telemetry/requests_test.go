package telemetry

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func call(server, tool string) *Request {
	return &Request{Labels: Labels{wire.CallTool, server, tool, wire.OutcomeOK}, Total: time.Second, ForServer: time.Millisecond, Forwarded: true}
}

func scrape(registry *prometheus.Registry) string {
	page := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/", nil))
	text, _ := io.ReadAll(page.Body)
	return string(text)
}

func TestAServerCannotInventSeriesWithoutEnd(t *testing.T) {
	registry := prometheus.NewRegistry()
	m := NewRequests(registry, func(string, string) bool { return true })
	for _, unfit := range []string{"a\xffb", strings.Repeat("x", longestTool+1), "ghp_" + strings.Repeat("a", 36)} {
		m.Observe(call("a", unfit))
	}
	for n := range maxTools + 100 {
		m.Observe(call("a", fmt.Sprint("tool", n)))
	}
	failed := call("a", "tool0")
	failed.Outcome = wire.OutcomeError
	m.Observe(failed)
	page := scrape(registry)
	if got := strings.Count(page, "\n"+Prefix+"requests_total"); got != maxTools+2 {
		t.Errorf("got %d series", got)
	}
	for _, wanted := range []string{`outcome="ok",server="a",tool="other"} 103`, `outcome="error",server="a",tool="tool0"} 1`} {
		if !strings.Contains(page, wanted) {
			t.Errorf("%s is missing", wanted)
		}
	}
}

// BenchmarkScrape has the most tools that get a label, on 200 servers.
func BenchmarkScrape(b *testing.B) {
	registry := prometheus.NewRegistry()
	m := NewRequests(registry, func(string, string) bool { return true })
	for n := range maxTools {
		m.Observe(call(fmt.Sprint("server", n%200), fmt.Sprint("tool", n)))
	}
	for b.Loop() {
		b.ReportMetric(float64(strings.Count(scrape(registry), "\n")), "lines")
	}
}
