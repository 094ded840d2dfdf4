// Package transport serves clients over Streamable HTTP. It is the edge for both
// generations: it turns their messages into requests for the gateway, and back.
package transport

import (
	"context"
	"io"
	"net/http"
	"sync"

	"github.com/go-chi/chi/v5"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/session"
)

// Server is the gateway's HTTP interface.
type Server struct {
	http.Handler
	limits   config.Limits
	guard    *guard
	auth     *auth.Authenticator
	gateway  *gateway.Gateway
	sessions *session.Store

	// open ends when the server starts to drain.
	open  context.Context
	drain context.CancelFunc

	mu        sync.Mutex
	listeners map[*session.Session]*listener
}

// New returns the HTTP interface to a gateway.
func New(c *config.Config, authenticator *auth.Authenticator, g *gateway.Gateway) *Server {
	s := &Server{
		limits: c.Limits, guard: newGuard(c), auth: authenticator, gateway: g,
		sessions: session.NewStore(c.Limits, g.EndSession), listeners: map[*session.Session]*listener{},
	}
	s.open, s.drain = context.WithCancel(context.Background())
	router := chi.NewRouter()
	router.HandleFunc("/mcp", s.serveMCP)
	router.HandleFunc("/mcp/", s.serveMCP)
	router.HandleFunc("/healthz", probe(func() bool { return true }))
	router.HandleFunc("/readyz", probe(func() bool { return s.open.Err() == nil && g.Ready() }))
	router.NotFound(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "Not found. The MCP endpoint is /mcp, over Streamable HTTP.", http.StatusNotFound)
	})
	s.Handler = router
	return s
}

// Drain reports the server as unready and ends the streams that would never end.
// Calls go on.
func (s *Server) Drain() { s.drain() }

// Close cancels what sessions still have running.
func (s *Server) Close() {
	s.drain()
	s.sessions.Close(gateway.ErrStopping)
}

func probe(ok func() bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if !ok() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	}
}

// serveMCP answers one HTTP request. Each refusal is recorded and written here.
func (s *Server) serveMCP(w http.ResponseWriter, r *http.Request) {
	in := s.newInbound(w, r)
	if refused := in.serve(); refused != nil {
		if in.req.Method == "" && r.Method != http.MethodPost {
			in.req.Method = r.Method
		}
		err := s.gateway.Record(&in.req, refused.err)
		if refused.status == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "60")
		}
		writeJSON(w, refused.status, wire.Response(in.responseID(), wire.Result{}, err))
	}
}

// refusal is the answer to a request that does not get as far as the gateway.
type refusal struct {
	status int
	err    error
}

func refuse(status, code int, format string, args ...any) *refusal {
	return &refusal{status, wire.Errorf(code, format, args...)}
}

func badRequest(err error) *refusal { return &refusal{http.StatusBadRequest, err} }

// streamContext ends an endless stream when its token expires or the server drains.
func (in *inbound) streamContext(parent context.Context) (ctx context.Context, _ context.CancelFunc) {
	var cancel context.CancelFunc
	if expires := in.req.Caller.Expires; expires.IsZero() {
		ctx, cancel = context.WithCancel(parent)
	} else {
		ctx, cancel = context.WithDeadline(parent, expires)
	}
	stop := context.AfterFunc(in.server.open, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
