package e2e

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/mcpgateway/mcp-gateway/internal/backing"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func get(t testing.TB, address string) (int, []byte) {
	t.Helper()
	resp, err := httpClient.Get(address)
	if err != nil {
		return 0, nil
	}
	defer resp.Body.Close()
	return resp.StatusCode, must(io.ReadAll(resp.Body))
}

func TestARealProviderThroughARotationAndAnOutage(t *testing.T) {
	t.Parallel()
	npmProgram(t, "conformance") // or skips
	address := "http://" + backing.FreeAddress()
	serve := func(keys ...jose.JSONWebKey) (stop func()) {
		cmd := exec.CommandContext(t.Context(), "node", "node/provider.mjs", address, string(puppet.JSON(jose.JSONWebKeySet{Keys: keys})))
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		eventually(t, "the provider", func() bool { status, _ := get(t, address+"/jwks"); return status == http.StatusOK })
		return func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	}
	token := func(client string) string {
		resp := must(httpClient.PostForm(address+"/token", url.Values{
			"grant_type": {"client_credentials"}, "client_id": {client}, "client_secret": {"secret"}, "resource": {audience}, "scope": {"mcp"},
		}))
		defer resp.Body.Close()
		return decode[map[string]any](t, must(io.ReadAll(resp.Body)))["access_token"].(string)
	}
	key := func(algorithm string) jose.JSONWebKey {
		return jose.JSONWebKey{Key: newSigner(algorithm), KeyID: algorithm, Algorithm: algorithm, Use: "sig"}
	}
	first, second, third := key("RS256"), key("ES256"), key("EdDSA")
	stop := serve(first)
	d := start(t, "%s", trusting(t, address, "requiredScopes: mcp"))
	call := func(token string) *response { return d.stranger(modern, token).call("a__run", "{}") }
	old := token("one")
	call(old).ok()
	call(token("two")).fails(200, -32602, "unknown tool")
	contains(t, d.mustRun("check"), "can be fetched")

	stop()
	stop = serve(second, first)
	rotated, unused := token("one"), token("one")
	call(rotated).ok()
	call(old).ok()

	stop()
	call(unused).ok()
	call(signed("EdDSA", "EdDSA", third.Key, jwt.MapClaims{"iss": address})).fails(401, -31401)
	contains(t, d.lastRecord().Reason, "cannot be fetched")
	call(rotated).ok()
	_, _, code := d.run("check")
	equal(t, "the exit code of check in the outage", code, 1)
	d.stop()
	d.launch().ready()
	call(rotated).fails(503, -31503, "cannot fetch the keys")

	stop = serve(second, first)
	eventually(t, "the provider's return", func() bool { return call(old).status == http.StatusOK })
	stop()
	defer serve(third, second)()
	newest := token("one")
	eventually(t, "the second rotation", func() bool { return call(newest).status == http.StatusOK })
	call(rotated).ok()
	call(old).fails(401, -31401, "not signed with a key")
}

func TestBadTokensOfAnIssuer(t *testing.T) {
	t.Parallel()
	i := startIssuer(t, "/")
	d := start(t, "%s", trusting(t, i.url, ""))
	public := must(x509.MarshalPKIXPublicKey(rsaKeys()[0].Public()))
	good, other := strings.Split(i.token(nil), "."), strings.Split(i.token(jwt.MapClaims{"sub": "two"}), ".")
	for _, c := range []struct{ reason, token string }{
		{"not one that the gateway trusts", i.token(jwt.MapClaims{"iss": "https://other.example.com/"})},
		{"not one that the gateway trusts", i.token(jwt.MapClaims{"iss": nil, "ISS": i.url})},
		{"in its last slash", i.token(jwt.MapClaims{"iss": strings.TrimSuffix(i.url, "/")})},
		{"audience (aud)", i.token(jwt.MapClaims{"aud": "https://other.example.com/mcp"})},
		{"audience (aud)", i.token(jwt.MapClaims{"aud": nil})},
		{"audience (aud)", i.token(jwt.MapClaims{"aud": audience + "/unknown"})},
		{"signature is wrong", signed("RS256", "RS256", rsaKeys()[1], i.claims(nil))},
		{"signature is wrong", good[0] + "." + other[1] + "." + good[2]},
		{"not signed with a key", signed("RS256", "unknown", rsaKeys()[1], i.claims(nil))},
		{"not signed with a key", signed("RS256", "encryption", rsaKeys()[1], i.claims(nil))},
		{"expired at", i.token(jwt.MapClaims{"exp": time.Now().Unix() - 1})},
		{"not valid before", i.token(jwt.MapClaims{"nbf": time.Now().Add(10 * time.Minute).Unix()})},
		{"no expiry", i.token(jwt.MapClaims{"exp": nil})},
		{"names no user", i.token(jwt.MapClaims{"sub": nil})},
		{"only bearer tokens", i.token(jwt.MapClaims{"cnf": map[string]string{"jkt": "x"}})},
		{"(alg) is not accepted", signed("none", "RS256", jwt.UnsafeAllowNoneSignatureType, i.claims(nil))},
		{"(alg) is not accepted", signed("HS256", "RS256", public, i.claims(nil))},
		{"(alg) is not accepted", signed("HS256", "RS256", pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}), i.claims(nil))},
		{"(alg) is not accepted", signed("HS256", "shared", []byte("secret"), i.claims(nil))},
		{"auth.localTokens", d.signedToken("one")},
		{"not a JWT", "opaque"},
		{"not one of this gateway's", "mgk1_abcdefghijkl_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"},
	} {
		r := d.stranger(modern, c.token).call("a__run", "{}").fails(401, -31401, c.reason)
		contains(t, r.header.Get("WWW-Authenticate"), `error="invalid_token"`)
		last := d.lastRecord()
		equal(t, "the outcome of "+c.reason, last.Outcome, "unauthenticated")
		contains(t, last.Reason, c.reason)
	}
	// Roles in an outside token are only claims.
	d.stranger(modern, i.token(jwt.MapClaims{"groups": nil, "roles": []string{"admin"}})).call("a__run", "{}").fails(200, -32602)

	before, began := i.fetches.Load(), time.Now()
	for n := range 100 {
		d.stranger(modern, signed("RS256", fmt.Sprint(n), rsaKeys()[1], i.claims(nil))).call("a__run", "{}")
	}
	if n := i.fetches.Load() - before; float64(n) > 3+time.Since(began).Seconds()/2 {
		t.Errorf("100 unknown keys caused %d fetches", n)
	}
}

func TestEachAlgorithm(t *testing.T) {
	t.Parallel()
	i := startIssuer(t, "")
	tokens := []string{signed("RS256", "", rsaKeys()[0], i.claims(nil))}
	for algorithm := range strings.FieldsSeq("RS384 RS512 PS256 PS384 PS512 ES256 ES384 ES512 EdDSA") {
		key := newSigner(algorithm)
		i.keys.Store(algorithm, key)
		tokens = append(tokens, signed(algorithm, algorithm, key, i.claims(nil)))
	}
	d := start(t, "%s", trusting(t, i.url, "jwksUrl: '"+i.url+"/keys'"))
	for _, token := range tokens {
		d.stranger(modern, token).call("a__run", "{}").ok()
	}
}

// The tokens have the claims that each product documents, and the configs are those of the manual.
func TestTheRecipesForProviders(t *testing.T) {
	t.Parallel()
	manual := string(must(os.ReadFile("../../docs/providers.md")))
	for product, claims := range map[string]string{
		"Microsoft Entra ID": `{"aud":"API-CLIENT-ID","azp":"c","oid":"user","preferred_username":"user@example.com","scp":"profile mcp","sub":"pairwise",
			"tid":"t","uti":"id","ver":"2.0","groups":["GROUP-OBJECT-ID"]}`,
		"Okta": `{"ver":1,"jti":"id","aud":"https://mcp.example.com/mcp","cid":"c","uid":"user","scp":["openid","mcp"],"sub":"user@example.com","groups":["Everyone","Engineering"]}`,
		"Auth0": `{"sub":"user","aud":["https://mcp.example.com/mcp","https://tenant.auth0.com/userinfo"],"azp":"c","scope":"openid",
			"permissions":["mcp:develop"],"https://example.com/email":"user@example.com"}`,
		"Keycloak": `{"jti":"id","aud":["https://mcp.example.com/mcp","account"],"sub":"user","typ":"Bearer","azp":"c","scope":"email mcp","email":"user@example.com",
			"realm_access":{"roles":["offline_access","developer"]},"resource_access":{"account":{"roles":["view-profile"]}}}`,
	} {
		recipe := regexp.MustCompile("(?s)## " + product + "\n.*?```yaml\n(.*?)```").FindStringSubmatch(manual)[1]
		named := regexp.MustCompile(`issuer: https://[^/]+(.*)`)
		i := startIssuer(t, named.FindStringSubmatch(recipe)[1])
		d := start(t, "mcpServers: {a: {%s}}\n%s", child(puppet.Options{}), named.ReplaceAllLiteralString(recipe, "issuer: "+i.url))
		shape := decode[jwt.MapClaims](t, []byte(`{"groups":null,`+claims[1:]))
		d.stranger(legacy, i.token(shape)).open().call("a__run", "{}").ok()
		last := d.lastRecord("--method", "tools/call")
		equal(t, product, []string{last.Subject, last.Email, last.Issuer}, []string{"user", "user@example.com", i.url})
		contains(t, last.CredentialID, map[bool]string{true: "sha256-", false: "id"}[product == "Auth0"])
		if product != "Microsoft Entra ID" {
			continue
		}
		shape["groups"], shape["_claim_names"] = nil, map[string]string{"groups": "src1"}
		d.stranger(modern, i.token(shape)).call("a__run", "{}").fails(200, -32602)
		contains(t, d.lastRecord().Reason, "groups overage")
		d.awaitOutput("groups overage")
		shape["scp"] = nil // as in an ID token
		r := d.stranger(modern, i.token(shape)).call("a__run", "{}").fails(403, -31403, "lacks the scope mcp")
		contains(t, r.header.Get("WWW-Authenticate"), `error="insufficient_scope"`, `scope="https://mcp.example.com/mcp/mcp"`)
	}
}

func TestEqualSubjectsOfTwoIssuersAreTwoUsers(t *testing.T) {
	t.Parallel()
	staff, guests := startIssuer(t, ""), startIssuer(t, "")
	d := start(t, `mcpServers: {a: {%s}}
auth: {issuers: [{name: staff, issuer: %q, audience: %q}, {name: guests, issuer: %q, audience: %[3]q}]}
roles:
  developer: {members: [staff/group:engineering], allow: [{servers: [a]}]}
  guest: {members: [guests/user:one], allow: [{servers: [a], tools: [run]}]}`, child(puppet.Options{Tools: []string{"more"}}), staff.url, audience, guests.url)
	insider, outsider := d.stranger(legacy, staff.token(nil)).open(), d.stranger(legacy, guests.token(nil)).open()
	equal(t, "the tools of staff", insider.list("tools"), []string{"a__more", "a__run"})
	equal(t, "the tools of a guest", outsider.list("tools"), []string{"a__run"})
	insider.call("a__run", puppet.Script{Set: "private"}).ok()
	equal(t, "the other's state", outsider.call("a__run", "{}").report().State, "")
	equal(t, "the status with the other's session", insider.as(outsider.token).call("a__run", "{}").status, http.StatusNotFound)

	_, stderr, _ := d.run("policy", "explain", "--user", "one", "--tool", "more")
	contains(t, stderr, "several such users")
	contains(t, d.mustRun("policy", "explain", "--user", "one", "--issuer", "guests", "--tool", "more"), "deny", "no rule allows it")
	d.mustRun("block", "user", "guests/user:one", "--reason", "left")
	eventually(t, "the block", func() bool { return outsider.call("a__run", "{}").status == http.StatusForbidden })
	insider.call("a__run", "{}").ok()
}

func TestClientsAreToldWhereToGetAToken(t *testing.T) {
	t.Parallel()
	i := startIssuer(t, "/tenant/")
	config := trusting(t, i.url, "scopes: [mcp]") + "profiles: {lean: {servers: [a]}}\n"
	d := start(t, "%s", config)
	for _, endpoint := range []string{"/mcp", "/mcp/lean"} {
		c := d.stranger(modern, "")
		c.url = d.url + endpoint
		challenge := must(oauthex.ParseWWWAuthenticate(c.call("a__run", "{}").fails(401, -31401).header.Values("WWW-Authenticate")))[0]
		equal(t, "the challenge", []string{challenge.Params["error"], challenge.Params["scope"]}, []string{"", "mcp"})
		found := must(oauthex.GetProtectedResourceMetadata(t.Context(), challenge.Params["resource_metadata"], c.url, httpClient))
		equal(t, "the issuers", found.AuthorizationServers, []string{i.url})
		// A token that names a profile as its resource is good there alone.
		equal(t, "a profile's token at "+endpoint, c.as(i.token(jwt.MapClaims{"aud": audience + "/lean"})).call("a__run", "{}").status, map[string]int{"/mcp": 401, "/mcp/lean": 200}[endpoint])
	}

	d.write("gateway.yaml", "dataDir: data\npublicUrl: https://example.com/ai\n"+config)
	d.awaitOutput("the config is reloaded")
	const wellKnown = "/.well-known/oauth-protected-resource"
	contains(t, d.stranger(modern, "").call("a__run", "{}").header.Get("WWW-Authenticate"), `resource_metadata="https://example.com/ai`+wellKnown+`/mcp"`)
	for _, path := range []string{"", "/mcp", "/ai/mcp"} {
		_, body := get(t, d.url+wellKnown+path)
		equal(t, "the resource at "+path, string(decode[map[string]json.RawMessage](t, body)["resource"]), `"https://example.com/ai/mcp"`)
	}
}
