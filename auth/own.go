package auth

import (
	"crypto/rand"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

const tokenVersion = 1

// Identity is what one of the gateway's own tokens or keys says of its holder.
type Identity struct {
	Subject string
	Email   string
	Roles   []string
	Groups  []string
}

type ownClaims struct {
	jwt.RegisteredClaims
	Version int      `json:"ver"`
	Email   string   `json:"email,omitempty"`
	Roles   []string `json:"roles,omitempty"`
	Groups  []string `json:"groups,omitempty"`
}

func (who Identity) claims(id string, issued, expires time.Time) ownClaims {
	return ownClaims{
		ID: id, Issuer: config.OwnIssuer, Audience: jwt.ClaimStrings{config.OwnIssuer}, Subject: who.Subject,
		IssuedAt: jwt.NewNumericDate(issued), ExpiresAt: jwt.NewNumericDate(expires),
		Version: tokenVersion, Email: who.Email, Roles: who.Roles, Groups: who.Groups,
	}
}

// Issue returns a signed token that is valid for ttl.
func Issue(secret string, who Identity, ttl time.Duration) (string, error) {
	key, now := seal.Derive(secret, seal.Tokens), time.Now()
	token := jwt.NewWithClaims(jwt.SigningMethodHS256, who.claims(rand.Text(), now, now.Add(ttl)))
	token.Header["kid"] = key.ID
	return token.SignedString(key.Bytes)
}

// Caller returns the holder of such a token, with no roles assigned.
func (who Identity) Caller() *wire.Caller { return who.claims("", time.Now(), time.Now()).caller() }

func (c ownClaims) caller() *wire.Caller {
	text, _ := json.Marshal(c, jsontext.AllowInvalidUTF8(true)) // it has no type that cannot be
	claims, _ := wire.ParseObject(text)
	return ownCaller(&c, claims)
}

func ownCaller(c *ownClaims, claims wire.Object) *wire.Caller {
	caller := &wire.Caller{Issuer: config.OwnIssuer, Subject: c.Subject, Email: c.Email, CredentialID: c.ID, Carried: c.Roles, Groups: c.Groups, Claims: claims}
	if c.ExpiresAt != nil {
		caller.Expires = c.ExpiresAt.Time
	}
	return caller
}

var errOwnTokensOff = errors.New("the gateway's own tokens are switched off (auth.localTokens)")

func describeOwn(c *config.Config, claims wire.Object) (*wire.Caller, error) {
	var own ownClaims
	switch err := json.Unmarshal(claims.Value(), &own); {
	case err != nil || own.Version != tokenVersion || own.Subject == "":
		return nil, errors.New("the token has no subject, or is of a version that this gateway does not know")
	case !slices.Contains(own.Audience, config.OwnIssuer):
		return nil, errors.New("the token's audience (aud) is not this gateway's")
	case !c.Auth.LocalTokens && !registry.IsKeyID(own.ID):
		return nil, errOwnTokensOff
	}
	return ownCaller(&own, claims), nil
}

func (a *Authenticator) verifyKey(id, text string) (*wire.Caller, error) {
	state, err := a.registry.Current()
	if err == nil && state.Key(id) == nil {
		a.registry.Refresh() // it may have been made a moment ago
		state, err = a.registry.Current()
	}
	if err != nil {
		return nil, err
	}
	key := state.Key(id)
	if key == nil || !key.Is(text) {
		return nil, errors.New("the API key is not one of this gateway's")
	}
	caller := Identity{key.Subject, key.Email, key.Roles, key.Groups}.claims(key.ID, key.Created, key.Expires).caller()
	if !time.Now().Before(caller.Expires) {
		return caller, expired("API key", caller.Expires)
	}
	return caller, nil
}
