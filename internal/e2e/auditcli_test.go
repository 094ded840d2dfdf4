package e2e

import (
	"context"
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/audit"
	"github.com/mcpgateway/mcp-gateway/internal/database"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
)

// remotely returns what runs commands against a running gateway, with no config.
func (d *daemon) remotely(token string) *daemon {
	return &daemon{t: d.t, dir: d.t.TempDir(), env: []string{"GATEWAY_URL=" + d.url, "GATEWAY_TOKEN=" + token}}
}

// follow starts a command that does not end by itself.
func (d *daemon) follow(args ...string) (out *output, ended <-chan struct{}) {
	ctx, stop := context.WithCancel(d.t.Context())
	cmd, out, done := d.command(ctx, args...), new(output), make(chan struct{})
	cmd.Stdout, cmd.Stderr = out, out
	if err := cmd.Start(); err != nil {
		d.t.Fatal(err)
	}
	go func() {
		defer close(done)
		_ = cmd.Wait()
	}()
	d.t.Cleanup(func() { stop(); <-done })
	return out, done
}

func TestTheAuditCommands(t *testing.T) {
	t.Parallel()
	const hostile = "=1+1\x1b[2J\u009b\u202e<b>"
	d := start(t, "mcpServers: {a: {%s}}\nroles: {dev: {allow: [{servers: [a], tools: [run]}]}}", upstream(t, "http "+legacy, puppet.Options{Tools: []string{"idle", hostile}}))
	c := d.stranger(legacy, d.token("ann", "dev"))
	c.session = c.request("initialize", `"protocolVersion":"`+legacy+`","capabilities":{},"clientInfo":{"name":`+string(puppet.JSON(hostile))+`}`).header.Get("Mcp-Session-Id")
	c.list("tools")
	c.call("a__run", puppet.Script{Say: hostile}).ok()
	c.call(hostile, "{}").fails(200, -32602)
	id := d.lastRecord("--name", "run").ID

	for name, by := range map[string]*daemon{"locally": d, "through the gateway": d.remotely(d.token("auditor", "auditor"))} {
		table := by.mustRun("audit", "query", "--subject", "ann", "--since", "2h")
		contains(t, table, id, "a/run", "denied", `\u001b[2J`)
		lacks(t, table, "tools/list", "initialize")
		contains(t, by.mustRun("audit", "query", "--all"), "tools/list", "initialize")
		equal(t, "the lines of a search "+name, strings.Count(by.mustRun("audit", "query", "--search", "<B>", "--subject", "ann", "--format", "jsonl"), "\n"), 1)
		shown, top := by.mustRun("audit", "show", id), by.mustRun("audit", "top", "--subject", "ann")
		contains(t, shown, "roles:      dev", "allowed by roles.dev.allow[0]", `"say": "=1+1\u001b[2J\u009b\u202e<b>"`)
		contains(t, strings.Join(strings.Fields(top), " "), "ann - 2 0 1 2", "a run 1 0 0 1", "a idle 0 0 0 0 unused")
		file, usage := by.mustRun("audit", "export", "--format", "csv", "--subject", "ann"), by.mustRun("audit", "top", "--format", "csv")
		rows := must(csv.NewReader(strings.NewReader(file)).ReadAll())
		equal(t, "the client in the CSV "+name, []string{rows[0][8], rows[4][8]}, []string{"client", `'=1+1\u001b[2J\u009b\u202e<b>`})
		lines := by.mustRun("audit", "export", "--subject", "ann")
		equal(t, "the client in JSON "+name, decode[record](t, []byte(strings.Split(lines, "\n")[0])).Client, hostile)
		lacks(t, file+usage, ",=")
		lacks(t, table+shown+top+file+usage+lines+by.mustRun("audit", "top", "--format", "jsonl"), "\x1b", "\u009b", "\u202e")
		contains(t, by.mustRun("audit", "verify"), "the chain is intact")

		tail, _ := by.follow("audit", "tail", "--server", "a")
		eventually(t, "the latest records "+name, func() bool { return strings.Contains(tail.String(), id) })
		d.connect(modern, "bob").call("a__run", puppet.Script{Say: name, SleepMs: 1200}).ok()
		eventually(t, "a new record "+name, func() bool { return strings.Contains(tail.String(), name) })
		equal(t, "how often the first is shown", strings.Count(tail.String(), id+" "), 1)
		for says, args := range map[string][]string{
			"there is no audit record": {"show", "x-1"}, "it is empty": {"query", "--subject", ""}, "tool_error": {"query", "--outcome", "rejected"},
			"how long ago": {"export", "--since", "yesterday"}, "no such file": {"verify", "--checkpoints", "none.log"},
		} {
			_, stderr, code := by.run(append([]string{"audit"}, args...)...)
			contains(t, stderr, says)
			equal(t, says, code, 1)
		}
	}

	// A tail ends with its permission.
	tail, ended := d.remotely(d.token("temp", "auditor")).follow("audit", "tail")
	eventually(t, "the tail", func() bool { return strings.Contains(tail.String(), "OUTCOME") })
	d.mustRun("block", "user", "temp", "--reason", "left")
	<-ended
	contains(t, tail.String(), "no longer allowed")
}

func TestConfiguredRedaction(t *testing.T) {
	t.Parallel()
	d := start(t, "mcpServers: {a: {%s}}\naudit: {payloads: full, redact: {keys: [date_of_birth, '*iban'], patterns: ['\\b\\d{16}\\b']}}", child(puppet.Options{}))
	c := d.connect(modern, "ann")
	c.call("a__run", `{"say":"card 4111111111111111, order 7","who":{"dateOfBirth":"1970-02-03","payeeIBAN":["DE02"],"card":4111111111111111}}`).ok()
	c.call("a__run", puppet.Script{Error: []byte(`{"code":1,"message":"4111111111111111 is declined"}`)})
	var journal string
	for _, path := range must(filepath.Glob(filepath.Join(d.dir, "data", "journal", "*", "*.jsonl"))) {
		journal += string(must(os.ReadFile(path)))
	}
	contains(t, journal, "card [redacted], order 7", "[redacted] is declined")
	lacks(t, journal, "4111111111111111", "1970-02-03", "DE02")
}

func TestRetention(t *testing.T) {
	t.Parallel()
	const settings = "secret: " + fleetSecret + "\naudit: {retention: %s}"
	d := configure(t, settings, "6m")
	_, stderr, _ := d.run("check")
	contains(t, stderr, "m is for minutes")
	dataDir := filepath.Join(d.dir, "data")
	db := must(database.Open("", dataDir))
	defer db.Close()
	for _, days := range []int{40, 20} {
		log := must(audit.Open(audit.NewStore(db), audit.Options{DataDir: dataDir, Secrets: seal.Secrets{Current: fleetSecret}}))
		must(log.Record(audit.Call{Time: time.Now().AddDate(0, 0, -days), Subject: "ann"}, audit.End{Outcome: "ok"}))
		equal(t, "closing it", log.Close(t.Context()), nil)
	}
	for i, retention := range []string{"30d", "10d"} {
		if d.write("gateway.yaml", "dataDir: data\n"+fmt.Sprintf(settings, retention)); i == 0 {
			d.launch().started()
		}
		eventually(t, "the retention", func() bool { return len(d.records("--method", "audit/prune")) == i+1 })
		equal(t, "the records that are left", len(d.records("--subject", "ann")), 1-i)
		contains(t, d.mustRun("audit", "verify"), "intact", "retention has removed the records before")
	}
}

func TestCommandsThatRunTogetherVerify(t *testing.T) {
	t.Parallel()
	d := start(t, "mcpServers: {}")
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			for range 4 {
				_, stderr, code := d.run("audit", "verify")
				equal(t, "its exit code, with "+stderr, code, 0)
			}
		})
	}
	all.Wait()
}
