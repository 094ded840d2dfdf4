package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func linesOf(path string) []string {
	text, _ := os.ReadFile(path)
	return strings.Fields(string(text))
}

// alive reports whether a process runs. One that only waits to be reaped does not.
func alive(pid any) bool {
	if stat, err := os.ReadFile(fmt.Sprintf("/proc/%v/stat", pid)); err == nil {
		return !strings.Contains(string(stat), ") Z ")
	}
	return exec.Command("sh", "-c", fmt.Sprint("kill -0 ", pid)).Run() == nil
}

func TestTheProbeFallsBackAndIsRemembered(t *testing.T) {
	each(t, []string{"exit", "silent", "stuck", "invalid"}, func(t *testing.T, reaction string) {
		starts := filepath.Join(t.TempDir(), "starts")
		d := start(t, "mcpServers: {a: {%s}}", child(puppet.Options{OnDiscover: reaction, Starts: starts}))
		d.awaitOutput("server is ready")
		before := len(linesOf(starts))
		equal(t, "the processes that it took", before, map[bool]int{true: 1, false: 2}[reaction == "invalid"])
		d.connect(modern, "u").call("a__run", "{}").ok()
		equal(t, "the processes for the next link", len(linesOf(starts))-before, 1)
	})
}

func TestNoProcessIsLeft(t *testing.T) {
	t.Parallel()
	pids := filepath.Join(t.TempDir(), "pids")
	const wrapper = `trap '' TERM; sleep 600 & echo $! $$ >> "$1"; "$0" puppet '{}'; sleep 600`
	d := start(t, "mcpServers: {a: {command: sh, args: %s}}", puppet.JSON([]string{"-c", wrapper, must(os.Executable()), pids}))
	d.connect(legacy, "u").call("a__run", "{}").ok()
	equal(t, "the processes", len(slices.DeleteFunc(linesOf(pids), func(pid string) bool { return !alive(pid) })), 4)
	d.stop()
	equal(t, "the exit code", d.cmd.ProcessState.ExitCode(), 0)
	eventually(t, "them to be gone", func() bool { return !slices.ContainsFunc(linesOf(pids), func(pid string) bool { return alive(pid) }) })
}

func TestAnExitFailsItsCallsAndIsRepaired(t *testing.T) {
	each(t, []string{"user", "shared"}, func(t *testing.T, isolation string) {
		d := start(t, "mcpServers: {a: {isolation: %s, env: {API_TOKEN: hunter2-child}, %s}}", isolation, child(puppet.Options{}))
		c := d.connect(legacy, "u")
		for range 3 {
			pending := c.startCall("1", "a__run", puppet.Script{Steps: 1, SleepMs: 600_000})
			pending.expect("notifications/progress")
			r := c.call("a__run", puppet.Script{Exit: 3, Stderr: 1, Say: " out of cheese, with hunter2-child"}).toolError("outcome unknown")
			lacks(t, r.body, "cheese")
			pending.rest().toolError("outcome unknown")
			c.call("a__run", "{}").ok()
		}
		d.awaitOutput("exit status 3")
		contains(t, d.output.String(), "out of cheese")
		lacks(t, d.output.String()+d.lastRecord("--outcome", "unknown").Reason, "hunter2")
	})
}

func TestAServerThatAlwaysExitsIsRetriedEverMoreSlowly(t *testing.T) {
	t.Parallel()
	starts := filepath.Join(t.TempDir(), "starts")
	d := start(t, `mcpServers: {a: {protocol: legacy, command: sh, args: [-c, 'echo $$ >> "$0"; echo "no licence key" >&2; exit 4', %s]}}`, starts)
	c := d.connect(legacy, "u")
	for began := time.Now(); time.Since(began) < 3*time.Second; {
		c.read("a+memo:x").fails(http.StatusOK, -32603, "server a is unavailable")
	}
	if n := len(linesOf(starts)); n < 3 || n > 20 {
		t.Errorf("it was started %d times", n)
	}
	stdout, _, code := d.run("check")
	equal(t, "the exit code of check", code, 1)
	contains(t, stdout, "exit status 4", "no licence key")
}

func TestNoiseIsSkippedAndCounted(t *testing.T) {
	t.Parallel()
	d := start(t, "mcpServers: {a: {%s}}", child(puppet.Options{Noisy: true}))
	c := d.connect(legacy, "u")
	contains(t, c.call("a__run", puppet.Script{Say: "héllo", Stderr: 256 << 10}).ok(), "héllo")
	c.call("a__run", puppet.Script{Raw: `{"jsonrpc":"2.0","id":ID,"result":{"n":NaN}}`}).toolError("cannot be read")
	contains(t, d.mustRun("check"), "lines of output that were not MCP messages")
}

func TestAChildThatStopsReadingIsReplaced(t *testing.T) {
	t.Parallel()
	c := start(t, "mcpServers: {a: {timeout: 2s, %s}}", child(puppet.Options{})).connect(legacy, "u")
	eventually(t, "it to start", func() bool { return !strings.Contains(c.call("a__run", "{}").body, "isError") })
	first := c.call("a__run", "{}").report().PID
	c.call("a__run", puppet.Script{Deaf: true}).toolError("timeout of 2s")
	c.call("a__run", puppet.Script{Say: strings.Repeat("x", 1<<20)}).toolError("timeout of 2s")
	eventually(t, "a new process", func() bool { return !strings.Contains(c.call("a__run", "{}").body, "isError") })
	eventually(t, "the old one to be gone", func() bool { return !alive(first) })
}

func TestAChildGetsFewVariables(t *testing.T) {
	t.Parallel()
	d := configure(t, `mcpServers: {a: {cwd: "${userDir}/work", env: {OWN: "${SOURCE}", FILE: "${userDir}/x"}, %s}}`, child(puppet.Options{}))
	d.env = []string{"GATEWAY_SECRET=s", "AWS_SECRET_ACCESS_KEY=s", "SOURCE=a: b # $(c) ${HOME}", "LC_TIME=C", "no_proxy=internal"}
	d.launch().ready()
	one, other := d.connect(legacy, "../u").call("a__run", "{}").report(), d.connect(legacy, "v").call("a__run", "{}").report()
	env := strings.Join(one.Env, "\n")
	contains(t, env, "OWN=a: b # $(c) ${HOME}", "LC_TIME=C", "no_proxy=internal", "PATH=", filepath.Join("data", "users"))
	lacks(t, env, "SECRET", "SOURCE=", "..")
	if one.Dir == other.Dir || filepath.Base(one.Dir) != "work" {
		t.Errorf("the users' folders are %s and %s", one.Dir, other.Dir)
	}
}

func TestProcessesAreCappedAndClosedWhenIdle(t *testing.T) {
	t.Parallel()
	d := start(t, "mcpServers: {a: {isolation: session, idleTimeout: 1s, %s}}\nlimits: {processes: 3, processesPerUser: 2}", child(puppet.Options{}))
	var busy []*stream
	var clients []*client
	for _, user := range []string{"u", "u", "v"} {
		c := d.connect(legacy, user)
		clients, busy = append(clients, c), append(busy, c.startCall("1", "a__run", puppet.Script{Steps: 1, SleepMs: 600_000}))
		busy[len(busy)-1].expect("notifications/progress")
	}
	third := d.connect(legacy, "u")
	third.call("a__run", "{}").toolError("limits.processesPerUser")
	d.connect(legacy, "w").call("a__run", "{}").toolError("limits.processes)")
	equal(t, "the outcome", d.lastRecord().Outcome, "limited")

	equal(t, "the status of DELETE", clients[0].begin(http.MethodDelete, "").rest().status, http.StatusOK)
	busy[0].rest().fails(http.StatusOK, -31499, "session has ended")
	eventually(t, "its place to be free", func() bool { return !strings.Contains(third.call("a__run", "{}").body, "isError") })
	pid := third.call("a__run", "{}").report().PID
	eventually(t, "the idle process to end", func() bool { return !alive(pid) })
	third.call("a__run", "{}").ok()
}

func TestConcurrencyQueuesCalls(t *testing.T) {
	t.Parallel()
	c := start(t, "mcpServers: {a: {concurrency: 1, %s}}", child(puppet.Options{})).connect(legacy, "u")
	first := c.startCall("1", "a__run", puppet.Script{Steps: 1, SleepMs: 600_000, Say: "first"})
	first.expect("notifications/progress")
	second := c.startCall("2", "a__run", puppet.Script{Say: "second"}) // returns once it has waited a second
	c.post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}`)
	second.rest().fails(http.StatusOK, -31499)
	c.post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`)
	equal(t, "how often the queued call ran", count(c.call("a__run", "{}").report().Events, "call second"), 0)
}

func TestSIGTERMLetsCallsFinish(t *testing.T) {
	t.Parallel()
	d := start(t, "mcpServers: {a: {%s}}", child(puppet.Options{}))
	c := d.connect(legacy, "u")
	changes, call := c.listen(), c.startCall("1", "a__run", puppet.Script{Steps: 2, StepMs: 500})
	call.expect("notifications/progress")
	_ = d.cmd.Process.Signal(syscall.SIGHUP)
	d.awaitOutput("SIGHUP")
	_ = d.cmd.Process.Signal(syscall.SIGTERM)
	changes.rest()
	call.rest().ok()
	<-d.exited
	equal(t, "the exit code", d.cmd.ProcessState.ExitCode(), 0)
	equal(t, "the outcome", d.outcomes("--method", "tools/call"), []string{"ok"})
}
