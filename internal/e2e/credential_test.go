package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

// tokenService is a mock of a token endpoint. It numbers the tokens that it issues.
type tokenService struct {
	url   string
	mu    sync.Mutex
	forms []url.Values
	down  atomic.Bool
}

func startTokenService(t testing.TB) *tokenService {
	s := new(tokenService)
	s.url = strings.TrimPrefix(serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if _ = r.ParseForm(); r.PostForm.Get("client_secret") != "the client's secret" || s.down.Load() {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error":"invalid_client","error_description":"not with %s"}`, r.PostForm.Get("client_secret"))
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.forms = append(s.forms, r.PostForm)
		fmt.Fprintf(w, `{"access_token":"issued-%d","token_type":"Bearer","expires_in":600}`, len(s.forms))
	})), "url: ")
	return s
}

func (s *tokenService) client() string {
	return "tokenUrl: '" + s.url + `', clientId: gateway, clientSecret: "the client's secret"`
}

func (s *tokenService) asked() []url.Values {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.forms)
}

func (c *client) bearerAt(tool string) string {
	c.t.Helper()
	return strings.TrimPrefix(c.call(tool, "{}").report().Header.Get("Authorization"), "Bearer ")
}

func TestClientCredentialsAreSharedAndRenewed(t *testing.T) {
	each(t, generations, func(t *testing.T, era string) {
		service := startTokenService(t)
		var revoked sync.Map
		_, entry := remote(t, puppet.Options{Era: era}, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if _, gone := revoked.Load(r.Header.Get("Authorization")); gone || r.Header.Get("Authorization") == "" {
				w.WriteHeader(http.StatusUnauthorized)
			} else {
				next.ServeHTTP(w, r)
			}
		})
		d := start(t, "mcpServers: {a: {%s, auth: {type: client-credentials, %s, scopes: [one, two], audience: shop}}}", entry, service.client())
		ada, bo := d.connect(legacy, "ada"), d.connect(modern, "bo")
		equal(t, "the tokens", []string{ada.bearerAt("a__run"), bo.bearerAt("a__run")}, []string{"issued-1", "issued-1"})
		equal(t, "the request", service.asked()[0].Encode(), "audience=shop&client_id=gateway&client_secret=the+client%27s+secret&grant_type=client_credentials&scope=one+two")
		revoked.Store("Bearer issued-1", true)
		equal(t, "the tokens after a 401", []string{ada.bearerAt("a__run"), bo.bearerAt("a__run")}, []string{"issued-2", "issued-2"})
		contains(t, d.mustRun("check"), "ready")

		revoked.Store("Bearer issued-2", true)
		service.down.Store(true)
		eventually(t, "another token to be asked for", func() bool { return strings.Contains(bo.call("a__run", "{}").toolError().body, "cannot get a token") })
		contains(t, d.lastRecord("--method", "tools/call").Reason, "invalid_client")
		stdout, _, code := d.run("check")
		equal(t, "the exit code of check", code, 1)
		lacks(t, stdout+d.output.String()+d.mustRun("audit", "export"), "client's secret", "issued-")
	})
}

func TestAnInternalServerIsToldWhoCalls(t *testing.T) {
	t.Parallel()
	service, provider := startTokenService(t), startIssuer(t, "")
	entry := func(era string) string { return upstream(t, "http "+era, puppet.Options{}) }
	var openers sync.Map
	_, remembering := remote(t, puppet.Options{}, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if opener, known := openers.Load(r.Header.Get("Mcp-Session-Id")); known {
			r.Header.Set("Opened-By", opener.(string))
		}
		if next.ServeHTTP(w, r); w.Header().Get("Mcp-Session-Id") != "" {
			openers.Store(w.Header().Get("Mcp-Session-Id"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		}
	})
	f := startFleet(t, `publicUrl: ${BALANCER}
auth: {localTokens: true, issuers: [{issuer: '%s', audience: '%s'}]}
roles: {developer: {members: ['group:engineering'], allow: [{servers: ['*']}]}}
cache: [{servers: [signed], tools: [run], ttl: 1h, public: true}]
mcpServers:
  signed: {%s, auth: {type: jwt, audience: inside}}
  swapped: {%s, concurrency: 1, auth: {type: token-exchange, %s, audience: crm}}
  vouched: {%s, auth: {type: token-exchange, %[5]s, subjectToken: gateway}}
  opened: {%[7]s, auth: {type: jwt, audience: inside}}`, provider.url, audience, entry(legacy), entry(legacy), service.client(), entry(modern), remembering)
	_, published := get(t, f.url+"/.well-known/jwks.json")
	lacks(t, published, `"d"`)
	keys := decode[jose.JSONWebKeySet](t, published)
	verify := func(token, audience string) jwt.MapClaims {
		t.Helper()
		claims := jwt.MapClaims{}
		must(jwt.ParseWithClaims(token, claims, func(t *jwt.Token) (any, error) { return keys.Key(t.Header["kid"].(string))[0].Key, nil },
			jwt.WithIssuer(f.url), jwt.WithAudience(audience), jwt.WithExpirationRequired(), jwt.WithValidMethods([]string{"ES256"})))
		return claims
	}
	outside, own := f.stranger(legacy, provider.token(jwt.MapClaims{"email": "one@example.com"})).open(), f.connect(modern, "one")
	for range f.replicas {
		claims := verify(outside.bearerAt("signed__run"), "inside")
		equal(t, "the claims", fmt.Sprint(claims["sub"], " ", claims["email"], claims["groups"], claims["roles"]), provider.url+"#one one@example.com[engineering] [developer]")
		equal(t, "the same subject of another issuer, despite the cache", verify(own.bearerAt("signed__run"), "inside")["sub"], "mcp-gateway#one")
		own.request("ping", "") // so that each gets another replica next
	}

	f.connect(legacy, "one", "developer").call("opened__run", "{}").ok()
	for range f.replicas {
		own.call("opened__run", "{}").ok()
	}
	opened := f.connect(legacy, "one", "developer").call("opened__run", "{}").report()
	equal(t, "the roles in a handshake", fmt.Sprint(verify(opened.Header.Get("Opened-By"), "inside")["roles"]), "[developer]")

	swapped := outside.bearerAt("swapped__run")
	for range f.replicas {
		equal(t, "the token on each replica", outside.bearerAt("swapped__run"), swapped)
	}
	second := f.stranger(modern, provider.token(jwt.MapClaims{"jti": "2"}))
	third := second.as(provider.token(jwt.MapClaims{"jti": "3"}))
	for _, r := range slices.Concat(f.replicas, f.replicas) {
		if second.at(r).bearerAt("swapped__run") == third.at(r).bearerAt("swapped__run") {
			t.Error("two tokens of a user were exchanged for one")
		}
	}
	own.call("swapped__run", "{}").toolError("takes only users of the identity provider")
	own.bearerAt("vouched__run")
	for _, form := range service.asked() {
		equal(t, "the grant", form.Get("grant_type"), "urn:ietf:params:oauth:grant-type:token-exchange")
		if form.Get("audience") == "crm" {
			contains(t, outside.token+second.token+third.header.Get("Authorization"), form.Get("subject_token"))
		} else {
			verify(form.Get("subject_token"), service.url)
		}
	}
}

func TestASignedInUsersTokenIsExchangedWithoutTheClients(t *testing.T) {
	t.Parallel()
	service, provider := startTokenService(t), startCompany(t)
	d := start(t, "%smcpServers: {a: {%s, auth: {type: token-exchange, %s}}}", provider.signIn(""), upstream(t, "http "+modern, puppet.Options{}), service.client())
	a := d.newApp(loopbackRedirect)
	provider.control(`{"life":3}`)
	tokens := a.signIn("ada")
	provider.control(`{"life":600}`)
	time.Sleep(3 * time.Second)
	equal(t, "the server's token", d.stranger(modern, tokens.AccessToken).bearerAt("a__run"), "issued-1")
	state := provider.control("{}")
	equal(t, "that it is made of the provider's renewed one", []int{slices.Index(state.Secrets, service.asked()[0].Get("subject_token")), state.Refreshes}, []int{len(state.Secrets) - 3, 1})
	a.refresh(tokens.RefreshToken).tokens()
}

func TestAChildGetsItsOwnUsersToken(t *testing.T) {
	t.Parallel()
	const config = `mcpServers:
  a: {%s, auth: {type: token, env: OWN}}
  loud: {command: sh, args: [-c, 'echo "got $OWN"; echo "bad: $OWN" >&2; exit 3'], auth: {type: token, env: OWN}}
  remote: {%s, auth: {type: token}}
cache: [{servers: [a], tools: [run], ttl: 1h, public: true}]`
	entry := upstream(t, "http "+modern, puppet.Options{})
	d := start(t, config, child(puppet.Options{}), entry)
	ada, bo := d.connect(legacy, "ada"), d.connect(modern, "bo")
	has := func(c *client, token string) int {
		t.Helper()
		got := c.call("a__run", "{}").report()
		equal(t, "that the process has "+token, slices.Contains(got.Env, "OWN="+token), true)
		return got.PID
	}
	d.enterToken(ada, "a", "first")
	first := has(ada, "first")
	bo.call("a__run", "{}").link()
	d.enterToken(bo, "a", "second")
	has(bo, "second")
	d.enterToken(ada, "a", "third")
	has(ada, "third")
	eventually(t, "the process with the old token to end", func() bool { return !alive(first) })

	d.enterToken(ada, "loud", "correct-horse-battery")
	ada.call("loud__run", "{}").toolError("unavailable").link()
	contains(t, d.output.String(), "bad: [redacted]", "got [redacted]")
	lacks(t, d.output.String()+d.mustRun("audit", "export"), "correct-horse")

	d.enterToken(ada, "remote", "for-this-origin")
	equal(t, "the header", ada.bearerAt("remote__run"), "for-this-origin")
	d.write("gateway.yaml", "dataDir: data\n"+fmt.Sprintf(config, child(puppet.Options{}), upstream(t, "http "+modern, puppet.Options{})))
	d.awaitOutput("the config is reloaded")
	ada.call("remote__run", "{}").link()
	d.admin(ada.token, "GET /connections", "").is(200, `"state":"unused"`)
}
