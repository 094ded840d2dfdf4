package transport

import (
	"net/http"
	"strings"

	"github.com/mcpgateway/mcp-gateway/gateway/admin/console"
	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// front is the server as [admin.Front].
type front struct{ *Server }

// begin returns a request with no caller, and fails if it has not come to the gateway's own host.
func (f front) begin(w http.ResponseWriter, r *http.Request) (*wire.Request, error) {
	in := f.newInbound(w, r)
	if refused := in.site.guard.checkHost(r); refused != nil {
		return &in.req, refused.err
	}
	return &in.req, nil
}

func (f front) Admit(w http.ResponseWriter, r *http.Request) (*wire.Request, error) {
	req, err := f.begin(w, r)
	if err != nil {
		return req, err
	}
	public := f.site.Load().PublicURL
	// Reads are refused too, and so are the allowedOrigins: they are for MCP clients.
	origin, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site")
	_, host, _ := strings.Cut(origin, "://")
	if site != "same-origin" && (site != "" && site != "none" || origin != "" && host != r.Host && (public == "" || origin != outbound.Origin(public))) {
		return req, forbidden("the admin API takes no request from another site's page").err
	}
	return req, nil
}

func (f front) Identify(w http.ResponseWriter, r *http.Request, credential string) (*wire.Caller, error) {
	in := f.newInbound(w, r)
	if refused := in.authenticateSelf(credential); refused != nil {
		return in.req.Caller, refused.err
	}
	return in.req.Caller, nil
}

func (f front) BaseURL(r *http.Request) string { return f.site.Load().base(r) }

func (s *Server) serveConsole(w http.ResponseWriter, r *http.Request) {
	if refused := s.site.Load().guard.checkHost(r); refused != nil {
		http.Error(w, refused.err.Error(), refused.status)
		return
	}
	console.Serve(w, r)
}
