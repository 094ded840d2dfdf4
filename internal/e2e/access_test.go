package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func TestOverlappingCallsKeepTheirOwnAnswers(t *testing.T) {
	each(t, upstreams, func(t *testing.T, kind string) {
		d := start(t, "mcpServers: {a: {isolation: shared, %s}}", upstream(t, kind, puppet.Options{}))
		clients := []*client{d.connect(legacy, "u"), d.connect(modern, "v")}
		var calls sync.WaitGroup
		for i := range 30 {
			calls.Go(func() {
				marker := fmt.Sprintf(`"call %d"`, i)
				r := clients[i%2].startCall("1", "a__run", puppet.Script{Say: strings.Trim(marker, `"`), Steps: 3, StepMs: 20}).rest()
				contains(t, r.ok(), `"text":`+marker)
				equal(t, "the progress events", len(r.before), 3)
				for _, e := range r.before {
					contains(t, e.Params, marker, `"progressToken":1`)
				}
			})
		}
		calls.Wait()
	})
}

func TestStateAndGainedToolsStayWithTheirOwner(t *testing.T) {
	t.Parallel()
	_, entry := remote(t, puppet.Options{})
	d := start(t, "mcpServers: {child: {%s}, remote: {%s}}", child(puppet.Options{}), entry)
	mine, myOther, theirs := d.connect(legacy, "u"), d.connect(legacy, "u"), d.connect(legacy, "v")
	myChanges, theirChanges := mine.listen(), theirs.listen()
	for _, server := range []string{"child", "remote"} {
		mine.call(server+"__run", puppet.Script{Set: "private", AddTool: "gained", Notices: 1}).ok()
		equal(t, "my state, through the new tool at once", mine.call(server+"__gained", "{}").report().State, "private")
		myChanges.expect("notifications/tools/list_changed")
		equal(t, "their state", theirs.call(server+"__run", "{}").report().State, "")
		theirs.call(server+"__gained", "{}").fails(http.StatusOK, -32602, "unknown tool")
	}
	equal(t, "their tools", theirs.list("tools"), []string{"child__run", "remote__run"})
	equal(t, "the tools of my other session", myOther.list("tools"), []string{"child__gained", "child__run", "remote__run"})
	equal(t, "its state in the child", myOther.call("child__run", "{}").report().State, "private")
	equal(t, "its state in the remote server", myOther.call("remote__run", "{}").report().State, "")
	d.stop()
	equal(t, "the notices that they got", len(theirChanges.rest().before), 0)
}

func TestBadTokensAreRefusedAndRecorded(t *testing.T) {
	t.Parallel()
	d := startOne(t, "")
	good := d.token("u")
	parts := strings.Split(good, ".")
	encode := base64.RawURLEncoding.EncodeToString
	claims := string(must(base64.RawURLEncoding.DecodeString(parts[1])))
	expired := strings.TrimSpace(d.mustRun("token", "--subject", "late", "--role", "admin", "--ttl", "1ms"))
	for token, why := range map[string]string{
		"":        "no token",
		"garbage": "not a JWT",
		expired:   "expired",
		encode([]byte(`{"alg":"none","typ":"JWT"}`)) + "." + parts[1] + ".":                           "algorithm",
		parts[0] + "." + encode([]byte(strings.Replace(claims, `"u"`, `"root"`, 1))) + "." + parts[2]: "signature",
		configure(t, "").token("u"): "this gateway's secret",
	} {
		r := d.stranger(modern, token).call("a__run", puppet.Script{Say: "intruder"}).fails(http.StatusUnauthorized, -31401, why)
		contains(t, r.header.Get("WWW-Authenticate"), "Bearer")
		got := d.lastRecord()
		equal(t, "the record", []string{got.Outcome, got.Method, got.Name, got.Subject}, []string{"unauthenticated", "tools/call", "a__run", map[string]string{expired: "late"}[token]})
		contains(t, r.body, got.ID)
	}
	equal(t, "the calls that got through", count(d.connect(modern, "u").call("a__run", "{}").report().Events, "call intruder"), 0)
	lacks(t, d.mustRun("audit", "export")+d.output.String(), parts[2], strings.Split(expired, ".")[2])
}

func TestAnonymousCallersMustBeLocal(t *testing.T) {
	t.Parallel()
	d := startOne(t, "auth: {anonymousRoles: [admin]}")
	c := d.stranger(modern, "")
	c.call("a__run", "{}").ok()
	equal(t, "the subject", d.lastRecord().Subject, "anonymous")
	c.with("X-Forwarded-For", "192.0.2.1").call("a__run", "{}").fails(http.StatusUnauthorized, -31401)
	c.as("wrong").call("a__run", "{}").fails(http.StatusUnauthorized, -31401)
	_, stderr, _ := d.run("serve", "--listen", "0.0.0.0:0")
	contains(t, stderr, "anonymousRoles", "loopback")
}

func TestASessionIsBoundToItsUserAndNotToItsRoles(t *testing.T) {
	t.Parallel()
	d := startOne(t, "roles: {nothing: {}}")
	c := d.connect(legacy, "u")
	updates := c.listen("a+memo:x")
	thief := c.as(d.token("v"))
	thief.call("a__run", "{}").fails(http.StatusNotFound, -32600)
	equal(t, "the status of their DELETE", thief.begin(http.MethodDelete, "").rest().status, http.StatusNotFound)
	equal(t, "the status of their GET", thief.begin(http.MethodGet, "").rest().status, http.StatusNotFound)
	streamed := c.startCall("1", "a__run", puppet.Script{Steps: 1, Touch: "memo:x"}).rest()
	lastUpdate := updates.expect("notifications/resources/updated")

	demoted := c.as(d.token("u", "nothing"))
	equal(t, "the tools", demoted.list("tools"), nil)
	demoted.call("a__run", "{}").fails(http.StatusOK, -32602)
	demoted.with("Last-Event-Id", streamed.before[0].eventID).begin(http.MethodGet, "").rest().fails(http.StatusGone, -32600)
	c.call("a__run", puppet.Script{Touch: "memo:x"}).ok()
	resumed := demoted.with("Last-Event-Id", lastUpdate.eventID).begin(http.MethodGet, "")
	updates.rest()
	c.call("a__run", puppet.Script{Touch: "memo:x"}).ok()
	d.stop()
	lacks(t, resumed.rest().body, "memo:x")
}

func TestAStreamEndsWithItsToken(t *testing.T) {
	each(t, generations, func(t *testing.T, version string) {
		d := startOne(t, "")
		c := d.connect(version, "u").as(strings.TrimSpace(d.mustRun("token", "--subject", "u", "--role", "admin", "--ttl", "4s")))
		c.listen().rest()
		c.request("tools/list", "").fails(http.StatusUnauthorized, -31401, "expired")
	})
}

func TestNothingOfAClientsRequestReachesAServer(t *testing.T) {
	each(t, []string{"[]", "[127.0.0.1, 10.0.0.0/8]"}, func(t *testing.T, proxies string) {
		_, entry := remote(t, puppet.Options{Era: modern})
		d := start(t, "mcpServers: {a: {%s}}\ntrustedProxies: %s", entry, proxies)
		c := d.connect(modern, "u").with("Cookie", "c=1", "X-Forwarded-For", "198.51.100.9, 192.0.2.7, 10.1.1.1", "X-Custom", "1", "Mcp-Param-X", "1")
		report := c.call("a__run", "{}").report()
		lacks(t, fmt.Sprint(report.Header)+string(report.Params), "Authorization", "Cookie", "Forwarded", "Custom", "Mcp-Param", "e2e")
		equal(t, "the address", d.lastRecord().Address, map[bool]string{true: "127.0.0.1", false: "192.0.2.7"}[proxies == "[]"])
	})
}

const narrowRoles = `
roles:
  narrow:
    allow:
      - {servers: [a], tools: [run, "drop_*"], prompts: [open], resources: ["file:///allowed/*", "db://*"]}
      - {servers: [a], tools: ["*"], readOnly: true, except: [payroll]}
  careful:
    members: ["user:u"]
    deny:
      - {servers: ["*"], tools: ["drop_*"], resources: ["db://secret*", "*.key"]}
`

func startNarrow(t *testing.T) (*puppet.Server, *daemon) {
	t.Helper()
	readOnly := func(name string) json.RawMessage {
		return json.RawMessage(`{"name":"` + name + `","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}`)
	}
	server, entry := remote(t, puppet.Options{
		Tools: []string{"write", "drop_all"}, RawTools: []json.RawMessage{readOnly("look"), readOnly("payroll")}, Prompts: []string{"open", "closed"},
		Resources: []string{"file:///allowed/a", "file:///secret"}, Templates: []string{"db://{table}", "vault://{key}"},
	})
	return server, start(t, "mcpServers: {a: {%s}}%s", entry, narrowRoles)
}

func TestHiddenLooksLikeUnknown(t *testing.T) {
	each(t, generations, func(t *testing.T, version string) {
		server, d := startNarrow(t)
		c := d.connect(version, "u", "narrow")
		equal(t, "the lists", slices.Concat(c.list("tools"), c.list("prompts"), c.list("resources"), c.list("resources/templates")),
			[]string{"a__look", "a__run", "a__open", "a+file:///allowed/a", "a+db://{table}"})
		varying := regexp.MustCompile(`"id":\d+|audit record [\w-]+`)
		requests := [][3]string{
			{"tools/call", `"name":"X"`, "a__write"}, {"tools/call", `"name":"X"`, "payroll"}, {"tools/call", `"name":"X"`, "a__drop_all"},
			{"prompts/get", `"name":"X"`, "a__closed"}, {"resources/read", `"uri":"X"`, "a+file:///secret"}, {"resources/read", `"uri":"X"`, "vault://k"},
			{"completion/complete", `"ref":{"type":"ref/prompt","name":"X"}`, "a__closed"},
			{"completion/complete", `"ref":{"type":"ref/resource","uri":"X"}`, "a+vault://{key}"},
		}
		if version == legacy {
			requests = append(requests, [3]string{"resources/subscribe", `"uri":"X"`, "a+file:///secret"})
		}
		for _, r := range requests {
			answer := func(name string) string {
				return strings.ReplaceAll(varying.ReplaceAllString(c.request(r[0], strings.Replace(r[1], "X", name, 1)).body, ""), name, "X")
			}
			equal(t, "the answer for "+r[2], answer(r[2]), answer("nowhere"))
		}
		denied := d.records("--outcome", "denied")
		equal(t, "the denials", len(denied), len(requests))
		equal(t, "the record of a deny rule", []string{denied[2].Server, denied[2].Name, denied[2].Reason}, []string{"a", "drop_all", "denied by roles.careful.deny[0]"})
		equal(t, "the same tool for a user without that role", d.connect(version, "v", "narrow").call("a__drop_all", puppet.Script{Say: "v"}).report().Tool, "drop_all")
		lacks(t, strings.Join(server.Events(), "\n")+"\n", "call \n", "read ", "subscribe", "complete")

		contains(t, c.request("completion/complete", `"ref":{"type":"ref/resource","uri":"a+db://{table}"},"argument":{"name":"table","value":""}`).ok(), `{"values":["public"]}`)
		if version == modern {
			s := c.begin(http.MethodPost, c.message("", "subscriptions/listen", `"notifications":{"resourceSubscriptions":["a+file:///secret","a+file:///allowed/a"]}`))
			contains(t, s.expect("notifications/subscriptions/acknowledged").Params, `"resourceSubscriptions":["a+file:///allowed/a"]`)
		}
		updates := c.listen("a+file:///allowed/d")
		c.call("a__run", puppet.Script{Touch: "file:///allowed/d", Part: "/hidden.key"}).ok()
		c.call("a__run", puppet.Script{Touch: "file:///allowed/d", Part: "/shown"}).ok()
		contains(t, updates.expect("notifications/resources/updated").Params, `"a+file:///allowed/d/shown"`)
	})
}

func TestWhatWasCheckedIsWhatRuns(t *testing.T) {
	t.Parallel()
	server, d := startNarrow(t)
	c := d.connect(legacy, "u", "narrow")
	c.request("tools/call", `"name":"a__run","name":"a__write"`).fails(http.StatusBadRequest, -32600, "twice")
	c.request("tools/call", `"name":"a__run","n\u0061me":"write"`).fails(http.StatusBadRequest, -32600, "twice")
	c.request("tools/call", `"name":"a__run","Name":"write"`).fails(http.StatusBadRequest, -32602, "case-sensitive")
	c.call("a__run", `{"say":"recorded","say":"run"}`).fails(http.StatusBadRequest, -32600, "twice")
	c.post(`{"jsonrpc":"2.0","id":1,"method":"ping","method":"tools/call"}`).fails(http.StatusBadRequest, -32600, "twice")
	d.connect(modern, "u", "narrow").with("Mcp-Name", "a__run").call("a__write", "{}").fails(http.StatusBadRequest, -32020, "Mcp-Name")
	for _, path := range []string{"../secret", "%2e%2e/secret", "%252E%252E%252Fsecret", `..\secret`, "a/.\t./../secret", "x.KEY", "x.key?a"} {
		c.read("a+file:///allowed/"+path).fails(http.StatusOK, -32002)
	}
	lacks(t, strings.Join(server.Events(), "\n"), "call ", "read ")
	c.read("a+file:///allowed/a..b").ok()
}

func TestEachEntryOfABatchIsCheckedAndRecorded(t *testing.T) {
	t.Parallel()
	_, d := startNarrow(t)
	c := d.connect("2025-03-26", "u", "narrow")
	call := func(id, tool string, script puppet.Script) string {
		return c.message(id, "tools/call", toolParams(tool, script), `"progressToken":`+id)
	}
	const notification = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
	batch := "[" + strings.Join([]string{call("1", "a__run", puppet.Script{}), notification, call("2", "a__write", puppet.Script{}), "7"}, ",") + "]"
	responses := decode[[]puppet.Message](t, []byte(c.with("Accept", "application/json").post(batch).body))
	equal(t, "the responses", len(responses), 3)
	contains(t, responses[0].Result, "structuredContent")
	contains(t, string(responses[1].ID)+string(responses[1].Error), `2{"code":-32602`)
	contains(t, string(responses[2].ID)+string(responses[2].Error), `null{"code":-32600`)
	equal(t, "the outcomes", slices.Sorted(slices.Values(d.outcomes("--method", "tools/call"))), []string{"denied", "ok"})

	streamed := c.post("[" + call("3", "a__run", puppet.Script{Steps: 1}) + "," + c.message("4", "ping", "") + "]")
	contains(t, streamed.body, "notifications/progress", `"id":3,"result"`, `"id":4,"result"`)
	lacks(t, streamed.body, "data: \n") // which a client of this revision cannot read
	equal(t, "the status for notifications alone", c.post("["+notification+"]").status, http.StatusAccepted)
	c.post("[]").fails(http.StatusBadRequest, -32600, "empty")
	c.post("["+strings.Repeat(notification+",", 100)+notification+"]").fails(http.StatusBadRequest, -31429, "100")
}

func TestAReadReturnsNoHiddenResource(t *testing.T) {
	t.Parallel()
	_, entry := onCalls(t, func(w http.ResponseWriter, _ *http.Request, m puppet.Message, _ http.Handler) {
		contents := map[bool]string{true: `{"uri":"db://open","text":"shown"},`}[strings.Contains(string(m.Params), "all")]
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"contents":[%s{"uri":"db://secret","text":"hidden"}]}}`, m.ID, contents)
	})
	c := start(t, "mcpServers: {a: {%s}}%s", entry, narrowRoles).connect(legacy, "u", "narrow")
	equal(t, "the result", string(c.read("a+db://all").ok()), `{"contents":[{"uri":"a+db://open","text":"shown"}]}`)
	c.read("a+db://alias").fails(http.StatusOK, -32002)
	c.request("completion/complete", `"ref":{"type":"ref/resource","uri":"a+db://{t}"},"argument":{"Name":"t"}`).fails(http.StatusOK, -32602, "case-sensitive")
}
