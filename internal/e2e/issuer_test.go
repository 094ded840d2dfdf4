package e2e

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

const audience = "https://mcp.example.com/mcp"

var rsaKeys = sync.OnceValue(func() []*rsa.PrivateKey {
	return []*rsa.PrivateKey{must(rsa.GenerateKey(rand.Reader, 2048)), must(rsa.GenerateKey(rand.Reader, 2048))}
})

func newSigner(algorithm string) crypto.Signer {
	switch algorithm {
	case "EdDSA":
		_, key, _ := ed25519.GenerateKey(rand.Reader)
		return key
	case "ES256", "ES384", "ES512":
		return must(ecdsa.GenerateKey(map[string]elliptic.Curve{"ES256": elliptic.P256(), "ES384": elliptic.P384(), "ES512": elliptic.P521()}[algorithm], rand.Reader))
	}
	return rsaKeys()[0]
}

// issuer is a mock of a provider. It publishes a key with no alg, among keys that cannot be used.
type issuer struct {
	url     string
	keys    sync.Map // by id
	fetches atomic.Int64
	down    atomic.Bool
}

func startIssuer(t testing.TB, path string) *issuer {
	i := new(issuer)
	i.keys.Store("RS256", newSigner("RS256"))
	base := strings.TrimSuffix(strings.TrimPrefix(serveHTTP(t, i), "url: "), "/mcp")
	i.url = base + path
	return i
}

func (i *issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case i.down.Load():
		http.Error(w, "down", http.StatusBadGateway)
	case "http://"+r.Host+r.URL.Path == strings.TrimSuffix(i.url, "/")+"/.well-known/openid-configuration":
		_, _ = w.Write(puppet.JSON(map[string]string{"issuer": i.url, "jwks_uri": "http://" + r.Host + "/keys"}))
	case r.URL.Path == "/keys":
		i.fetches.Add(1)
		keys := []json.RawMessage{
			json.RawMessage(`{"kty":"AKP","kid":"new"}`), json.RawMessage(`{"kty":"oct","kid":"shared","k":"c2VjcmV0"}`),
			puppet.JSON(jose.JSONWebKey{Key: rsaKeys()[1].Public(), KeyID: "encryption", Use: "enc", Algorithm: "RSA-OAEP"}),
		}
		for id, key := range i.keys.Range {
			keys = append(keys, puppet.JSON(jose.JSONWebKey{Key: key.(crypto.Signer).Public(), KeyID: id.(string)}))
		}
		_, _ = w.Write(puppet.JSON(map[string][]json.RawMessage{"keys": keys}))
	default:
		http.NotFound(w, r)
	}
}

// claims returns those of a good token, with changes. A nil value removes one.
func (i *issuer) claims(changes jwt.MapClaims) jwt.MapClaims {
	claims := jwt.MapClaims{"iss": i.url, "aud": audience, "sub": "one", "exp": time.Now().Add(time.Hour).Unix(), "groups": []string{"engineering"}}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	return claims
}

func (i *issuer) token(changes jwt.MapClaims) string {
	return signed("RS256", "RS256", rsaKeys()[0], i.claims(changes))
}

func signed(algorithm, id string, key any, claims jwt.MapClaims) string {
	token := jwt.NewWithClaims(jwt.GetSigningMethod(algorithm), claims)
	if id != "" {
		token.Header["kid"] = id
	}
	return must(token.SignedString(key))
}

// trusting is the config of a gateway whose group engineering may use the server a.
func trusting(t testing.TB, issuerURL, more string) string {
	return "mcpServers: {a: {" + upstream(t, "http "+modern, puppet.Options{}) + "}}\n" +
		"auth: {issuers: [{issuer: '" + issuerURL + "', audience: '" + audience + "', " + more + "}]}\n" +
		"roles: {developer: {members: ['group:engineering'], allow: [{servers: [a]}]}}\n"
}
