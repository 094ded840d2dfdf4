package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func (d *daemon) leftBehind() (journals []string) {
	d.t.Helper()
	stdout, _, _ := d.run("status", "--json")
	for _, j := range decode[struct{ JournalsLeftBehind []struct{ Journal string } }](d.t, []byte(stdout)).JournalsLeftBehind {
		journals = append(journals, j.Journal)
	}
	return journals
}

func TestABackupOfARunningGatewayRestores(t *testing.T) {
	t.Parallel()
	config := fmt.Sprintf("secret: %s\nmcpServers: {a: {%s}}", fleetSecret, child(puppet.Options{}))
	d := start(t, "%s", config)
	key := strings.TrimSpace(d.mustRun("keys", "create", "--subject", "bot", "--role", "admin"))
	c := d.connect(modern, "u")
	c.call("a__run", "{}").ok()
	c.startCall("7", "a__run", puppet.Script{Steps: 1, SleepMs: 600_000}).expect(progress)
	d.mustRun("backup", "file?.db")
	_, stderr, _ := d.run("backup", "file?.db")
	contains(t, stderr, "file exists")
	equal(t, "the mode", must(os.Stat(filepath.Join(d.dir, "file?.db"))).Mode().Perm(), 0o600)
	_, stderr, _ = d.run("audit", "write-off", strings.Split(d.lastRecord("--method", "tools/call").ID, "-")[0], "--reason", "a mistake")
	contains(t, stderr, "is left behind")

	for _, backup := range []string{string(must(os.ReadFile(filepath.Join(d.dir, "file?.db")))), d.mustRun("backup", "-")} {
		restored := configure(t, "%s", config)
		if err := os.Mkdir(filepath.Join(restored.dir, "data"), 0o700); err != nil {
			t.Fatal(err)
		}
		restored.write("data/gateway.db", backup)
		restored.launch().started().stranger(modern, key).call("a__run", "{}").ok()
		equal(t, "the outcomes", restored.outcomes("--subject", "u"), []string{"ok", "running"})
		var open []string
		eventually(t, "only the journal of the backed-up gateway to be open", func() bool {
			open = restored.leftBehind()
			return len(open) == 1
		})
		restored.mustRun("audit", "write-off", open[0], "--reason", "restored")
		equal(t, "the outcomes after that", restored.outcomes("--subject", "u"), []string{"ok", "unknown"})
		restored.awaitMetric(0, "audit_journals_left_behind")
		contains(t, restored.lastRecord("--method", "audit/writeOff").Arguments, "restored")
		contains(t, restored.mustRun("audit", "verify"), "intact")
	}
	empty := configure(t, "secret: %s", fleetSecret)
	empty.write("gateway.db", "")
	_, stderr, _ = empty.run("audit", "verify", "--data-dir", ".")
	contains(t, stderr, "there is no audit log")
	equal(t, "the outcomes of the backups", d.outcomes("--method", "audit/backup"), []string{"ok", "error", "ok"})
}

func TestAJournalIsWrittenOffOnlyWhereItIsLost(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "mcpServers: {}")
	victim := f.replicas[0]
	victim.awaitMetric(0, "audit_backlog_entries")
	victim.kill()
	eventually(t, "its journal to be left behind", func() bool { return len(f.leftBehind()) == 1 })
	journal := f.leftBehind()[0]
	_, stderr, _ := victim.run("audit", "write-off", journal, "--reason", "a mistake")
	contains(t, stderr, "it is not lost")
	_, stderr, _ = f.run("backup", "copy.db")
	contains(t, stderr, "pg_dump")
	f.mustRun("audit", "write-off", journal, "--reason", "the disk has burnt")
	equal(t, "what is left behind", f.leftBehind(), nil)
	contains(t, f.mustRun("audit", "verify"), "intact")
}

func TestAWrongWriteOffLosesNoEntryAndBreaksNoChain(t *testing.T) {
	each(t, []string{"dead", "running"}, func(t *testing.T, state string) {
		postgres := backing.StartPostgres(t)
		config := fmt.Sprintf("secret: %s\ndatabaseUrl: %q\nmcpServers: {a: {%s}}", fleetSecret, postgres.URL, child(puppet.Options{}))
		d, elsewhere := start(t, "%s", config), configure(t, "%s", config)
		c := d.connect(modern, "u")
		c.startCall("7", "a__run", puppet.Script{Steps: 1, SleepMs: 600_000}).expect(progress)
		d.awaitMetric(0, "audit_backlog_entries")
		postgres.Kill()
		for range 3 {
			c.call("a__run", puppet.Script{Say: "evidence"}).ok()
		}
		if d.signal(syscall.SIGSTOP); state == "dead" {
			d.kill()
		}
		postgres.Start()
		_, stderr, _ := elsewhere.run("audit", "write-off", elsewhere.leftBehind()[0], "--reason", "a mistake")
		contains(t, stderr, "--force")
		elsewhere.mustRun("audit", "write-off", elsewhere.leftBehind()[0], "--reason", "a mistake", "--force")

		var code int
		if state == "dead" {
			_, stderr, code = elsewhere.run("audit", "ship", filepath.Join(d.dir, "data"))
		} else {
			d.signal(syscall.SIGCONT)
			d.awaitOutput("stopping")
			d.stop()
			stderr, code = d.output.String(), d.cmd.ProcessState.ExitCode()
		}
		contains(t, stderr, "was written off", ".damaged")
		kept := must(filepath.Glob(filepath.Join(d.dir, "data", "journal", "*.damaged")))
		equal(t, "the exit code, and the calls that are kept", []int{code, strings.Count(string(must(os.ReadFile(kept[0]))), "evidence")}, []int{1, 3})
		d.launch().started().connect(modern, "u").call("a__run", "{}").ok()
		equal(t, "the outcomes", d.outcomes("--subject", "u"), []string{"unknown", "ok"})
		contains(t, d.mustRun("audit", "verify"), "intact")
	})
}
