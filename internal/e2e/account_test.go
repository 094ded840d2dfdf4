package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func (d *daemon) enterToken(c *client, server, token string) apiAnswer {
	d.t.Helper()
	return d.admin(c.token, "POST /connections/token", `{"server":"`+server+`","token":"`+token+`"}`).is(200)
}

func originIn(entry string) string {
	return strings.TrimSuffix(strings.TrimPrefix(entry, "url: "), "/mcp")
}

func TestACallThatHasBegunIsNotMadeAgainForItsToken(t *testing.T) {
	t.Parallel()
	var runs atomic.Int64
	_, entry := remote(t, puppet.Options{Era: modern}, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch r.Header.Get("Mcp-Method") {
		case "tools/call":
			runs.Add(1)
			next.ServeHTTP(w, r)
		case "tasks/get":
			w.WriteHeader(http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
	d := start(t, "mcpServers: {a: {%s, auth: {type: token}}}", entry)
	c := d.capable(legacy, "ada", everyCapability)
	d.enterToken(c, "a", "token")
	task := puppet.Script{Raw: `{"jsonrpc":"2.0","id":ID,"result":{"resultType":"task","taskId":"t","status":"working","pollIntervalMs":20}}`}
	c.converse("a__run", task, func(puppet.Question) string { t.Error("the user is sent to connect"); return `{"action":"decline"}` }).toolError("outcome unknown")
	equal(t, "the calls", runs.Load(), 1)
}

func TestAnAccountTakesItsCallsAndSessionsWithIt(t *testing.T) {
	each(t, generations, func(t *testing.T, era string) {
		const token = "correct-horse-battery"
		server, entry := remote(t, puppet.Options{Era: era}, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Header.Get("X-Key") != token {
				w.WriteHeader(http.StatusUnauthorized)
			} else {
				next.ServeHTTP(w, r)
			}
		})
		d := start(t, "mcpServers: {a: {%s, auth: {type: token, header: X-Key}}}\naudit: {payloads: arguments}", entry)
		c := d.connect(legacy, "ada")
		d.enterToken(c, "a", "mistyped").is(200, `"problem":"server a does not take`)
		c.call("a__run", "{}").toolError("does not take").link()
		d.admin(c.token, "GET /connections", "").is(200, `"state":"refused"`)
		d.enterToken(c, "a", token)
		c.call("a__run", puppet.Script{Error: []byte(`{"code":-32000,"message":"` + token + ` is no good"}`)}).fails(200, -32000, "[redacted] is no good")
		lacks(t, d.lastRecord("--method", "tools/call").Reason, token)

		running := c.startCall("1000", "a__run", puppet.Script{Steps: 1, SleepMs: 60_000})
		running.expect("notifications/progress")
		d.admin(c.token, "POST /connections/remove", `{"server":"a"}`).is(200)
		running.rest().toolError("outcome unknown")
		eventually(t, "the server's sessions to end", func() bool { return server.Sessions() == 0 })
	})
}

// strictService is a mock of an authorization server that takes a client's secret only in the header. Its tokens last a second.
type strictService struct {
	url     string
	secrets output
	ended   atomic.Bool
}

func startStrictService(t testing.TB) *strictService {
	s := new(strictService)
	s.url = originIn(serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, secret, inHeader := r.BasicAuth()
		fmt.Fprint(&s.secrets, secret, r.FormValue("client_secret"))
		switch {
		case r.Method == http.MethodGet:
			fmt.Fprintf(w, `{"issuer":"http://%s","token_endpoint":"http://%[1]s/token"}`, r.Host)
		case !inHeader || s.ended.Load():
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, `{"error":%q}`, map[bool]string{false: "invalid_client", true: "invalid_grant"}[inHeader])
		default:
			fmt.Fprint(w, `{"access_token":"access","refresh_token":"refresh","expires_in":1}`)
		}
	})))
	return s
}

func TestAClientsSecretStaysWithItsAuthorizationServer(t *testing.T) {
	t.Parallel()
	first, second := startStrictService(t), startStrictService(t)
	var named atomic.Pointer[string]
	named.Store(&first.url)
	_, entry := remote(t, puppet.Options{Era: modern}, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasPrefix(r.URL.Path, "/.well-known/") {
			fmt.Fprintf(w, `{"resource":"http://%s/mcp","authorization_servers":[%q]}`, r.Host, *named.Load())
		} else {
			next.ServeHTTP(w, r)
		}
	})
	const config = `mcpServers:
  found: {%s, auth: {type: client-credentials, clientId: gateway, clientSecret: for-the-first}}
  named: {%[1]s, auth: {type: oauth, authorizationUrl: '%s/auth', tokenUrl: '%[2]s/token', clientId: gateway, clientSecret: %s}}`
	d := start(t, config, entry, first.url, "for-the-first")
	c := d.connect(modern, "ada")
	connect := func() {
		begun := decode[struct{ URL string }](t, []byte(d.admin(c.token, "POST /connections/begin", `{"server":"named"}`).is(200).body))
		d.admin(c.token, "POST /connections/finish", `{"server":"named","response":"code=c&state=`+must(url.Parse(begun.URL)).Query().Get("state")+`"}`).is(200)
	}
	c.call("found__run", "{}").ok()
	connect()
	named.Store(&second.url)
	first.ended.Store(true)
	time.Sleep(time.Second)
	c.call("named__run", "{}").toolError("has ended the login").link()
	c.call("found__run", "{}").toolError("cannot get a token")
	contains(t, d.lastRecord("--method", "tools/call").Reason, "set auth.issuer")
	d.run("check")

	first.ended.Store(false)
	connect()
	d.write("gateway.yaml", "dataDir: data\n"+fmt.Sprintf(config, entry, second.url, "for-the-second"))
	d.awaitOutput("the config is reloaded")
	time.Sleep(time.Second)
	c.call("named__run", "{}").link()
	lacks(t, first.secrets.String(), "for-the-second")
	lacks(t, second.secrets.String(), "for-the-first")
}
