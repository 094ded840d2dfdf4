package e2e

import (
	"encoding/hex"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/golang-jwt/jwt/v5"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

var connectLink = regexp.MustCompile(`http\S+/admin/#/connect\?[^\s"]+`)

func (r *response) link() string {
	r.t.Helper()
	text := decode[struct{ Content []struct{ Text string } }](r.t, r.toolError("open this link").Result).Content[0].Text
	return connectLink.FindString(text)
}

// pageQuery returns the query of a page of the console.
func pageQuery(u *url.URL) url.Values {
	_, query, _ := strings.Cut(u.EscapedFragment(), "?")
	return must(url.ParseQuery(query))
}

// protected serves MCP to the bearers of a provider's tokens. Each is listed a tool with their own name, and the
// report of a call has them in the header User. The tool "write" needs that scope.
func protected(t testing.TB, provider *company, era string) string {
	var servers sync.Map
	return serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		resource, claims := "http://"+r.Host+"/mcp", jwt.MapClaims{}
		if strings.HasPrefix(r.URL.Path, "/.well-known/") {
			fmt.Fprintf(w, `{"resource":%q,"authorization_servers":[%q],"scopes_supported":["read"]}`, resource, provider.url)
			return
		}
		key := func(*jwt.Token) (any, error) { return rsaKeys()[0].Public(), nil }
		if _, err := jwt.ParseWithClaims(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), claims, key, jwt.WithAudience(resource), jwt.WithIssuer(provider.url)); err != nil {
			w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="http://`+r.Host+`/.well-known/oauth-protected-resource/mcp"`)
			http.Error(w, "this is no good: "+r.Header.Get("Authorization"), http.StatusUnauthorized)
			return
		} else if r.Header.Get("Mcp-Name") == "write" && !strings.Contains(claims["scope"].(string), "write") {
			w.Header().Set("WWW-Authenticate", `Bearer error="insufficient_scope", scope="write"`)
			w.WriteHeader(http.StatusForbidden)
			return
		}
		user := claims["sub"].(string)
		r.Header.Set("User", user)
		r.Header.Del("Authorization")
		server, _ := servers.LoadOrStore(user, puppet.New(puppet.Options{Era: era, Tools: []string{"of-" + user, "write"}, Instructions: "For " + user}))
		server.(http.Handler).ServeHTTP(w, r)
	}))
}

// authorize has a user agree at a server's provider, and returns the body that finishes that.
func (d *daemon) authorize(token, server, account string) string {
	d.t.Helper()
	begun := decode[struct{ URL string }](d.t, []byte(d.admin(token, "POST /connections/begin", `{"server":"`+server+`"}`).is(200).body))
	page := pageQuery(newSurfer(d.t, account).until(begun.URL, "/admin/").url)
	return string(puppet.JSON(map[string]string{"server": page.Get("finish"), "response": page.Get("response")}))
}

func (d *daemon) connectAccount(token, server, account string) {
	d.t.Helper()
	d.admin(token, "POST /connections/finish", d.authorize(token, server, account)).is(200)
}

func (c *client) seenAs(tool string) string {
	c.t.Helper()
	return c.call(tool, "{}").report().Header.Get("User")
}

func TestTwoUsersConnectTheirOwnAccounts(t *testing.T) {
	t.Parallel()
	provider, vendor := startCompany(t), startCompany(t)
	_, personal := remote(t, puppet.Options{Era: modern}, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r.Header.Set("User", fmt.Sprint(len(r.Header.Get("Authorization"))))
		r.Header.Del("Authorization")
		next.ServeHTTP(w, r)
	})
	f := startFleet(t, "publicUrl: ${BALANCER}\nlog: {level: debug}\naudit: {payloads: full}\n%smcpServers: {hub: {%s, auth: {type: oauth}}, wiki: {%s, auth: {type: token, help: Make one in your settings.}}}",
		provider.signIn(""), protected(t, vendor, legacy), personal)
	a, users, secrets := f.newApp(loopbackRedirect), map[string]*client{}, []string{"ada's-own-token-0123456789", "the gateway's secret"}
	for user, version := range map[string]string{"ada": legacy, "bo": modern} {
		code := a.code(user)
		first := a.redeem(code).tokens()
		tokens := a.refresh(first.RefreshToken).tokens()
		secrets = append(secrets, code, first.AccessToken, first.RefreshToken, tokens.AccessToken, tokens.RefreshToken)
		users[user] = f.stranger(version, tokens.AccessToken).open()
		equal(t, "the tools of one who has not connected", users[user].list("tools"), []string{"hub__connect", "wiki__connect"})
	}
	ada, bo := users["ada"], users["bo"]
	link, changes := ada.call("hub__connect", "{}").link(), ada.listen()
	lacks(t, link, "ada@", "=ada&", "example.com")

	b := openBrowser(t, link)
	b.leaveBy("Sign in with your company account")
	b.logIn("bo", "made for another user than bo@example.com")
	lacks(t, b.sees(), "Continue to")
	query := pageQuery(must(url.Parse(link)))
	contains(t, b.eval(`fetch("api/connections/begin", {method: "POST", body: JSON.stringify({server: "hub", user: %s})}).then(r => r.text())`, query.Get("user")), "another user")
	connect := func(user, link string) {
		b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(link))
		b.sees(user + "@example.com")
		b.leaveBy("Continue to hub")
		b.logIn(user+"-at-hub", "hub is connected")
	}
	connect("bo", bo.call("hub__run", "{}").link())
	equal(t, "the tools of the one whose link another has opened", ada.list("tools"), []string{"hub__connect", "wiki__connect"})

	b.forget()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(link))
	b.leaveBy("Sign in with your company account")
	b.logIn("ada", "Continue to hub")
	connect("ada", link)
	b.press("See your connections")
	b.sees("Accounts at servers")
	changes.expect("notifications/tools/list_changed")
	changes.close()
	b.do(chromedp.Navigate(ada.call("wiki__run", "{}").link()))
	b.sees("Make one in your settings.")
	b.enter("Your token", " Bearer "+secrets[0]+" ")
	b.press("Save token")
	b.sees("wiki is connected")

	check := func() {
		t.Helper()
		for range f.replicas {
			equal(t, "whom the server sees", []string{ada.seenAs("hub__run"), bo.seenAs("hub__of-bo-at-hub")}, []string{"ada-at-hub", "bo-at-hub"})
			equal(t, "the token that was entered", ada.seenAs("wiki__run"), fmt.Sprint(len("Bearer "+secrets[0])))
			equal(t, "one's tools", ada.list("tools"), []string{"hub__of-ada-at-hub", "hub__run", "hub__write", "wiki__run"})
			equal(t, "the other's", bo.list("tools"), []string{"hub__of-bo-at-hub", "hub__run", "hub__write", "wiki__connect"})
			bo.call("hub__of-ada-at-hub", "{}").fails(200, -32602, "unknown tool")
		}
	}
	check()
	contains(t, bo.request("server/discover", "").ok(), "For bo-at-hub")
	ada.call("hub__run", puppet.Script{Say: "a token by mistake: " + ada.token}).ok()
	f.dumpLacks(slices.Concat(secrets, provider.control("{}").Secrets, vendor.control("{}").Secrets))
	f.stop()
	for _, r := range f.replicas {
		r.launch().url = "http://" + r.address
	}
	for _, r := range f.replicas {
		r.ready()
	}
	check()

	b.visit("connections")
	b.sees("Connected", "offline_access", "Editor")
	b.press("Disconnect")
	b.confirm("Disconnect")
	for range f.replicas {
		ada.call("hub__run", "{}").link()
		equal(t, "the tools after disconnecting", ada.list("tools"), []string{"hub__connect", "wiki__run"})
	}
	equal(t, "the tokens that the vendor has revoked", vendor.control("{}").Revocations, 1)
	equal(t, "the other's account", bo.seenAs("hub__run"), "bo-at-hub")
	equal(t, "who was refused a link", f.awaitRecords(1, "--method", "connections/list", "--outcome", "denied")[0].Subject, "bo")
	equal(t, "the records of connecting", len(f.awaitRecords(3, "--method", "connections/add", "--outcome", "ok")), 3)
}

// dumpLacks looks for secrets in the database, in all that was ever written to Redis, in the data folders and in the logs.
func (f *fleet) dumpLacks(secrets []string) {
	f.t.Helper()
	f.awaitRecords(1, "--method", "tools/call", "--search", "a token by mistake")
	dump := runProgram(f.t, f.postgres.Program("pg_dump"), f.postgres.URL)
	contains(f.t, dump, "registry_vault")
	dump += string(f.redis.Files()) + f.mustRun("audit", "export")
	for _, r := range f.replicas {
		dump += r.output.String()
		_ = filepath.WalkDir(filepath.Join(r.dir, "data"), func(path string, _ fs.DirEntry, _ error) error {
			text, _ := os.ReadFile(path)
			dump += string(text)
			return nil
		})
	}
	contains(f.t, dump, "connecting:", "connections/add", "a request has ended")
	if len(secrets) < 30 {
		f.t.Errorf("only %d secrets are known", len(secrets))
	}
	for _, secret := range secrets {
		end := secret[len(secret)-20:]
		lacks(f.t, dump, end, hex.EncodeToString([]byte(end)))
	}
}

func TestAnUpstreamTokenIsRefreshedOnceAndThenLapses(t *testing.T) {
	t.Parallel()
	vendor := startCompany(t)
	f := startFleet(t, "publicUrl: ${BALANCER}\nmcpServers: {hub: {%s, auth: {type: oauth}}}", protected(t, vendor, modern))
	ada, thief := f.connect(modern, "ada"), f.token("thief")
	vendor.control(`{"life":3}`)
	finish := f.authorize(ada.token, "hub", "ada")
	f.admin(thief, "POST /connections/finish", finish).is(403, "not begun this yourself")
	f.admin(ada.token, "POST /connections/finish", finish).is(200)
	f.admin(ada.token, "POST /connections/finish", finish).is(403)
	f.admin(thief, "GET /connections", "").is(200, `"state":"none"`)

	vendor.control(`{"life":600}`)
	time.Sleep(3 * time.Second)
	var calls sync.WaitGroup
	for i := range 12 {
		calls.Go(func() { equal(t, "whom the server sees", ada.at(f.replicas[i%3]).seenAs("hub__run"), "ada") })
	}
	calls.Wait()
	equal(t, "the refreshes", vendor.control("{}").Refreshes, 1)

	ada.call("hub__write", "{}").toolError("needs more access", "write").link()
	f.admin(ada.token, "GET /connections", "").is(200, `"wanted":["write"]`)
	f.connectAccount(ada.token, "hub", "ada")
	f.admin(ada.token, "GET /connections", "").is(200, `"scopes":["read","offline_access","write"]`)
	for range f.replicas {
		ada.call("hub__write", "{}").ok()
	}
	f.postgres.Stop()
	for range f.replicas {
		ada.call("hub__run", "{}").ok()
	}
	f.postgres.Start()

	vendor.control(`{"life":1}`)
	time.Sleep(1100 * time.Millisecond) // after which the driver checks a connection before it is used
	f.connectAccount(ada.token, "hub", "ada")
	vendor.control(`{"user":"ada","gone":true}`)
	time.Sleep(time.Second)
	for range f.replicas {
		ada.call("hub__run", "{}").toolError("has ended the login").link()
	}
	f.admin(ada.token, "GET /connections", "").is(200, `"state":"lapsed"`)
}

func TestAClientThatCanOpenALinkGoesOnWithItsCall(t *testing.T) {
	each(t, generations, func(t *testing.T, version string) {
		d := start(t, "mcpServers: {a: {%s, auth: {type: token, header: X-Key}}}", upstream(t, "http "+version, puppet.Options{Prompts: []string{"p"}}))
		c := d.capable(version, "ada", everyCapability)
		c.converse("a__run", "{}", always(`{"action":"decline"}`)).link()
		d.connect(version, "ada").request("prompts/get", `"name":"a__p"`).fails(200, -31424, "/admin/#/connect?server=a")
		asked := 0
		got := c.converse("a__run", oneQuestion, func(q puppet.Question) string {
			if asked++; asked == 1 {
				link := pageQuery(must(url.Parse(decode[struct{ URL string }](t, q.Params).URL)))
				time.AfterFunc(200*time.Millisecond, func() {
					d.admin(c.token, "POST /connections/token", `{"server":"a","token":"key","user":"`+link.Get("user")+`"}`).is(200)
				})
			}
			return accept
		}).report()
		equal(t, "what the server gets", []any{got.Header.Get("X-Key"), got.Header.Get("Authorization"), len(got.Answers), asked}, []any{"key", "", 1, 2})
		records := d.records("--method", "tools/call", "--newest")
		first := slices.IndexFunc(records, func(r record) bool { return r.ID == records[0].CallID })
		equal(t, "the call's last and first outcome", []string{records[0].Outcome, records[first].Outcome}, []string{"ok", "input_required"})
		contains(t, c.call("a__connect", "{}").ok(), "is connected")
	})
}

func TestOnlyThoseWhoMayUseAServerConnectIt(t *testing.T) {
	t.Parallel()
	d := start(t, `mcpServers: {a: {%s, auth: {type: token}, includeTools: [run]}}
profiles: {other: {servers: [b]}}
roles:
  reader: {allow: [{servers: [a], tools: ["get_*"], readOnly: true}]}
  barred: {deny: [{servers: ["*"]}]}
  nobody: {}`, upstream(t, "http "+modern, puppet.Options{}))
	reader := d.connect(modern, "ada", "reader")
	equal(t, "the tools of one with some rule for it", reader.list("tools"), []string{"a__connect"})
	for _, c := range []*client{d.connect(modern, "bo", "nobody"), d.connect(modern, "cy", "reader", "barred")} {
		equal(t, "the tools of one with none", c.list("tools"), nil)
		c.call("a__connect", "{}").fails(200, -32602, "unknown tool")
		c.call("a__run", "{}").fails(200, -32602, "unknown tool")
		d.admin(c.token, "POST /connections/token", `{"server":"a","token":"x"}`).is(404)
	}
	narrow := *reader
	narrow.url += "/other"
	equal(t, "the tools of a profile without it", narrow.list("tools"), nil)

	d.admin(reader.token, "POST /connections/token", `{"server":"a","token":"two\nlines"}`).is(400, "one line")
	d.admin(reader.token, "POST /connections/token", `{"server":"a","token":"x"}`).is(200)
	reader.call("a__run", "{}").fails(200, -32602, "unknown tool")
	const adas = `{"server":"a","issuer":"mcp-gateway","subject":"ada"}`
	d.admin(d.token("bo", "nobody"), "POST /connections/remove", adas).is(403)
	d.admin(d.token("bo", "nobody"), "GET /connections?all=true", "").is(403)
	d.admin(d.token("op", "operator"), "GET /connections?all=true", "").is(200, `"subject":"ada"`)
	d.admin(d.token("op", "operator"), "POST /connections/remove", adas).is(200)
	reader.call("a__run", "{}").link()
}

func TestASharedAccountIsAnAdministratorsToConnect(t *testing.T) {
	t.Parallel()
	d := start(t, "mcpServers: {hub: {%s, auth: {type: oauth, account: shared}}}\nroles: {user: {allow: [{servers: [hub]}]}}", protected(t, startCompany(t), legacy))
	ada := d.connect(legacy, "ada", "user")
	ada.call("hub__run", "{}").toolError("an administrator must connect")
	d.admin(d.token("root"), "GET /status", "").is(200, "an administrator must connect")
	contains(t, d.mustRun("check"), "lists only to an account")
	d.admin(ada.token, "POST /connections/begin", `{"server":"hub"}`).is(404)
	d.connectAccount(d.token("op", "operator"), "hub", "robot")
	eventually(t, "the server's tools", func() bool { return len(ada.list("tools")) == 3 })
	equal(t, "whom the server sees", []string{ada.seenAs("hub__run"), d.connect(modern, "bo", "user").seenAs("hub__run")}, []string{"robot", "robot"})
	d.admin(ada.token, "POST /connections/remove", `{"server":"hub","shared":true}`).is(403)
	d.admin(d.token("root"), "POST /connections/remove", `{"server":"hub","shared":true}`).is(200)
	ada.call("hub__run", "{}").toolError("an administrator must connect")
}
