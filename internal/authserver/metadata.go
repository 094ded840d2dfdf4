// Package authserver speaks to OAuth authorization servers, as their client.
package authserver

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/internal/redact"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Metadata is what a server says of itself, by RFC 8414 or OpenID Connect Discovery.
type Metadata struct {
	Issuer           string   `json:"issuer"`
	Authorization    string   `json:"authorization_endpoint,omitzero"`
	Token            string   `json:"token_endpoint,omitzero"`
	Registration     string   `json:"registration_endpoint,omitzero"`
	Revocation       string   `json:"revocation_endpoint,omitzero"`
	UserInfo         string   `json:"userinfo_endpoint,omitzero"`
	Keys             string   `json:"jwks_uri,omitzero"`
	Scopes           []string `json:"scopes_supported,omitempty"`
	AuthMethods      []string `json:"token_endpoint_auth_methods_supported,omitempty"`
	ChallengeMethods []string `json:"code_challenge_methods_supported,omitempty"`
	SendsIssuer      bool     `json:"authorization_response_iss_parameter_supported,omitzero"`
	TakesDocuments   bool     `json:"client_id_metadata_document_supported,omitzero"`
}

// The well-known paths of metadata.
const (
	OAuthPath  = "/.well-known/oauth-authorization-server"
	OpenIDPath = "/.well-known/openid-configuration"
)

// OpenIDPlaces returns where an identity provider may have its metadata. issuer must be a URL.
func OpenIDPlaces(issuer string) []string {
	origin, path := split(issuer)
	return []string{origin + path + OpenIDPath, origin + OAuthPath + path}
}

// MCPPlaces returns them in the order that MCP gives.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization/authorization-server-discovery
func MCPPlaces(issuer string) []string {
	origin, path := split(issuer)
	if path == "" {
		return []string{origin + OAuthPath, origin + OpenIDPath}
	}
	return []string{origin + OAuthPath + path, origin + OpenIDPath + path, origin + path + OpenIDPath}
}

func split(issuer string) (origin, path string) {
	u, _ := url.Parse(issuer)
	return u.Scheme + "://" + u.Host, strings.TrimSuffix(u.EscapedPath(), "/")
}

// Discover returns the first metadata that is found at places, if it is the issuer's.
func Discover(ctx context.Context, web *http.Client, issuer string, places []string) (*Metadata, error) {
	m, err := First[Metadata](ctx, web, places)
	if err != nil {
		return nil, err
	} else if m.Issuer != issuer {
		return nil, fmt.Errorf("the issuer must be named exactly as in its metadata, which has %+.200q and not %+.200q", m.Issuer, issuer)
	}
	for _, address := range []string{m.Authorization, m.Token, m.Registration, m.Revocation, m.UserInfo, m.Keys} {
		if address != "" && !Within(issuer, address) {
			return nil, fmt.Errorf("its metadata has %+.200q, which is not a URL with https", address)
		}
	}
	return m, nil
}

// Within reports whether address is a web URL, and one with https if from has that.
func Within(from, address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Hostname() != "" && (u.Scheme == "https" || u.Scheme == "http" && !strings.HasPrefix(strings.ToLower(from), "https:"))
}

// First returns the first of several documents that can be read, or else why the first of them cannot.
func First[T any](ctx context.Context, web *http.Client, places []string) (_ *T, first error) {
	for _, place := range places {
		document := new(T)
		err := Get(ctx, web, place, "", document)
		if err == nil {
			return document, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

const maxDocument = 1 << 20

// Get reads a JSON document, with a bearer token unless that is empty. Without one it follows redirects.
// An answer that is not a success gives an [outbound.Status].
func Get[T any](ctx context.Context, web *http.Client, address, token string, into *T) error {
	req, err := NewRequest(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	client := *web
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	} else {
		client.CheckRedirect = func(next *http.Request, earlier []*http.Request) error {
			if len(earlier) > 5 || !Within(earlier[len(earlier)-1].URL.String(), next.URL.String()) {
				return errors.New("it redirects too often, or from https to http")
			}
			return nil
		}
	}
	resp, err := client.Do(req)
	if err != nil {
		return errors.New(redact.Text(err.Error()))
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%.300s: %w", redact.Text(address), outbound.Status(resp.StatusCode))
	} else if json.UnmarshalRead(io.LimitReader(resp.Body, maxDocument), into) != nil {
		return fmt.Errorf("%.300s does not answer with the JSON that is expected there", redact.Text(address))
	}
	return nil
}

// NewRequest returns one that asks for JSON, in the gateway's name.
func NewRequest(ctx context.Context, method, address string, body io.Reader) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, method, address, body)
	if err != nil {
		return nil, fmt.Errorf("%+.200q is not a URL", redact.Text(address))
	}
	req.Header = http.Header{"Accept": {wire.TypeJSON + ", application/jwk-set+json"}, "User-Agent": {wire.Product + "/" + wire.BuildVersion()}}
	return req, nil
}
