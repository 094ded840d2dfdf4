package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/authserver"
	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// challenge is what a server has answered to a request with no credential.
type challenge struct {
	authserver.Challenge
	inside bool // the server has a private address
}

// resourceOf returns a server's canonical URI. Its query and password may be secrets.
func resourceOf(s *config.Server) string {
	u, _ := url.Parse(s.URL) // the config is checked
	return u.Scheme + "://" + strings.ToLower(u.Host) + strings.TrimSuffix(u.EscapedPath(), "/")
}

// probe sends a request with no credential, for the challenge that it gets. It fails if the server is down.
func probe(ctx context.Context, s *config.Server) (challenge, error) {
	if s.Transport == config.SSE || s.Transport == config.WebSocket {
		return probeWith(ctx, s, http.MethodGet, nil)
	}
	heard, err := probeWith(ctx, s, http.MethodPost, strings.NewReader(`{"jsonrpc":"2.0","id":0,"method":"tools/list"}`))
	if s.Transport == "" && errors.Is(err, outbound.Status(http.StatusNotFound)) { // as from a server of HTTP+SSE
		return probeWith(ctx, s, http.MethodGet, nil)
	}
	return heard, err
}

func probeWith(ctx context.Context, s *config.Server, method string, body io.Reader) (challenge, error) {
	req, err := authserver.NewRequest(ctx, method, s.URL, body)
	if err != nil {
		return challenge{}, err
	}
	for name, value := range s.Headers {
		req.Header.Set(name, value)
	}
	req.Host = cmp.Or(req.Header.Get("Host"), req.Host)
	req.Header.Set("Content-Type", wire.TypeJSON)
	req.Header.Set("Accept", wire.TypeJSON+", "+wire.TypeEvents)
	req.Header.Set(wire.HeaderInstance, wire.Instance)
	web := outbound.Client(s.TLS.Config(), authserver.Timeout)
	web.CheckRedirect = func(next *http.Request, earlier []*http.Request) error {
		if len(earlier) > 3 || next.URL.Scheme != req.URL.Scheme || next.URL.Host != req.URL.Host {
			return http.ErrUseLastResponse
		}
		return nil
	}
	resp, inside, err := outbound.DoInside(web, req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return challenge{}, failure.Err
	}
	if _ = resp.Body.Close(); resp.StatusCode >= http.StatusInternalServerError || resp.StatusCode == http.StatusNotFound && s.Transport != config.WebSocket {
		return challenge{}, outbound.Status(resp.StatusCode)
	}
	return challenge{authserver.ChallengeOf(resp.Header), inside}, nil
}

// Probe finds out, with no credential, whether a remote server is there. With whole it also checks that a token could be asked for.
func Probe(ctx context.Context, s *config.Server, whole bool) error {
	if _, err := probe(ctx, s); err != nil || !whole || s.Auth.Type == config.PersonalToken || s.Auth.Type == config.SignedJWT {
		return err
	}
	found, err := discover(ctx, s)
	if err == nil && s.Auth.ClientID == "" && found.server.Registration == "" && !found.server.TakesDocuments {
		return errNoRegistration
	}
	return err
}

// discovery is where, and for what, to ask for a server's tokens.
type discovery struct {
	server   *authserver.Metadata
	web      *http.Client
	inside   bool // the authorization server may have a private address
	resource string
	scopes   []string
}

// webFor keeps a server on the internet from sending the gateway to addresses inside the company.
func webFor(s *config.Server, inside bool) *http.Client {
	trust := s.Auth.TLS
	if trust == (config.TLS{}) { // an authorization server is often behind the same CA
		trust.CA, trust.PEM.CA = s.TLS.CA, s.TLS.PEM.CA
	}
	if inside {
		return outbound.Client(trust.Config(), authserver.Timeout)
	}
	return outbound.PublicClient(trust.Config(), authserver.Timeout)
}

// discover takes what the config says, and finds the rest.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization/authorization-server-discovery
func discover(ctx context.Context, s *config.Server) (d discovery, err error) {
	c, issuer := s.Auth, s.Auth.Issuer
	d = discovery{inside: true, web: webFor(s, true), resource: c.Resource, scopes: c.Scopes}
	if c.TokenURL != "" {
		d.server = &authserver.Metadata{Issuer: issuer, Authorization: c.AuthorizationURL, Token: c.TokenURL}
		return d, nil
	}
	if c.Type != config.TokenExchange && !s.IsBuiltin() {
		heard, err := probe(ctx, s)
		if err != nil {
			return d, err
		} else if issuer == "" && !heard.inside {
			d.inside, d.web = false, webFor(s, false)
		}
		described, err := describe(ctx, s, heard)
		if err != nil {
			return d, err
		}
		if d.resource = cmp.Or(d.resource, described.Resource); d.scopes == nil {
			d.scopes = described.Scopes
		}
		issuer = cmp.Or(issuer, described.Issuers[0])
	}
	if !authserver.Within(s.URL, issuer) && c.Issuer == "" {
		return d, fmt.Errorf("it names the authorization server %+.200q, which is not a URL with https", issuer)
	} else if d.server, err = authserver.Discover(ctx, d.web, issuer, authserver.MCPPlaces(issuer)); err != nil {
		return d, fmt.Errorf("its authorization server (auth.issuer, or auth.tokenUrl, can name it): %w", err)
	} else if c.Type == config.OAuth && !slices.Contains(d.server.ChallengeMethods, "S256") {
		return d, errors.New("its authorization server does not say that it takes PKCE (S256): if it does, give auth.authorizationUrl and auth.tokenUrl")
	}
	return d, nil
}

// describe returns a server's metadata.
func describe(ctx context.Context, s *config.Server, heard challenge) (*authserver.Resource, error) {
	target, _ := url.Parse(resourceOf(s))
	web := outbound.Client(s.TLS.Config(), authserver.Timeout)
	if !heard.inside {
		web = outbound.PublicClient(s.TLS.Config(), authserver.Timeout)
	}
	m, err := authserver.Describe(ctx, web, target, heard.Challenge)
	if err == nil && s.Auth.Resource == "" && !m.Covers(target) {
		return nil, fmt.Errorf("its metadata is about the resource %+.200q, and not about its own URL: if that is right, set auth.resource", m.Resource)
	}
	return m, err
}
