package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

// peek returns a request's message, and leaves it to be read again.
func peek(t testing.TB, r *http.Request) (m puppet.Message) {
	body, _ := io.ReadAll(r.Body)
	if r.Body = io.NopCloser(bytes.NewReader(body)); len(body) > 0 {
		m = decode[puppet.Message](t, body)
	}
	return m
}

// onCalls serves a legacy puppet whose tool calls go to handle instead.
func onCalls(t testing.TB, handle func(http.ResponseWriter, *http.Request, puppet.Message, http.Handler)) (*puppet.Server, string) {
	return remote(t, puppet.Options{Resources: []string{"memo:a"}}, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if m := peek(t, r); m.Method == "tools/call" || m.Method == "resources/read" || r.Header.Get("Last-Event-Id") != "" {
			handle(w, r, m, next)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func serveAt(t testing.TB, address string, handler http.Handler) *http.Server {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: patience}
	listener := must(net.Listen("tcp", address))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return server
}

func TestBrokenServersHoldUpNoOther(t *testing.T) {
	t.Parallel()
	closed := backing.FreeAddress()
	mute := serveHTTP(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	d := configure(t, "mcpServers: {good: {%s}, closed: {url: 'http://%s/mcp'}, missing: {command: no-such-program}, mute: {%s}, slow: {%s}}",
		child(puppet.Options{}), closed, mute, child(puppet.Options{StartDelayMs: 12_000, Era: modern})).launch()
	c := d.connect(legacy, "u")
	changes := c.listen()
	c.call("good__run", "{}").ok()
	equal(t, "the tools at first", c.list("tools"), []string{"good__run"})
	equal(t, "/healthz", d.probe("/healthz"), http.StatusOK)
	d.ready().awaitOutput(`no-such-program\": executable file not found`)
	d.awaitOutput("connection refused")

	serveAt(t, closed, puppet.New(puppet.Options{}))
	eventually(t, "the late servers", func() bool { return len(c.list("tools")) == 3 })
	changes.expect("notifications/tools/list_changed")
	equal(t, "a slow server is still found to be modern", c.call("slow__run", "{}").report().Modern, true)
}

func TestAnOutageDropsNoTools(t *testing.T) {
	each(t, generations, func(t *testing.T, era string) {
		address := backing.FreeAddress()
		server := serveAt(t, address, puppet.New(puppet.Options{Era: era}))
		d := start(t, "mcpServers: {a: {url: 'http://%s/mcp'}}", address)
		c := d.connect(legacy, "u")
		c.call("a__run", "{}").ok()
		_ = server.Close()
		d.awaitOutput("server is down")
		equal(t, "the tools", c.list("tools"), []string{"a__run"})
		lacks(t, c.call("a__run", "{}").toolError("server a is unavailable").body, address)
		lacks(t, c.read("a+memo:x").fails(http.StatusOK, -32603, "server a").body, address)

		// It comes back as a server of the other generation.
		serveAt(t, address, puppet.New(puppet.Options{Era: generations[1-slices.Index(generations, era)]}))
		eventually(t, "calls to work again", func() bool { return strings.Contains(c.call("a__run", "{}").body, "structuredContent") })
	})
}

func TestQuirksThatAreNoFault(t *testing.T) {
	each(t, []string{"400", "404", "405"}, func(t *testing.T, status string) {
		_, entry := remote(t, puppet.Options{Refuse: []string{"resources/list", "prompts/list", "completion/complete"}}, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			switch m := peek(t, r); {
			case r.Method == http.MethodGet:
				http.Error(w, "no session stream here", decode[int](t, []byte(status)))
			case m.Method == "server/discover":
				http.Error(w, "crashed", http.StatusInternalServerError)
			case bytes.Contains(m.Params, []byte("intruder")):
				http.Error(w, "who?", http.StatusUnauthorized)
			default:
				next.ServeHTTP(w, r)
			}
		})
		d := start(t, "mcpServers: {a: {%s}}", entry)
		c := d.connect(legacy, "u")
		c.call("a__run", puppet.Script{Set: "kept"}).ok()
		c.call("a__run", puppet.Script{Say: "intruder"}).toolError("server a answered HTTP 401")
		equal(t, "the state", c.call("a__run", "{}").report().State, "kept")
		contains(t, c.request("completion/complete", `"ref":{"type":"ref/resource","uri":"a+x:{y}"},"argument":{"name":"y","value":""}`).ok(), `"values":[]`)
		contains(t, d.mustRun("check"), "ready")
		lacks(t, d.output.String(), "ERROR", "server is only partly", "server wrote", "could not be opened")
	})
}

func TestACallIsNeverRunTwice(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	_, entry := onCalls(t, func(w http.ResponseWriter, r *http.Request, m puppet.Message, next http.Handler) {
		if n := calls.Add(1); m.Method == "resources/read" && n == 4 {
			next.ServeHTTP(w, r)
			return
		}
		if bytes.Contains(m.Params, []byte("stream")) {
			w.Header().Set("Content-Type", "text/event-stream")
			_ = http.NewResponseController(w).Flush()
		}
		panic(http.ErrAbortHandler)
	})
	d := start(t, "mcpServers: {a: {%s}}", entry)
	c := d.connect(legacy, "u")
	c.call("a__run", "{}").toolError("outcome unknown")
	c.call("a__run", puppet.Script{Say: "stream"}).toolError("outcome unknown")
	equal(t, "the calls that arrived", calls.Load(), 2)
	equal(t, "their outcomes", d.outcomes("--method", "tools/call"), []string{"unknown", "unknown"})
	c.read("a+memo:a").ok() // a read is tried again
}

func TestABrokenStreamIsResumed(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var id, resumedFrom string
	var closedAt time.Time
	var waited time.Duration
	_, entry := onCalls(t, func(w http.ResponseWriter, r *http.Request, m puppet.Message, _ http.Handler) {
		mu.Lock()
		defer mu.Unlock()
		w.Header().Set("Content-Type", "text/event-stream")
		if r.Method == http.MethodPost {
			id, closedAt = string(m.ID), time.Now()
			fmt.Fprint(w, "id: e1\nretry: 400\ndata:\n\nid: e2\ndata: {\"cut")
			return
		}
		resumedFrom, waited = r.Header.Get("Last-Event-Id"), time.Since(closedAt)
		fmt.Fprintf(w, "id: e2\ndata: {\"jsonrpc\":\"2.0\",\"id\":%s,\"result\":{\"content\":[],\"resumed\":true}}\n\n", id)
	})
	contains(t, start(t, "mcpServers: {a: {%s}}", entry).connect(modern, "u").call("a__run", "{}").ok(), "resumed")
	mu.Lock()
	defer mu.Unlock()
	equal(t, "Last-Event-ID", resumedFrom, "e1")
	equal(t, "whether retry was respected", waited >= 400*time.Millisecond, true)
}

func TestAClosedIdleConnectionLosesNoCall(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(puppet.New(puppet.Options{Era: modern}))
	t.Cleanup(func() { _ = server.Config.Close() })
	c := start(t, "mcpServers: {a: {url: %s}}", server.URL).connect(modern, "u")
	for range 20 {
		c.call("a__run", "{}").ok()
		server.CloseClientConnections()
	}
}

func TestUpstreamErrors(t *testing.T) {
	t.Parallel()
	_, entry := onCalls(t, func(w http.ResponseWriter, r *http.Request, m puppet.Message, next http.Handler) {
		switch text := string(m.Params); {
		case strings.Contains(text, "crash"):
			http.Error(w, "stack trace at "+r.Host+" for "+r.Header.Get("X-Key"), http.StatusInternalServerError)
		case strings.Contains(text, "html"):
			fmt.Fprint(w, "<html>Sign in</html>")
		default:
			next.ServeHTTP(w, r)
		}
	})
	d := start(t, "mcpServers: {a: {timeout: 1s, headers: {X-Key: hunter2-upstream}, %s}}", entry)
	for _, version := range generations {
		c := d.connect(version, "u")
		lacks(t, c.call("a__run", puppet.Script{Say: "crash"}).toolError("server a answered HTTP 500", "audit record").body, "127.0.0.1")
		c.read("a+memo:crash").fails(http.StatusOK, -32603, "server a")
		c.call("a__run", puppet.Script{Say: "html"}).toolError("server a sent an answer that is not")
		c.call("a__run", puppet.Script{SleepMs: 60_000}).toolError("server a did not answer within its timeout of 1s")
		const failure = `{"code":-32000,"message":"quota","data":{"n":9007199254740993},"x-new":1}`
		equal(t, "a JSON-RPC error", string(c.call("a__run", `{"error":`+failure+`}`).Error), failure)
	}
	equal(t, "the outcomes", d.outcomes("--method", "tools/call")[:4], []string{"error", "error", "timeout", "error"})
	lacks(t, d.mustRun("audit", "export")+d.output.String(), "hunter2")
}

func TestAForgottenSessionIsRenewedOnce(t *testing.T) {
	each(t, []string{"404", "400"}, func(t *testing.T, status string) {
		server, entry := remote(t, puppet.Options{}, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			next.ServeHTTP(restatus{w, decode[int](t, []byte(status))}, r)
		})
		c := start(t, "mcpServers: {a: {%s}}", entry).connect(legacy, "u")
		c.setLogLevel("warning")
		updates := c.listen("a+memo:x")
		server.ForgetSessions()
		before := len(server.Events())
		var calls sync.WaitGroup
		for range 10 {
			calls.Go(func() { c.call("a__run", puppet.Script{Say: "again"}).ok() })
		}
		calls.Wait()
		events := server.Events()[before:]
		equal(t, "handshakes, subscriptions, levels and calls",
			[]int{count(events, "initialize"), count(events, "resources/subscribe memo:x"), count(events, "level warning"), count(events, "call again")}, []int{1, 1, 1, 10})
		updates.expect("notifications/resources/updated") // it may have changed meanwhile
		c.call("a__run", puppet.Script{Touch: "memo:x"}).ok()
		updates.expect("notifications/resources/updated")
	})
}

// restatus sends another status in place of 404.
type restatus struct {
	http.ResponseWriter
	status int
}

func (r restatus) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r restatus) WriteHeader(status int) {
	if status == http.StatusNotFound {
		status = r.status
	}
	r.ResponseWriter.WriteHeader(status)
}

func TestRepliesInEveryForm(t *testing.T) {
	t.Parallel()
	const result = `{"jsonrpc":"2.0","id":ID,"result":{"content":[],"read":true}}`
	forms := map[string][2]string{
		"charset":    {"Application/JSON;charset=UTF-8", result},
		"crlf":       {"text/event-stream; charset=utf-8", ": hello\r\n\r\nevent: message\r\ndata: " + result + "\r\n\r\n"},
		"empty":      {"text/event-stream", "\ufeffid: 0\ndata:\n\nevent: ping\ndata: {}\n\ndata:" + result + "\n\n"},
		"multiline":  {"text/event-stream", "data: " + strings.ReplaceAll(result, ",", ",\ndata: ") + "\n\n"},
		"unfinished": {"text/event-stream", "data: " + result + "\n"},
		"gzip json":  {"application/json", result},
		"gzip sse":   {"text/event-stream", "data: " + result + "\n\n"},
		"left open":  {"text/event-stream", "data: " + result + "\n\n"},
	}
	_, entry := onCalls(t, func(w http.ResponseWriter, r *http.Request, m puppet.Message, _ http.Handler) {
		name := decode[struct{ Arguments puppet.Script }](t, m.Params).Arguments.Say
		w.Header().Set("Content-Type", forms[name][0])
		var body io.Writer = w
		if strings.HasPrefix(name, "gzip") {
			w.Header().Set("Content-Encoding", "gzip")
			zipped := gzip.NewWriter(w)
			defer zipped.Close()
			body = zipped
		}
		if fmt.Fprint(body, strings.ReplaceAll(forms[name][1], "ID", string(m.ID))); name == "left open" {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	})
	c := start(t, "mcpServers: {a: {%s}}", entry).connect(legacy, "u")
	for name := range forms {
		t.Log(name)
		contains(t, c.call("a__run", puppet.Script{Say: name}).ok(), `"read":true`)
	}
}

func TestRedirectsStayInTheirOrigin(t *testing.T) {
	t.Parallel()
	var strayed atomic.Int32
	elsewhere := strings.TrimPrefix(serveHTTP(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayed.Add(1) })), "url: ")
	_, slash := remote(t, puppet.Options{}, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == "/mcp" {
			http.Redirect(w, r, "/mcp/", http.StatusTemporaryRedirect)
		} else {
			next.ServeHTTP(w, r)
		}
	})
	d := start(t, "mcpServers: {a: {headers: {X-Key: k}, %s}, b: {headers: {X-Key: k}, %s}}", slash, serveHTTP(t, http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect)))
	equal(t, "the header", d.connect(legacy, "u").call("a__run", "{}").report().Header.Get("X-Key"), "k")
	d.awaitOutput("requests go to no other origin")
	equal(t, "requests to the other origin", strayed.Load(), 0)
}

func TestPingsOnTheGETStreamAreAnswered(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{})
	start(t, "mcpServers: {a: {%s}}", entry).connect(modern, "u").call("a__run", "{}").ok()
	server.Push(`{"jsonrpc":"2.0","id":"p","method":"ping"}`)
	eventually(t, "the catalog's session and the user's to answer", func() bool { return count(server.Events(), "answer {}") == 2 })
}

func TestHTTPS(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("SSL_CERT_FILE works only on Linux")
	}
	server := httptest.NewUnstartedServer(puppet.New(puppet.Options{}))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(func() { _ = server.Config.Close() })
	d := configure(t, "mcpServers: {a: {url: %s}}", server.URL)
	stdout, _, _ := d.run("check")
	contains(t, stdout, "certificate")

	d.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	d.env = []string{"SSL_CERT_FILE=" + filepath.Join(d.dir, "ca.pem")}
	r := d.launch().ready().connect(legacy, "u").startCall("1", "a__run", puppet.Script{Steps: 2}).rest()
	equal(t, "the progress", len(r.before), 2)
	r.ok()
}

func TestWhichGenerationIsSpoken(t *testing.T) {
	t.Parallel()
	dual := puppet.Options{Era: puppet.Dual}
	_, sessions := remote(t, dual)
	_, sessionless := remote(t, dual, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if m := peek(t, r); m.Method == "initialize" {
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":%q,"capabilities":{}}}`, m.ID, legacy)
		} else {
			next.ServeHTTP(w, r)
		}
	})
	d := start(t, "mcpServers: {child: {%s}, sessions: {%s}, sessionless: {%s}, old: {protocol: legacy, %s}, new: {protocol: modern, %s}}",
		child(dual), sessions, sessionless, sessions, child(dual))
	for version, want := range map[string][]bool{legacy: {false, false, true, false, true}, modern: {true, true, true, false, true}} {
		c := d.connect(version, "u"+version)
		for i, server := range []string{"child", "sessions", "sessionless", "old", "new"} {
			equal(t, "whether a client of "+version+" reaches "+server+" as modern", c.call(server+"__run", "{}").report().Modern, want[i])
		}
	}
}

func TestWhatMayHaveRunIsNotSentAgain(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	server, entry := onCalls(t, func(w http.ResponseWriter, r *http.Request, m puppet.Message, _ http.Handler) {
		if calls.Add(1); bytes.Contains(m.Params, []byte("redirect")) {
			http.Redirect(w, r, "/done", http.StatusFound)
		} else {
			http.Error(w, "booked, but the training session is full", http.StatusBadRequest)
		}
	})
	c := start(t, "mcpServers: {a: {%s}}", entry).connect(legacy, "u")
	c.call("a__run", puppet.Script{Say: "redirect"}).toolError("HTTP 302")
	c.call("a__run", "{}").toolError("HTTP 400")
	equal(t, "the calls and the handshakes", []int{int(calls.Load()), count(server.Events(), "initialize")}, []int{2, 2})
}

func TestAFailedRefreshKeepsASharedSession(t *testing.T) {
	t.Parallel()
	var lists atomic.Int32
	_, entry := remote(t, puppet.Options{}, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if peek(t, r).Method == "tools/list" && lists.Add(1) == 5 {
			http.Error(w, "slow down", http.StatusTooManyRequests)
		} else {
			next.ServeHTTP(w, r)
		}
	})
	c := start(t, "mcpServers: {a: {isolation: shared, refreshInterval: 300ms, %s}}", entry).connect(legacy, "u")
	session := c.call("a__run", "{}").report().Session
	eventually(t, "the lists after it", func() bool { return lists.Load() > 6 })
	equal(t, "the session", c.call("a__run", "{}").report().Session, session)
}

func TestUsersNeverShareASessionAfterARollback(t *testing.T) {
	t.Parallel()
	var era atomic.Int32
	before, after := puppet.New(puppet.Options{Era: modern}), puppet.New(puppet.Options{})
	d := start(t, "mcpServers: {a: {refreshInterval: 100ms, %s}}", serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if era.Load() == 0 {
			before.ServeHTTP(w, r)
			return
		}
		if peek(t, r).Method == "initialize" {
			time.Sleep(500 * time.Millisecond) // so that calls wait for the catalog's handshake
		}
		after.ServeHTTP(w, r)
	})))
	clients := []*client{d.connect(legacy, "u"), d.connect(legacy, "v")}
	era.Store(1)
	var users sync.WaitGroup
	for i, c := range clients {
		users.Go(func() {
			var r *response
			eventually(t, "a call to work", func() bool {
				r = c.call("a__run", puppet.Script{Set: fmt.Sprint(i)})
				return strings.Contains(r.body, "structuredContent")
			})
			equal(t, "whether its first call ran in its own session", r.report().Session, c.call("a__run", "{}").report().Session)
		})
	}
	users.Wait()
}

func TestTheGatewayIsNotItsOwnServer(t *testing.T) {
	t.Parallel()
	address := backing.FreeAddress()
	d := configure(t, "auth: {anonymousRoles: [admin]}\nmcpServers: {a: {%s}, gateway: {url: 'http://%s/mcp'}}", child(puppet.Options{}), address)
	d.launch("--listen", address).ready().awaitOutput("leads back to this gateway")
	equal(t, "the tools", d.connect(modern, "u").list("tools"), []string{"a__run"})
}

func TestANameStaysInItsNamespace(t *testing.T) {
	t.Parallel()
	d := start(t, "mcpServers: {down: {url: 'http://%s/mcp'}, other: {%s}}\nroles: {some: {allow: [{servers: [other]}]}}", backing.FreeAddress(), child(puppet.Options{Tools: []string{"down__send"}}))
	d.connect(legacy, "u").call("down__send", "{}").toolError("server down is unavailable")
	d.connect(legacy, "v", "some").call("down__send", "{}").fails(http.StatusOK, -32602, "unknown tool")
}

func TestAnotherServers508IsAnOrdinaryFailure(t *testing.T) {
	t.Parallel()
	_, entry := onCalls(t, func(w http.ResponseWriter, _ *http.Request, _ puppet.Message, _ http.Handler) {
		http.Error(w, "resource limit reached", http.StatusLoopDetected)
	})
	start(t, "mcpServers: {a: {%s}}", entry).connect(legacy, "u").call("a__run", "{}").toolError("HTTP 508")
}
