package oauth

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"

	"github.com/mcpgateway/mcp-gateway/internal/authserver"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// KeysPath is where the gateway publishes the keys with which it signs for its users.
const KeysPath = "/.well-known/jwks.json"

const assertionLife = 5 * time.Minute

// signer has a key for each secret, newest first. They are derived, so all replicas have the same and none is stored.
type signer []jose.JSONWebKey

func newSigner(secrets seal.Secrets) *signer {
	var s signer
	for _, derived := range secrets.Keys(seal.Assertions) {
		key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), derived.Bytes)
		for seed := derived.Bytes; err != nil; key, err = ecdsa.ParseRawPrivateKey(elliptic.P256(), seed) { // one in 2^32 is past the curve's order
			seed = new(sha256.Sum256(seed))[:]
		}
		s = append(s, jose.JSONWebKey{Key: key, KeyID: derived.ID, Algorithm: "ES256", Use: "sig"})
	}
	return &s
}

// Keys returns the public ones.
func (b *Broker) Keys() (set jose.JSONWebKeySet) {
	for _, key := range *b.signer {
		set.Keys = append(set.Keys, key.Public())
	}
	return set
}

// assertion tells a server who is calling.
type assertion struct {
	jwt.RegisteredClaims
	Version int       `json:"ver"`
	User    subjectID `json:"sub_id"`
	Email   string    `json:"email,omitempty"`
	Groups  []string  `json:"groups,omitempty"`
	Roles   []string  `json:"roles,omitempty"`
}

// subjectID is that of RFC 9493.
type subjectID struct {
	Format  string `json:"format"`
	Issuer  string `json:"iss"`
	Subject string `json:"sub"`
}

// sign has the issuer in sub, since equal subjects of two issuers are two users.
func (b *Broker) sign(c *wire.Caller, audience string) (t authserver.Tokens, err error) {
	t.Issued = time.Now()
	t.Expires = t.Issued.Add(assertionLife)
	token, key := jwt.NewWithClaims(jwt.SigningMethodES256, assertion{
		ID: rand.Text(), Issuer: b.BaseURL(), Audience: jwt.ClaimStrings{audience}, Subject: c.Issuer + "#" + c.Subject,
		IssuedAt: jwt.NewNumericDate(t.Issued), ExpiresAt: jwt.NewNumericDate(t.Expires),
		Version: 1, User: subjectID{"iss_sub", c.Issuer, c.Subject}, Email: c.Email, Groups: c.Groups, Roles: c.Roles,
	}), (*b.signer)[b.Cluster.Behind()]
	token.Header["kid"] = key.KeyID
	t.Access, err = token.SignedString(key.Key)
	return t, err
}
