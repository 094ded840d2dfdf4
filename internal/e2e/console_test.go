package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

const consoleRoles = `
approvals: {wait: 5m}
roles:
  support: {allow: [{servers: [shop], except: [payroll]}, {servers: [shop], when: "has(args.amount)", tools: [run], approval: approver}]}`

func startShop(t *testing.T, options puppet.Options) (*puppet.Server, *daemon) {
	t.Helper()
	options.Tools = append(options.Tools, "payroll")
	server, entry := remote(t, options)
	return server, start(t, "mcpServers: {shop: {%s}}"+consoleRoles, entry)
}

// hold starts a call that waits for an approver, and returns what waits for its response.
func hold(d *daemon, c *client, arguments string) (await func() *response) {
	d.t.Helper()
	began := make(chan *stream, 1)
	go func() {
		s, _ := c.try(d.t.Context(), http.MethodPost, c.message("77", "tools/call", toolParams("shop__run", arguments)))
		began <- s
	}()
	approver := &daemon{t: d.t, dir: d.dir, env: []string{"GATEWAY_TOKEN=" + d.token("root"), "GATEWAY_URL=" + d.url}}
	eventually(d.t, "the call to be held", func() bool { return strings.Contains(approver.mustRun("approvals", "list"), "pending") })
	return func() *response {
		s := <-began
		if s == nil {
			d.t.Fatal("the held call got no response")
		}
		return s.rest()
	}
}

func TestConsoleFindsADeniedCall(t *testing.T) {
	t.Parallel()
	_, d := startShop(t, puppet.Options{})
	agent := d.connect(legacy, "support-agent", "support")
	agent.call("shop__payroll", `{"id":9007199254740993,"__proto__":{"price":1.10}}`)
	for range 101 {
		agent.call("shop__run", "{}").ok()
	}
	token := d.token("audit-1", "auditor")
	proxy := httptest.NewServer(httputil.NewSingleHostReverseProxy(must(url.Parse(d.url))))
	t.Cleanup(proxy.Close)

	b := openBrowser(t, proxy.URL+"/admin/#/audit?subject=support-agent&since=1h")
	b.enter("Token or API key", "wrong")
	b.press("Sign in")
	b.with("[role=alert]", "", "")
	b.signIn(token).sees("100 records so far")
	lacks(t, b.eval("[location.href, document.cookie, JSON.stringify([localStorage, sessionStorage]), document.body.outerHTML]"), token, "mcp_gateway_console")
	b.press("Load more")
	b.sees("102 records in all")
	b.enter("Outcome", "denied")
	b.sees("1 record in all", "shop/payroll")
	b.do(chromedp.Reload())
	b.with("tbody a", "", "e.click()")
	b.sees(`"id": 9007199254740993`, `"__proto__": {`, `"price": 1.10`, "no rule allows it")
	b.press(d.lastRecord("--outcome", "denied").ID)
	b.sees("Audit record", "9007199254740993")
	b.with(`[aria-label="Filter by this name"]`, "", "e.click()")
	b.sees("1 record in all")
	contains(t, b.eval(`fetch(document.querySelector("a[href*=csv]").href).then(r => r.text())`), "payroll")

	b.press("Live tail")
	b.sees("Live.", "support-agent")
	d.connect(modern, "late-agent", "support").call("shop__payroll", "{}")
	b.sees("late-agent")
	proxy.CloseClientConnections()
	d.connect(modern, "later-agent", "support").call("shop__payroll", "{}")
	equal(t, "the rows after reconnecting", strings.Count(b.sees("later-agent"), "shop/payroll"), 3)
	b.press("Verify the log")
	b.press("Start")
	b.sees("The log is intact", "Only checkpoints can show")
}

func TestConsoleApprovesAHeldCallAndTriesATool(t *testing.T) {
	t.Parallel()
	refund := `{"name":"refund","inputSchema":{"type":"object","properties":{"say":{"type":"string"},"order":{"type":"integer"},"__proto__":{"type":"object"}}}}`
	options := puppet.Options{RawTools: []json.RawMessage{[]byte(refund)}}
	for i := range 2000 {
		options.Tools = append(options.Tools, fmt.Sprint("another", i))
	}
	server, d := startShop(t, options)
	await := hold(d, d.connect(legacy, "support-agent", "support"), `{"say":"held","amount":9007199254740993}`)

	b := openBrowser(t, d.url+"/admin").signIn(d.token("root"))
	b.with(".plot", "", "e.focus()")
	b.do(chromedp.KeyEvent(kb.Home))
	contains(t, b.eval(`document.querySelector(".readout").textContent`), "Answered0Failed0")
	b.with("main a", "Approvals1 call waiting", "e.click()")
	b.press("Approve")
	b.sees("Approve this call?", `"amount": 9007199254740993`)
	equal(t, "the calls before the approval", count(server.Events(), "call held"), 0)
	b.enter("Comment", "checked the order")
	b.confirm("Approve call")
	contains(t, await().report().Params, "9007199254740993")

	b.press("Catalog")
	lacks(t, b.sees("Show more"), "shop__refund")
	b.enter("Search", "REFUND")
	b.press("shop__refund")
	b.enter("say", "tried")
	b.enter("order", "9007199254740993")
	b.enter("__proto__", `{"a": 1.10}`)
	b.press("JSON")
	b.press("Form")
	b.press("Run")
	b.sees("not marked read-only")
	equal(t, "the calls before the confirmation", count(server.Events(), "call tried"), 0)
	b.confirm("Run the tool")
	b.press("The whole result")
	b.sees(`"order": 9007199254740993`, `"__proto__": {`, `"a": 1.10`)
}

func TestConsoleRevokesBlocksAndEnds(t *testing.T) {
	t.Parallel()
	_, d := startShop(t, puppet.Options{})
	b := openBrowser(t, d.url+"/admin/#/keys").signIn(d.token("root"))
	b.press("Create a key")
	b.enter("Subject", "ci-bot")
	b.enter("Roles", "support, operator")
	b.confirm("Create key")
	key := b.eval(`document.querySelector("dialog pre").textContent`)
	b.confirm("Done")
	lacks(t, b.sees("ci-bot"), key)
	bot := d.stranger(modern, key)
	answers := func(text string) {
		t.Helper()
		eventually(t, text, func() bool { return strings.Contains(bot.call("shop__run", `{"say":"it ran"}`).body, text) })
	}
	answers("it ran")

	b.press("Blocks")
	b.press("Add a block")
	b.enter("What to block", "shop__run")
	b.enter("Reason", "an incident")
	b.confirm("Block")
	answers("blocked")
	b.press("Lift")
	b.confirm("Lift block")
	answers("it ran")

	old := d.connect(legacy, "support-agent", "support")
	b.press("Sessions")
	b.press("End")
	b.confirm("End session")
	equal(t, "the status in an ended session", old.request("ping", "").status, http.StatusNotFound)

	// The key's own sign-in ends with it.
	b.press("Sign out")
	b.signIn(key).press("API keys")
	lacks(t, b.sees("Revoke"), "Create a key")
	b.press("Revoke")
	b.sees("You are signed in with this key")
	b.confirm("Revoke key")
	answers("revoked")
	b.visit("blocks")
	b.sees("You were signed out", "revoked")
}

func TestConsoleShowsHostileTextAsText(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x onerror=alert(1)><a href=//127.0.0.1:1>x</a>`
	const hostile, shown = markup + "\u202e\u200b\x1b[8m", markup + `\u202e\u200b`
	literal := string(puppet.JSON(hostile))
	tool := fmt.Sprintf(`{"name":%s,"description":%[1]s,"inputSchema":{"type":"object","properties":{%[1]s:{"description":%[1]s,"enum":[%[1]s]}}}}`, literal)
	options := puppet.Options{RawTools: []json.RawMessage{[]byte(tool)}}
	_, entry := remote(t, options)
	d := start(t, "mcpServers: {shop: {%s}, pinned: {%[1]s, pin: true}, noisy: {%s}}"+consoleRoles, entry,
		`command: sh, args: [-c, 'printf "%s\n" "$0" >&2; exit 1', `+literal+`]`)
	agent := d.stranger(legacy, d.token(markup, "support"))
	agent.session = agent.request("initialize", `"protocolVersion":"`+legacy+`","capabilities":{},"clientInfo":{"name":`+literal+`,"version":"1"}`).header.Get("Mcp-Session-Id")
	agent.request("tools/call", fmt.Sprintf(`"name":%s,"arguments":{%[1]s:%[1]s}`, literal))
	hold(d, agent, fmt.Sprintf(`{"amount":1,%s:%[1]s}`, literal))
	d.mustRun("keys", "create", "--subject", "ci-bot", "--role", "support", "--note", hostile)
	d.mustRun("block", "user", "nobody", "--reason", hostile)

	b := openBrowser(t, d.url+"/admin/#/me").signIn(d.token("root"))
	staysText := func(wanted string) {
		t.Helper()
		b.until(wanted, func() bool {
			return strings.Contains(b.eval(`(document.querySelectorAll("details").forEach(e => e.open = true), `+front+`.innerText)`), wanted)
		})
		equal(t, "what is not escaped", regexp.MustCompile("[\u202e\u200b\x1b]").FindString(b.eval("document.body.textContent")), "")
		equal(t, "the elements made of text", b.eval(`document.querySelectorAll('img:not([src="logo.svg"]), a:not([href^="#"], [href^="api/"])').length`), "0")
	}
	for _, page := range []string{"approvals", "changes", "keys", "blocks", "audit?live=1"} {
		b.visit(page)
		staysText(shown)
	}
	for _, page := range []string{"servers", "sessions"} {
		b.visit(page)
		staysText(markup)
	}
	b.visit("audit?method=tools/call&order=oldest&subject=" + url.QueryEscape(markup))
	staysText(shown)
	b.with("tbody a", "", "e.click()")
	staysText(shown)
	b.visit("overview")
	b.press("Show usage")
	staysText(shown)
	b.visit("catalog?server=shop&search=onerror")
	staysText(shown)
	b.press("shop__")
	staysText(shown)
	b.visit("approvals")
	b.press("Deny")
	staysText(shown)
	b.confirm("Deny call")

	b.visit("changes")
	b.press("Accept all")
	staysText(shown)
	b.confirm("Accept as shown")
	b.sees("No tools are withheld")
	b.press("Sign out")
	b.signIn(agent.token).visit("me")
	b.sees("You may use")
	staysText(markup)
}

func TestConsoleGivesAPlainUserTheirOwnPagesUnderAPrefix(t *testing.T) {
	t.Parallel()
	_, entry := remote(t, puppet.Options{Tools: []string{"payroll"}})
	behind := &url.URL{Scheme: "http", Host: backing.FreeAddress()}
	proxy := httptest.NewServer(http.StripPrefix("/tools", httputil.NewSingleHostReverseProxy(behind)))
	t.Cleanup(proxy.Close)
	base := proxy.URL + "/tools"
	d := configure(t, "publicUrl: %s\nprofiles: {desk: {servers: [shop]}}\nmcpServers: {shop: {%s}}"+consoleRoles, base, entry)
	d.address = behind.Host
	d.launch().started()
	token := d.token("support-agent", "support")

	b := openBrowser(t, base+"/admin").signIn(token)
	equal(t, "the pages", b.eval(`[...document.querySelectorAll("nav a")].map(a => a.textContent)`), "Approvals,Catalog,My access")
	b.enter("Profile", "desk")
	for client, wanted := range map[string]string{
		"Claude Code": "${MCP_GATEWAY_TOKEN}", "VS Code": "${input:", "Cursor": "${env:", "Codex": "bearer_token_env_var", "JetBrains": "Bearer YOUR_TOKEN",
	} {
		b.press(client)
		lacks(t, b.sees(wanted, `"`+base+`/mcp/desk"`, "You may use 1 tool in desk"), token)
	}
	b.press("Catalog")
	lacks(t, b.sees("shop__run"), "payroll", "As seen by")
	for _, page := range []string{"overview", "audit", "servers", "sessions", "changes", "keys", "blocks"} {
		b.visit(page)
		b.sees("You may not open this page")
	}
	equal(t, "the status of a request for records", b.eval(`fetch("api/audit").then(r => r.status)`), "403")
	b.press("Sign out")
	b.sees("Token or API key")
	equal(t, "the status after signing out", b.eval(`fetch("api/me").then(r => r.status)`), "401")
}

func TestConsoleCookieIsOfNoUseToAnotherOrigin(t *testing.T) {
	t.Parallel()
	_, d := startShop(t, puppet.Options{})
	// Another port is the same site, so the browser does send the cookie.
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<!doctype html>Elsewhere")) }))
	t.Cleanup(other.Close)
	b := openBrowser(t, d.url+"/admin/").signIn(d.token("root"))
	const block = `fetch(%s, {method: "POST", mode: "no-cors", credentials: "include", body: JSON.stringify({kind: "user", what: %s, reason: "a test"})}).catch(String)`
	b.eval(block, d.url+"/admin/api/blocks", "from-the-console")
	b.do(chromedp.Navigate(other.URL))
	b.eval(block, d.url+"/admin/api/blocks", "from-elsewhere")
	eventually(t, "the refusal's record", func() bool { return len(d.records("--method", "blocks/add", "--outcome", "denied")) == 1 })
	blocks := d.mustRun("block", "list")
	contains(t, blocks, "from-the-console")
	lacks(t, blocks, "from-elsewhere")
}
