package authserver

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net/http"
	"net/url"

	"golang.org/x/oauth2"
)

// Attempt is one authorization code flow with PKCE. It is a stored format.
type Attempt struct {
	State    string `json:"state"`
	Verifier string `json:"verifier"`
	Redirect string `json:"redirect"`
	Resource string `json:"resource,omitzero"`
}

// NewAttempt returns one that comes back to redirect. resource may be empty.
func NewAttempt(redirect, resource string) Attempt {
	return Attempt{rand.Text(), oauth2.GenerateVerifier(), redirect, resource}
}

// URL returns where the user's browser begins an attempt.
func (c *Client) URL(a Attempt, parameters url.Values) (string, error) {
	u, err := url.Parse(c.Server.Authorization)
	if err != nil || c.Server.Authorization == "" || c.Server.Token == "" {
		return "", errors.New("its metadata has no authorization_endpoint, or no token_endpoint")
	}
	query := u.Query()
	maps.Copy(query, parameters)
	maps.Copy(query, Form(nil, "response_type", "code", "client_id", c.ID, "redirect_uri", a.Redirect, "state", a.State, "resource", a.Resource,
		"code_challenge", oauth2.S256ChallengeFromVerifier(a.Verifier), "code_challenge_method", "S256"))
	u.RawQuery = query.Encode()
	return u.String(), nil
}

// Redeem takes the query with which the browser has come back. The caller has matched its state.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization#authorization-response-validation
func (c *Client) Redeem(ctx context.Context, web *http.Client, a Attempt, response url.Values) (Tokens, error) {
	switch issuer := c.Server.Issuer; {
	case response.Has("iss") && issuer != "" && response.Get("iss") != issuer:
		return Tokens{}, errors.New("the answer names another issuer (iss) than the one that was asked")
	case !response.Has("iss") && c.Server.SendsIssuer:
		return Tokens{}, errors.New("the answer does not name its issuer (iss), though that server says that it does")
	case response.Has("error"):
		return Tokens{}, &Refusal{response.Get("error"), response.Get("error_description")}
	case response.Get("code") == "":
		return Tokens{}, errors.New("the answer has no code")
	}
	return c.Token(ctx, web, Form(nil, "grant_type", "authorization_code", "code", response.Get("code"),
		"redirect_uri", a.Redirect, "code_verifier", a.Verifier, "resource", a.Resource))
}
