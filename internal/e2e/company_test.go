package e2e

import (
	"bytes"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/oauth2"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

// company is a running node/company.mjs.
type company struct {
	t   testing.TB
	url string
	cmd *exec.Cmd
}

func startCompany(t testing.TB) *company {
	t.Helper()
	npmProgram(t, "conformance") // or skips
	c := &company{t: t, url: "http://" + backing.FreeAddress()}
	keys := jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: rsaKeys()[0], KeyID: "key", Algorithm: "RS256", Use: "sig"}}}
	c.cmd = exec.Command("node", "node/company.mjs", c.url, string(puppet.JSON(keys)))
	if err := c.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.stop)
	eventually(t, "the provider", func() bool { status, _ := get(t, c.url+"/jwks"); return status == http.StatusOK })
	return c
}

func (c *company) stop() { _, _ = c.cmd.Process.Kill(), c.cmd.Wait() }

// signIn returns the config of a gateway that signs users in here, and whose group engineering may use every server.
func (c *company) signIn(more string) string {
	return "auth: {signIn: {issuer: '" + c.url + "', clientId: gateway, clientSecret: \"the gateway's secret\", " + more + "}}\n" +
		"roles: {developer: {members: ['group:engineering'], allow: [{servers: ['*']}]}, admin: {members: ['group:admins']}}\n"
}

type companyState struct {
	Secrets                []string
	Refreshes, Revocations int
}

func (c *company) control(change string) companyState {
	c.t.Helper()
	resp := must(httpClient.Post(c.url+"/control", "application/json", strings.NewReader(change)))
	defer resp.Body.Close()
	return decode[companyState](c.t, must(io.ReadAll(resp.Body)))
}

// surfer is a browser that runs no script.
type surfer struct {
	t    testing.TB
	user string
	web  *http.Client
}

func newSurfer(t testing.TB, user string) *surfer {
	return &surfer{t, user, &http.Client{Jar: must(cookiejar.New(nil)), CheckRedirect: httpClient.CheckRedirect}}
}

type visited struct {
	status int
	url    *url.URL // of the page, or where it redirects to
	header http.Header
	text   string
}

// visit makes one request: a POST if there is a form.
func (s *surfer) visit(address string, form url.Values, headers ...string) visited {
	s.t.Helper()
	req := must(http.NewRequest(http.MethodGet, address, nil))
	if form != nil {
		req = must(http.NewRequest(http.MethodPost, address, strings.NewReader(form.Encode())))
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp := must(s.web.Do(req))
	defer resp.Body.Close()
	v := visited{resp.StatusCode, req.URL, resp.Header, html.UnescapeString(string(must(io.ReadAll(resp.Body))))}
	if next, err := resp.Location(); err == nil {
		v.url = next
	}
	return v
}

var flowField = regexp.MustCompile(`name="flow" value="(\w+)"`)

// until follows redirects and agrees to all that is asked, up to a URL that has end in it, or an error page.
func (s *surfer) until(address, end string) visited {
	s.t.Helper()
	v := s.visit(address, nil)
	for range 30 {
		switch flow := flowField.FindStringSubmatch(v.text); {
		case v.status >= 400, v.status != http.StatusOK && strings.Contains(v.url.Scheme+"://"+v.url.Host+v.url.Path, end):
			return v
		case v.status != http.StatusOK:
			v = s.visit(v.url.String(), nil)
		case flow != nil:
			v = s.visit(must(v.url.Parse("consent")).String(), url.Values{"flow": {flow[1]}, "choice": {"allow"}})
		default:
			v = s.visit(v.url.String(), url.Values{"user": {s.user}})
		}
	}
	s.t.Fatalf("the browser does not get to %s, and is at %s: %s", end, v.url, v.text)
	return v
}

// app is an OAuth client of a gateway.
type app struct {
	d                              *daemon
	id, secret, redirect, verifier string
}

func (d *daemon) register(metadata string) apiAnswer {
	d.t.Helper()
	resp := must(httpClient.Post(d.url+"/oauth/register", "application/json", bytes.NewBufferString(metadata)))
	defer resp.Body.Close()
	return apiAnswer{d.t, resp.StatusCode, resp.Header, string(must(io.ReadAll(resp.Body)))}
}

func (d *daemon) newApp(redirect string) *app {
	d.t.Helper()
	answer := d.register(`{"client_name":"Editor","token_endpoint_auth_method":"none","redirect_uris":["` + redirect + `"]}`).is(http.StatusCreated)
	return &app{d: d, id: decode[map[string]any](d.t, []byte(answer.body))["client_id"].(string), redirect: redirect, verifier: oauth2.GenerateVerifier()}
}

// changed returns form with other values: name, value, name, ... An empty value removes one.
func changed(form url.Values, changes ...string) url.Values {
	for i := 0; i < len(changes); i += 2 {
		if form.Set(changes[i], changes[i+1]); changes[i+1] == "" {
			form.Del(changes[i])
		}
	}
	return form
}

func (a *app) authorization(changes ...string) string {
	return a.d.url + "/oauth/authorize?" + changed(url.Values{
		"client_id": {a.id}, "redirect_uri": {a.redirect}, "response_type": {"code"}, "state": {"a state & more"}, "resource": {a.d.url + "/mcp"},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(a.verifier)}, "code_challenge_method": {"S256"},
	}, changes...).Encode()
}

func (a *app) code(user string, changes ...string) string {
	a.d.t.Helper()
	v := newSurfer(a.d.t, user).until(a.authorization(changes...), a.redirect)
	got := v.url.Query()
	if got.Get("code") == "" || got.Get("state") != "a state & more" || got.Get("iss") != a.d.url {
		a.d.t.Fatalf("expected a code with the state and the issuer, got HTTP %d at %s: %s", v.status, v.url, v.text)
	}
	return got.Get("code")
}

func (a *app) post(path string, fields ...string) apiAnswer {
	a.d.t.Helper()
	v := newSurfer(a.d.t, "").visit(a.d.url+path, changed(url.Values{}, append([]string{"client_id", a.id, "client_secret", a.secret}, fields...)...))
	return apiAnswer{a.d.t, v.status, v.header, v.text}
}

func (a *app) redeem(code string, changes ...string) apiAnswer {
	a.d.t.Helper()
	return a.post("/oauth/token", append([]string{"grant_type", "authorization_code", "code", code, "code_verifier", a.verifier, "redirect_uri", a.redirect}, changes...)...)
}

func (a *app) refresh(token string) apiAnswer {
	a.d.t.Helper()
	return a.post("/oauth/token", "grant_type", "refresh_token", "refresh_token", token)
}

func (a apiAnswer) tokens() oauth2.Token {
	a.t.Helper()
	if a.status != http.StatusOK {
		a.t.Fatalf("expected tokens, got HTTP %d %s", a.status, a.body)
	}
	return decode[oauth2.Token](a.t, []byte(a.body))
}

func (a *app) signIn(user string) oauth2.Token {
	a.d.t.Helper()
	return a.redeem(a.code(user)).tokens()
}

// logIn goes through the provider's pages, until the page has this text.
func (b *browser) logIn(user, done string) {
	b.t.Helper()
	b.until(done, func() bool {
		// An evaluation fails while the page changes.
		shown, _ := b.try(`(() => {
			const button = document.title === "Provider" && !window.pressed && document.querySelector("button");
			if (button) {
				window.pressed = true;
				document.querySelectorAll("input").forEach(e => e.value = %s);
				setTimeout(() => button.click());
			}
			return document.body.innerText;
		})()`, user)
		return strings.Contains(shown, done)
	})
}
