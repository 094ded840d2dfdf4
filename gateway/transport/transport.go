// Package transport serves clients over Streamable HTTP, HTTP+SSE, WebSocket and long-polling.
// It is the edge for both generations: it turns their messages into requests for the gateway, and back.
package transport

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/go-chi/chi/v5"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/maypok86/otter/v2"

	"github.com/mcpgateway/mcp-gateway/auth/login"
	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/gateway/admin"
	"github.com/mcpgateway/mcp-gateway/gateway/admin/console"
	"github.com/mcpgateway/mcp-gateway/internal/authserver"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/session"
)

// Server is the gateway's HTTP interface.
type Server struct {
	router    http.Handler
	site      atomic.Pointer[site]
	gateway   *gateway.Gateway
	cluster   *cluster.Cluster
	sessions  *session.Store
	homes     homes
	afar      channelsAfar
	metrics   metrics
	rooms     rooms
	strangers strangers
	// functions has lists of tools in OpenAI's format, by their digests.
	functions func() *otter.Cache[string, []byte]

	leaving atomic.Bool
	// unfinished counts the channels that this replica has, and their connections. net/http knows of neither.
	unfinished atomic.Int64
	// open ends when the server starts to drain.
	open  context.Context
	drain context.CancelFunc

	mu        sync.Mutex
	listeners map[wire.Owner]*listener
	channels  map[wire.Owner]*channelSlot
}

// New returns the HTTP interface to a gateway.
func New(c *config.Config, secrets seal.Secrets, replicas *cluster.Cluster, g *gateway.Gateway, registry *prometheus.Registry) *Server {
	s := &Server{
		gateway: g, cluster: replicas, metrics: newMetrics(registry), functions: sync.OnceValue(newFunctions),
		sessions: session.NewStore(replicas, c.Limits, g.EndSession), listeners: map[wire.Owner]*listener{}, channels: map[wire.Owner]*channelSlot{},
	}
	s.Configure(c)
	s.open, s.drain = context.WithCancel(context.Background())
	s.homes, s.afar = newHomes(s), newChannelsAfar(s)
	router := chi.NewRouter()
	for path := range endpoints {
		for _, rest := range []string{"/", "/{profile:[A-Za-z0-9_-]{1,128}}", "/{profile:[A-Za-z0-9_-]{1,128}}/"} {
			router.HandleFunc(path+rest, func(w http.ResponseWriter, r *http.Request) { s.serveMCP(w, r, path) })
		}
	}
	router.Handle(toolsPath, s.plain(http.MethodGet, wire.ListTools, (*inbound).listFunctions, writeOpenAIError))
	router.Handle(toolsPath+"/call", s.plain(http.MethodPost, wire.CallTool, (*inbound).callFunctions, writeOpenAIError))
	router.Handle("/llms.txt", s.plain(http.MethodGet, wire.ListTools, (*inbound).describe, func(w http.ResponseWriter, status int, e *wire.Error) {
		http.Error(w, e.Message, status)
	}))
	router.HandleFunc(authserver.ResourcePath, s.serveMetadata)
	router.HandleFunc(authserver.ResourcePath+"/*", s.serveMetadata)
	api := admin.New(admin.Options{Front: front{s}, Gateway: g, Cluster: replicas, Sessions: s.sessions, Open: s.open})
	router.Mount(admin.Path, api.Router)
	login.Route(router, login.Options{Gateway: g, Secrets: secrets, Begin: front{s}.begin, EnterConsole: api.Enter})
	s.routeOAuth(router)
	router.Get("/admin", s.serveConsole)
	router.Get(console.Path+"*", s.serveConsole)
	router.Get("/metrics", s.serveMetrics)
	router.HandleFunc("/healthz", probe(func() bool { return true }))
	router.HandleFunc("/readyz", probe(s.Ready))
	router.NotFound(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "Not found. The MCP endpoint is /mcp, over Streamable HTTP; /sse, /ws and /poll have other transports. Agents without MCP use /v1/tools?profile=NAME, and the console is at /admin/.", http.StatusNotFound)
	})
	s.router = router
	return s
}

// endpoints has what serves each transport, by its path.
var endpoints = map[string]func(*inbound) *refusal{
	wire.PathMCP: (*inbound).serve, wire.PathSSE: (*inbound).serveSSE, wire.PathSocket: (*inbound).serveSocket, wire.PathPoll: (*inbound).servePoll,
}

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if endpoints[r.URL.Path] != nil { // the router would copy each request
		s.serveMCP(w, r, r.URL.Path)
	} else {
		s.router.ServeHTTP(w, r)
	}
}

// Configure puts another config in force.
func (s *Server) Configure(c *config.Config) {
	s.site.Store(newSite(c))
	s.sessions.Configure(c.Limits)
	s.rooms.resize(c.Limits)
}

// Ready reports whether a balancer should send requests here. Without Redis it is, since
// every replica would be unready alike, and some requests need none.
func (s *Server) Ready() bool { return !s.leaving.Load() && s.gateway.Ready() }

// Sessions returns how many there are, on all replicas.
func (s *Server) Sessions() (int, error) { return s.sessions.Total() }

// Leave reports the server as unready, and closes each connection after its next response.
func (s *Server) Leave() { s.leaving.Store(true) }

// Leaving reports whether Leave was called.
func (s *Server) Leaving() bool { return s.leaving.Load() }

// Drain ends the streams that would never end, for clients to open them elsewhere. Calls go on.
func (s *Server) Drain() {
	s.drain()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.listeners {
		l.cancel()
	}
}

// Busy reports whether a channel has not been left yet.
func (s *Server) Busy() bool { return s.unfinished.Load() > 0 }

// Cancel ends what sessions still have running.
func (s *Server) Cancel() { s.sessions.Cancel(gateway.ErrStopping) }

// Close leaves the sessions to the other replicas.
func (s *Server) Close() {
	s.Drain()
	s.Cancel()
	s.sessions.Close()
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
func (s *Server) serveMCP(w http.ResponseWriter, r *http.Request, path string) {
	if s.leaving.Load() {
		w.Header().Set("Connection", "close")
	}
	in := s.newInbound(w, r)
	defer in.release()
	in.path, in.req.Profile = path, chi.URLParam(r, "profile")
	if refused := endpoints[path](in); refused != nil {
		if in.req.Method == "" && r.Method != http.MethodPost {
			in.req.Method = r.Method
		}
		in.giveUp()
		writeJSON(w, refused.status, in.refused(refused.err))
	}
}

// refused records a refusal, unless that is done, and returns it as the response.
func (in *inbound) refused(err error) *wire.Message {
	if !in.recorded {
		err = in.server.gateway.Record(&in.req, err)
	}
	return wire.Response(in.responseID(), wire.Result{}, err)
}

// refusal is the answer to a request that does not get as far as the gateway.
type refusal struct {
	status int
	err    error
}

func refuse(status, code int, format string, args ...any) *refusal {
	return &refusal{status, wire.Errorf(code, format, args...)}
}

// refusalOf returns the refusal for an error of the session store.
func refusalOf(err error) *refusal {
	switch {
	case errors.Is(err, session.ErrUnknown):
		return &refusal{http.StatusNotFound, err}
	case errors.Is(err, session.ErrGone), errors.Is(err, session.ErrNoSuchPlace):
		return &refusal{http.StatusGone, err}
	case errors.Is(err, session.ErrOtherRoles):
		return &refusal{http.StatusConflict, err}
	case wire.AsError(err).Code == wire.CodeLimited:
		return &refusal{http.StatusTooManyRequests, err}
	}
	return &refusal{http.StatusServiceUnavailable, err}
}

func badRequest(err error) *refusal { return &refusal{http.StatusBadRequest, err} }

// untilExpiry returns a context for an endless stream, which ends with the caller's token.
func (in *inbound) untilExpiry(parent context.Context) (context.Context, context.CancelFunc) {
	if expires := in.req.Caller.Expires; !expires.IsZero() {
		return context.WithDeadline(parent, expires)
	}
	return context.WithCancel(parent)
}
