package transport

import (
	"net/http"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// plain serves callers who do not speak MCP. They are let in as at /mcp, and take the path as
// modern clients that can be asked nothing. Each refusal is recorded under method, and fail writes it.
func (s *Server) plain(verb, method string, serve func(*inbound) *refusal, fail func(http.ResponseWriter, int, *wire.Error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		in, profile := s.newInbound(w, r), r.URL.Query().Get("profile")
		in.req.Method, in.req.Client = method, wire.Client{Name: wire.AgentName(r.UserAgent()), Version: wire.ModernVersion}
		defer in.release()
		var refused *refusal
		if profile != "" && !config.ValidName.MatchString(profile) {
			refused = refuse(http.StatusBadRequest, wire.CodeInvalidRequest, "%.100q cannot be the name of a profile", profile)
		} else {
			in.req.Profile = profile
			refused = in.admit(verb + ", OPTIONS")
		}
		switch w.Header().Set("Cache-Control", "no-store"); {
		case refused != nil || r.Method == http.MethodOptions:
		case r.Method != verb:
			w.Header().Set("Allow", verb+", OPTIONS")
			refused = refuse(http.StatusMethodNotAllowed, wire.CodeInvalidRequest, "this path takes only %s", verb)
		default:
			refused = serve(in)
		}
		if refused != nil {
			if !in.recorded {
				refused.err = s.gateway.Record(&in.req, refused.err)
			}
			in.giveUp()
			fail(w, refused.status, wire.AsError(refused.err))
		}
	}
}

// list returns the result of the caller's list of a kind.
func (in *inbound) list(kind wire.Kind) (wire.Result, *refusal) {
	req := in.req
	req.Method = wire.Kinds[kind].List
	result, err := in.server.gateway.Handle(in.r.Context(), &req, wire.NoPeer{})
	if err != nil {
		in.recorded = true
		return result, refusalOf(err)
	}
	return result, nil
}
