package auth

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/golang-jwt/jwt/v5"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// ScopeError refuses a token that lacks a scope.
type ScopeError struct {
	Missing string
	Wanted  []string // all that a client should ask for
}

func (e *ScopeError) Error() string { return "the token lacks the scope " + e.Missing }

// Describe returns the caller that a config makes of an issuer's claims, with no roles
// assigned. It checks all but the signature and the times. An error can come with a caller.
func Describe(c *config.Config, issuer string, claims wire.Object) (*wire.Caller, error) {
	switch i := slices.IndexFunc(c.Auth.Issuers, func(i config.Issuer) bool { return i.Issuer == issuer }); {
	case claims.Has(loginClaim):
		return describeLogin(c, issuer, claims)
	case i >= 0:
		return describeOutside(c, &c.Auth.Issuers[i], claims)
	case issuer == config.OwnIssuer:
		return describeOwn(c, claims)
	case issuer != config.Anonymous:
		return nil, unknownIssuer(c, issuer)
	case len(c.Auth.AnonymousRoles) == 0:
		return nil, ErrNoToken
	}
	return &wire.Caller{Issuer: issuer, Subject: issuer, Carried: c.Auth.AnonymousRoles}, nil
}

func describeOutside(c *config.Config, from *config.Issuer, claims wire.Object) (*wire.Caller, error) {
	var registered jwt.RegisteredClaims
	if json.Unmarshal(claims.Value(), &registered) != nil {
		return nil, errNotJWT
	}
	caller := ReadClaims(&from.Provider, claims)
	if caller.Subject == "" {
		return nil, fmt.Errorf("the token names no user: its claim %q is missing, or is not text", from.SubjectClaim)
	} else if registered.ExpiresAt != nil {
		caller.Expires = registered.ExpiresAt.Time
	}
	if !slices.ContainsFunc(registered.Audience, func(audience string) bool { return slices.Contains(from.Audience, audience) }) {
		if caller.Profile = profileIn(c, from, registered.Audience); caller.Profile == "" {
			return caller, fmt.Errorf("the token's audience (aud) %+.200q is not this gateway's", strings.Join(registered.Audience, " "))
		}
	}
	if bound := claims.Child("cnf"); bound.Has("jkt") || bound.Has("x5t#S256") {
		return caller, errors.New("the token is bound to a client's key (cnf), and the gateway takes only bearer tokens")
	}
	granted := slices.Concat(wordsAt(claims, "scope"), wordsAt(claims, "scp"))
	for _, scope := range from.RequiredScopes {
		if !slices.Contains(granted, scope) {
			return caller, &ScopeError{scope, from.Scopes}
		}
	}
	return caller, nil
}

// ReadClaims returns what an issuer's claims say of their user. It checks nothing.
func ReadClaims(from *config.Provider, claims wire.Object) *wire.Caller {
	caller := &wire.Caller{Issuer: from.Issuer, CredentialID: idIn(claims), Claims: claims}
	caller.Subject, _ = wire.Unquote(claimAt(claims, from.SubjectClaim))
	caller.Email, _ = wire.Unquote(claimAt(claims, from.EmailClaim))
	for _, path := range from.GroupsClaim {
		groups := wordsAt(claims, path)
		// https://learn.microsoft.com/entra/identity-platform/access-token-claims-reference
		if caller.Groups = append(caller.Groups, groups...); groups == nil && (claims.Child("_claim_names").Has(path) || path == "groups" && claims.Has("hasgroups")) {
			caller.Remark = "the provider has left the user's groups out of the token, since there are too many (groups overage)"
		}
	}
	return caller
}

// profileIn returns the profile whose endpoint is a token's audience, as it is when a client names that as its resource.
func profileIn(c *config.Config, from *config.Issuer, audiences []string) string {
	for _, audience := range audiences {
		if base, name, found := strings.CutLast(audience, "/mcp/"); found && slices.Contains(from.Audience, base+"/mcp") && c.Profiles[name] != nil {
			return name
		}
	}
	return ""
}

// CheckProfile fails if the caller's token is not good at this profile, or with none at /mcp.
func CheckProfile(c *wire.Caller, profile string) error {
	if c.Profile != "" && c.Profile != profile {
		return errors.New("the token's audience (aud) is the profile " + c.Profile + " alone")
	}
	return nil
}

// ErrDelegated refuses, for anything but MCP, a token that a user has let an MCP client have.
var ErrDelegated = wire.Errorf(wire.CodeForbidden, "the token was issued to an MCP client, and is good only for MCP: sign in to the console, or use an API key").
	Because(wire.OutcomeDenied, "")

// idIn returns a token's id. Entra ID has its own name for that.
func idIn(claims wire.Object) string { return cmp.Or(claims.Text("jti"), claims.Text("uti")) }

// claimAt follows a path such as realm_access.roles. Names can hold dots themselves, as URLs do.
func claimAt(claims wire.Object, path string) wire.Value {
	if whole := claims.Get(path); whole != nil {
		return whole
	}
	for _, m := range claims {
		if rest, leads := strings.CutPrefix(path, m.Name+"."); leads {
			if found := claimAt(claims.Child(m.Name), rest); found != nil {
				return found
			}
		}
	}
	return nil
}

// wordsAt returns a claim that is a list of texts, or one. Only scopes are parted by spaces.
func wordsAt(claims wire.Object, path string) (words []string) {
	claim := claimAt(claims, path)
	if text, ok := wire.Unquote(claim); ok && (path == "scope" || path == "scp") {
		return strings.Fields(text)
	} else if ok {
		return []string{text}
	}
	values, _ := wire.ParseArray(claim)
	for _, value := range values {
		if text, ok := wire.Unquote(value); ok {
			words = append(words, text)
		}
	}
	return words
}
