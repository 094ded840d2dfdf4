package e2e

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

// fetch takes headers as names and values in turn.
func fetch(t testing.TB, url string, headers ...string) (int, string) {
	t.Helper()
	req := must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := httpClient.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(body)
}

// scrape is a page of metrics.
type scrape string

func (d *daemon) scrape() scrape {
	d.t.Helper()
	status, page := fetch(d.t, d.url+"/metrics", "Authorization", "Bearer "+d.token("prometheus", "operator"))
	equal(d.t, "the status of a scrape", status, http.StatusOK)
	return scrape(page)
}

// sum adds up the samples of a metric that have these labels. It is -1 if there is none.
func (s scrape) sum(name string, labels ...string) (sum float64) {
	found := false
samples:
	for _, sample := range regexp.MustCompile(`(?m)^mcp_gateway_`+name+`(\{.*\})? (\S+)$`).FindAllStringSubmatch(string(s), -1) {
		for _, label := range labels {
			if name, value, _ := strings.Cut(label, "="); !strings.Contains(sample[1], name+`="`+value+`"`) {
				continue samples
			}
		}
		found, sum = true, sum+must(strconv.ParseFloat(sample[2], 64))
	}
	if !found {
		return -1
	}
	return sum
}

func (d *daemon) awaitMetric(wanted float64, name string, labels ...string) {
	d.t.Helper()
	eventually(d.t, fmt.Sprint(name, labels, " to be ", wanted), func() bool { return d.scrape().sum(name, labels...) == wanted })
}

func TestMetricsNeedAPermissionOrTheirOwnAddress(t *testing.T) {
	t.Parallel()
	metrics, profiles := backing.FreeAddress(), backing.FreeAddress()
	d := start(t, "metricsListen: %s\npprofListen: %s\nroles: {watcher: {permissions: [readMetrics]}}", metrics, profiles)
	for token, wanted := range map[string]int{"": 401, "wrong": 401, d.token("u", "auditor"): 403, d.token("u", "watcher"): 200, d.token("u"): 200} {
		status, page := fetch(t, d.url+"/metrics", "Authorization", "Bearer "+token)
		equal(t, "the status, and whether it has metrics", []any{status, strings.Contains(page, "mcp_gateway_ready")}, []any{wanted, wanted == 200})
	}
	equal(t, "the records", len(d.records("--method", "metrics/read")), 3)
	for url, wanted := range map[string]int{
		"http://" + metrics + "/metrics": 200, "http://" + metrics + "/mcp": 404, "http://" + metrics + "/debug/pprof/heap": 404, d.url + "/debug/pprof/heap": 404,
		"http://" + profiles + "/debug/pprof/heap": 200, "http://" + profiles + "/debug/pprof/cmdline": 404,
	} {
		status, _ := fetch(t, url)
		equal(t, "the status of "+url, status, wanted)
		if status, _ = fetch(t, url, "Host", "rebound.example"); wanted == 200 {
			equal(t, "that under another name", status, http.StatusForbidden)
		}
	}
	_, stderr, _ := configure(t, "pprofListen: ':6060'\nmetricsListen: '9464'").run("check")
	contains(t, stderr, "pprofListen: takes no token", `metricsListen: "9464" must be an address`)
	_, stderr, _ = configure(t, "listen: 127.0.0.1:0\nmetricsListen: %s", metrics).run("serve")
	contains(t, stderr, "metricsListen", "address already in use")
	contains(t, d.mustRun("probe", d.url+"/mcp"), "ready")
	_, stderr, code := d.run("probe", "http://"+metrics)
	equal(t, "a probe of what is not ready", []any{code, strings.Contains(stderr, "404")}, []any{1, true})
}

func TestLabelsComeFromTheConfigAndTheCatalog(t *testing.T) {
	t.Parallel()
	d := start(t, "mcpServers: {a: {%s}}\nroles: {nothing: {}}\nrateLimits: {two a day: {tools: [rare], daily: 2}}", child(puppet.Options{Tools: []string{"rare"}}))
	c := d.connect(modern, "ann")
	c.call("a__run", puppet.Script{AddTool: "for-ann", Notices: 1}).ok()
	c.call("a__for-ann", "{}").ok()
	c.call("a__run", `{"result":{"isError":true,"content":[]}}`)
	d.connect(modern, "bob", "nothing").call("a__run", "{}")
	for range 3 {
		c.call("a__rare", "{}")
	}
	invent := func(n int) {
		name := fmt.Sprint("invented", n)
		c.call("a__"+name, "{}")
		c.request(name, "")
		c.read("a+memo:" + name)
		c.as(name).call(name, "{}")
		c.begin(strings.ToUpper(name), "").rest()
	}
	invent(0)
	before := d.scrape()
	for n := range 100 {
		invent(n)
	}
	page := d.scrape()
	lacks(t, strings.ToLower(string(page)), "invented", "for-ann", "bob")
	equal(t, "the series", strings.Count(string(page), "\nmcp_gateway_request"), strings.Count(string(before), "\nmcp_gateway_request"))
	for labels, wanted := range map[string]float64{
		"server=a tool=run outcome=ok": 1, "server=a tool=other outcome=ok": 1, "tool=run outcome=tool_error": 1, "server=a tool=run outcome=denied": 1,
		"tool=rare outcome=ok": 2, "tool=rare outcome=limited": 1, "method=tools/call tool=other outcome=unauthenticated": 101, "method=other": 202,
	} {
		equal(t, "the requests with "+labels, page.sum("requests_total", strings.Fields(labels)...), wanted)
	}
	equal(t, "the refusals by the limit", page.sum("limited_total", "limit=rateLimits.two a day"), 1)
	equal(t, "the calls that have waited for the server", page.sum("upstream_duration_seconds_count", "method=tools/call"), 5)
}

// spent returns the seconds that a server's requests have taken.
func (d *daemon) spent(server string) (upstream, overhead, people float64) {
	page := d.scrape()
	upstream, overhead = page.sum("upstream_duration_seconds_sum", "server="+server), page.sum("overhead_duration_seconds_sum", "server="+server)
	return upstream, overhead, page.sum("request_duration_seconds_sum", "server="+server) - upstream - overhead
}

func TestACallsTimeGoesToWhoeverTookIt(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "mcpServers: {slow: {%s}, asks: {%[1]s}, forwarded: {%[1]s}}", child(puppet.Options{}))
	holder, guest := f.replicas[0], f.replicas[1]
	c := f.capable(legacy, "u", everyCapability).at(holder)
	atLeast := func(what string, got, least float64) {
		if t.Helper(); got < least {
			t.Errorf("%s: got %v s, want at least %v", what, got, least)
		}
	}
	for _, r := range []*daemon{holder, guest} {
		c.at(r).call("slow__run", puppet.Script{SleepMs: 500}).ok()
		upstream, _, people := r.spent("slow")
		atLeast("a slow server", upstream, 0.5)
		atLeast("what is left when no one is asked, negated", -people, -1e-6)
	}

	c.converse("asks__run", oneQuestion, func(puppet.Question) string {
		time.Sleep(500 * time.Millisecond)
		return accept
	}).ok()
	_, _, people := holder.spent("asks")
	atLeast("a slow user", people, 0.5)

	c.call("forwarded__run", "{}").ok()
	eventually(t, "a pause of Redis to count against the gateway alone", func() bool {
		upstreamBefore, overheadBefore, _ := guest.spent("forwarded")
		must(f.redis.Do("CLIENT", "PAUSE", 700))
		c.at(guest).call("forwarded__run", "{}")
		upstream, overhead, _ := guest.spent("forwarded")
		return upstreamBefore > 0 && upstream-upstreamBefore < 0.2 && overhead-overheadBefore > 0.4
	})
}

func TestMetricsFollowSessionsServersAndReloads(t *testing.T) {
	t.Parallel()
	d := start(t, "mcpServers: {a: {%s}, gone: {url: 'http://%s/mcp'}}", child(puppet.Options{}), backing.FreeAddress())
	c, other := d.connect(legacy, "u"), d.connect(modern, "v")
	listening, call := []*stream{c.listen(), other.listen()}, c.startCall("7", "a__run", puppet.Script{Steps: 2, SleepMs: 600_000})
	last := call.expect(progress)
	call.close()
	c.resume(last).expect(progress)
	c.resume(event{eventID: "cLONGGONE-1"}).rest()
	other.call("a__run", puppet.Script{Exit: 3})
	eventually(t, "the next process", func() bool { return other.call("a__run", "{}").ran() })
	for metric, wanted := range map[string]float64{
		"sessions": 1, "streams kind=listening": 2, "streams kind=call": 1, "resumptions_total result=replayed": 1, "resumptions_total result=lost": 1, "requests_running": 3,
		"server_up server=a": 1, "server_up server=gone": 0, "server_processes server=a": 3, "server_links server=a": 2, "server_restarts_total server=a": 1,
		"ready": 1, "replicas": 1, "database_up": 1, "redis_up": -1, "audit_backlog_entries": 0, "audit_journals_left_behind": 0, "config_last_reload_successful": 1,
	} {
		d.awaitMetric(wanted, strings.Fields(metric)[0], strings.Fields(metric)[1:]...)
	}
	listening[1].close()
	c.begin(http.MethodDelete, "").rest()
	for _, metric := range []string{"sessions", "streams", "requests_running"} {
		d.awaitMetric(0, metric)
	}

	d.write("gateway.yaml", "dataDir: data\nmcpServer: {}")
	d.awaitMetric(0, "config_last_reload_successful")
	d.write("gateway.yaml", "dataDir: data\nreplica: renamed")
	d.awaitMetric(1, "config_restart_needed")
	page := d.scrape()
	equal(t, "the last reload, and the servers", []float64{page.sum("config_last_reload_successful"), page.sum("server_up")}, []float64{1, -1})
}

func TestMetricsShowOutagesAndAJournalLeftBehind(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "shutdown: {delay: 1m, timeout: 2m}")
	r := f.replicas[0]
	f.connect(legacy, "u")
	r.awaitMetric(3, "replicas")
	r.awaitMetric(1, "sessions")
	f.replicas[2].awaitMetric(0, "audit_backlog_entries")
	f.replicas[2].kill()
	r.awaitMetric(1, "audit_journals_left_behind")
	f.mustRun("audit", "ship", f.replicas[2].dir+"/data")
	r.awaitMetric(0, "audit_journals_left_behind")

	f.postgres.Kill()
	f.redis.Kill()
	r.connect(modern, "u").request("tools/list", "").ok()
	r.awaitMetric(0, "audit_shipping_up")
	page := r.scrape()
	equal(t, "Redis, the database, the sessions and the journals left behind",
		[]float64{page.sum("redis_up"), page.sum("database_up"), page.sum("sessions"), page.sum("audit_journals_left_behind")}, []float64{0, 0, -1, -1})
	equal(t, "whether there is a backlog", page.sum("audit_backlog_entries") > 0, true)
	f.postgres.Start()
	f.redis.Start()
	for _, metric := range []string{"redis_up", "database_up", "audit_shipping_up"} {
		r.awaitMetric(1, metric)
	}
	r.signal(syscall.SIGTERM)
	r.awaitMetric(0, "ready")
}

func TestARefusedProcessIsNoRestart(t *testing.T) {
	t.Parallel()
	d := start(t, "mcpServers: {a: {%s}, b: {%[1]s}}\nlimits: {processesPerUser: 1}", child(puppet.Options{}))
	c := d.connect(modern, "u")
	c.call("a__run", "{}").ok()
	for range 3 {
		c.call("b__run", "{}").toolError("limits.processesPerUser")
	}
	page := d.scrape()
	equal(t, "the restarts and the refusals", []float64{page.sum("server_restarts_total"), page.sum("limited_total", "limit=limits.processesPerUser")}, []float64{0, 3})
}
