package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func TestAPIKeys(t *testing.T) {
	t.Parallel()
	d := configure(t, "mcpServers: {a: {%s}}\nauth: {localTokens: false}\nroles: {ci: {allow: [{servers: [a], tools: [run]}]}}", child(puppet.Options{Tools: []string{"more"}}))
	create := func(ttl string) *client {
		return d.stranger(modern, strings.TrimSpace(d.mustRun("keys", "create", "--subject", "ci-bot", "--role", "ci", "--ttl", ttl, "--note", "night\x1b[2Jly")))
	}
	early := create("1h").token
	d.launch().started()
	equal(t, "its tools", d.stranger(modern, early).list("tools"), []string{"a__run"})
	c, brief := create("30d"), create("1s")
	c.call("a__run", puppet.Script{Say: c.token}).ok()
	id := d.lastRecord("--method", "tools/call").CredentialID
	c.as(c.token[:len(c.token)-1]+"0").call("a__run", "{}").fails(401, -31401)
	eventually(t, "the expiry", func() bool { return strings.Contains(brief.call("a__run", "{}").body, "the API key expired") })

	listening, running := c.listen(), c.startCall("7", "a__run", puppet.Script{Steps: 1, SleepMs: 600_000})
	d.mustRun("keys", "revoke", id)
	running.rest().toolError("no longer allowed")
	listening.rest().fails(200, -31403, "no longer allowed")
	c.call("a__run", "{}").fails(401, -31401, "revoked")
	d.stranger(modern, early).call("a__run", "{}").ok()

	list := d.mustRun("keys", "list")
	contains(t, list, id+"  revoked", "expired", "active", `night\u001b[2Jly`)
	equal(t, "the audited changes", slices.Concat(d.outcomes("--method", "keys/create"), d.outcomes("--method", "keys/revoke")), []string{"ok", "ok", "ok", "ok"})
	d.mustRun("audit", "verify")
	d.stop()
	secret := c.token[len(c.token)-40:]
	lacks(t, list+d.mustRun("audit", "export")+d.output.String()+string(must(os.ReadFile(filepath.Join(d.dir, "data", "gateway.db")))), secret)
}

func TestBlocksHoldOnEveryReplica(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{Tools: []string{"other"}, Resources: []string{"memo:a"}})
	f := startFleet(t, "mcpServers: {shop: {%s, namespace: s}, b: {%s}}", entry, child(puppet.Options{}))
	for n, block := range []struct {
		kind, what string
		status     int
		says       string
	}{
		{"tool", "s__run", 200, "blocked the tool"}, {"server", "shop", 200, "blocked the server"},
		{"user", "ann", 403, "blocked your access"}, {"token", `"authorization: bearer ` + f.token("ann") + `"`, 401, "blocked the token"},
	} {
		var clients []*client
		var calls, streams []*stream
		for i, replica := range f.replicas {
			c := f.connect(generations[(i+n)%2], "ann").at(replica)
			clients, streams = append(clients, c), append(streams, c.listen())
			calls = append(calls, c.startCall("7", "s__run", puppet.Script{Say: block.kind, Steps: 1, SleepMs: 600_000}))
		}
		f.mustRun("block", block.kind, block.what, "--reason", "an incident")
		blocked := time.Now()
		for i, c := range clients {
			calls[i].rest().toolError("no longer allowed")
			r := c.call("s__run", "{}")
			equal(t, "the status under a block on a "+block.kind, r.status, block.status)
			contains(t, r.body, block.says)
			lacks(t, r.body, "an incident")
			if block.status != http.StatusOK {
				streams[i].rest()
				continue
			}
			streams[i].expect("notifications/tools/list_changed")
			equal(t, "whether it is listed", slices.Contains(c.list("tools"), "s__run"), false)
			c.call("b__run", "{}").ok()
			equal(t, "whether a resource can be read", c.read("s+memo:a").Error == nil, block.kind == "tool")
		}
		t.Logf("a block on a %s held everywhere after %v", block.kind, time.Since(blocked))
		eventually(t, "the server to hear of it", func() bool { return count(server.Events(), "cancelled "+block.kind) == 3 })
		contains(t, f.mustRun("block", "list"), "an incident")
		f.mustRun("unblock", block.kind, block.what)
		for _, c := range clients {
			eventually(t, "the block to be lifted", func() bool { return strings.Contains(c.call("s__run", "{}").body, "structuredContent") })
		}
	}
	contains(t, f.awaitRecords(3, "--outcome", "denied")[0].Reason, "has blocked the tool shop/run: an incident")
	equal(t, "the audited changes", len(f.records("--method", "blocks/add"))+len(f.records("--method", "blocks/remove")), 8)
	lacks(t, f.mustRun("audit", "export"), f.token("ann"))

	c := f.connect(modern, "ann")
	f.mustRun("block", "tool", "shop/run", "--reason", "brief", "--for", "3s")
	eventually(t, "the brief block", func() bool { return strings.Contains(c.call("s__run", "{}").body, "blocked the tool until") })
	eventually(t, "its end", func() bool { return strings.Contains(c.call("s__run", "{}").body, "structuredContent") })
	for _, wrong := range [][]string{{"block", "server", "shp", "--reason", "x"}, {"block", "user", "x"}, {"block", "tool", "nothing", "--reason", "x"}, {"block", "tool", "s__*", "--reason", "x"}, {"unblock", "user", "x"}} {
		_, _, code := f.run(wrong...)
		equal(t, strings.Join(wrong, " "), code, 1)
	}
}

func TestBlocksOutlastAnOutageOfTheDatabase(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "mcpServers: {a: {%s}}", upstream(t, "http "+modern, puppet.Options{}))
	ann, bob, one, two := f.connect(modern, "ann"), f.connect(modern, "bob"), f.replicas[0], f.replicas[1]
	f.mustRun("block", "user", "ann", "--reason", "left")
	for _, replica := range f.replicas {
		eventually(t, "the block", func() bool { return ann.at(replica).call("a__run", "{}").status == http.StatusForbidden })
	}
	f.postgres.Kill()
	restart := func(replica *daemon, forget bool) {
		if replica.kill(); forget {
			_ = os.Remove(filepath.Join(replica.dir, "data", "registry"))
		}
		replica.launch()
	}
	holds := func(replica *daemon) {
		ann.at(replica.ready()).call("a__run", "{}").fails(403, -31403)
		bob.at(replica).call("a__run", "{}").ok()
	}
	restart(one, true)
	holds(one) // by the other replicas
	for _, replica := range f.replicas {
		replica.kill()
	}
	restart(two, true)
	ann.at(two).call("a__run", "{}").fails(503, -31503, "keys and blocks")
	equal(t, "its readiness", two.probe("/readyz"), http.StatusServiceUnavailable)
	restart(one, false)
	holds(one) // by its own copy
	holds(two)
	f.postgres.Start()
}
