package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

const alertsFile, dashboardFile = "../../deploy/helm/files/alerts.yaml", "../../deploy/helm/files/dashboard.json"

func prometheusCommand(t testing.TB, name string, args ...string) *exec.Cmd {
	t.Helper()
	return exec.CommandContext(t.Context(), backing.Program(t, name, "prometheus"), args...)
}

type alertRule struct {
	Alert, Expr string
	Annotations struct {
		Runbook string `yaml:"runbook_url"`
	}
}

func alertRules(t testing.TB) []alertRule {
	var file struct{ Groups []struct{ Rules []alertRule } }
	if err := yaml.Unmarshal(must(os.ReadFile(alertsFile)), &file); err != nil {
		t.Fatal(err)
	}
	return file.Groups[0].Rules
}

func TestEachAlertFiresAndHasARunbook(t *testing.T) {
	t.Parallel()
	const cases = "testdata/alerts_test.yaml"
	if out, err := prometheusCommand(t, "promtool", "test", "rules", cases).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, rule := range alertRules(t) {
		contains(t, must(os.ReadFile(cases)), `alertname="`+rule.Alert+`"`)
		contains(t, must(os.ReadFile("../../docs/alerts.md")), "\n## "+rule.Alert+"\n")
		contains(t, rule.Annotations.Runbook, "/docs/alerts.md#"+strings.ToLower(rule.Alert))
		equal(t, "the selectors of "+rule.Alert+" that the chart can narrow", strings.Count(rule.Expr, `{job="mcp-gateway"`), strings.Count(rule.Expr, "mcp_gateway_")+strings.Count(rule.Expr, "up{")-strings.Count(rule.Expr, "_up{"))
	}
}

// dashboardQueries returns those of its panels and variables, as Grafana would send them with everything chosen.
func dashboardQueries(t testing.TB) (queries []string) {
	dashboard := decode[struct {
		Templating struct{ List []struct{ Query string } }
		Panels     []struct{ Targets []struct{ Expr string } }
	}](t, must(os.ReadFile(dashboardFile)))
	fill := strings.NewReplacer("$job", "mcp-gateway", "$namespace", ".*", "$server", ".*", "$__rate_interval", "1m")
	for _, variable := range dashboard.Templating.List {
		if parts := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(variable.Query); parts != nil {
			queries = append(queries, fill.Replace(parts[1]))
		}
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, fill.Replace(target.Expr))
		}
	}
	return queries
}

// startPrometheus has it scrape the replicas with a token, and returns its URL.
func startPrometheus(t testing.TB, replicas []*daemon) string {
	dir, address := t.TempDir(), backing.FreeAddress()
	var targets []string
	for _, r := range replicas {
		targets = append(targets, r.address)
	}
	config := fmt.Sprintf("global: {scrape_interval: 3s}\nrule_files: [%q]\nscrape_configs: [{job_name: mcp-gateway, authorization: {credentials: %s}, static_configs: [{targets: %s}]}]",
		must(filepath.Abs(alertsFile)), replicas[0].token("prometheus", "operator"), puppet.JSON(targets))
	if err := os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := prometheusCommand(t, "prometheus", "--config.file=config.yaml", "--storage.tsdb.path=data", "--web.listen-address="+address)
	if cmd.Dir = dir; cmd.Start() != nil {
		t.Fatal("Prometheus does not start")
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	return "http://" + address
}

func TestPrometheusAnswersEachQueryOfTheDashboard(t *testing.T) {
	t.Parallel()
	prometheusCommand(t, "prometheus")
	_, entry := remote(t, puppet.Options{Era: modern, Tools: []string{"rare"}})
	f := startFleet(t, "mcpServers: {a: {%s}, b: {%s}}\nroles: {nothing: {}}\nrateLimits: {rare: {tools: [rare], daily: 1}}\naudit: {otlp: {%s}}",
		entry, child(puppet.Options{}), serveHTTP(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	prometheus := startPrometheus(t, f.replicas)

	ctx, stop := context.WithTimeout(t.Context(), 3*patience)
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	for _, version := range generations {
		c, nobody := f.connect(version, "u"), f.connect(version, "v", "nothing")
		c.listen()
		load.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
				c.call("a__run", "{}")
				c.call("b__run", puppet.Script{SleepMs: 20})
				c.call("a__run", `{"error":{"code":1,"message":"no"}}`)
				c.call("a__rare", "{}")
				nobody.call("a__run", "{}")
			}
		})
	}

	hasData := func(query string) bool {
		status, body := fetch(t, prometheus+"/api/v1/query?"+url.Values{"query": {query}}.Encode())
		if status == 400 || status == 422 {
			t.Fatalf("%s: %s", query, body)
		}
		return status == 200 && strings.Contains(body, `"value":[`) && !strings.Contains(body, `"NaN"`)
	}
	queries := append(dashboardQueries(t), "count(up == 1) == 3")
	for _, rule := range alertRules(t) {
		queries = append(queries, regexp.MustCompile(`\w+\{[^}]*\}`).FindAllString(rule.Expr, -1)...)
	}
	for _, query := range queries {
		eventually(t, "data for "+query, func() bool { return hasData(query) })
	}
	t.Logf("%d queries", len(queries))

	page, docs := f.replicas[0].scrape(), must(os.ReadFile("../../docs/monitoring.md"))
	check := prometheusCommand(t, "promtool", "check", "metrics")
	check.Stdin = strings.NewReader(string(page))
	if out, err := check.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
	for _, metric := range regexp.MustCompile(`# TYPE mcp_gateway_(\w+)`).FindAllStringSubmatch(string(page), -1) {
		contains(t, docs, "`"+metric[1]+"`")
	}
}
