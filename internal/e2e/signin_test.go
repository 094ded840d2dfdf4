package e2e

import (
	"bufio"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

const loopbackRedirect = "http://127.0.0.1:9/callback"

func oneServer(t testing.TB) string {
	return "mcpServers: {a: {" + upstream(t, "http "+modern, puppet.Options{}) + "}}\n"
}

// signInWithSDK runs node/signin.mjs, and returns a function that has it call a tool.
func signInWithSDK(t *testing.T, b *browser, endpoint, version, user string) (call func(tool string) (result string, _ oauth2.Token)) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "node", "node/signin.mjs", endpoint, version)
	var stderr output
	cmd.Stderr = &stderr
	in, out := must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))
	equal(t, "starting the client", cmd.Start(), nil)
	t.Cleanup(func() { _, _ = in.Close(), cmd.Wait() })
	type line struct {
		Open   string
		Result struct{ Content []struct{ Text string } }
		Tokens oauth2.Token
	}
	next := func() line {
		text, err := out.ReadBytes('\n')
		if err != nil {
			t.Fatalf("the client has ended: %s", stderr.String())
		}
		return decode[line](t, text)
	}
	b.do(chromedp.Navigate(next().Open))
	b.sees("Allow TypeScript client?", "nobody has checked", "localhost", "a program on this computer")
	b.leaveBy("Allow")
	b.logIn(user, "The client has its code")
	return func(tool string) (string, oauth2.Token) {
		fmt.Fprintln(in, tool)
		got := next()
		return fmt.Sprint(got.Result.Content, got.Open), got.Tokens
	}
}

func TestTheOfficialClientsSignInAcrossReplicas(t *testing.T) {
	t.Parallel()
	provider := startCompany(t)
	f := startFleet(t, "publicUrl: ${BALANCER}\n%s", oneServer(t)+provider.signIn("tokenTtl: 3s"))
	for i, path := range []string{"/oauth/register", "/oauth/authorize", "/oauth/consent", "/oauth/callback", "/oauth/token"} {
		f.pins.Store(path, i%3)
	}
	b := openBrowser(t, "about:blank")
	for _, version := range generations {
		f.pins.Store("/oauth/token", 1)
		call := signInWithSDK(t, b, f.url+"/mcp", version, "ada")
		result, first := call("a__run")
		equal(t, "the result", result, "[{hello}]")

		f.pins.Store("/oauth/token", 2)
		eventually(t, "the token to expire", func() bool {
			return f.stranger(modern, first.AccessToken).call("a__run", "{}").status == http.StatusUnauthorized
		})
		result, second := call("a__run")
		equal(t, "the result with a new token", result, "[{hello}]")
		if second.AccessToken == first.AccessToken || second.RefreshToken == first.RefreshToken {
			t.Error("the client has not got new tokens")
		}
	}
	for method, replica := range map[string]string{"oauth/signIn": "one", "oauth/token": "two"} {
		for _, r := range f.awaitRecords(2, "--method", method) {
			equal(t, method, []string{r.Outcome, r.Issuer, r.Email, r.Client, r.Replica}, []string{"ok", provider.url, "ada@example.com", "TypeScript client", replica})
		}
	}
	// On a busy machine a token also expires before its first call, and is refreshed at the second replica.
	eventually(t, "both clients' refreshes at the third replica", func() bool {
		refreshes := f.records("--method", "oauth/refresh", "--outcome", "ok")
		return len(slices.DeleteFunc(refreshes, func(r record) bool { return r.Replica != "three" })) >= 2
	})
	r := f.lastRecord("--method", "tools/call", "--outcome", "ok")
	equal(t, "the caller", []string{r.Issuer, r.Subject, r.Roles[0], r.CredentialID[:6]}, []string{provider.url, "ada", "developer", "login-"})
}

func TestASignInRefusesWhatIsStolenOrForged(t *testing.T) {
	t.Parallel()
	provider := startCompany(t)
	d := start(t, "%s", oneServer(t)+provider.signIn("refreshGrace: 2s"))
	a, other := d.newApp(loopbackRedirect), d.newApp(loopbackRedirect)
	works := func(token oauth2.Token) int { return d.stranger(modern, token.AccessToken).call("a__run", "{}").status }
	audited := func(method, subject, reason string) {
		t.Helper()
		r := d.lastRecord("--method", method)
		equal(t, "the record of "+reason, []string{r.Outcome, r.Subject, r.Client}, []string{"denied", subject, "Editor"})
		contains(t, r.Reason, reason)
	}

	code := a.code("ada")
	a.redeem(code, "code_verifier", oauth2.GenerateVerifier()).is(400, "invalid_grant", "code_verifier", "audit record")
	audited("oauth/token", "ada", "code_verifier is missing or wrong")
	a.redeem(code, "code_verifier", "").is(400, "invalid_grant")
	a.redeem(code, "client_id", other.id).is(400, "invalid_grant", "another client")
	a.redeem(code, "redirect_uri", "http://127.0.0.1:10/callback").is(400, "invalid_grant", "redirect_uri")
	a.redeem(code, "resource", d.url+"/mcp/other").is(400, "invalid_target")
	a.redeem(code[:len(code)-2]).is(400, "invalid_grant")
	a.refresh(code).is(400, "invalid_grant")
	equal(t, "a code as a token", works(oauth2.Token{AccessToken: code}), 401)
	tokens := a.redeem(code).tokens()
	equal(t, "the token", works(tokens), 200)
	equal(t, "a refresh token as a token", works(oauth2.Token{AccessToken: tokens.RefreshToken}), 401)
	a.redeem(code).is(400, "invalid_grant", "used before")
	audited("oauth/token", "ada", "the code was used before")
	equal(t, "the token of a code that was used again", works(tokens), 401)
	a.refresh(tokens.RefreshToken).is(400, "invalid_grant")

	for _, uri := range []string{"https://elsewhere.example.com/callback", "http://127.0.0.1:9/other", "http://127.0.0.1:9@elsewhere.example.com/callback", "http://x@127.0.0.1:9/callback"} {
		v := newSurfer(t, "").visit(a.authorization("redirect_uri", uri), nil)
		equal(t, "an unregistered redirect URI", []any{v.status, v.header.Get("Location")}, []any{400, ""})
		contains(t, v.text, "is not registered")
	}
	audited("oauth/authorize", "", "is not registered")
	for wanted, changes := range map[string][]string{
		"invalid_request": {"code_challenge", ""}, "PKCE": {"code_challenge_method", "plain"},
		"invalid_target": {"resource", "https://other.example.com/mcp"}, "unsupported_response_type": {"response_type", "token"},
	} {
		contains(t, newSurfer(t, "").visit(a.authorization(changes...), nil).url.String(), loopbackRedirect+"?", wanted, "iss=", "state=a+state")
	}
	website := d.newApp("https://app.example.com/callback")
	equal(t, "an error for a site that anyone may have registered", newSurfer(t, "").visit(website.authorization("code_challenge", ""), nil).status, 400)

	first := a.signIn("ada")
	before := provider.control("{}").Refreshes
	other.refresh(first.RefreshToken).is(400, "invalid_grant", "another client")
	racing := make([]oauth2.Token, 4)
	var all sync.WaitGroup
	for i := range racing {
		all.Go(func() { racing[i] = a.refresh(first.RefreshToken).tokens() })
	}
	all.Wait()
	equal(t, "the provider's refreshes", provider.control("{}").Refreshes-before, 1)
	time.Sleep(2100 * time.Millisecond)
	equal(t, "the tokens of those who raced", []int{works(racing[0]), works(racing[3])}, []int{200, 200})
	a.refresh(first.RefreshToken).is(400, "invalid_grant", "grace is over")
	audited("oauth/refresh", "ada", "the refresh token was used before")
	equal(t, "the successor's token", works(racing[0]), 401)
	a.refresh(racing[0].RefreshToken).is(400, "invalid_grant")
}

func TestConsentIsGivenInTheBrowserThatSignsIn(t *testing.T) {
	t.Parallel()
	provider := startCompany(t)
	d := start(t, "%s", provider.signIn(""))
	answer := d.register(`{"client_name":"<b>Bank</b>\u202e","token_endpoint_auth_method":"none","redirect_uris":["` + loopbackRedirect + `"]}`)
	a := &app{d, decode[map[string]any](t, []byte(answer.body))["client_id"].(string), "", loopbackRedirect, oauth2.GenerateVerifier()}
	thief, victim := newSurfer(t, "thief"), newSurfer(t, "victim")
	page := thief.visit(a.authorization(), nil)
	contains(t, page.header.Get("Content-Security-Policy"), "frame-ancestors 'none'")
	contains(t, page.text, `Bank</b>\u202e`)
	_, raw := get(t, a.authorization())
	lacks(t, raw, "<b>Bank")
	form := url.Values{"flow": {flowField.FindStringSubmatch(page.text)[1]}, "choice": {"allow"}}

	contains(t, victim.visit(d.url+"/oauth/consent", form).text, "another browser")
	contains(t, thief.visit(d.url+"/oauth/consent", form, "Sec-Fetch-Site", "same-site").text, "own page")
	atProvider := thief.visit(d.url+"/oauth/consent", form).url.String()
	contains(t, victim.until(atProvider, loopbackRedirect).text, "another browser")

	// The provider's answer counts for nothing without consent.
	id := flowField.FindStringSubmatch(victim.visit(a.authorization(), nil).text)[1]
	contains(t, victim.visit(d.url+"/oauth/callback?code=x&state="+id, nil).text, "has not allowed")
	id = flowField.FindStringSubmatch(victim.visit(a.authorization(), nil).text)[1]
	contains(t, victim.visit(d.url+"/oauth/consent", url.Values{"flow": {id}, "choice": {"deny"}}).url.String(), loopbackRedirect+"?error=access_denied")

	id = flowField.FindStringSubmatch(victim.visit(a.authorization(), nil).text)[1]
	victim.visit(d.url+"/oauth/consent", url.Values{"flow": {id}, "choice": {"allow"}})
	contains(t, victim.visit(d.url+"/oauth/callback?error=access_denied&state="+id+"&iss="+provider.url, nil).url.String(), loopbackRedirect+"?error=access_denied")

	for range 20 {
		victim.visit(a.authorization(), nil)
	}
	if size := len(fmt.Sprint(victim.web.Jar.Cookies(must(url.Parse(d.url))))); size > 6000 {
		t.Errorf("sign-ins that were left unfinished have %d bytes of cookies", size)
	}
}

func TestARefreshAsksTheProviderAgain(t *testing.T) {
	t.Parallel()
	provider := startCompany(t)
	d := start(t, "%s", oneServer(t)+provider.signIn("")+"profiles: {lean: {servers: [a]}}")
	a := d.newApp(loopbackRedirect)
	as := func(token oauth2.Token) *client { return d.stranger(modern, token.AccessToken) }
	tokens := a.signIn("ada")
	equal(t, "the tools", as(tokens).list("tools"), []string{"a__run"})
	contains(t, d.mustRun("policy", "explain", "--user", "ada@example.com", "--tool", "a__run"), "roles.developer.allow[0]")

	provider.control(`{"user":"ada","groups":["admins"]}`)
	tokens = a.refresh(tokens.RefreshToken).tokens()
	as(tokens).call("a__run", "{}").ok()
	equal(t, "the roles after a refresh", d.lastRecord("--method", "tools/call").Roles, []string{"admin"})
	d.admin(tokens.AccessToken, "GET /audit", "").is(403, "good only for MCP")

	d.mustRun("block", "user", "ada@example.com", "--reason", "test")
	eventually(t, "the block", func() bool { return as(tokens).call("a__run", "{}").status == http.StatusForbidden })
	a.refresh(tokens.RefreshToken).is(400, "blocked")
	contains(t, newSurfer(t, "ada").until(a.authorization(), loopbackRedirect).text, "blocked")
	d.mustRun("unblock", "user", "ada@example.com")
	eventually(t, "the end of the block", func() bool { return as(tokens).call("a__run", "{}").status == http.StatusOK })

	provider.control(`{"user":"ada","gone":true}`)
	a.refresh(tokens.RefreshToken).is(400, "invalid_grant", "no longer vouches")
	as(tokens).call("a__run", "{}").fails(401, -31401)

	tokens = a.signIn("bo")
	stream := as(tokens).listen()
	a.post("/oauth/revoke", "token", "anything").is(200)
	d.newApp(loopbackRedirect).post("/oauth/revoke", "token", tokens.RefreshToken).is(400, "another client")
	a.post("/oauth/revoke", "token", tokens.RefreshToken).is(200)
	stream.rest()
	as(tokens).call("a__run", "{}").fails(401, -31401, "revoked")
	equal(t, "who has revoked", d.lastRecord("--method", "oauth/revoke").Subject, "bo")

	narrow := a.redeem(a.code("bo", "resource", d.url+"/mcp/lean")).tokens()
	as(narrow).call("a__run", "{}").fails(401, -31401, "profile lean")
	c := as(narrow)
	c.url += "/lean"
	c.call("a__run", "{}").ok()

	busy := a.signIn("cy")
	for range 20 {
		busy = a.refresh(busy.RefreshToken).tokens()
	}
	a.refresh(busy.RefreshToken).is(503, "too often")

	d.stop()
	d.address = strings.TrimPrefix(d.url, "http://")
	d.write("gateway.yaml", string(must(os.ReadFile(filepath.Join(d.dir, "gateway.yaml"))))+"\nsecret: "+fleetSecret+"\npreviousSecrets: ['${file:data/secret}']")
	d.launch().started()
	c.call("a__run", "{}").ok()
	narrow = a.refresh(narrow.RefreshToken).tokens()

	good := string(must(os.ReadFile(filepath.Join(d.dir, "gateway.yaml"))))
	reload := func(config string) {
		reloads := strings.Count(d.output.String(), "the config is reloaded")
		d.write("gateway.yaml", config)
		eventually(t, "the reload", func() bool { return strings.Count(d.output.String(), "the config is reloaded") > reloads })
	}
	for slip, wanted := range map[[2]string]string{{provider.url, provider.url + "/"}: "exactly as in its metadata", {"gateway's secret", "wrong"}: "clientSecret"} {
		reload(strings.Replace(good, slip[0], slip[1], 1))
		a.refresh(narrow.RefreshToken).is(503)
		stdout, _, _ := d.run("check")
		contains(t, stdout, "error: auth.signIn", wanted)
	}
	reload(good)
	narrow = a.refresh(narrow.RefreshToken).tokens()
	provider.stop()
	a.refresh(narrow.RefreshToken).is(503, "temporarily_unavailable")
	contains(t, d.lastRecord("--method", "oauth/refresh").Reason, "cannot be reached: dial tcp")
	c.as(narrow.AccessToken).call("a__run", "{}").ok()
}

func TestClientsRegisterInEachWay(t *testing.T) {
	t.Parallel()
	provider, dir := startCompany(t), t.TempDir()
	var fetches atomic.Int64
	site := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fetches.Add(1)
		fmt.Fprintf(w, `{"client_id":"https://%s/client.json","client_name":"Published","redirect_uris":["http://localhost/callback"]}`, r.Host)
	}))
	site.StartTLS()
	defer site.Close()
	trust := filepath.Join(dir, "ca.pem")
	equal(t, "writing the certificate", os.WriteFile(trust, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: site.Certificate().Raw}), 0o600), nil)
	launch := func(more string) *daemon {
		d := configure(t, "%s", provider.signIn(more))
		d.env = []string{"SSL_CERT_FILE=" + trust}
		return d.launch().started()
	}
	published := func(d *daemon, path string) *app {
		return &app{d, site.URL + path, "", "http://localhost:4711/callback", oauth2.GenerateVerifier()}
	}

	open := launch("")
	for _, id := range []string{site.URL, strings.Replace(site.URL, "127.0.0.1", "localhost", 1)} {
		contains(t, newSurfer(t, "").visit(published(open, "").authorization("client_id", id+"/client.json"), nil).text, "public address")
	}
	equal(t, "the requests to a private address", fetches.Load(), 0)
	contains(t, open.lastRecord("--method", "oauth/authorize").Reason, "its address is private")

	open.newApp("cursor://anysphere.cursor-mcp/oauth/callback").signIn("ada")
	moved := open.newApp(loopbackRedirect)
	moved.redirect = "http://127.0.0.1:4712/callback"
	moved.signIn("ada")
	for _, uri := range []string{"javascript:alert(1)", "http://app.example.com/", "https://app.example.com/#x", "/relative", "data:text/html,x", "microsoft-edge:https://app.example.com/", "x-safari-https://app.example.com/"} {
		open.register(`{"redirect_uris":["`+uri+`"]}`).is(400, "invalid_redirect_uri")
	}
	open.register(`{"redirect_uris":7}`).is(400, "invalid_client_metadata")
	open.register(`{"client_name":"`+strings.Repeat("x", 40_000)+`"}`).is(400, "invalid_client_metadata")
	given := decode[map[string]any](t, []byte(open.register(`{"redirect_uris":["https://app.example.com/callback"]}`).is(201, "client_secret_basic").body))
	website := &app{open, given["client_id"].(string), given["client_secret"].(string), "https://app.example.com/callback", oauth2.GenerateVerifier()}
	code := website.code("ada")
	website.redeem(code, "client_secret", "").is(401, "invalid_client")
	config := oauth2.Config{ClientID: website.id, ClientSecret: website.secret, Endpoint: oauth2.Endpoint{TokenURL: open.url + "/oauth/token", AuthStyle: oauth2.AuthStyleInHeader}}
	must(config.Exchange(t.Context(), code, oauth2.VerifierOption(website.verifier)))

	strict := launch("documentHosts: [127.0.0.1], allowedRedirects: [localhost], clients: {ide: {name: Company IDE, redirectUris: ['ide://callback'], secret: a secret of the client}}")
	contains(t, newSurfer(t, "").visit(published(strict, "/client.json").authorization(), nil).text, "Allow <bdi>Published", "Published by <b>127.0.0.1")
	published(strict, "/client.json").signIn("ada")
	equal(t, "the requests for a document", fetches.Load(), 1)
	contains(t, newSurfer(t, "").visit(published(strict, "/copy.json").authorization(), nil).text, "another client_id")
	strict.register(`{"redirect_uris":["https://app.example.com/callback"]}`).is(400, "allowedRedirects")
	website.d = strict // its id is good at any gateway, and its redirect URI is not
	contains(t, newSurfer(t, "").visit(website.authorization(), nil).text, "allowedRedirects")
	ide := &app{strict, "ide", "a secret of the client", "ide://callback", oauth2.GenerateVerifier()}
	contains(t, newSurfer(t, "").visit(ide.authorization(), nil).text, "Company IDE", "Set by your company")
	ide.redeem(ide.code("ada"), "client_secret", "wrong").is(401, "invalid_client")
	ide.signIn("ada")

	tokens := moved.signIn("ada")
	open.write("gateway.yaml", "dataDir: data\n"+provider.signIn("allowedRedirects: []"))
	open.awaitOutput("the config is reloaded")
	moved.post("/oauth/token", "grant_type", "refresh_token", "refresh_token", tokens.RefreshToken, "token", "x").is(400, "no longer allowed")
	moved.post("/oauth/revoke", "token", tokens.RefreshToken).is(200)
}

func TestTheConsoleAndAClientSignInUnderAPathPrefix(t *testing.T) {
	t.Parallel()
	provider, address := startCompany(t), backing.FreeAddress()
	provider.control(`{"user":"root","groups":["admins"]}`)
	proxy := httptest.NewServer(http.StripPrefix("/prefix", httputil.NewSingleHostReverseProxy(must(url.Parse("http://"+address)))))
	t.Cleanup(func() { _ = proxy.Config.Close() })
	d := configure(t, "publicUrl: %s/prefix\n%s", proxy.URL, oneServer(t)+provider.signIn("tokenTtl: 2s"))
	d.address = address
	d.launch().started()
	contains(t, d.mustRun("check"), "redirect URI "+d.url+"/oauth/callback")
	_, metadata := get(t, "http://"+address+"/.well-known/oauth-authorization-server/prefix")
	contains(t, metadata, `"issuer":"`+d.url+`"`, `"code_challenge_methods_supported":["S256"]`, `"client_id_metadata_document_supported":true`)

	b := openBrowser(t, d.url+"/admin/#/connections")
	b.leaveBy("Sign in with your company account")
	b.logIn("root", "The console, in this browser")
	call := signInWithSDK(t, b, d.url+"/mcp", modern, "root")
	result, tokens := call("a__run")
	equal(t, "the result", result, "[{hello}]")

	b.do(chromedp.Navigate(d.url + "/admin/#/connections?all=true"))
	b.sees("root@example.com", "TypeScript client")
	b.press("Revoke")
	b.confirm("Revoke access")
	(&app{d: d, id: "https://any.example.com/"}).refresh(tokens.RefreshToken).is(400, "revoked")
	b.visit("me")
	lacks(t, b.sees("sign in with your company account", "admin"), "MCP_GATEWAY_TOKEN")

	me := func() string { return b.eval(`fetch("api/me").then(r => r.text())`) }
	provider.control(`{"user":"root","groups":["engineering"]}`)
	eventually(t, "the console to follow the provider", func() bool { return strings.Contains(me(), `"roles":["developer"]`) })
	provider.control(`{"user":"root","gone":true}`)
	eventually(t, "the console to end with the user", func() bool { return strings.Contains(me(), "sign in again") })
	contains(t, d.lastRecord("--method", "oauth/refresh", "--client", "console").Reason, "no longer vouches")
}

func TestAProvidersOwnTokenIsNoSignIn(t *testing.T) {
	t.Parallel()
	i := startIssuer(t, "")
	signIn := "signIn: {issuer: '" + i.url + "', clientId: gateway}"
	d := start(t, "auth: {%s}", signIn)
	r := d.stranger(modern, i.token(jwt.MapClaims{"aud": "gateway"})).request("tools/list", "").fails(401, -31401, "auth.issuers")
	contains(t, r.header.Get("WWW-Authenticate"), "resource_metadata")
	d.stranger(modern, d.signedToken("root")).request("tools/list", "").fails(401, -31401, "localTokens")

	d = start(t, "auth: {%s, issuers: [{issuer: '%s', audience: '%s'}]}\nroles: {a: {members: ['group:engineering']}}", signIn, i.url, audience)
	d.stranger(modern, i.token(nil)).request("tools/list", "").ok()
	d.stranger(modern, i.token(jwt.MapClaims{"aud": "other", "mcp-gateway/login": map[string]string{}})).request("tools/list", "").fails(401, -31401, "only the gateway sets")
	_, metadata := get(t, d.url+"/.well-known/oauth-protected-resource/mcp")
	contains(t, metadata, `"authorization_servers":["`+d.url+`","`+i.url+`"]`)
}

// mockProvider answers at its token endpoint with an ID token that has these changes.
func mockProvider(t testing.TB, changes *atomic.Pointer[jwt.MapClaims]) *issuer {
	i := new(issuer)
	i.keys.Store("RS256", newSigner("RS256"))
	i.url = originIn(serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch w.Header().Set("Content-Type", "application/json"); r.URL.Path {
		case "/.well-known/openid-configuration":
			fmt.Fprintf(w, `{"issuer":%q,"jwks_uri":"%[1]s/keys","authorization_endpoint":"%[1]s/auth","token_endpoint":"%[1]s/token"}`, i.url)
		case "/auth":
			http.Redirect(w, r, r.FormValue("redirect_uri")+"?state="+r.FormValue("state")+"&code="+r.FormValue("nonce"), http.StatusFound)
		case "/token":
			claims := i.claims(jwt.MapClaims{"aud": "gateway", "nonce": r.FormValue("code")})
			maps.Copy(claims, *changes.Load())
			key := rsaKeys()[0]
			if claims["forged"] != nil {
				key = rsaKeys()[1]
			}
			fmt.Fprintf(w, `{"access_token":"the provider's token","id_token":%q}`, signed("RS256", "RS256", key, claims))
		default:
			i.ServeHTTP(w, r)
		}
	})))
	return i
}

func TestAnIDTokenIsChecked(t *testing.T) {
	t.Parallel()
	var changes atomic.Pointer[jwt.MapClaims]
	d := start(t, "auth: {signIn: {issuer: '%s', clientId: gateway}}", mockProvider(t, &changes).url)
	a := d.newApp(loopbackRedirect)
	for reason, claims := range map[string]jwt.MapClaims{
		"audience": {"aud": "other"}, "issuer": {"iss": "https://other.example.com"}, "nonce": {"nonce": "other"}, "expired": {"exp": 1},
		"azp": {"aud": []string{"gateway", "other"}, "azp": "other"}, "signature": {"forged": true}, "subject": {"sub": ""},
	} {
		changes.Store(&claims)
		equal(t, "the status for a wrong "+reason, newSurfer(t, "").until(a.authorization(), loopbackRedirect).status, http.StatusServiceUnavailable)
		contains(t, d.lastRecord("--method", "oauth/signIn").Reason, reason)
	}
	changes.Store(&jwt.MapClaims{})
	tokens := a.signIn("")
	contains(t, d.mustRun("audit", "query", "--method", "oauth/signIn"), "no refresh token")
	a.refresh(tokens.RefreshToken).is(400, "no longer vouches")
}

func TestASignInIsItsUsersOrAnAdministratorsToEnd(t *testing.T) {
	t.Parallel()
	var changes atomic.Pointer[jwt.MapClaims]
	changes.Store(&jwt.MapClaims{})
	provider := mockProvider(t, &changes)
	d := start(t, "auth: {signIn: {issuer: '%s', clientId: gateway}, issuers: [{issuer: '%[1]s', audience: '%s'}]}\nroles: {operator: {members: ['user:op']}}", provider.url, audience)
	a := d.newApp(loopbackRedirect)
	own, other, operator := provider.token(nil), provider.token(jwt.MapClaims{"sub": "two"}), provider.token(jwt.MapClaims{"sub": "op"})
	for _, by := range []string{own, operator} {
		c := d.stranger(modern, a.signIn("").AccessToken)
		id := decode[struct{ Logins []struct{ ID string } }](t, []byte(d.admin(own, "GET /logins", "").is(200, "Editor").body)).Logins[0].ID
		d.admin(other, "GET /logins", "").is(200, `"logins":[]`)
		d.admin(other, "GET /logins?all=true", "").is(403)
		d.admin(operator, "GET /logins?all=true", "").is(200, id)
		d.admin(other, "DELETE /logins/"+id, "").is(404)
		c.request("tools/list", "").ok()
		d.admin(by, "DELETE /logins/"+id, "").is(200)
		c.request("tools/list", "").fails(401, -31401, "revoked")
	}
}
