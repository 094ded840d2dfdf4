package authserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/internal/redact"
)

// Timeout bounds one request to an authorization server.
const Timeout = 10 * time.Second

// The ways in which a client proves itself.
const (
	None  = "none"
	Basic = "client_secret_basic"
	Post  = "client_secret_post"
)

// Client is the gateway as one server knows it. It is a stored format.
type Client struct {
	Server *Metadata `json:"server"`
	ID     string    `json:"id"`
	Secret string    `json:"secret,omitzero"`
	Method string    `json:"method,omitzero"` // empty: chosen from those of Server

	PrivateKey string `json:"-"` // in PEM form, in place of Secret
}

// Tokens is what a server has issued. It is a stored format.
type Tokens struct {
	Access  string    `json:"access,omitzero"`
	Refresh string    `json:"refresh,omitzero"`
	Issued  time.Time `json:"issued,omitzero"`
	Expires time.Time `json:"expires,omitzero"` // zero if the server does not say
	Forced  bool      `json:"forced,omitzero"`  // the access token before was refused
	ID      string    `json:"-"`
}

// Valid reports whether there is an access token that has not expired.
func (t *Tokens) Valid() bool {
	return t.Access != "" && (t.Expires.IsZero() || time.Now().Before(t.Expires))
}

// Fresh reports whether it also has enough of its life left not to be renewed yet.
func (t *Tokens) Fresh() bool {
	return t.Access != "" && (t.Expires.IsZero() || time.Until(t.Expires) > min(t.Expires.Sub(t.Issued)/4, time.Minute))
}

// Pause is how long after a token has failed, or could not be had, no other is asked for.
const Pause = 2 * time.Second

// Serves reports whether there is no need, or no use, to get another access token. refused may be empty.
func (t *Tokens) Serves(refused string) bool {
	return t.Fresh() && (t.Access != refused || t.Forced && time.Since(t.Issued) < Pause)
}

// Refusal is a server's error response.
type Refusal struct{ Code, Description string }

func (r *Refusal) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("it answered %+.60q %+.300q", r.Code, r.Description), ` ""`)
}

// Refused reports whether a server has answered with one of these error codes.
func Refused(err error, codes ...string) bool {
	r, ok := errors.AsType[*Refusal](err)
	return ok && slices.Contains(codes, r.Code)
}

// Lapsed reports whether a refresh has failed for good. The second code is GitHub's.
func Lapsed(err error) bool { return Refused(err, "invalid_grant", "bad_refresh_token") }

// method returns how the client proves itself first, and whether the server has left that open.
func (c *Client) method() (_ string, guessed bool) {
	switch offered := c.Server.AuthMethods; {
	case c.Secret == "":
		return None, false
	case c.Method != "":
		return c.Method, false
	case offered == nil || slices.Contains(offered, Basic):
		return Basic, true // each client may be registered for one of several
	}
	return Post, false
}

// Token makes a request to the token endpoint, for a grant of any type. Its errors hold nothing that was sent.
// It notes in Method how the client has proved itself, if that was open.
func (c *Client) Token(ctx context.Context, web *http.Client, form url.Values) (Tokens, error) {
	method, guessed := c.method()
	t, err := c.ask(ctx, web, form, method)
	// Only what was refused for its client is sent again, since a grant may be good once.
	if guessed && (Refused(err, "invalid_client", "unauthorized_client", "invalid_request") || errors.Is(err, outbound.Status(http.StatusUnauthorized))) {
		var second error
		if t, second = c.ask(ctx, web, form, Post); !Refused(second, "invalid_client") {
			method, err = Post, second
		}
	}
	if guessed && err == nil {
		c.Method = method
	}
	return t, err
}

func (c *Client) ask(ctx context.Context, web *http.Client, form url.Values, method string) (Tokens, error) {
	if err := c.assert(form); err != nil {
		return Tokens{}, err
	}
	request := clientcredentials.Config{ClientID: c.ID, TokenURL: c.Server.Token, AuthStyle: oauth2.AuthStyleInParams, EndpointParams: form}
	if method != None {
		request.ClientSecret = c.Secret
	}
	if method == Basic {
		request.AuthStyle = oauth2.AuthStyleInHeader
	}
	issued := time.Now()
	token, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, web))
	if err == nil {
		id, _ := token.Extra("id_token").(string)
		if strings.ContainsFunc(token.AccessToken, func(r rune) bool { return r < ' ' || r > '~' }) {
			return Tokens{}, errors.New("it issued a token that cannot be sent in a header")
		}
		return Tokens{token.AccessToken, token.RefreshToken, issued, token.Expiry, false, id}, nil
	}
	scrub := redact.Known([]string{c.Secret, form.Get("code"), form.Get("refresh_token"), form.Get("subject_token")})
	switch answer, answered := errors.AsType[*oauth2.RetrieveError](err); {
	case !answered:
		if failure, ok := errors.AsType[*url.Error](err); ok { // whose text would be masked as a token's value
			err = fmt.Errorf("its token endpoint cannot be reached: %w", failure.Err)
		}
		return Tokens{}, errors.New(scrub(err.Error()))
	case answer.ErrorCode == "" || answer.Response.StatusCode >= http.StatusInternalServerError:
		return Tokens{}, outbound.Status(answer.Response.StatusCode)
	default:
		return Tokens{}, &Refusal{scrub(answer.ErrorCode), scrub(answer.ErrorDescription)}
	}
}

// Renew is Token for a refresh token. resource may be empty.
func (c *Client) Renew(ctx context.Context, web *http.Client, refresh, resource string) (Tokens, error) {
	return c.Token(ctx, web, Form(nil, "grant_type", "refresh_token", "refresh_token", refresh, "resource", resource))
}

// Form returns extra with the pairs of names and values that are not empty.
func Form(extra map[string]string, pairs ...string) url.Values {
	form := url.Values{}
	for name, value := range extra {
		form.Set(name, value)
	}
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			form.Set(pair[0], pair[1])
		}
	}
	return form
}

// Revoke tells the server, if it takes that, that a token is no longer needed (RFC 7009).
func (c *Client) Revoke(ctx context.Context, web *http.Client, token string) error {
	if c.Server.Revocation == "" || token == "" {
		return nil
	}
	method, _ := c.method()
	form, inHeader := Form(nil, "token", token), method == Basic
	if !inHeader {
		form = Form(nil, "token", token, "client_id", c.ID, "client_secret", c.Secret)
	}
	if err := c.assert(form); err != nil {
		return err
	}
	req, err := NewRequest(ctx, http.MethodPost, c.Server.Revocation, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	if req.Header.Set("Content-Type", "application/x-www-form-urlencoded"); inHeader {
		req.SetBasicAuth(url.QueryEscape(c.ID), url.QueryEscape(c.Secret))
	}
	resp, err := web.Do(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// SigningKey is a private key with its algorithm.
type SigningKey struct {
	method jwt.SigningMethod
	key    any
}

// ParseKey reads a private key in PEM form.
func ParseKey(pem string) (SigningKey, error) {
	if key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(pem)); err == nil {
		return SigningKey{jwt.SigningMethodRS256, key}, nil
	} else if key, err := jwt.ParseECPrivateKeyFromPEM([]byte(pem)); err == nil && key.Params().BitSize == 256 {
		return SigningKey{jwt.SigningMethodES256, key}, nil
	}
	return SigningKey{}, errors.New("must be an RSA or a P-256 private key in PEM form, such as ${file:key.pem} gives")
}

// assert adds the proof of a client that has a private key (RFC 7523).
func (c *Client) assert(form url.Values) error {
	if c.PrivateKey == "" {
		return nil
	}
	k, err := ParseKey(c.PrivateKey)
	if err != nil {
		return err
	}
	now := time.Now()
	assertion, err := jwt.NewWithClaims(k.method, jwt.MapClaims{
		"iss": c.ID, "sub": c.ID, "aud": cmp.Or(c.Server.Issuer, c.Server.Token), "jti": rand.Text(), "iat": now.Unix(), "exp": now.Add(time.Minute).Unix(),
	}).SignedString(k.key)
	form.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
	form.Set("client_assertion", assertion)
	return err
}
