package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

// duplex serves a puppet over "sse" or "websocket" behind wrap, which may be nil, and returns its config.
func duplex(t testing.TB, transport string, options puppet.Options, wrap func(http.ResponseWriter, *http.Request) bool) (*puppet.Server, string) {
	server := puppet.New(options)
	entry := serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case wrap != nil && !wrap(w, r):
		case transport == "sse":
			server.ServeSSE(w, r)
		default:
			server.ServeSocket(w, r)
		}
	}))
	if transport == "websocket" {
		entry += ", transport: websocket"
	}
	return server, entry
}

var duplexes = []string{"sse", "websocket"}

func TestAServerIsConnectedAgainAfterADrop(t *testing.T) {
	each(t, duplexes, func(t *testing.T, transport string) {
		var down atomic.Bool
		server, entry := duplex(t, transport, puppet.Options{Resources: []string{"memo:a"}}, func(w http.ResponseWriter, _ *http.Request) bool {
			if down.Load() {
				w.WriteHeader(http.StatusBadGateway)
			}
			return !down.Load()
		})
		d := start(t, "limits: {messageSize: 6MiB}\nmcpServers: {a: {%s, headers: {X-Key: secret}}}", entry)
		ada, bob := d.connect(legacy, "ada"), d.connect(modern, "bob")
		equal(t, "the header", ada.call("a__run", puppet.Script{Set: "hers"}).report().Header.Get("X-Key"), "secret")
		equal(t, "another user's state", bob.call("a__run", "{}").report().State, "")
		contains(t, ada.call("a__run", puppet.Script{Bytes: 5 << 20}).ok(), "xxx")
		ada.call("a__run", puppet.Script{Bytes: 7 << 20}).toolError("limits.messageSize")
		equal(t, "the state after a message that is too large", ada.call("a__run", "{}").report().State, "hers")

		changes := ada.listen("a+memo:a")
		running := ada.startCall("70", "a__run", puppet.Script{Say: "once", Steps: 1, SleepMs: 600_000})
		running.expect("notifications/progress")
		down.Store(true)
		server.HangUp()
		running.rest().toolError("outcome unknown")
		lacks(t, bob.call("a__run", "{}").toolError("server a ").body, "127.0.0.1")
		equal(t, "the tools in the outage", bob.list("tools"), []string{"a__run"})
		down.Store(false)
		changes.expect("notifications/resources/updated")
		ada.call("a__run", puppet.Script{Touch: "memo:a"}).ok()
		changes.expect("notifications/resources/updated")
		equal(t, "the calls", count(server.Events(), "call once"), 1)
		server.AddTool("new", 1)
		eventually(t, "the catalog to follow", func() bool { return len(bob.list("tools")) == 2 })
	})
}

func TestAConnectionToAServerIsOneReplicas(t *testing.T) {
	each(t, duplexes, func(t *testing.T, transport string) {
		server, entry := duplex(t, transport, puppet.Options{}, nil)
		_, signed := duplex(t, transport, puppet.Options{}, func(w http.ResponseWriter, r *http.Request) bool {
			if r.Header.Get("Authorization") == "" {
				w.WriteHeader(http.StatusUnauthorized)
			}
			return r.Header.Get("Authorization") != ""
		})
		f := startFleet(t, "mcpServers: {a: {%s}, b: {%s, auth: {type: jwt}}}", entry, signed)
		c := f.connect(legacy, "ada")
		for _, tool := range []string{"a__run", "b__run"} {
			c.at(f.replicas[0]).call(tool, puppet.Script{Set: "kept"}).ok()
			for range 3 {
				equal(t, "the state", c.call(tool, "{}").report().State, "kept")
			}
		}
		equal(t, "the connections, with one for each catalog", server.Sessions(), 4)
		f.replicas[0].stop()
		c.call("a__run", "{}").toolError("lost its state")
		equal(t, "the state after that", c.call("a__run", "{}").report().State, "")
	})
}

func TestAServersTransportIsFoundOrItsFaultIsNamed(t *testing.T) {
	t.Parallel()
	var reached atomic.Bool
	elsewhere := originIn(serveHTTP(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) })))
	events := func(text string) string {
		return serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet {
				w.WriteHeader(http.StatusMethodNotAllowed)
				return
			}
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, text)
		}))
	}
	_, anyMethod := duplex(t, "sse", puppet.Options{}, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/mcp" {
			r.Method = http.MethodGet
		}
		return true
	})
	inner := start(t, "%s", oneServer(t))
	behind := fmt.Sprintf("headers: {Authorization: Bearer %s}, url: ", inner.token("outer"))
	_, streamable := remote(t, puppet.Options{})
	for entry, wanted := range map[string]string{
		anyMethod:                   " sse ",
		behind + inner.url + "/sse": " sse ",
		behind + strings.Replace(inner.url, "http", "ws", 1) + "/ws": " websocket ",
		"url: " + inner.url + "/ws, transport: websocket":            "401",
		streamable + ", transport: sse":                              "404",
		streamable + ", transport: websocket":                        "404",
		"url: " + inner.url + "/nothing":                             "404",
		events("event: endpoint\ndata: " + elsewhere + "/m\n\n"):     "no other origin",
		events("data: {}\n\n") + ", transport: sse":                  "endpoint event",
		"url: ws://127.0.0.1:1, transport: sse":                      "that of a WebSocket",
		"command: x, transport: websocket":                           "has a command",
	} {
		stdout, stderr, code := configure(t, "mcpServers: {a: {%s}}", entry).run("check")
		contains(t, stdout+stderr, wanted)
		equal(t, "whether the check passes for "+entry, code == 0, strings.HasPrefix(wanted, " "))
	}
	equal(t, "whether another origin was reached", reached.Load(), false)
}
