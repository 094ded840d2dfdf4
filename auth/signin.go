package auth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/authserver"
	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// SignIn is the gateway as an OpenID Connect client of its provider.
type SignIn struct {
	config *config.SignIn
	web    *http.Client
	keys   *keySet
	known  atomic.Pointer[discovered]
}

type discovered struct {
	*authserver.Metadata
	at time.Time
}

func newSignIn(c *config.SignIn) *SignIn {
	return &SignIn{config: c, web: outbound.Client(c.TLS.Config(), authserver.Timeout), keys: newKeySet(&config.Issuer{Provider: c.Provider})}
}

// ProbeSignIn reads the provider's metadata and keys once. It tries the gateway's secret with a code that is none.
func ProbeSignIn(ctx context.Context, c *config.SignIn, redirect string) error {
	s := newSignIn(c)
	if _, err := s.URL(ctx, authserver.Attempt{}, false); err != nil {
		return errors.New(Reason(err))
	}
	client, _ := s.client(ctx) // which is known by now
	if _, err := client.Token(ctx, s.web, authserver.Form(nil, "grant_type", "authorization_code", "code", "check", "redirect_uri", redirect)); isSetUpWrong(err) {
		return fmt.Errorf("the provider does not take the gateway's clientId and clientSecret: %w", err)
	}
	<-s.keys.refresh()
	return s.keys.problem()
}

func isSetUpWrong(err error) bool {
	return authserver.Refused(err, "invalid_client", "unauthorized_client", "invalid_scope") || errors.Is(err, outbound.Status(http.StatusUnauthorized))
}

func providerDown(err error) error {
	message := "the gateway cannot check with your identity provider: try again shortly, and tell its operator if that goes on"
	if isSetUpWrong(err) {
		message = "your identity provider does not take the gateway as it is set up: tell the gateway's operator"
	}
	return wire.Errorf(wire.CodeUnavailable, "%s", message).Because(wire.OutcomeError, "the identity provider: "+err.Error())
}

// client goes by the last metadata while the provider cannot be reached.
func (s *SignIn) client(ctx context.Context) (*authserver.Client, error) {
	known := s.known.Load()
	if known == nil || time.Since(known.at) > refreshAfter {
		within, cancel := context.WithTimeout(ctx, fetchTimeout)
		defer cancel()
		m, err := authserver.Discover(within, s.web, s.config.Issuer, authserver.OpenIDPlaces(s.config.Issuer))
		if err != nil && known == nil {
			return nil, providerDown(err)
		} else if err != nil {
			m = known.Metadata
		}
		known = &discovered{m, time.Now()}
		s.known.Store(known)
	}
	return &authserver.Client{Server: known.Metadata, ID: s.config.ClientID, Secret: s.config.ClientSecret}, nil
}

const offlineAccess = "offline_access"

func (s *SignIn) scopes(m *authserver.Metadata) []string {
	if s.config.Scopes != nil {
		return s.config.Scopes
	}
	return slices.DeleteFunc([]string{"openid", "profile", "email", "groups", offlineAccess}, func(scope string) bool {
		return scope != "openid" && !slices.Contains(m.Scopes, scope) && (m.Scopes != nil || scope == "groups" || scope == offlineAccess)
	})
}

// URL returns where a browser signs in. With insist the provider asks for the user's consent, without
// which some issue no refresh token. Others refuse users who may not give it, so that is not the first try.
// https://openid.net/specs/openid-connect-core-1_0.html#OfflineAccess
func (s *SignIn) URL(ctx context.Context, a authserver.Attempt, insist bool) (string, error) {
	client, err := s.client(ctx)
	if err != nil {
		return "", err
	}
	parameters := authserver.Form(s.config.Parameters, "scope", strings.Join(s.scopes(client.Server), " "), "nonce", a.State)
	if insist {
		parameters.Set("prompt", "consent")
	}
	address, err := client.URL(a, parameters)
	if err != nil {
		return "", providerDown(err)
	}
	return address, nil
}

// Vouched is what the provider has said of a user. It is a stored format.
type Vouched struct {
	Tokens   authserver.Tokens `json:"tokens"`
	Identity wire.Value        `json:"identity"`          // the claims of the last ID token
	UserInfo wire.Value        `json:"userInfo,omitzero"` // which come before those
}

func (v *Vouched) claims() wire.Object {
	claims, _ := wire.ParseObject(v.Identity)
	info, _ := wire.ParseObject(v.UserInfo)
	for _, m := range info {
		if m.Name != "iss" {
			claims = claims.With(m.Name, m.Value)
		}
	}
	return claims
}

// ErrDenied says that the user has cancelled at the provider, or is not let in there.
var ErrDenied = wire.Errorf(wire.CodeForbidden, "your identity provider has not let you sign in")

// Finish takes the query with which a browser has come back. short says that a refresh token was asked for in vain.
func (s *SignIn) Finish(ctx context.Context, a authserver.Attempt, response url.Values) (v Vouched, short bool, _ error) {
	client, err := s.client(ctx)
	if err != nil {
		return v, false, err
	}
	switch v.Tokens, err = client.Redeem(ctx, s.web, a, response); {
	case authserver.Refused(err, "access_denied"):
		return v, false, ErrDenied.Because(wire.OutcomeUnauthenticated, "the identity provider: "+err.Error())
	case err != nil:
		return v, false, providerDown(err)
	case v.Tokens.ID == "":
		return v, false, providerDown(errors.New("it has issued no ID token"))
	}
	if err := s.read(ctx, client, &v, a.State); err != nil {
		return v, false, providerDown(err)
	}
	asked := slices.Contains(s.scopes(client.Server), offlineAccess) || s.config.Parameters["access_type"] == "offline" // as Google has it
	return v, asked && v.Tokens.Refresh == "", nil
}

// errLapsed says that the provider no longer vouches for a user.
var errLapsed = errors.New("the identity provider no longer vouches for the user")

// recheck asks the provider about a user again. v may have new tokens even if it fails.
func (s *SignIn) recheck(ctx context.Context, v *Vouched) error {
	client, err := s.client(ctx)
	if err != nil {
		return err
	}
	if v.Tokens.Refresh != "" {
		var fresh authserver.Tokens
		if fresh, err = client.Renew(ctx, s.web, v.Tokens.Refresh, ""); err == nil {
			v.Tokens = fresh
		}
	} else if !v.Tokens.Valid() || client.Server.UserInfo == "" {
		return fmt.Errorf("%w: it has issued no refresh token with which to ask", errLapsed)
	}
	if err == nil {
		err = s.read(ctx, client, v, "")
	}
	switch {
	case authserver.Lapsed(err), authserver.Refused(err, "access_denied", "interaction_required"), v.Tokens.Refresh == "" && refusesToken(err):
		return fmt.Errorf("%w: %w", errLapsed, err)
	case err != nil && !errors.Is(err, errLapsed):
		return providerDown(err)
	}
	return err
}

func refusesToken(err error) bool {
	return errors.Is(err, outbound.Status(http.StatusUnauthorized)) || errors.Is(err, outbound.Status(http.StatusForbidden))
}

// read renews the claims from the ID token, if one has come, and from the provider's userinfo.
func (s *SignIn) read(ctx context.Context, client *authserver.Client, v *Vouched, nonce string) error {
	identity, _ := wire.ParseObject(v.Identity)
	if v.Tokens.ID != "" {
		fresh, err := s.checkIDToken(v.Tokens.ID, nonce)
		if err != nil {
			return fmt.Errorf("its ID token: %w", err)
		} else if identity != nil && fresh.Text("sub") != identity.Text("sub") {
			return fmt.Errorf("%w: its ID token is now another user's", errLapsed)
		}
		identity = fresh
	} else {
		// What userinfo has had, and no longer has, must not come back from an old ID token.
		before, _ := wire.ParseObject(v.UserInfo)
		identity = slices.DeleteFunc(identity, func(m wire.Member) bool { return m.Name != "sub" && m.Name != "iss" && before.Has(m.Name) })
	}
	var info wire.Value
	if client.Server.UserInfo != "" {
		switch err := authserver.Get(ctx, s.web, client.Server.UserInfo, v.Tokens.Access, &info); {
		case refusesToken(err) && v.UserInfo == nil && (v.Tokens.ID != "" || v.Tokens.Refresh != ""): // the access token is for another API
			info = nil
		case err != nil: // without its groups the user could escape a role that denies
			return fmt.Errorf("its userinfo: %w", err)
		default:
			if claims, _ := wire.ParseObject(info); claims.Text("sub") != identity.Text("sub") {
				return errors.New("its userinfo is not of the ID token's subject")
			}
		}
	}
	v.Identity, v.UserInfo = identity.Value(), info
	return nil
}

// checkIDToken returns a token's claims. nonce is empty for one that comes with a refresh.
// https://openid.net/specs/openid-connect-core-1_0.html#IDTokenValidation
func (s *SignIn) checkIDToken(text, nonce string) (wire.Object, error) {
	var claims payload
	parser := jwt.NewParser(jwt.WithValidMethods(providerAlgorithms), jwt.WithExpirationRequired(), jwt.WithLeeway(clockSkew),
		jwt.WithIssuer(s.config.Issuer), jwt.WithAudience(s.config.ClientID))
	parse := func() error {
		_, err := parser.ParseWithClaims(text, &claims, func(t *jwt.Token) (any, error) {
			id, _ := t.Header["kid"].(string)
			return s.keys.current().matching(id, t.Method.Alg())
		})
		return err
	}
	err := parse()
	if errors.Is(err, errNoKey) || errors.Is(err, jwt.ErrTokenSignatureInvalid) {
		<-s.keys.refresh()
		err = errors.Join(parse(), s.keys.problem())
	}
	switch {
	case err != nil:
		return nil, err
	case claims.Subject == "":
		return nil, errors.New("it has no subject (sub)")
	case nonce != "" && claims.all.Text("nonce") != nonce:
		return nil, errors.New("it is not for this sign-in (nonce)")
	case claims.all.Has("azp") && claims.all.Text("azp") != s.config.ClientID:
		return nil, errors.New("it was issued to another client (azp)")
	}
	return claims.all.Without("nonce", "at_hash", "c_hash", "s_hash", "aud", "azp"), nil
}
