package authserver

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/mcpgateway/mcp-gateway/internal/outbound"
)

// Challenge is what an MCP server has said in WWW-Authenticate.
type Challenge struct {
	Metadata string
	Scopes   []string
	Lacking  bool // the token is good, and needs more scopes
}

// ChallengeOf returns that of a response, or an empty one.
func ChallengeOf(header http.Header) Challenge {
	all, _ := oauthex.ParseWWWAuthenticate(header.Values("WWW-Authenticate")) // or else the well-known places are tried
	for _, c := range all {
		if strings.EqualFold(c.Scheme, "Bearer") {
			return Challenge{c.Params["resource_metadata"], strings.Fields(c.Params["scope"]), c.Params["error"] == "insufficient_scope"}
		}
	}
	return Challenge{}
}

// ResourcePath is the well-known path of a [Resource].
const ResourcePath = "/.well-known/oauth-protected-resource"

// Resource is an MCP server's metadata (RFC 9728).
type Resource struct {
	Resource string   `json:"resource"`
	Name     string   `json:"resource_name"`
	Issuers  []string `json:"authorization_servers"`
	Scopes   []string `json:"scopes_supported,omitempty"`
	Methods  []string `json:"bearer_methods_supported"`
}

// Describe returns the metadata of the server at target, with at least one issuer and with the scopes to ask for.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization/authorization-server-discovery
func Describe(ctx context.Context, web *http.Client, target *url.URL, heard Challenge) (*Resource, error) {
	origin := target.Scheme + "://" + target.Host
	places := slices.Compact([]string{origin + ResourcePath + target.EscapedPath(), origin + ResourcePath})
	named := heard.Metadata
	if named != "" && !Within(origin, named) {
		return nil, fmt.Errorf("it has its metadata at %+.200q, which is not a URL with https", named)
	} else if named != "" {
		places = []string{named}
	}
	m, err := First[Resource](ctx, web, places)
	switch {
	case err != nil && named == "": // as in revision 2025-03-26, a server with none is its own authorization server
		m = &Resource{Resource: target.String(), Issuers: []string{origin}}
	case err != nil:
		return nil, fmt.Errorf("its metadata: %w", err)
	case len(m.Issuers) == 0:
		return nil, errors.New("its metadata names no authorization server")
	}
	if len(heard.Scopes) > 0 {
		m.Scopes = heard.Scopes
	}
	return m, nil
}

// Covers reports whether the resource is target, or a part of its path. A server whose
// metadata is about another could have a token for that sent to itself.
func (r *Resource) Covers(target *url.URL) bool {
	u, err := url.Parse(r.Resource)
	return err == nil && outbound.Origin(r.Resource) == outbound.Origin(target.String()) && strings.HasPrefix(target.Path+"/", strings.TrimSuffix(u.Path, "/")+"/")
}
