package main

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"
)

const companyUsers, companyRoles, groupsEach = 1000, 200, 5

// company starts a provider, makes its users' tokens, and returns the config that trusts it.
// With signedIn its users sign in there, and it is the server's authorization server by the keys in credential.
func (s *stage) company(signedIn bool) (config, credential string, _ error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return "", "", err
	}
	paths := http.NewServeMux()
	provider := httptest.NewServer(paths)
	s.Cleanup(provider.Close)
	sign := func(user int, nonce string) (string, error) {
		var groups []string
		for i := range groupsEach {
			groups = append(groups, fmt.Sprint("team-", (user+i*(1+user/companyRoles)*7)%companyRoles))
		}
		claims := jwt.MapClaims{
			"iss": provider.URL, "aud": "gateway", "sub": fmt.Sprint("user-", user), "email": fmt.Sprintf("user-%d@example.com", user), "jti": rand.Text(),
			"exp": time.Now().Add(time.Hour).Unix(), "groups": groups, "employment": "staff",
		}
		if nonce != "" {
			claims["nonce"] = nonce
		}
		token := jwt.NewWithClaims(jwt.SigningMethodRS256, claims)
		token.Header["kid"] = "key"
		return token.SignedString(key)
	}
	paths.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.MarshalWrite(w, jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.Public(), KeyID: "key"}}})
	})
	paths.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"issuer":%q,"jwks_uri":"%[1]s/keys","authorization_endpoint":"%[1]s/auth","token_endpoint":"%[1]s/token"}`, provider.URL)
	})
	paths.HandleFunc("/auth", authorize)
	paths.Handle("/token", issueTokens(sign))
	for user := range companyUsers {
		text, err := sign(user, "")
		if err != nil {
			return "", "", err
		}
		s.tokens = append(s.tokens, text)
	}
	var signIn string
	if signedIn {
		signIn = fmt.Sprintf(", signIn: {issuer: %q, clientId: gateway, tokenTtl: 1h, clients: {bench: {redirectUris: ['app://callback']}}}", provider.URL)
		credential = fmt.Sprintf(", auth: {type: oauth, clientId: gateway, authorizationUrl: '%s/auth', tokenUrl: '%[1]s/token'}", provider.URL)
	}
	var roles strings.Builder
	for role := range companyRoles {
		fmt.Fprintf(&roles, `  role-%d: {members: ["group:team-%[1]d"], allow: [{servers: [up], when: "claims.employment == 'staff' && args.bytes <= 2000000"}], `+
			`deny: [{servers: ["*"], tools: ["drop_*"]}]}`+"\n", role)
	}
	return fmt.Sprintf("auth: {issuers: [{issuer: %q, audience: gateway}]%s}\nrateLimits: {each: {rate: 100000/minute}}\nroles:\n%s", provider.URL, signIn, roles.String()), credential, nil
}
