package e2e

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func startOne(t testing.TB, settings string) *daemon {
	t.Helper()
	return start(t, "mcpServers: {a: {%s}}\n%s", child(puppet.Options{}), settings)
}

func TestAnswersComeInAFormThatTheClientAccepts(t *testing.T) {
	each(t, generations, func(t *testing.T, version string) {
		const json, events = "application/json", "text/event-stream"
		c := startOne(t, "").connect(version, "u")
		c.call("a__run", "{}").ok()
		c.url += "/"
		for accept, want := range map[string]string{json: json, events: events, "*/*": events, "": events, "text/event-stream;q=0, application/*": json} {
			r := c.with("Accept", accept).startCall("1", "a__run", puppet.Script{Steps: 1}).rest()
			r.ok()
			equal(t, "the type for Accept: "+accept, r.header.Get("Content-Type"), want)
		}
		equal(t, "the type of a quick answer", c.request("tools/list", "").header.Get("Content-Type"), json)
		equal(t, "the same for a client of streams alone", c.with("Accept", events).request("tools/list", "").header.Get("Content-Type"), events)
		c.with("Accept", "text/html").request("tools/list", "").fails(http.StatusNotAcceptable, -32600, "Accept")
		c.with("Content-Type", "text/plain").request("tools/list", "").fails(http.StatusUnsupportedMediaType, -32600, "Content-Type")
	})
}

func TestASilentCallIsKeptAlive(t *testing.T) {
	t.Parallel()
	s := startOne(t, "").connect(legacy, "u").startCall("1", "a__run", puppet.Script{SleepMs: 17_000})
	equal(t, "X-Accel-Buffering", s.header.Get("X-Accel-Buffering"), "no")
	r := s.rest()
	r.ok()
	contains(t, r.body, ": keep-alive\n\n")
}

func TestSessions(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{})
	d := start(t, "mcpServers: {a: {%s}}\nlimits: {sessionsPerUser: 3, sessions: 4}", entry)
	c := d.connect(legacy, "u")
	stale := c.with("Mcp-Session-Id", "stale")
	stale.request("ping", "").fails(http.StatusNotFound, -32600, "initialize")
	c.with("Mcp-Session-Id", "").request("ping", "").fails(http.StatusBadRequest, -32600, "Mcp-Session-Id")
	c.with("Mcp-Protocol-Version", "1999-01-01").request("ping", "").fails(http.StatusBadRequest, -32022, legacy)
	contains(t, stale.initialize().ok(), legacy)
	contains(t, d.stranger("2025-06-18", c.token).initialize().ok(), `"protocolVersion":"2025-06-18"`)
	c.initialize().fails(http.StatusTooManyRequests, -31429, "limits.sessionsPerUser")
	contains(t, d.stranger("2031-01-01", d.token("v")).initialize().ok(), `"protocolVersion":"`+legacy)
	d.stranger(legacy, d.token("w")).initialize().fails(http.StatusTooManyRequests, -31429, "limits.sessions)")

	c.call("a__run", "{}").ok()
	equal(t, "the server's sessions", server.Sessions(), 2)
	changes := c.listen()
	equal(t, "the status of DELETE", c.begin(http.MethodDelete, "").rest().status, http.StatusOK)
	changes.rest()
	c.request("ping", "").fails(http.StatusNotFound, -32600)
	eventually(t, "the server's session to end too", func() bool { return server.Sessions() == 1 })
	equal(t, "the status of a GET with no session", d.connect(modern, "u").begin(http.MethodGet, "").rest().status, http.StatusMethodNotAllowed)
}

func TestAnIdleSessionOutlastsWhatItHolds(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{})
	c := start(t, "mcpServers: {a: {idleTimeout: 300ms, %s}}", entry).connect(legacy, "u")
	c.call("a__run", "{}").ok()
	eventually(t, "the link to close", func() bool { return server.Sessions() == 1 })
	c.call("a__run", "{}").ok()
}

func TestASecondGETReplacesTheFirst(t *testing.T) {
	t.Parallel()
	c := startOne(t, "").connect(legacy, "u")
	first := c.listen("a+memo:x")
	second := c.listen()
	equal(t, "what the first carried", len(first.rest().before), 0)
	c.call("a__run", puppet.Script{Touch: "memo:x"}).ok()
	second.expect("notifications/resources/updated")
}

func TestHostsAndOrigins(t *testing.T) {
	t.Parallel()
	d := configure(t, "publicUrl: https://mcp.example.com\nallowedOrigins: ['https://app.example.com']\nmcpServers: {}")
	address := backing.FreeAddress()
	d.launch("--listen", address).url = "http://" + address
	c := d.ready().connect(modern, "u")
	c.with("Host", "mcp.example.com", "Origin", "https://mcp.example.com").request("tools/list", "").ok()
	c.with("Host", "rebound.example").request("tools/list", "").fails(http.StatusForbidden, -31403, "publicUrl")
	for _, origin := range []string{"https://evil.example", "null", "http://localhost:1", "https://app.example.com.evil.example"} {
		c.with("Origin", origin).request("tools/list", "").fails(http.StatusForbidden, -31403, "allowedOrigins")
	}
	equal(t, "the outcome", d.lastRecord().Outcome, "denied")

	page := c.with("Origin", "https://app.example.com")
	contains(t, page.request("tools/list", "").header.Get("Access-Control-Expose-Headers"), "Mcp-Session-Id")
	preflight := page.with("Authorization", "", "Access-Control-Request-Headers", "authorization, mcp-param-x").begin(http.MethodOptions, "").rest()
	equal(t, "the status of a preflight", preflight.status, http.StatusNoContent)
	equal(t, "its origin", preflight.header.Get("Access-Control-Allow-Origin"), "https://app.example.com")
	contains(t, preflight.header.Get("Access-Control-Allow-Headers"), "mcp-param-x")
}

func TestAClientThatStopsReadingIsDropped(t *testing.T) {
	t.Parallel()
	d := startOne(t, "limits: {messageSize: 1MiB}")
	c := d.connect(modern, "u")
	conn := must(net.Dial("tcp", strings.TrimPrefix(d.url, "http://")))
	defer conn.Close()
	flood := c.message("1", "tools/call", toolParams("a__run", puppet.Script{Say: "flood", Steps: 60, StepSize: 512 << 10, SleepMs: 600_000}), `"progressToken":1`)
	if err := c.newRequest(t.Context(), http.MethodPost, flood).Write(conn); err != nil {
		t.Fatal(err)
	}
	// These go through the same process, behind the flood.
	for range 20 {
		c.call("a__run", "{}").ok()
	}
	eventually(t, "its call to be cancelled", func() bool { return count(c.call("a__run", "{}").report().Events, "cancelled flood") == 1 })
	resp := must(http.ReadResponse(bufio.NewReader(conn), nil))
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err == nil {
		t.Error("the broken stream looks complete")
	}
}

func TestBadMessagesAreRefusedClearly(t *testing.T) {
	t.Parallel()
	c := startOne(t, "limits: {messageDepth: 20}").connect(legacy, "u")
	for body, want := range map[string]struct {
		code int
		text string
	}{
		``:                                {-32700, "not valid JSON"},
		`{"jsonrpc":"2.0","id":1,"metho`:  {-32700, "not valid JSON"},
		`{"jsonrpc":"2.0","method":"a"}x`: {-32700, "more data"},
		`"text"`:                          {-32600, "object"},
		`{"id":1,"method":"ping"}`:        {-32600, "jsonrpc"},
		`{"jsonrpc":"2.0","id":null,"method":"ping"}`:                                        {-32600, "id"},
		`{"jsonrpc":"2.0","id":1,"method":"ping","params":[]}`:                               {-32600, "params"},
		`[{"jsonrpc":"2.0","id":1,"method":"ping"}]`:                                         {-32600, "2025-03-26"},
		"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"\xff\"}":                                 {-32700, "UTF-8"},
		c.message("1", "tools/call", toolParams("a__run", `{"a":`+strings.Repeat("[", 1e6))): {-31429, "limits.messageDepth"},
	} {
		c.post(body).fails(http.StatusBadRequest, want.code, want.text, "audit record")
	}
	c.request("tools/call", "").fails(http.StatusOK, -32602, "name")
	c.call("a__run", "[1]").fails(http.StatusOK, -32602, "arguments")
	c.request("made/up", "").fails(http.StatusOK, -32601)
	c.request("subscriptions/listen", "").fails(http.StatusOK, -32601)
}

func TestLinksAndRequestsAreCapped(t *testing.T) {
	t.Parallel()
	_, entry := remote(t, puppet.Options{})
	d := start(t, "mcpServers: {a: {%s}}\nlimits: {linksPerUser: 1, linksPerServer: 2, requestsPerUser: 1, subscriptions: 1}", entry)
	u, v := d.connect(legacy, "u"), d.connect(modern, "v")
	u.call("a__run", "{}").ok()
	d.connect(legacy, "u").call("a__run", "{}").toolError("limits.linksPerUser")
	v.call("a__run", "{}").ok()
	d.connect(legacy, "w").call("a__run", "{}").toolError("limits.linksPerServer")
	v.request("subscriptions/listen", `"notifications":{"resourceSubscriptions":["a+x:1","a+x:2"]}`).fails(http.StatusOK, -31429, "limits.subscriptions")
	u.startCall("1", "a__run", puppet.Script{Steps: 1, SleepMs: 600_000}).expect("notifications/progress")
	u.call("a__run", "{}").toolError("limits.requestsPerUser")
	v.call("a__run", "{}").ok()
}
