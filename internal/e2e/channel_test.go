package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
)

func (d *daemon) tokenFor(ttl time.Duration) string {
	return must(auth.Issue(must(seal.StoredSecret(filepath.Join(d.dir, "data"))), auth.Identity{Subject: "ada", Roles: []string{"admin"}}, ttl))
}

func TestEachTransportRefusesWhatItMust(t *testing.T) {
	each(t, append([]string{"mcp"}, lines...), func(t *testing.T, transport string) {
		d := start(t, "limits: {messageSize: 100KiB}\nallowedOrigins: [https://app.example.com]\n%s", oneServer(t))
		token, expired, large := d.token("ada"), d.tokenFor(-time.Hour), puppet.Script{Say: strings.Repeat("x", 3<<20)}
		if transport == "stdio" {
			d.bridge(modern, d.url, "GATEWAY_TOKEN="+expired).call("a__run", "{}").fails(200, -31401, "expired")
			d.bridge(modern, d.url, "XDG_STATE_HOME="+d.dir).call("a__run", "{}").fails(200, -31503, "GATEWAY_TOKEN")
			for _, url := range []string{d.url + "/mcp?access_token=" + token, strings.Replace(d.url, "//", "//ada:"+token+"@", 1)} {
				_, stderr, _ := d.run("connect", url)
				contains(t, stderr, "must hold no password or token")
				lacks(t, stderr, token)
			}
		} else {
			for _, verb := range []string{"GET", "POST"} {
				request := verb + " /" + transport
				upgrade := []string{"Connection", "Upgrade", "Upgrade", "websocket", "Sec-WebSocket-Version", "13", "Sec-WebSocket-Key", "dGhlIHNhbXBsZSBub25jZQ=="}
				d.plainly(token, request, "", append(upgrade, "Origin", "https://other.example.com")...).is(403, "allowedOrigins")
				contains(t, d.plainly(expired, request, "", upgrade...).is(401, "expired").header.Get("WWW-Authenticate"), "invalid_token")
				d.plainly(token, request+"?access_token="+token, "", append(upgrade, "Authorization", "")...).is(401)
				d.plainly(token, request+"/other", "", upgrade...).is(404, "no profile")
				d.plainly(token, request+"?profile=other", "", upgrade...).is(400, "a part of the path")
			}
			equal(t, "the refusals' records", d.outcomes("--method", "GET"), []string{"denied", "unauthenticated", "unauthenticated", "error", "error"})
			preflight := d.plainly("", "OPTIONS /"+transport, "", "Origin", "https://app.example.com").is(204)
			equal(t, "the allowed origin", preflight.header.Get("Access-Control-Allow-Origin"), "https://app.example.com")
		}
		if transport == "mcp" {
			d.connect(modern, "ada").call("a__run", puppet.Script{Say: large.Say[:200_000]}).fails(413, -31429, "limits.messageSize")
			return
		}
		l, status := d.dial(transport, legacy, token), map[bool][]int{true: {413, 400}, false: {200, 200}}[transport == "sse" || transport == "poll"]
		lacks(t, l.c.url+l.text.String(), token)
		l.startRun("100", oneQuestion)
		question := l.await("elicitation/create")
		if status[0] != 200 { // a client that goes on sending may not get to read the refusal
			large.Say = large.Say[:200_000]
		}
		r := l.exchange(l.c.message("101", "tools/call", toolParams("a__run", large))).fails(status[0], -31429, "limits.messageSize")
		equal(t, "whether the refusal names its call", string(r.ID) == "101", status[0] == 200)
		equal(t, "its record", len(d.records("--outcome", "limited")), 1)
		l.exchange("{not JSON").fails(status[1], -32700)
		l.exchange(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a__run","Name":"other"}}`).fails(status[1], -32602, "case-sensitive")
		bad := l.exchange(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":"yes"}`, question.ID)).fails(status[1], -32600)
		equal(t, "whether a bad answer's refusal on the stream has its id", string(bad.ID) == string(question.ID), status[1] != 200)
		equal(t, "the call that ran meanwhile", len(l.exchange(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, question.ID, accept)).report().Answers), 1)
		l.request("initialize", `"protocolVersion":"`+legacy+`"`).fails(200, -32600, "already")
		d.dial(transport, modern, token).exchange(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`).fails(200, -32600, "initialize")
	})
}

func TestAChannelCarriesAllThatStreamableHTTPDoes(t *testing.T) {
	each(t, lines, func(t *testing.T, transport string) {
		server, entry := remote(t, puppet.Options{Tools: []string{"other"}, Resources: []string{"memo:a"}})
		d := start(t, "mcpServers: {a: {%s, isolation: shared}}\nprofiles: {lean: {servers: [a], tools: [other]}}", entry)
		token := d.token("ada")
		for _, version := range generations {
			for _, narrow := range []string{"/lean", "?allowed_tools=a__other"} {
				l := d.dial(transport+narrow, version, token)
				lacks(t, l.request("tools/list", "").ok(), "a__run")
				l.call("a__run", "{}").fails(200, -32602)
				l.call("a__other", "{}").ok()
			}

			l := d.dial(transport, version, token)
			if version == legacy {
				l.request("resources/subscribe", `"uri":"a+memo:a"`).ok()
			} else {
				l.send(l.c.message("50", "subscriptions/listen", `"notifications":{"toolsListChanged":true,"resourceSubscriptions":["a+memo:a"]}`))
				l.await("notifications/subscriptions/acknowledged")
			}
			d.connect(legacy, "ada").call("a__run", puppet.Script{Touch: "memo:a"}).ok()
			contains(t, l.await("notifications/resources/updated").Params, "a+memo:a")
			server.AddTool("new"+version, 1)
			l.await("notifications/tools/list_changed")

			r := l.exchange(l.c.message("9007199254740993", "tools/call", toolParams("a__run", `{"n":9007199254740993}`)))
			contains(t, string(r.ID)+string(r.report().Params), "9007199254740993{", `"n":9007199254740993`)

			l.startRun("60", puppet.Script{Say: version, Steps: 1, SleepMs: 600_000})
			l.await("notifications/progress")
			l.send(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":60}}`)
			eventually(t, "the cancellation", func() bool { return count(server.Events(), "cancelled "+version) == 1 })
			equal(t, "the next response", string(l.exchange(l.c.message("61", "tools/list", "")).ID), "61")
		}
		old := d.dial(transport, "2025-03-26", token)
		old.send("[" + old.c.message("7", "tools/call", toolParams("a__run", `{"result":{"content":[],"n":"seven"}}`)) + "," + old.c.message("8", "tools/call", toolParams("a__none", "{}")) + "]")
		eventually(t, "the batch's answer", func() bool { return strings.Contains(old.text.String(), `,{"jsonrpc":"2.0","id":8,"error"`) })
		contains(t, old.text.String(), `[{"jsonrpc":"2.0","id":7,`, "seven")
	})
}

func TestLargeAnswersDoNotPushEachOtherOut(t *testing.T) {
	t.Parallel()
	d := start(t, "limits: {messageSize: 6MiB}\n%s", oneServer(t))
	c := d.stranger(modern, d.token("ada")).to(d.url + "/poll")
	c.session = c.post("").header.Get("Mcp-Session-Id")
	const calls = 6 // more than the stream holds
	for range calls {
		equal(t, "the status", c.call("a__run", puppet.Script{Bytes: 5 << 20}).status, 202)
	}
	eventually(t, "the calls' ends", func() bool { return count(d.outcomes("--method", "tools/call"), "ok") == calls })
	for seq := range calls {
		_, got := c.pollAt("seq=" + strconv.Itoa(seq))
		equal(t, "the next number", got.Next, seq+1)
		equal(t, "whether the result is whole", len(got.Messages[0]) > 5<<20, true)
	}
	for _, transport := range lines {
		l := d.dial(transport, modern, d.token("ada"))
		contains(t, l.call("a__run", `{"say":"passes","padding":"`+strings.Repeat("x", 5<<20)+`"}`).ok(), "passes")
	}
}

func TestARepeatedPollLosesNothingAndARepeatedPostRunsOnce(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{})
	d := start(t, "mcpServers: {a: {%s}}\nroles: {user: {allow: [{servers: [a]}]}}", entry)
	c := d.stranger(legacy, d.token("ada")).to(d.url + "/poll")
	first := c.initialize()
	c.session = first.header.Get("Mcp-Session-Id")
	equal(t, "the status", first.status, 202)
	greeted, _ := c.pollAt("seq=0")
	again, got := c.pollAt("")
	equal(t, "the same poll again", again.body, greeted.body)
	equal(t, "the next number", got.Next, 1)
	empty, _ := c.pollAt("seq=1&wait=0")
	equal(t, "a poll that finds nothing", empty.body+empty.header.Get("Cache-Control"), `{"messages":[],"next":1}no-store`)

	for range 3 {
		equal(t, "the status", c.to(c.url+"?n=5").post(c.message("2", "tools/call", toolParams("a__run", puppet.Script{Say: "once", Steps: 20}), `"progressToken":1`)).status, 202)
	}
	eventually(t, "all its messages", func() bool {
		_, got = c.pollAt("seq=1")
		return got.Next == 22
	})
	equal(t, "the calls", count(server.Events(), "call once"), 1)
	for query, status := range map[string]int{"seq=23": 410, "seq=-1": 400, "seq=x": 400, "seq=22&wait=61": 400} {
		r, _ := c.pollAt(query)
		equal(t, query, r.status, status)
	}

	// The session is its user's, and of its own kind. What was asked under some roles is not for others.
	weak := c.as(d.token("ada", "user"))
	stranger, _ := c.as(d.token("bob")).pollAt("seq=0")
	stranger.fails(404, -32600)
	c.to(d.url+"/mcp").call("a__run", "{}").fails(404, -32600)
	c.with("Mcp-Session-Id", d.connect(legacy, "ada").session).call("a__run", "{}").fails(404, -32600)
	c.call("a__run", puppet.Script{Say: "private"})
	refused, _ := weak.pollAt("seq=22")
	refused.fails(409, -31409, "other roles")
	mine, _ := c.pollAt("seq=22")
	contains(t, mine.body, "private")
	refused, _ = weak.pollAt("seq=22")
	refused.fails(410, -32600)
	_, got = weak.pollAt("seq=23")
	contains(t, got.Messages[0], "list_changed")

	equal(t, "the status of DELETE", c.begin(http.MethodDelete, "").rest().status, 200)
	gone, _ := c.pollAt("seq=0")
	gone.fails(404, -32600)
}

func TestAnEventStreamIsResumedWithANewToken(t *testing.T) {
	t.Parallel()
	d := start(t, "%s", oneServer(t))
	l := d.dial("sse", legacy, d.tokenFor(5*time.Second))
	first, plain := l.stream, d.dial("sse", legacy, l.c.token)
	l.stream = l.c.to(d.url+"/sse").with("Last-Event-ID", strings.SplitAfter(l.c.url, "=")[1]+"-1").begin(http.MethodGet, "")
	first.rest()
	l.startRun("7", puppet.Script{Steps: 70, StepMs: 100})
	plain.startRun("7", puppet.Script{SleepMs: 7000})
	var last event
	steps := 0
	for e, open := l.next(); open; e, open = l.next() {
		last, steps = e, steps+1
	}
	l.call("a__run", "{}").fails(401, -31401, "expired")
	l.c.token = d.token("ada")
	l.stream = l.c.to(d.url+"/sse").with("Last-Event-ID", last.eventID).begin(http.MethodGet, "")
	r := l.response()
	r.ok()
	equal(t, "the other steps", r.steps(), upTo(steps+1, 70))
	contains(t, l.text.String(), "data: "+strings.TrimPrefix(l.c.url, d.url)+"\n")
	l.call("a__run", "{}").ok()
	// One that has never resumed may be unable to.
	plain.response().ok()
	plain.ends()
	again := d.stranger(legacy, d.token("ada")).to(d.url+"/sse").begin(http.MethodGet, "")
	eventually(t, "an endpoint", func() bool { return strings.Contains(again.text.String(), "\nid: ") })
	l.c.to(d.url+strings.Fields(again.text.String())[3]).call("a__run", "{}")
	contains(t, again.expect("").Result, "structuredContent")
	equal(t, "another user's try", l.c.to(d.url+"/sse").as(d.token("bob")).with("Last-Event-ID", last.eventID).begin(http.MethodGet, "").rest().status, 404)
}

func TestAWebSocketEndsWithItsTokenOrItsUsersAccess(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{})
	d := start(t, "mcpServers: {a: {%s}}", entry)
	token := d.tokenFor(5 * time.Second)
	idle, busy := d.dial("ws", modern, token), d.dial("ws", legacy, token)
	busy.startRun("7", puppet.Script{SleepMs: 7000})
	idle.ends()
	equal(t, "the code", websocket.CloseStatus(idle.closed), websocket.StatusPolicyViolation)
	busy.call("a__run", "{}").fails(200, -31401, "expired")
	busy.response().ok()
	busy.ends()

	blocked, polling := d.dial("ws", legacy, d.token("bob")), d.dial("sse", legacy, d.token("bob"))
	d.mustRun("block", "user", "bob", "--reason", "left")
	blocked.ends()
	polling.ends()

	leaving := d.dial("ws", legacy, d.token("eve"))
	leaving.startRun("7", puppet.Script{Say: "left", Steps: 1, SleepMs: 600_000})
	leaving.await("notifications/progress")
	_ = leaving.ws.CloseNow()
	eventually(t, "all sessions but the catalog's to end", func() bool { return server.Sessions() == 1 })
	eventually(t, "the call's end", func() bool { return d.lastRecord("--method", "tools/call").Outcome == "cancelled" })

	d.plainly(d.token("eve"), "GET /ws", "").is(426, "Upgrade")
	_, resp, _ := websocket.Dial(t.Context(), d.url+"/ws", &websocket.DialOptions{Subprotocols: []string{"chat", "bearer." + d.token("eve")}})
	equal(t, "the status without the subprotocol", resp.StatusCode, 400)
}

func TestAChannelFollowsAReloadOfRoles(t *testing.T) {
	each(t, []string{"sse", "ws"}, func(t *testing.T, transport string) {
		server, entry := remote(t, puppet.Options{})
		const config = "mcpServers: {a: {%s}}\nroles: {none: {}, user: {members: [%s], allow: [{servers: [a]}]}}"
		d := start(t, config, entry, "")
		l := d.dial(transport, legacy, d.token("ada", "none"))
		l.call("a__run", "{}").fails(200, -32602)
		eventually(t, "the listener", func() bool { return len(d.records("--method", "subscriptions/listen", "--outcome", "ok")) == 1 })
		d.reconfigure(config, entry, "'user:ada'")
		l.await("notifications/prompts/list_changed") // as a listener with the new roles begins
		l.await("notifications/resources/list_changed")
		eventually(t, "the next listener", func() bool { return len(d.records("--method", "subscriptions/listen", "--outcome", "ok")) == 2 })
		server.AddTool("new", 1)
		l.await("notifications/tools/list_changed")
		l.call("a__new", "{}").ok()
	})
}

func TestAChannelOutlastsItsReplica(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{Era: modern})
	f := startNamedFleet(t, backing.StartRedis(t).URL, []string{"one", "two"}, "mcpServers: {a: {%s}}", entry)
	one, two, token := f.replicas[0], f.replicas[1], f.token("ada")
	// The session's home is where it began.
	open := func() *line {
		l := &line{c: f.stranger(legacy, token).to(one.url + "/poll"), stream: &stream{t: t, events: make(chan event, 1000)}}
		l.c.session = l.c.post("").header.Get("Mcp-Session-Id")
		l.c.url = two.url + "/poll"
		l.send = func(text string) *response {
			equal(t, "the status", l.c.post(text).status, 202)
			return nil
		}
		go l.poll()
		return l.greet()
	}

	l, socket, events := open(), one.dial("ws", legacy, token), one.dial("sse", legacy, token)
	for _, client := range []*line{l, socket, events} {
		client.startRun("7", puppet.Script{Steps: 20, StepMs: 100})
		client.await("notifications/progress")
	}
	one.signal(syscall.SIGTERM)
	var last string
	for _, client := range []*line{l, socket, events} {
		r := client.response()
		r.ok()
		equal(t, "the steps while it stops", r.steps(), upTo(2, 20))
		last = r.before[len(r.before)-1].eventID
	}
	socket.ends()
	equal(t, "the code", websocket.CloseStatus(socket.closed), websocket.StatusServiceRestart)
	events.ends()
	<-one.exited
	l.call("a__run", "{}").ok()
	events.c.url = strings.Replace(events.c.url, one.url, two.url, 1)
	events.stream = events.c.to(two.url+"/sse").with("Last-Event-ID", last).begin(http.MethodGet, "")
	equal(t, "the response that follows the last step", string(events.response().ID), "7")
	events.call("a__run", "{}").ok()

	one.launch().ready()
	l = open()
	l.c.version = modern
	l.c = l.c.with("Mcp-Protocol-Version", "")
	call := l.c.message("8", "tools/call", toolParams("a__run", puppet.Script{Say: "once", Steps: 1, SleepMs: 600_000}), `"progressToken":8`)
	l.c.to(l.c.url + "?n=1").post(call)
	l.await("notifications/progress")
	one.kill()
	l.response().toolError("outcome unknown", `"resultType":"complete"`)
	equal(t, "the status of the same message", l.c.to(l.c.url+"?n=1").post(call).status, 202)
	l.call("a__run", "{}").ok()
	equal(t, "the calls", count(server.Events(), "call once"), 1)
}

func TestAFrozenReplicaRunsNoCallThatAnotherHasTakenOver(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{Era: modern})
	f := startNamedFleet(t, backing.StartRedis(t).URL, []string{"one", "two"}, "mcpServers: {a: {%s}}", entry)
	one, two := f.replicas[0], f.replicas[1]
	c := f.stranger(modern, f.token("ada")).to(one.url + "/poll")
	c.session = c.post("").header.Get("Mcp-Session-Id")
	c.url = two.url + "/poll"
	c.to(c.url+"?n=1").call("a__run", "{}")
	c.pollAt("seq=0")
	one.signal(syscall.SIGSTOP)
	equal(t, "the status", c.to(c.url+"?n=2").call("a__run", puppet.Script{Say: "once"}).status, 202)
	one.signal(syscall.SIGCONT)
	r, _ := c.pollAt("seq=1")
	contains(t, r.body, "once")
	eventually(t, "the first replica to be back", func() bool {
		r, _ := c.to(one.url + "/poll").pollAt("seq=2&wait=1")
		return r.status == 200
	})
	equal(t, "the calls", count(server.Events(), "call once"), 1)
}

func TestAClientThatIsAheadOfRedisIsToldSo(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "%s", oneServer(t))
	l := f.replicas[0].dial("sse", modern, f.token("ada"))
	l.startRun("7", puppet.Script{Steps: 600, StepMs: 100})
	l.await("notifications/progress")
	must(f.redis.Do("CLIENT", "PAUSE", "3000", "WRITE"))
	last := l.await("notifications/progress")
	for range 5 { // the first of these may have been stored
		last = l.await("notifications/progress")
	}
	f.replicas[0].kill()
	var status int
	eventually(t, "a takeover", func() bool {
		s := l.c.to(f.replicas[1].url+"/sse").with("Last-Event-ID", last.eventID).begin(http.MethodGet, "")
		defer s.close()
		if status = s.status; status == 200 { // Redis has run the write that was paused
			contains(t, (&line{stream: s}).response().Result, "outcome unknown")
		}
		return status != 503
	})
	equal(t, "whether it goes on whole or is refused", status == 200 || status == 410, true)
}

func TestUnreadAnswersStayWithinTheReplayBuffer(t *testing.T) {
	t.Parallel()
	d := start(t, "limits: {replayBuffer: 1MiB}\nmcpServers: {a: {%s}}\nroles: {none: {}}", upstream(t, "http "+modern, puppet.Options{}))
	c := d.stranger(modern, d.token("ada")).to(d.url + "/poll")
	c.session = c.post("").header.Get("Mcp-Session-Id")
	for range 5 {
		c.call("a__run", puppet.Script{Bytes: 300_000})
	}
	eventually(t, "the session to be lost", func() bool {
		r, _ := c.pollAt("seq=0")
		return r.status == 410
	})
}

func TestAWithdrawnRoleEndsTheReplay(t *testing.T) {
	t.Parallel()
	const config = "%sroles: {none: {}, user: {members: [%s], allow: [{servers: [a]}]}}"
	servers := oneServer(t)
	d := start(t, config, servers, "'user:ada'")
	c := d.stranger(modern, d.token("ada", "none")).to(d.url + "/poll")
	c.session = c.call("a__run", puppet.Script{Say: "private"}).header.Get("Mcp-Session-Id")
	r, _ := c.pollAt("seq=0")
	contains(t, r.body, "private")
	d.reconfigure(config, servers, "")
	r, _ = c.pollAt("seq=0")
	r.fails(410, -32600)
	r, _ = c.pollAt("seq=1&wait=0")
	equal(t, "the status of the next poll", r.status, 200)
}
