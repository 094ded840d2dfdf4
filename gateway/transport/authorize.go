package transport

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/authserver"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// site is what the HTTP interface takes from one config.
type site struct {
	*config.Config
	guard  *guard
	prefix string   // the path of publicUrl
	scopes []string // of all issuers
	// issuers has the gateway itself first if it signs users in, since clients take the first.
	issuers []string
}

func newSite(c *config.Config) *site {
	s := &site{Config: c, guard: newGuard(c)}
	if u, err := url.Parse(c.PublicURL); err == nil {
		s.prefix = u.Path
	}
	if c.Auth.SignIn != nil {
		s.issuers = []string{c.BaseURL}
	}
	for _, issuer := range c.Auth.Issuers {
		s.issuers = append(s.issuers, issuer.Issuer)
		for _, scope := range issuer.Scopes {
			if !slices.Contains(s.scopes, scope) {
				s.scopes = append(s.scopes, scope)
			}
		}
	}
	return s
}

// base returns the gateway's URL.
func (s *site) base(r *http.Request) string { return cmp.Or(s.PublicURL, ownOrigin(r)) }

// endpointOf returns the path of a profile, which may be none, at a transport, which by default is Streamable HTTP.
func endpointOf(transport, profile string) string {
	return strings.TrimSuffix(cmp.Or(transport, wire.PathMCP)+"/"+profile, "/")
}

// authenticate finds the request's caller. A refusal comes with its challenge.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/authorization#error-handling
func (in *inbound) authenticate(credential string) *refusal {
	caller, err := in.server.gateway.Identify(credential, credential == "" && direct(in.r))
	if in.req.Caller = caller; err == nil {
		err = auth.CheckProfile(caller, in.req.Profile)
	}
	if err == nil {
		in.server.strangers.welcome(in.r)
		return nil
	}
	e, known := errors.AsType[*wire.Error](err)
	if !known {
		e = wire.Errorf(wire.CodeUnauthenticated, "%v", err).Because(wire.OutcomeUnauthenticated, "")
	}
	switch lacking, _ := errors.AsType[*auth.ScopeError](err); {
	case lacking != nil:
		in.challenge("insufficient_scope", lacking.Wanted)
		return &refusal{http.StatusForbidden, e.WithCode(wire.CodeForbidden).Because(wire.OutcomeDenied, "")}
	case e.Code == wire.CodeForbidden:
		return &refusal{http.StatusForbidden, e}
	case e.Code == wire.CodeUnavailable:
		return &refusal{http.StatusServiceUnavailable, e}
	case errors.Is(err, auth.ErrNoToken):
		in.challenge("", in.site.scopes)
	default:
		in.challenge("invalid_token", in.site.scopes)
	}
	return &refusal{http.StatusUnauthorized, e}
}

// authenticateSelf is authenticate for what is not MCP. A user's consent to a client does not cover that.
func (in *inbound) authenticateSelf(credential string) *refusal {
	refused := in.authenticate(credential)
	if refused == nil && in.req.Caller.Delegated {
		return &refusal{http.StatusForbidden, auth.ErrDelegated}
	}
	return refused
}

func (in *inbound) challenge(code string, scopes []string) {
	if in.w == nil { // a message on a WebSocket
		return
	}
	challenge := `Bearer realm="` + wire.Product + `"`
	if code != "" {
		challenge += `, error="` + code + `"`
	}
	if len(scopes) > 0 {
		challenge += `, scope="` + strings.Join(scopes, " ") + `"`
	}
	if len(in.site.issuers) > 0 {
		// Under a path prefix this is not the well-known place, but it is one that the proxy is sure to pass on.
		challenge += `, resource_metadata="` + in.site.base(in.r) + authserver.ResourcePath + endpointOf(in.path, in.req.Profile) + `"`
	}
	in.w.Header().Set("WWW-Authenticate", challenge)
}

// serveMetadata tells clients where to get a token. It answers for any name of a profile, so that strangers learn none.
func (s *Server) serveMetadata(w http.ResponseWriter, r *http.Request) {
	site := s.site.Load()
	path := strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, authserver.ResourcePath), "/")
	transport, profile, known := wire.SplitEndpoint(strings.TrimPrefix(path, site.prefix))
	if !known { // a proxy has taken the prefix off, which may be like a transport's path
		transport, profile, known = wire.SplitEndpoint(cmp.Or(path, wire.PathMCP))
	}
	if path == site.prefix {
		transport, profile, known = "", "", true
	}
	if len(site.issuers) == 0 || !known || profile != "" && !config.ValidName.MatchString(profile) {
		http.NotFound(w, r)
		return
	} else if refused := site.guard.checkHost(r); refused != nil {
		http.Error(w, refused.err.Error(), refused.status)
		return
	}
	h := w.Header()
	h.Set("Access-Control-Allow-Origin", "*")
	h.Set("Access-Control-Allow-Headers", "*")
	if r.Method == http.MethodOptions {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	publish(w, authserver.Resource{Resource: site.base(r) + endpointOf(transport, profile), Name: "MCP Gateway", Issuers: site.issuers, Scopes: site.scopes, Methods: []string{"header"}})
}
