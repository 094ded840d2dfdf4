// Package auth works out who is calling.
package auth

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// LocalIssuer is the issuer, and the audience, of the gateway's own tokens.
	LocalIssuer = "mcp-gateway"
	// anonymous is the issuer and the subject of a caller with no token.
	anonymous = "anonymous"

	tokenVersion = 1
	// maxCached bounds the tokens whose signatures need not be checked again.
	maxCached = 20_000
)

// Identity is what one of the gateway's own tokens says of its holder.
type Identity struct {
	Subject string
	Email   string
	Roles   []string
	Groups  []string
}

type claims struct {
	jwt.RegisteredClaims
	Version int      `json:"ver"`
	Email   string   `json:"email,omitempty"`
	Roles   []string `json:"roles,omitempty"`
	Groups  []string `json:"groups,omitempty"`
}

// Issue returns a signed token that is valid for ttl.
func Issue(secret string, who Identity, ttl time.Duration) (string, error) {
	key, now := seal.Derive(secret, seal.Tokens), time.Now()
	token := jwt.NewWithClaims(jwt.SigningMethodHS256, claims{
		RegisteredClaims: jwt.RegisteredClaims{
			ID:        rand.Text(),
			Issuer:    LocalIssuer,
			Audience:  jwt.ClaimStrings{LocalIssuer},
			Subject:   who.Subject,
			IssuedAt:  jwt.NewNumericDate(now),
			ExpiresAt: jwt.NewNumericDate(now.Add(ttl)),
		},
		Version: tokenVersion, Email: who.Email, Roles: who.Roles, Groups: who.Groups,
	})
	token.Header["kid"] = key.ID
	return token.SignedString(key.Bytes)
}

// Authenticator turns credentials into callers. It is safe for concurrent use.
type Authenticator struct {
	key       seal.Key
	parser    *jwt.Parser
	local     bool
	members   map[string][]string // the roles of each "user:..." and "group:..."
	anonymous *wire.Caller        // nil if a token is required

	mu       sync.RWMutex
	verified map[string]*wire.Caller
}

// New returns the Authenticator that a configuration describes.
func New(c *config.Config, secret string) *Authenticator {
	a := &Authenticator{
		key: seal.Derive(secret, seal.Tokens),
		parser: jwt.NewParser(jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Name}),
			jwt.WithIssuer(LocalIssuer), jwt.WithAudience(LocalIssuer), jwt.WithExpirationRequired()),
		local:    c.Auth.LocalTokens,
		members:  map[string][]string{},
		verified: map[string]*wire.Caller{},
	}
	for name, role := range c.Roles {
		for _, member := range role.Members {
			a.members[member] = append(a.members[member], name)
		}
	}
	if roles := c.Auth.AnonymousRoles; len(roles) > 0 {
		a.anonymous = &wire.Caller{Issuer: anonymous, Subject: anonymous, Roles: sortedSet(roles)}
	}
	return a
}

// ErrNoToken is the error for a request with no credential at all.
var ErrNoToken = errors.New("no token was sent in an Authorization header")

// Identify returns the caller behind an Authorization header. direct says that the
// request did not come through a proxy, which an anonymous caller's must not.
//
// An error never quotes the credential. It comes with a caller when the token is
// genuine but expired, so that the refusal can be recorded under their name.
func (a *Authenticator) Identify(header string, direct bool) (*wire.Caller, error) {
	if header == "" {
		if a.anonymous != nil && direct {
			return a.anonymous, nil
		}
		return nil, ErrNoToken
	}
	scheme, token, _ := strings.Cut(header, " ")
	if token = strings.TrimSpace(token); !strings.EqualFold(scheme, "Bearer") {
		return nil, errors.New("the Authorization header must be the word Bearer, a space and the token")
	}
	a.mu.RLock()
	caller := a.verified[token]
	a.mu.RUnlock()
	if caller != nil && time.Now().Before(caller.Expires) {
		return caller, nil
	}
	caller, err := a.verify(token)
	if err == nil {
		a.remember(strings.Clone(token), caller) // and not the header around it
	}
	return caller, err
}

var errOtherKey = errors.New("the token was not signed with this gateway's secret")

func (a *Authenticator) verify(text string) (*wire.Caller, error) {
	if !a.local {
		return nil, errors.New("the gateway's own tokens are switched off (auth.localTokens)")
	}
	var c claims
	token, err := a.parser.ParseWithClaims(text, &c, func(t *jwt.Token) (any, error) {
		if t.Header["kid"] != a.key.ID {
			return nil, errOtherKey
		}
		return a.key.Bytes, nil
	})
	switch {
	case errors.Is(err, jwt.ErrTokenMalformed):
		return nil, errors.New("the token is not a JWT")
	case errors.Is(err, errOtherKey):
		return nil, errOtherKey
	case token.Method != jwt.SigningMethodHS256:
		return nil, errors.New("the token's algorithm (alg) is not accepted")
	case errors.Is(err, jwt.ErrTokenExpired):
		return &wire.Caller{Issuer: c.Issuer, Subject: c.Subject, Email: c.Email, CredentialID: c.ID},
			fmt.Errorf("the token expired at %s", c.ExpiresAt.UTC().Format(time.RFC3339))
	case errors.Is(err, jwt.ErrTokenInvalidClaims):
		return nil, err
	case err != nil:
		return nil, errors.New("the token's signature is wrong")
	case c.Version != tokenVersion || c.Subject == "":
		return nil, errors.New("the token has no subject, or is of a version that this gateway does not know")
	}
	roles := slices.Concat(c.Roles, a.members["user:"+c.Subject])
	for _, group := range c.Groups {
		roles = append(roles, a.members["group:"+group]...)
	}
	return &wire.Caller{
		Issuer: c.Issuer, Subject: c.Subject, Email: c.Email, Roles: sortedSet(roles), CredentialID: c.ID, Expires: c.ExpiresAt.Time,
	}, nil
}

func (a *Authenticator) remember(token string, caller *wire.Caller) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.verified) >= maxCached {
		// Maps range in random order, so this forgets a random half.
		maps.DeleteFunc(a.verified, func(string, *wire.Caller) bool { return len(a.verified) > maxCached/2 })
	}
	a.verified[token] = caller
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
