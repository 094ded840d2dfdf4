package login

import (
	"cmp"
	"math"
	"net/http"
	"time"

	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/gateway"
)

// form is what a client sends to the token and revocation endpoints.
type form struct {
	GrantType    oidc.GrantType `schema:"grant_type"`
	Code         string         `schema:"code"`
	Verifier     string         `schema:"code_verifier"`
	RedirectURI  string         `schema:"redirect_uri"`
	RefreshToken string         `schema:"refresh_token"`
	Resource     []string       `schema:"resource"`
	Token        string         `schema:"token"`
	ClientID     string         `schema:"client_id"`
	ClientSecret string         `schema:"client_secret"`
}

func (f *form) SetClientID(id string)         { f.ClientID = id }
func (f *form) SetClientSecret(secret string) { f.ClientSecret = secret }

// readForm returns it with a check that a grant is that of the client which has sent it.
// One that is no longer allowed may still be revoking.
func (c *call) readForm(revoking bool) (f form, owns func(auth.Grant) error, err error) {
	if c.r.URL.RawQuery != "" {
		return f, nil, invalid("the parameters go in the body, since a URL is logged")
	} else if err := op.ParseAuthenticatedTokenRequest(c.r, c.decoder, &f); err != nil {
		return f, nil, err
	}
	who, err := c.authenticate(f.ClientID, f.ClientSecret)
	return f, func(g auth.Grant) error {
		if g.Client != digest(f.ClientID) {
			return oidc.ErrInvalidGrant().WithDescription("it was issued to another client")
		} else if !who.configured && !revoking && c.mayRedirect(g.Redirect) != nil {
			return oidc.ErrInvalidGrant().WithDescription("the client is no longer allowed (auth.signIn.allowedRedirects)")
		} else if profile, err := c.profileOf(f.Resource); err != nil || f.Resource != nil && profile != g.Profile {
			return oidc.ErrInvalidTarget().WithDescription("the resource is not the one that the user has agreed to")
		}
		return nil
	}, err
}

func (c *call) token() error {
	f, owns, err := c.readForm(false)
	if err != nil {
		return err
	}
	var issued auth.Issued
	c.named, _ = auth.CredentialID(cmp.Or(f.RefreshToken, f.Code))
	switch f.GrantType {
	case oidc.GrantTypeCode:
		issued, err = c.auth.Redeem(c.r.Context(), f.Code, func(g auth.Grant) error {
			if op.AuthorizeCodeChallenge(f.Verifier, &oidc.CodeChallenge{Challenge: g.Challenge, Method: oidc.CodeChallengeMethodS256}) != nil {
				return oidc.ErrInvalidGrant().WithDescription("the code_verifier is missing or wrong")
			} else if f.RedirectURI != "" && f.RedirectURI != g.Redirect {
				return oidc.ErrInvalidGrant().WithDescription("the redirect_uri is not the one that the code was sent to")
			}
			return owns(g)
		})
	case oidc.GrantTypeRefreshToken:
		c.req.Method = "oauth/refresh"
		issued, err = c.auth.Refresh(c.r.Context(), f.RefreshToken, owns)
	default:
		err = oidc.ErrUnsupportedGrantType().WithDescription("grant_type must be authorization_code or refresh_token, in a form")
	}
	if c.note(issued); err == nil {
		err = c.Gateway.RecordOwn(c.req, gateway.Action{Routine: true}, nil)
	}
	if err == nil {
		write(c.w, http.StatusOK, oidc.AccessTokenResponse{
			AccessToken: issued.Access, TokenType: oidc.BearerToken, RefreshToken: issued.Refresh,
			ExpiresIn: uint64(max(math.Round(time.Until(issued.Caller.Expires).Seconds()), 1)),
		})
	}
	return err
}

// revoke ends a whole sign-in, by either of its tokens (RFC 7009).
func (c *call) revoke() error {
	f, owns, err := c.readForm(true)
	if err != nil {
		return err
	} else if f.Token == "" {
		return invalid("token is missing")
	}
	issued, err := c.auth.Revoke(c.r.Context(), f.Token, owns)
	if c.note(issued); err == nil && issued.Caller != nil {
		err = c.Gateway.RecordOwn(c.req, gateway.Action{}, nil)
	}
	return err
}
