package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	legacyrouter "github.com/getkin/kin-openapi/routers/legacy"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

var apiRoutes = sync.OnceValue(func() routers.Router {
	for _, name := range []string{"application/x-ndjson", "text/csv"} {
		openapi3filter.RegisterBodyDecoder(name, openapi3filter.PlainBodyDecoder)
	}
	return must(legacyrouter.NewRouter(must(openapi3.NewLoader().LoadFromData(must(os.ReadFile("../../gateway/admin/openapi.yaml"))))))
})

type apiAnswer struct {
	t      testing.TB
	status int
	header http.Header
	body   string
}

// admin makes a request such as "GET /keys", and holds its answer to the API's description.
// headers are names and values by turns.
func (d *daemon) admin(token, request, body string, headers ...string) apiAnswer {
	d.t.Helper()
	verb, path, _ := strings.Cut(request, " ")
	req := must(http.NewRequestWithContext(d.t.Context(), verb, d.url+"/admin/api"+path, strings.NewReader(body)))
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp := must(httpClient.Do(req))
	defer resp.Body.Close()
	text := must(io.ReadAll(resp.Body))
	req.URL = &url.URL{Path: req.URL.Path}
	route, parameters, err := apiRoutes().FindRoute(req)
	if err == nil {
		err = openapi3filter.ValidateResponse(d.t.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: req, Route: route, PathParams: parameters},
			Status:                 resp.StatusCode, Header: resp.Header, Body: io.NopCloser(bytes.NewReader(text)),
		})
	}
	if err != nil {
		d.t.Errorf("%s is not as openapi.yaml says: %.1000v", request, err)
	}
	return apiAnswer{d.t, resp.StatusCode, resp.Header, string(text)}
}

func (a apiAnswer) is(status int, wanted ...string) apiAnswer {
	a.t.Helper()
	if a.status != status {
		a.t.Errorf("got %d, want %d: %.500s", a.status, status, a.body)
	}
	contains(a.t, a.body, wanted...)
	return a
}

type page struct {
	Records    []record
	NextCursor string
}

func (d *daemon) page(token, query string) page {
	d.t.Helper()
	return decode[page](d.t, []byte(d.admin(token, "GET /audit?"+query, "").is(200).body))
}

func TestPermissionsAreSeparate(t *testing.T) {
	t.Parallel()
	_, failing := remote(t, puppet.Options{}, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		body := must(io.ReadAll(r.Body))
		if r.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte("private")) {
			http.Error(w, "cannot parse private words", http.StatusInternalServerError)
		} else {
			server.ServeHTTP(w, r)
		}
	})
	// It dies of its first call, which it repeats on stderr.
	dying := fmt.Sprintf(`command: sh, args: [-c, 'while read -r line; do case "$line" in *private*) echo "$line" >&2; break;; esac; echo "$line"; done | "$0" puppet {}', %s]`, puppet.JSON(must(os.Executable())))
	d := start(t, "mcpServers: {own: {"+dying+"}, shared: {isolation: shared, "+dying+"}, remote: {"+failing+"}, a: {%s}}\naudit: {payloads: full}\nroles: {dev: {allow: [{servers: [a]}]}, reader: {permissions: [readRecords]}, keeper: {permissions: [administer]}}", child(puppet.Options{}))
	dev := d.connect(modern, "dev", "dev")
	dev.call("a__run", puppet.Script{Say: "private words"}).ok()
	dev.call("a__run", puppet.Script{Error: []byte(`{"code":1,"message":"no such private words"}`)})
	id := d.lastRecord("--method", "tools/call").ID
	for _, server := range []string{"own", "shared", "remote"} {
		d.connect(modern, "root").call(server+"__run", `{"say":"private words"}`).toolError()
	}
	const readers, administrators = "admin auditor operator reader", "admin operator keeper"
	for request, allowed := range map[string]string{
		"GET /me": "admin auditor operator reader keeper dev", "GET /catalog": "admin auditor operator reader keeper dev", "GET /catalog?role=dev": readers + " keeper",
		"GET /audit": readers, "GET /audit/" + id: readers, "GET /audit/counts": readers, "GET /audit/export": readers, "GET /audit/export?format=csv": readers,
		"GET /audit/top": readers, "POST /audit/verify": readers,
		"GET /audit?q=words": "admin auditor", "GET /audit/counts?q=words": "admin auditor", "GET /audit/export?q=words": "admin auditor", "GET /audit/top?q=words": "admin auditor",
		"GET /status": administrators, "GET /sessions": administrators, "GET /keys": administrators, "GET /blocks": administrators, "GET /changes": administrators,
		"DELETE /sessions/x": administrators, "POST /keys/x/revoke": administrators, "POST /blocks": administrators, "POST /blocks/remove": administrators,
		"POST /changes/accept": administrators, "POST /keys": "admin", "POST /approvals/x/approve": "admin",
	} {
		d.admin("", request, "").is(401)
		for _, role := range []string{"admin", "auditor", "operator", "reader", "keeper", "dev"} {
			answer := d.admin(d.token(role, role), request, "")
			if equal(t, "whether "+role+" may "+request, answer.status != http.StatusForbidden, strings.Contains(allowed, role)); role != "admin" && role != "auditor" {
				lacks(t, answer.body, "private", "sha256:")
			}
		}
	}
	d.admin(d.token("auditor", "auditor"), "GET /audit/"+id, "").is(200, "no such private words")
	d.admin(d.token("root"), "GET /status", "").is(200, "private words")
	d.admin(d.token("operator", "operator"), "GET /audit/"+id, "").is(200, `"payloadsWithheld":true`, "server a answered with error 1; allowed by roles.dev.allow[0]")
	for _, role := range []string{"auditor", "operator"} {
		c := d.connect(modern, role, role)
		equal(t, "the tools of "+role, c.list("tools"), nil)
		c.call("a__run", "{}").fails(200, -32602)
		d.admin(c.token, "POST /tools/call", `{"name":"a__run"}`).is(200, "your roles do not allow it")
	}
	// Reads are in the log, and so are those that were refused.
	equal(t, "the exports of the operator", slices.Sorted(slices.Values(d.outcomes("--subject", "operator", "--method", "audit/export"))), []string{"denied", "ok", "ok"})
	contains(t, d.mustRun("audit", "export", "--subject", "auditor", "--method", "audit/query"), `"arguments":{"q":"words"}`)
	equal(t, "the issuer of a read by command", d.lastRecord("--method", "audit/export").Issuer, "command-line")
}

func TestTheQueryAPI(t *testing.T) {
	t.Parallel()
	d := start(t, "mcpServers: {a: {%s}}", child(puppet.Options{}))
	token := strings.TrimSpace(d.mustRun("token", "--subject", "u1", "--email", "U1@example.com", "--role", "admin"))
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	c, other := d.stranger(legacy, token).open(), d.connect(modern, "u2")
	for range 7 {
		c.with("traceparent", "00-"+trace+"-00f067aa0ba902b7-01").call("a__run", `{"say":"Größe \"XL\"","n":9007199254740993}`).ok()
		other.call("a__run", "{}").ok()
	}
	reader := d.token("reader", "auditor")
	last := d.page(reader, "subject=u1&limit=1").Records[0]
	contains(t, last.Arguments, "9007199254740993")
	for query, want := range map[string]int{
		"email=u1@example.com": 9, "email=u1@example.com&routine=hide": 7, "session=" + last.Session: 9, "client=e2e": 16, "client=e2e+1": 16, "traceId=" + trace: 7,
		"address=127.0.0.1&server=a&name=run&outcome=ok&since=1h": 14, "q=GR%C3%96%C3%9FE+%22xl": 7, "q=740993": 7, "q=u1": 0, "callId=" + last.ID: 1, "until=1h": 0,
		"subject=&server=a&name=&method=&outcome=&since=&until=&q=&limit=&cursor=": 14,
	} {
		found := slices.DeleteFunc(d.page(reader, query).Records, func(r record) bool { return r.Subject == "reader" })
		equal(t, query, len(found), want)
	}
	// What comes meanwhile shifts no page.
	var ids []string
	for next := (page{NextCursor: " "}); next.NextCursor != ""; other.call("a__run", "{}").ok() {
		next = d.page(reader, "method=tools/call&limit=4&cursor="+strings.TrimSpace(next.NextCursor))
		for _, r := range next.Records {
			ids = append(ids, r.ID)
		}
	}
	equal(t, "the records in all pages", len(slices.Compact(ids)), 14)
	d.admin(reader, "GET /audit/counts?since=1h&step=30m&routine=hide", "").is(200, `"stepSeconds":1800`, `"outcomes":{"ok":21},"calls":18`) // with the three searches
	d.admin(reader, "GET /audit/counts?subject=u1&routine=hide", "").is(200, `"outcomes":{"ok":7},"calls":7`)
	for query, says := range map[string]string{
		"?subjcet=u1": `did you mean \"subject\"`, "?outcome=denid": `did you mean \"denied\"`, "?since=tuesday": "how long ago", "?cursor=abc": "nextCursor", "?limit=0": "from 1 to 1000",
		"?subject=a&subject=b": "twice", "?since=1h&until=2h": "before until", "?q=%zz": "cannot be read", "/counts?step=1m&since=30d": "fewer than 2000", "/counts?step=10s": "whole minutes",
		"/export?format=xml": "jsonl or csv", "/tail?since=1h": "no since",
	} {
		d.admin(reader, "GET /audit"+query, "").is(400, says)
	}
	d.admin(reader, "GET /audit/no-thing", "").is(404)
	equal(t, "the status of its description", d.probe("/admin/api/openapi.yaml"), 200)

	// A message with no id is not taken for what it names.
	c.post(`{"jsonrpc":"2.0","method":"keys/revoke","params":{"name":"key-1"}}`)
	equal(t, "its outcome", d.outcomes("--method", "keys/revoke"), []string{"error"})
}

func TestAdministeringOnAnyReplica(t *testing.T) {
	t.Parallel()
	_, entry := remote(t, puppet.Options{})
	f := startFleet(t, "mcpServers: {a: {%s}, p: {%s, pin: true}, broken: {command: sh, args: [-c, 'echo no licence >&2; exit 3']}}\n"+
		"roles: {eu: {allow: [{servers: [a], when: \"claims.region == 'eu'\"}]}}", entry, child(puppet.Options{}))
	root, operator := f.token("root"), f.token("op", "operator")
	f.admin(operator, "GET /status", "").is(200, `"name":"three"`, "exit status 3", `"stderr":"no licence\n`)
	f.admin(operator, "GET /catalog?role=eu", "").is(200, `"name":"a__run"`, `"conditional":true`)
	f.admin(root, "POST /tools/call", `{"name":"a__run","arguments":{"say":"tried"}}`).is(200, "tried")
	f.admin(root, "POST /tools/call", `{"name":"a__run"},"x":{}`).is(400)

	c := f.connect(legacy, "ann")
	running := c.at(f.replicas[0]).startCall("7", "a__run", puppet.Script{Steps: 1, SleepMs: 600_000})
	sessions := decode[struct{ Sessions []struct{ ID string } }](t, []byte(f.replicas[2].admin(operator, "GET /sessions?user=ann", "").is(200, `"active":true`).body)).Sessions
	f.replicas[1].admin(operator, "DELETE /sessions/"+sessions[0].ID, "").is(200)
	running.rest()
	c.call("a__run", "{}").fails(404, -32600)

	key := decode[struct{ ID, Key string }](t, []byte(f.admin(root, "POST /keys", `{"subject":"ci-bot","roles":["admin"],"ttl":"1d"}`).is(200).body))
	bot := f.stranger(modern, key.Key)
	bot.call("a__run", "{}").ok()
	f.admin(operator, "POST /blocks", `{"kind":"token","what":"Bearer `+key.Key+`","reason":"seen in a log","for":"1h"}`).is(200, key.ID)
	eventually(t, "the block", func() bool { return bot.call("a__run", "{}").status == http.StatusUnauthorized })
	f.admin(operator, "GET /blocks", "").is(200, "seen in a log", `"createdBy":"op"`)
	f.admin(operator, "POST /blocks/remove", `{"kind":"token","name":"`+key.ID+`"}`).is(200)
	f.admin(operator, "POST /blocks", `{"kind":"server","what":"b","reason":"x"}`).is(400, "there is no server")
	f.admin(operator, "POST /blocks", `{"kind":"user","what":"op","reason":"x"}`).is(409, "that is you")
	f.admin(operator, "POST /keys/"+key.ID+"/revoke", "").is(200, `"state":"revoked"`)
	lacks(t, f.admin(operator, "GET /keys", "").is(200, key.ID).body, "hash", key.Key)

	var changes struct{ Withheld []struct{ Digest string } }
	eventually(t, "the withheld tool", func() bool {
		changes = decode[struct{ Withheld []struct{ Digest string } }](t, []byte(f.admin(operator, "GET /changes", "").body))
		return len(changes.Withheld) > 0
	})
	f.admin(operator, "POST /changes/accept", `{"server":"p","digest":"other"}`).is(409)
	f.admin(operator, "POST /changes/accept", `{"server":"p","digest":"`+changes.Withheld[0].Digest+`"}`).is(200, `"tool":"run"`)
	for _, method := range []string{"sessions/end", "blocks/add", "blocks/remove", "keys/revoke", "pins/accept"} {
		equal(t, "who did "+method, f.awaitRecords(1, "--method", method, "--outcome", "ok")[0].Subject, "op")
	}
	lacks(t, f.mustRun("audit", "export"), key.Key[len(key.Key)-30:])
}

func TestTheConsoleCookie(t *testing.T) {
	t.Parallel()
	d := configure(t, "publicUrl: https://mcp.example.com/base\nallowedOrigins: [https://app.example.com]")
	d.address = backing.FreeAddress()
	d.launch().url = "http://" + d.address // and not the one that it prints
	d.ready()
	key := strings.TrimSpace(d.mustRun("keys", "create", "--subject", "op", "--role", "operator"))
	signIn := func() string {
		cookie := d.admin(key, "POST /session", "", "Origin", "https://mcp.example.com").is(200).header.Get("Set-Cookie")
		contains(t, cookie, "Path=/base/admin/api", "HttpOnly", "Secure", "SameSite=Strict")
		lacks(t, cookie, key[len(key)-20:])
		pair, _, _ := strings.Cut(cookie, ";")
		return pair
	}
	one, two := signIn(), signIn()
	d.admin("", "GET /keys", "", "Cookie", one, "Sec-Fetch-Site", "same-origin").is(200)
	d.admin("", "GET /keys", "", "Cookie", one+"x").is(401)
	d.stranger(modern, "").with("Cookie", one).request("tools/list", "").fails(401, -31401)
	for _, header := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "https://app.example.com"}, {"Origin", "null"}} {
		for _, request := range []string{"GET /audit", "POST /blocks", "POST /session"} {
			answer := d.admin("", request, "", append(header, "Cookie", one)...).is(403, "another site")
			equal(t, "its CORS header", answer.header.Get("Access-Control-Allow-Origin"), "")
		}
	}
	req := must(http.NewRequestWithContext(t.Context(), http.MethodGet, d.url+"/admin/api/audit/tail", nil))
	req.Header.Set("Cookie", one)
	tail := must(httpClient.Do(req))
	defer tail.Body.Close()
	d.admin("", "DELETE /session", "", "Cookie", one).is(200)
	contains(t, must(io.ReadAll(tail.Body)), `{"error":"you are signed out`)
	d.admin(key, "GET /me?x="+strings.Repeat("x", 5000), "").is(400, "longer than")
	name, _, _ := strings.Cut(two, ".")
	contains(t, d.admin("   "+key, "POST /session", "").header.Get("Set-Cookie"), name+".")
	d.admin("", "GET /me", "", "Cookie", one).is(401)
	d.admin("", "POST /keys/"+d.lastRecord("--method", "keys/list", "--outcome", "ok").CredentialID+"/revoke", "", "Cookie", two).is(200)
	d.admin("", "GET /me", "", "Cookie", two).is(401, "revoked")
}
