package auth

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/registry"
)

// Login is one user's sign-in from one client. It is a stored format.
type Login struct {
	ID      string `json:"id"`  // which audit records have for each of its tokens
	Key     string `json:"key"` // is in each of its tokens, so that the gateway's secret alone makes none
	Issuer  string `json:"issuer"`
	Subject string `json:"subject"`
	Email   string `json:"email,omitzero"`
	Grant   Grant  `json:"grant"`

	Created time.Time `json:"created"`
	Renewed time.Time `json:"renewed"`
	Expires time.Time `json:"expires"`
	// Generation is that of the refresh token in force, and 0 until the code is used.
	Generation int64     `json:"generation"`
	LastExpiry time.Time `json:"lastExpiry,omitzero"` // of its access tokens
	Spent      time.Time `json:"spent,omitzero"`      // until when its refreshes count against their rate
	Vouched    Vouched   `json:"vouched"`
}

// Grant is what a user has agreed to. That of the console is zero. It is a stored format.
type Grant struct {
	Client    string `json:"client,omitzero"` // a digest of its id
	Name      string `json:"name,omitzero"`   // as the client gives it
	Redirect  string `json:"redirect,omitzero"`
	Challenge string `json:"challenge,omitzero"`
	Profile   string `json:"profile,omitzero"`
}

// Filing implements [registry.Filed].
func (l Login) Filing() registry.Filing {
	return registry.Filing{ID: l.ID, Owner: wire.Owner{Issuer: l.Issuer, Subject: l.Subject}, Expires: l.Expires}
}

// A login's token is one of these, its id without loginPrefix, an underscore and a sealed [stub]. The digit is the format's version.
const (
	accessPrefix  = "mga1_"
	codePrefix    = "mgo1_"
	refreshPrefix = "mgr1_"
	loginPrefix   = "login-"
)

// stub is what a token holds. It is a stored format.
type stub struct {
	Key string `json:"k"`
	N   int64  `json:"n"` // an access token's expiry in Unix milliseconds, or a refresh token's generation
}

func (a *Authenticator) mint(prefix string, l *Login, n int64) string {
	head := prefix + strings.TrimPrefix(l.ID, loginPrefix) + "_"
	sealed, _ := a.stubs.SealAsOf(a.registry.Behind(), stub{l.Key, n}, []byte(head)) // it has no type that cannot be
	return head + sealed
}

// loginID returns the id in a text that has the form of a login's token, and its prefix.
func loginID(text string) (id, prefix string) {
	for _, prefix := range []string{accessPrefix, codePrefix, refreshPrefix} {
		if rest, is := strings.CutPrefix(text, prefix); is {
			id, _, _ = strings.Cut(rest, "_")
			return loginPrefix + id, prefix
		}
	}
	return "", ""
}

// open reports whether a text is a token of this kind that the gateway has made. It needs no database.
func (a *Authenticator) open(kind, text string) (id string, _ stub, ok bool) {
	id, prefix := loginID(text)
	head := prefix + strings.TrimPrefix(id, loginPrefix) + "_"
	s, err := a.stubs.Open(strings.TrimPrefix(text, head), []byte(head))
	return id, s, err == nil && prefix == kind
}

func (l *Login) has(s stub) bool {
	return subtle.ConstantTimeCompare([]byte(l.Key), []byte(s.Key)) == 1
}

// loginClaim marks the claims of a user who has signed in. A token that has it is refused.
const loginClaim = wire.Product + "/login"

// claims returns the provider's, with those of a token that lasts until expires.
func (l *Login) claims(expires time.Time) wire.Object {
	mark := wire.Object{wire.Text("client", l.Grant.Client), wire.Text("profile", l.Grant.Profile)}
	return l.Vouched.claims().With("jti", wire.Quote(l.ID)).With("exp", wire.Int(expires.Unix())).With(loginClaim, mark.Value())
}

var errSignInOff = errors.New("the gateway no longer signs users in with this provider (auth.signIn)")

func describeLogin(c *config.Config, issuer string, claims wire.Object) (*wire.Caller, error) {
	if c.Auth.SignIn == nil || c.Auth.SignIn.Issuer != issuer {
		return nil, errSignInOff
	}
	caller, mark := ReadClaims(&c.Auth.SignIn.Provider, claims), claims.Child(loginClaim)
	if caller.Subject == "" {
		return nil, fmt.Errorf("the provider names no user: its claim %q is missing, or is not text", c.Auth.SignIn.SubjectClaim)
	}
	caller.Profile, caller.Delegated = mark.Text("profile"), mark.Text("client") != ""
	return caller, nil
}

func (a *Authenticator) callerOf(l *Login, expires time.Time) (*wire.Caller, error) {
	caller, err := describeLogin(a.config, l.Issuer, l.claims(expires))
	if err != nil {
		return nil, err
	}
	caller.Expires = expires
	return a.policy.Assign(caller), nil
}

var errLoginEnded = errors.New("the sign-in has ended or was revoked: sign in again")

func (a *Authenticator) verifyLogin(text string) (*wire.Caller, error) {
	id, s, ok := a.open(accessPrefix, text)
	if !ok {
		return nil, errors.New("the token is not an access token of this gateway's")
	}
	expires := time.UnixMilli(s.N)
	l, err := a.logins.Get(context.Background(), id)
	switch {
	case errors.Is(err, registry.ErrNotFound) || err == nil && !l.has(s):
		return nil, errLoginEnded
	case err != nil:
		return nil, err
	}
	caller, err := a.callerOf(l, expires)
	if err == nil && !time.Now().Before(expires) {
		err = expired("token", expires)
	}
	return caller, err
}

// ProviderToken returns the access token that a caller's provider has issued for them, or "" if there is none.
func (a *Authenticator) ProviderToken(ctx context.Context, c *wire.Caller) (string, error) {
	if !c.Claims.Has(loginClaim) || a.signIn == nil {
		return c.Token, nil
	}
	l, err := a.logins.Get(ctx, c.CredentialID)
	if err == nil && !l.Vouched.Tokens.Fresh() {
		l, err = a.change(ctx, c.CredentialID, func(ctx context.Context, l *Login) (bool, error) {
			if l.Vouched.Tokens.Fresh() {
				return false, nil
			}
			err := a.signIn.recheck(ctx, &l.Vouched)
			if errors.Is(err, errLapsed) {
				a.Ended(l, err.Error())
			}
			return true, err
		})
	}
	if err != nil {
		return "", err
	}
	return l.Vouched.Tokens.Access, nil
}
