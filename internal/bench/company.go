package main

import (
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"
)

const companyUsers, companyRoles, groupsEach = 1000, 200, 5

// company starts a provider, makes its users' tokens, and returns the config that trusts it.
func (s *stage) company() (config string, _ error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return "", err
	}
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.MarshalWrite(w, jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.Public(), KeyID: "key"}}})
	}))
	s.Cleanup(provider.Close)
	for user := range companyUsers {
		var groups []string
		for i := range groupsEach {
			groups = append(groups, fmt.Sprint("team-", (user+i*(1+user/companyRoles)*7)%companyRoles))
		}
		token := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{
			"iss": provider.URL, "aud": "gateway", "sub": fmt.Sprint("user-", user), "email": fmt.Sprintf("user-%d@example.com", user), "jti": rand.Text(),
			"exp": time.Now().Add(time.Hour).Unix(), "groups": groups, "employment": "staff",
		})
		token.Header["kid"] = "key"
		text, err := token.SignedString(key)
		if err != nil {
			return "", err
		}
		s.tokens = append(s.tokens, text)
	}
	var roles strings.Builder
	for role := range companyRoles {
		fmt.Fprintf(&roles, `  role-%d: {members: ["group:team-%[1]d"], allow: [{servers: [up], when: "claims.employment == 'staff' && args.bytes <= 2000000"}], `+
			`deny: [{servers: ["*"], tools: ["drop_*"]}]}`+"\n", role)
	}
	return fmt.Sprintf("auth: {issuers: [{issuer: %q, jwksUrl: %[1]q, audience: gateway}]}\nrateLimits: {each: {rate: 100000/minute}}\nroles:\n%s", provider.URL, roles.String()), nil
}
