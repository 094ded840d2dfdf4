package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/authserver"
	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// challenge is what a server has said in WWW-Authenticate.
type challenge struct {
	metadata string
	scopes   []string
	lacking  bool // the token is good, and needs more scopes
	inside   bool // the server has a private address
}

func challengeOf(header http.Header) challenge {
	all, _ := oauthex.ParseWWWAuthenticate(header.Values("WWW-Authenticate")) // or else the well-known places are tried
	for _, c := range all {
		if strings.EqualFold(c.Scheme, "Bearer") {
			return challenge{metadata: c.Params["resource_metadata"], scopes: strings.Fields(c.Params["scope"]), lacking: c.Params["error"] == "insufficient_scope"}
		}
	}
	return challenge{}
}

// resourceOf returns a server's canonical URI. Its query and password may be secrets.
func resourceOf(s *config.Server) string {
	u, _ := url.Parse(s.URL) // the config is checked
	return u.Scheme + "://" + strings.ToLower(u.Host) + strings.TrimSuffix(u.EscapedPath(), "/")
}

// probe sends a request with no credential, for the challenge that it gets. It fails if the server is down.
func probe(ctx context.Context, s *config.Server) (challenge, error) {
	req, err := authserver.NewRequest(ctx, http.MethodPost, s.URL, strings.NewReader(`{"jsonrpc":"2.0","id":0,"method":"tools/list"}`))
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
	if _ = resp.Body.Close(); resp.StatusCode >= http.StatusInternalServerError || resp.StatusCode == http.StatusNotFound {
		return challenge{}, outbound.Status(resp.StatusCode)
	}
	heard := challengeOf(resp.Header)
	heard.inside = inside
	return heard, nil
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

// resourceMetadata is the document of RFC 9728.
type resourceMetadata struct {
	Resource string   `json:"resource"`
	Issuers  []string `json:"authorization_servers"`
	Scopes   []string `json:"scopes_supported"`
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
	if c.Type != config.TokenExchange {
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

// describe returns a server's metadata, with at least one issuer and with the scopes to ask for.
func describe(ctx context.Context, s *config.Server, heard challenge) (*resourceMetadata, error) {
	target, _ := url.Parse(resourceOf(s))
	const wellKnown = "/.well-known/oauth-protected-resource"
	origin := target.Scheme + "://" + target.Host
	web, places := outbound.Client(s.TLS.Config(), authserver.Timeout), slices.Compact([]string{origin + wellKnown + target.EscapedPath(), origin + wellKnown})
	if !heard.inside {
		web = outbound.PublicClient(s.TLS.Config(), authserver.Timeout)
	}
	named := heard.metadata
	if named != "" && !authserver.Within(s.URL, named) {
		return nil, fmt.Errorf("it has its metadata at %+.200q, which is not a URL with https", named)
	} else if named != "" {
		places = []string{named}
	}
	m, err := authserver.First[resourceMetadata](ctx, web, places)
	switch {
	case err != nil && named == "": // as in revision 2025-03-26, a server with none is its own authorization server
		m = &resourceMetadata{Resource: target.String(), Issuers: []string{origin}}
	case err != nil:
		return nil, fmt.Errorf("its metadata: %w", err)
	case len(m.Issuers) == 0:
		return nil, errors.New("its metadata names no authorization server")
	case s.Auth.Resource == "" && !covers(m.Resource, target):
		// Or it could have a token for another service sent to itself.
		return nil, fmt.Errorf("its metadata is about the resource %+.200q, and not about its own URL: if that is right, set auth.resource", m.Resource)
	}
	if len(heard.scopes) > 0 {
		m.Scopes = heard.scopes
	}
	return m, nil
}

// covers reports whether a resource is target, or a part of its path.
func covers(resource string, target *url.URL) bool {
	u, err := url.Parse(resource)
	return err == nil && outbound.Origin(resource) == outbound.Origin(target.String()) && strings.HasPrefix(target.Path+"/", strings.TrimSuffix(u.Path, "/")+"/")
}
