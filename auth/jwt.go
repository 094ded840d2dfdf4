package auth

import (
	"cmp"
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// clockSkew is how far an issuer's clock may be ahead. Expiry gets no such allowance.
const clockSkew = 10 * time.Second

var providerAlgorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}

// payload is a token's claims. They are read case-sensitively, and none may be there twice.
type payload struct {
	jwt.RegisteredClaims
	all wire.Object
}

func (p *payload) UnmarshalJSON(text []byte) (err error) {
	p.all, err = wire.ParseObject(slices.Clone(text))
	return errors.Join(err, json.Unmarshal(text, &p.RegisteredClaims))
}

var (
	parser    = jwt.NewParser(jwt.WithExpirationRequired(), jwt.WithLeeway(clockSkew))
	errNotJWT = errors.New("the token is not a JWT, and not an API key")
)

func expired(what string, at time.Time) error {
	return fmt.Errorf("the %s expired at %s", what, at.UTC().Format(time.RFC3339))
}

// verifyJWT checks a token's signature, its times and its audience, in this order.
func (a *Authenticator) verifyJWT(text string) (v verified, _ error) {
	var claims payload
	var refusal error
	parse := func() (*jwt.Token, error) {
		return parser.ParseWithClaims(text, &claims, func(t *jwt.Token) (key any, _ error) {
			key, refusal = a.keyFor(t, claims.Issuer, &v)
			return key, refusal
		})
	}
	_, err := parse()
	// The provider may have rotated its keys, and may even have kept an id.
	if v.from != nil && (errors.Is(refusal, errNoKey) || errors.Is(err, jwt.ErrTokenSignatureInvalid)) {
		if <-v.from.refresh(); v.from.current() != v.keys {
			_, err = parse()
		}
	}
	switch {
	case errors.Is(refusal, errNoKey):
		return v, v.from.explain(refusal)
	case refusal != nil:
		return v, refusal
	case errors.Is(err, jwt.ErrTokenMalformed):
		return v, errNotJWT
	case errors.Is(err, jwt.ErrTokenUnverifiable):
		return v, errors.New("the token's algorithm (alg) is not accepted")
	case err != nil && !errors.Is(err, jwt.ErrTokenInvalidClaims):
		return v, errors.New("the token's signature is wrong")
	}
	if claims.all.Has(loginClaim) {
		return v, errors.New("the token has the claim " + loginClaim + ", which only the gateway sets")
	}
	caller, refusal := Describe(a.config, claims.Issuer, claims.all)
	if v.caller = caller; caller != nil && caller.CredentialID == "" {
		caller.CredentialID = digestOf(text)
	}
	switch {
	case claims.ExpiresAt == nil:
		return v, errors.New("the token has no expiry (exp)")
	case !time.Now().Before(claims.ExpiresAt.Time):
		return v, expired("token", claims.ExpiresAt.Time)
	case errors.Is(err, jwt.ErrTokenNotValidYet):
		return v, fmt.Errorf("the token is not valid before %s (nbf)", claims.NotBefore.UTC().Format(time.RFC3339))
	case err != nil || refusal != nil:
		return v, cmp.Or(refusal, err)
	case caller.Remark != "":
		slog.Warn("a user may lack roles: "+caller.Remark, "issuer", caller.Issuer, "subject", caller.Subject)
	}
	return v, nil
}

// keyFor returns the keys that may have signed a token. Its issuer decides the kinds of
// algorithm, so that a public key is never taken for a shared secret.
func (a *Authenticator) keyFor(t *jwt.Token, issuer string, v *verified) (any, error) {
	id, _ := t.Header["kid"].(string)
	algorithm, own, set := t.Method.Alg(), issuer == config.OwnIssuer, a.keySets[issuer]
	key, known := a.keys.Find(id)
	switch {
	case !own && set == nil:
		return nil, unknownIssuer(a.config, issuer)
	case own && !a.config.Auth.LocalTokens:
		return nil, errOwnTokensOff
	case own && t.Method != jwt.SigningMethodHS256, !own && !slices.Contains(providerAlgorithms, algorithm):
		return nil, fmt.Errorf("the token's algorithm (alg) is not accepted: it is %s", algorithm)
	case t.Header["crit"] != nil:
		return nil, errors.New("the token needs an extension (crit) that the gateway does not have")
	case own && !known:
		return nil, errors.New("the token was not signed with this gateway's secret")
	case own:
		return key.Bytes, nil
	}
	v.from, v.keys = set, set.current()
	return v.keys.matching(id, algorithm)
}

func unknownIssuer(c *config.Config, issuer string) error {
	for _, known := range c.Auth.Issuers {
		if strings.TrimSuffix(known.Issuer, "/") == strings.TrimSuffix(issuer, "/") {
			return fmt.Errorf("the token's issuer (iss) is %+.200q, which differs from the configured one in its last slash", issuer)
		}
	}
	if c.Auth.SignIn != nil && c.Auth.SignIn.Issuer == issuer {
		return fmt.Errorf("the token's issuer (iss) %+.200q signs users in, and its own tokens are not taken unless it is under auth.issuers", issuer)
	}
	return fmt.Errorf("the token's issuer (iss) %+.200q is not one that the gateway trusts", issuer)
}

// digestOf stands for a token that has no id. It leaves out the signature, which has several spellings.
func digestOf(token string) string {
	sum := sha256.Sum256([]byte(token[:strings.LastIndexByte(token, '.')]))
	return fmt.Sprintf("sha256-%x", sum[:12])
}

// CredentialID returns the id that audit records have for a token or a key, without checking
// it. It reports false for any other text.
func CredentialID(text string) (string, bool) {
	if id, isKey := registry.KeyID(text); isKey {
		return id, true
	} else if id, _ := loginID(text); id != "" {
		return id, true
	}
	var claims payload
	if _, _, err := parser.ParseUnverified(text, &claims); err != nil {
		return "", false
	}
	return cmp.Or(idIn(claims.all), digestOf(text)), true
}
