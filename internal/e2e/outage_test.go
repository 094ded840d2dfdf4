package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func (c *client) awaitPing(status int) {
	c.t.Helper()
	eventually(c.t, "a ping to get "+http.StatusText(status), func() bool {
		r := c.request("ping", "")
		if r.status != status && r.status != http.StatusOK && r.status != http.StatusServiceUnavailable {
			c.t.Fatalf("a ping got %d %s", r.status, r.body)
		}
		return r.status == status
	})
}

func TestWithoutRedis(t *testing.T) {
	t.Parallel()
	_, stateless := remote(t, puppet.Options{Era: modern})
	f := startFleet(t, "mcpServers: {a: {%s}, b: {%s}}", stateless, child(puppet.Options{}))
	old, c := f.connect(legacy, "u"), f.connect(modern, "u")
	c.at(f.replicas[0]).call("b__run", puppet.Script{Set: "kept"}).ok()
	running := old.at(f.replicas[1]).startCall("1", "a__run", puppet.Script{Steps: 20, StepMs: 100})
	first := running.expect(progress)
	f.redis.Stop()
	equal(t, "the rest of a running call", len(running.rest().before), 19)
	for _, r := range f.replicas {
		old.at(r).awaitPing(http.StatusServiceUnavailable)
		for _, refused := range []*response{
			old.at(r).request("ping", ""), old.at(r).initialize(), old.at(r).with("Mcp-Session-Id", "unknown").request("ping", ""),
			old.at(r).resume(first).rest(), old.at(r).begin(http.MethodDelete, "").rest(), c.at(r).call("b__run", puppet.Script{Say: "refused"}),
		} {
			equal(t, "Retry-After", refused.fails(http.StatusServiceUnavailable, -31503).header.Get("Retry-After"), "1")
		}
		c.at(r).call("a__run", "{}").ok()
		equal(t, "the tools", len(c.at(r).list("tools")), 2)
		equal(t, "/readyz", r.probe("/readyz"), http.StatusOK)
	}
	f.replicas[2].stop()
	c.at(f.replicas[2].launch().started()).call("a__run", "{}").ok()

	f.redis.Start()
	for _, r := range f.replicas {
		old.at(r).awaitPing(http.StatusOK)
	}
	for _, r := range f.replicas {
		got := c.at(r).call("b__run", "{}").report()
		equal(t, "the child's state and refused calls", []any{got.State, count(got.Events, "call refused")}, []any{"kept", 0})
		equal(t, "a replay", len(old.at(r).resume(first).rest().before), 19)
	}

	own := old.listen()
	must(f.redis.Do("FLUSHALL"))
	own.rest()
	for _, r := range f.replicas {
		old.at(r).awaitPing(http.StatusNotFound)
		old.at(r).resume(first).rest().fails(http.StatusNotFound, -32600)
	}
	fresh := f.connect(legacy, "u")
	for _, r := range f.replicas {
		fresh.at(r).resume(first).rest().fails(http.StatusGone, -32600)
		equal(t, "the child's state after the wipe", fresh.at(r).call("b__run", "{}").report().State, "kept")
	}
}

func TestWithoutTheDatabase(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "mcpServers: {a: {%s}}", upstream(t, "http "+modern, puppet.Options{}))
	c := f.connect(modern, "u")
	f.postgres.Kill()
	for range 9 {
		c.call("a__run", "{}").ok()
	}
	eventually(t, "status to show the backlog", func() bool {
		return !slices.ContainsFunc(f.status(), func(r replicaStatus) bool { return r.AuditBacklog < 6 || r.AuditError == "" || r.State != "ready" })
	})
	stopped, killed := f.replicas[0], f.replicas[1]
	stopped.stop()
	equal(t, "the exit code with a journal left", stopped.cmd.ProcessState.ExitCode(), 1)
	contains(t, stopped.output.String(), "gateway audit ship")
	c.at(stopped.launch().started()).call("a__run", "{}").ok()
	c.at(killed).startCall("1", "a__run", puppet.Script{Steps: 1, SleepMs: 600_000}).expect(progress)
	killed.kill()
	f.postgres.Start()
	equal(t, "the calls of the live replicas", len(f.awaitRecords(7, "--method", "tools/call")), 7)

	dir := filepath.Join(killed.dir, "data")
	for config, problem := range map[string]string{
		"secret: " + strings.Repeat("x", 32) + "\ndatabaseUrl: " + f.postgres.URL: "signed with the key", "secret: " + fleetSecret: "no databaseUrl",
		"secret: " + fleetSecret + "\ndatabaseUrl: " + f.postgres.NewDatabase(): "another database",
	} {
		_, stderr, _ := configure(t, "%s", config).run("audit", "ship", dir)
		contains(t, stderr, problem)
	}
	alone := configure(t, "secret: %s", fleetSecret).launch("--data-dir", dir)
	alone.awaitOutput("written for another database")
	alone.stop()
	_, stderr, _ := f.run("audit", "ship", f.dir)
	contains(t, stderr, "not a gateway's data folder")
	contains(t, f.mustRun("audit", "ship", dir), "journals closed: 1")
	contains(t, f.mustRun("audit", "ship", filepath.Join(dir, "journal")), "journals closed: 0")
	outcomes := f.outcomes("--method", "tools/call")
	equal(t, "the calls that are ok and unknown", []int{count(outcomes, "ok"), count(outcomes, "unknown"), len(outcomes)}, []int{10, 1, 11})
	contains(t, f.mustRun("audit", "verify"), "intact")
	for _, r := range f.replicas {
		lacks(t, r.output.String(), backing.Password)
	}
}

func TestAReplicaThatDiffersRefusesToStart(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "")
	wrong := func(url string) string { return strings.Replace(url, backing.Password, "wrong-password", 1) }
	for problem, with := range map[string][3]string{
		"secret differs from that of the live replica":   {strings.Repeat("x", 32), f.redis.URL, f.postgres.URL},
		"database differs from that of the live replica": {fleetSecret, f.redis.URL, f.postgres.NewDatabase()},
		"give them all the same databaseUrl":             {fleetSecret, f.redis.URL, ""},
		"check the user and the password":                {fleetSecret, wrong(f.redis.URL), f.postgres.URL},
		"password authentication failed":                 {fleetSecret, f.redis.URL, wrong(f.postgres.URL)},
		"does not exist":                                 {fleetSecret, f.redis.URL, f.postgres.URL + "x"},
		"remove cluster=true":                            {fleetSecret, f.redis.URL + "?cluster=true", f.postgres.URL},
		`unknown option "pool"`:                          {fleetSecret, f.redis.URL + "?pool=1", f.postgres.URL},
		"sslmode is invalid":                             {fleetSecret, f.redis.URL, f.postgres.URL + "?sslmode=maybe"},
	} {
		d := configure(t, "listen: 127.0.0.1:0\nsecret: %s\nredisUrl: %q\ndatabaseUrl: %q", with[0], with[1], with[2])
		for _, command := range []string{"check", "serve"} {
			stdout, stderr, code := d.run(command)
			equal(t, "the exit code", code, 1)
			contains(t, stdout+stderr, problem)
			lacks(t, stdout+stderr, backing.Password, "wrong-password")
		}
	}
	equal(t, "the replicas", len(f.status()), 3)
	contains(t, f.mustRun("check"), "Redis can be reached", "PostgreSQL can be reached")

	copied := t.TempDir()
	equal(t, "copying a folder", os.CopyFS(filepath.Join(copied, "journal"), os.DirFS(filepath.Join(f.replicas[0].dir, "data", "journal"))), nil)
	_, stderr, _ := f.run("audit", "ship", copied)
	contains(t, stderr, "one is running")

	f.redis.Stop()
	late := configure(t, "redisUrl: %q\ndatabaseUrl: %q", f.redis.URL, f.postgres.URL).launch()
	late.awaitOutput("waits for Redis")
	late.signal(syscall.SIGSTOP) // until the others are back
	f.redis.Start()
	eventually(t, "the others to be back", func() bool { return len(f.status()) == 3 && f.status()[0].State == "ready" })
	late.signal(syscall.SIGCONT)
	<-late.exited
	contains(t, late.output.String(), "secret differs", "has no secret key")
	contains(t, f.mustRun("audit", "verify"), "intact")
}

func TestStatus(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "mcpServers: {a: {%s}, broken: {url: 'http://%s/mcp'}}", child(puppet.Options{}), backing.FreeAddress())
	f.replicas[1].write("gateway.yaml", "rolse: {}")
	f.replicas[1].signal(syscall.SIGHUP)
	var all []replicaStatus
	eventually(t, "the reports", func() bool {
		all = f.status()
		return len(all) == 3 && all[2].ReloadError != "" && !slices.ContainsFunc(all, func(r replicaStatus) bool { return r.State != "ready" || r.AuditBacklog > 0 })
	})
	for i, name := range []string{"one", "three", "two"} {
		r := all[i]
		equal(t, "a replica", []string{r.Name, r.ConfigDigest, r.Servers[0].State, r.Servers[1].State}, []string{name, all[0].ConfigDigest, "ready", "down"})
	}
	contains(t, f.mustRun("status"), "AUDIT BACKLOG", `unknown key "rolse"`, "connection refused", all[0].ConfigDigest, all[0].Version)
	f.replicas[0].kill()
	eventually(t, "the journal to show as left behind", func() bool { return strings.Contains(f.mustRun("status"), "replica one left the journal") })

	alone := startOne(t, "")
	eventually(t, "the report of a gateway without Redis", func() bool { return len(alone.status()) == 1 })
	alone.kill()
	_, stderr, _ := alone.run("status")
	contains(t, stderr, "no gateway is running")
}

func TestAQuestionOutlastsAShortOutage(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "mcpServers: {a: {%s}}", child(puppet.Options{Era: modern}))
	c := f.capable(legacy, "u", everyCapability)
	c.at(f.replicas[0]).call("a__run", "{}").ok()
	s := c.at(f.replicas[1]).startCall("1", "a__run", puppet.Script{Steps: 1, StepMs: 1500, Ask: oneQuestion.Ask})
	s.expect(progress)
	f.redis.Stop()
	time.Sleep(2 * time.Second)
	f.redis.Start()
	asked := s.expect("elicitation/create")
	c.at(f.replicas[2]).post(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, asked.ID, accept)) // which may still get 503
	contains(t, s.rest().report().Answers[0], accept)
}
