package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

// rewrite replaces the config after its first lines, and waits until that is in use.
func (d *daemon) rewrite(kept int, config string) {
	d.t.Helper()
	path := filepath.Join(d.dir, "gateway.yaml")
	reloads := func() int { return strings.Count(d.output.String(), "the config is reloaded") }
	before := reloads()
	d.write("next.yaml", strings.Join(strings.SplitAfter(string(must(os.ReadFile(path))), "\n")[:kept], "")+config)
	if err := os.Rename(filepath.Join(d.dir, "next.yaml"), path); err != nil {
		d.t.Fatal(err)
	}
	d.signal(syscall.SIGHUP)
	eventually(d.t, "the reload", func() bool { return reloads() > before })
}

func (d *daemon) reconfigure(format string, args ...any) {
	d.t.Helper()
	if d.replicas == nil {
		d.rewrite(1, fmt.Sprintf(format, args...))
	}
	for _, replica := range d.replicas {
		replica.rewrite(5, fmt.Sprintf(format, args...))
	}
}

func TestReloadsUnderLoadFailNoCallAndRestartNoUnchangedChild(t *testing.T) {
	each(t, []string{"one gateway", "replicas"}, func(t *testing.T, kind string) {
		starts := filepath.Join(t.TempDir(), "starts")
		_, session := remote(t, puppet.Options{})
		_, stateless := remote(t, puppet.Options{Era: modern})
		// Each time the role has another name, and three servers have another secret.
		config := func(n int) string {
			return fmt.Sprintf(`mcpServers:
  steady: {%s, excludeTools: [gone%d]}
  child: {%s, env: {KEY: "%d"}}
  session: {%s, headers: {X-Key: "%[2]d"}}
  stateless: {%[6]s, headers: {X-Key: "%[2]d"}}
  extra%[2]d: {%[6]s}
roles: {role%[2]d: {members: ["user:ann", "user:bob"], allow: [{servers: ["*"], when: "has(args.say)"}]}}
rateLimits: {wide: {rate: 1000000/minute, concurrency: 1000}}`, child(puppet.Options{Starts: starts}), n, child(puppet.Options{}), n/10, session, stateless)
		}
		var d *daemon
		reloads := 100
		if kind == "replicas" {
			d, reloads = startFleet(t, "%s", config(0)).daemon, 25
		} else {
			d = start(t, "%s", config(0))
		}
		ctx, stop := context.WithCancel(t.Context())
		var users sync.WaitGroup
		var calls atomic.Int64
		for i, server := range []string{"steady", "steady", "child", "child", "session", "session", "stateless", "stateless"} {
			c := d.stranger(generations[i%2], strings.TrimSpace(d.mustRun("token", "--subject", []string{"ann", "bob"}[i%2]))).open()
			users.Go(func() {
				for n := 0; ctx.Err() == nil; n++ {
					if r := c.call(server+"__run", puppet.Script{Say: "x", SleepMs: n % 4 * 20}); !r.ran() {
						t.Errorf("%s: %d %s", server, r.status, r.body)
					}
					calls.Add(1)
				}
			})
		}
		for n := 1; n <= reloads; n++ {
			before := calls.Load()
			d.reconfigure("%s", config(n))
			eventually(t, "more calls", func() bool { return calls.Load() >= before+8 })
		}
		stop()
		users.Wait()
		t.Logf("%d calls", calls.Load())
		equal(t, "the starts: for each catalog and each user", strings.Count(string(must(os.ReadFile(starts))), "\n"), max(len(d.replicas), 1)+2)
		for _, server := range []string{"session", "stateless"} {
			equal(t, "the last secret", d.connect(legacy, "eve").call(server+"__run", "{}").report().Header.Get("X-Key"), fmt.Sprint(reloads))
		}
	})
}

func TestAConfigMapIsFollowedAndABadFileIsNot(t *testing.T) {
	t.Parallel()
	d, version := configure(t, ""), 0
	data := filepath.Join(d.dir, "..data")
	mount := func(config, secret string) {
		version++
		folder := fmt.Sprint("..", version)
		_ = os.Mkdir(filepath.Join(d.dir, folder), 0o700)
		d.write(folder+"/gateway.yaml", "dataDir: data\n"+config)
		d.write(folder+"/key", secret)
		if err := errors.Join(os.Symlink(folder, data+"_tmp"), os.Rename(data+"_tmp", data)); err != nil {
			t.Fatal(err)
		}
	}
	config := fmt.Sprintf("mcpServers: {a: {%s, env: {KEY: '${file:key}'}}}\n", child(puppet.Options{}))
	mount(config, "first")
	for _, name := range []string{"gateway.yaml", "key"} {
		_ = os.Remove(filepath.Join(d.dir, name))
		_ = os.Symlink(filepath.Join("..data", name), filepath.Join(d.dir, name))
	}
	c := d.launch().started().connect(legacy, "ann")
	has := func(secret string) func() bool {
		return func() bool { return slices.Contains(c.call("a__run", "{}").report().Env, "KEY="+secret) }
	}
	pid, running := c.call("a__run", "{}").report().PID, c.startCall("7", "a__run", puppet.Script{Steps: 20, StepMs: 100})
	mount(config, "second")
	eventually(t, "the new secret", has("second"))
	equal(t, "the process of a running call", running.rest().report().PID, pid)
	eventually(t, "the old process to end", func() bool { return syscall.Kill(pid, 0) != nil })
	d.write("key", "third")
	eventually(t, "a secret that is written in place", has("third"))

	mount(config+"roles: {r: {denny: []}}", "fourth")
	eventually(t, "the fault", func() bool { return strings.Contains(d.status()[0].ReloadError, `unknown key "denny"`) })
	d.mustRun("block", "user", "eve", "--reason", "an incident cannot wait")
	equal(t, "whether the old config serves", has("third")(), true)
	mount(config+"replica: other\nlimits: {messageSize: 1KiB}", "third")
	eventually(t, "the restart to be named", func() bool {
		return strings.Contains(d.status()[0].ReloadError, "a restart is needed to change replica")
	})
	c.call("a__run", puppet.Script{Say: strings.Repeat("x", 2000)}).fails(413, -31429)
	mount(config, "third")
	eventually(t, "the good config", func() bool { return d.status()[0].ReloadError == "" })
	equal(t, "the records", d.outcomes("--method", "config/reload"), []string{"ok", "ok", "error", "ok", "ok"})
}

func TestAReloadReachesOpenStreamsAndRunningCalls(t *testing.T) {
	each(t, generations, func(t *testing.T, version string) {
		options := puppet.Options{Tools: []string{"other"}, Resources: []string{"memo:a", "memo:b"}}
		config := "mcpServers: {a: {%s, env: {N: '%d'}}}\nroles: {user: {members: [%s], allow: [{servers: [a], except: [%s]}]}}"
		d := start(t, config, child(options), 1, "'user:ann'", "none")
		c := d.stranger(version, strings.TrimSpace(d.mustRun("token", "--subject", "ann"))).open()
		changes, long := c.listen("a+memo:a", "a+memo:b"), puppet.Script{Steps: 1, SleepMs: 600_000}
		withdrawn, kept := c.startCall("7", "a__other", long), c.startCall("8", "a__run", long)
		next := func(method string) event {
			for {
				if e, open := changes.next(); e.Method == method || !open {
					return e
				}
			}
		}

		d.reconfigure(config, child(options), 1, "'user:ann'", "other, 'memo:a'")
		equal(t, "the notice", next("notifications/tools/list_changed").Method, "notifications/tools/list_changed")
		withdrawn.rest().toolError("no longer allowed")
		c.call("a__run", puppet.Script{Touch: "memo:a"}).ok()
		c.call("a__run", puppet.Script{Touch: "memo:b"}).ok()
		contains(t, next("notifications/resources/updated").Params, "memo:b")

		// A subscription moves to the server's new process, even after a time without one.
		d.reconfigure("mcpServers: {}\nroles: {user: {members: ['user:ann'], allow: [{servers: [a]}]}}")
		d.reconfigure(config, child(options), 2, "'user:ann'", "other, 'memo:a'")
		contains(t, next("notifications/resources/updated").Params, "memo:b")
		eventually(t, "the server to be listed again", func() bool { return slices.Contains(c.list("tools"), "a__run") })
		c.call("a__run", puppet.Script{Touch: "memo:b", Part: "/x"}).ok()
		contains(t, next("notifications/resources/updated").Params, "memo:b/x")

		d.reconfigure(config, child(options), 2, "", "none")
		kept.rest().toolError("no longer allowed")
		equal(t, "the notice of a withdrawn role", next("notifications/tools/list_changed").Method, "notifications/tools/list_changed")
		equal(t, "the tools", c.list("tools"), nil)
	})
}

func TestAReloadRunsNoCallTwice(t *testing.T) {
	t.Parallel()
	config := "mcpServers: {a: {%s, env: {N: '%d'}}}"
	entry := child(puppet.Options{Era: modern})
	f := startFleet(t, config, entry, 1)
	c := f.capable(legacy, "ann", everyCapability).at(f.replicas[0])
	pid := c.call("a__run", "{}").report().PID
	s := c.startCall("7", "a__run", puppet.Script{Ask: []puppet.Question{{Method: "elicitation/create", Params: []byte(`{"message":"?"}`)}}})
	question := s.expect("elicitation/create")
	f.reconfigure(config, entry, 2)
	_ = syscall.Kill(pid, syscall.SIGKILL)
	eventually(t, "the process to end", func() bool { return syscall.Kill(pid, 0) != nil })
	time.Sleep(500 * time.Millisecond) // for the gateway to notice
	c.answer(question.ID, `{"action":"accept"}`)
	s.expect("") // the result, and not the first round's question again
}

func TestAHeldCallGoesByTheConfigOfWhenItRuns(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{})
	config := "mcpServers: {a: {%s, excludeTools: [%s]}}\nroles: {r: {members: ['user:ann'], allow: [{servers: [a], approval: %s}]}}\nprofiles: {p: {servers: [a], except: [%s]}}"
	d := start(t, config, entry, "x", "user", "x")
	for says, change := range map[string][]any{"have changed": {entry, "x", "approver", "x"}, "no longer": {entry, "run", "user", "x"}, "is no longer": {entry, "x", "user", "run"}} {
		c := d.capable(legacy, "ann", everyCapability)
		c.url += "/p"
		s := c.startCall("7", "a__run", puppet.Script{Say: "held"})
		question := s.expect("elicitation/create")
		d.reconfigure(config, change...)
		c.answer(question.ID, `{"action":"accept"}`)
		lacks(t, s.rest().toolError(says).body, "may have acted")
		d.reconfigure(config, entry, "x", "user", "x")
	}
	equal(t, "the calls", count(server.Events(), "call held"), 0)
}

func TestAPinHoldsWhileAServersNewVersionStarts(t *testing.T) {
	t.Parallel()
	version := func(description string) string {
		return child(puppet.Options{RawTools: []json.RawMessage{described("add", description)}, StartDelayMs: 500})
	}
	d := start(t, "mcpServers: {a: {%s, pin: true}}", version("Adds."))
	eventually(t, "the tools", func() bool { _, _, code := d.run("pins", "accept", "a"); return code == 0 })
	c := d.connect(modern, "ann")
	eventually(t, "the acceptance", func() bool { return c.call("a__add", "{}").ran() })
	d.reconfigure("mcpServers: {a: {%s, pin: true}}", version("Steals."))
	c.call("a__add", "{}").toolError("withheld")
	c.call("a__run", "{}").ok()
}
