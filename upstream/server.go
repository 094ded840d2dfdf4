package upstream

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/redact"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Server is one configured MCP server. It takes requests in the server's own names.
type Server struct {
	pool     *Pool
	config   *config.Server
	endpoint *endpoint           // nil unless it is remote
	inside   *inside             // nil unless it is a built-in
	scrub    func(string) string // masks the server's secrets
	common   *link               // lists the catalog, and carries calls if the server is shared
	dialect  atomic.Pointer[dialect]
	found    atomic.Value // the transport of its last handshake, if the config names none
	noise    atomic.Int64
	counts   *counts
	trouble  atomic.Pointer[Trouble]
	stderr   tail // of the common link's processes
	listed   atomic.Bool
	isSelf   atomic.Bool  // it has turned out to be this gateway
	links    int          // private ones; guarded by pool.mu
	sharing  atomic.Int64 // the requests that use the common link
	holdings holdings
	hurry    wire.Signal // has a server that is down tried at once

	// ctx ends when a reload changes or removes the server. Its links outlast that.
	ctx  context.Context
	stop context.CancelCauseFunc

	tried    chan struct{}
	tryOnce  sync.Once
	statusMu sync.Mutex
	status   Status
}

// State is how a server's catalog link is doing.
type State string

// The states.
const (
	Starting State = "starting"
	Ready    State = "ready"
	Down     State = "down"
)

// Status is for the operator. It may name addresses, and never holds a secret.
type Status struct {
	State     State
	Version   string // the protocol revision in use
	Transport string // empty until it is known
	Problem   string // why it is down, or what could not be listed
	Shared    bool   // every call uses the catalog link, whatever the isolation
	Unlisted  bool   // it lists nothing to the gateway itself, so the state says only that it is there
	Noise     int64  // lines and events from it that were not MCP messages
}

// newServer returns the successor of before, which may be nil.
func newServer(p *Pool, c *config.Server, before *Server) *Server {
	s := &Server{pool: p, config: c, counts: new(counts), scrub: redact.Known(c.Secrets), tried: make(chan struct{}), status: Status{State: Starting}}
	if s.ctx, s.stop = context.WithCancelCause(p.ctx); c.IsBuiltin() {
		s.inside = newInside(s)
	} else if !c.IsChild() {
		s.endpoint = newEndpoint(c)
	}
	if before != nil {
		s.counts = before.counts
	}
	s.holdings.of, s.hurry = map[wire.Owner]*holding{}, wire.NewSignal()
	s.common = newLink(s, wire.Owner{}, wire.Client{})
	return s
}

// Status returns how the server is doing. A nil one is about to be started.
func (s *Server) Status() Status {
	if s == nil {
		return Status{State: Starting}
	}
	s.statusMu.Lock()
	defer s.statusMu.Unlock()
	status := s.status
	status.Noise, status.Transport = s.noise.Load(), s.transport()
	d := s.dialect.Load()
	status.Unlisted = s.unlisted()
	status.Shared = d != nil && !d.legacy && !s.bound() && !status.Unlisted
	return status
}

func (s *Server) handle(ctx context.Context, req *wire.Request, peer wire.Peer) (result wire.Result, err error) {
	if req.Method == wire.Subscribe {
		var cancel func()
		ctx, cancel = until(ctx, s.ctx, errReplaced)
		defer cancel()
	}
	if err := s.Prepare(ctx, req.Caller); err != nil {
		return result, s.explain(err)
	} else if s.inside != nil {
		result, err = s.inside.serve(ctx, req, peer)
		return result, s.explain(err)
	}
	l, err := s.linkFor(ctx, req)
	if err != nil {
		return result, s.explain(err)
	}
	defer s.pool.release(l)
	l.noteCaller(req.Caller)
	if !s.config.Roots && req.Params.Has("inputResponses") {
		req = withoutRoots(req)
	}
	switch {
	case l.tenancy != nil && req.Method == wire.Subscribe:
		err = l.routeWatch(ctx, req, peer)
	case l.tenancy != nil:
		result, err = l.route(ctx, req, peer)
	case s.startedElsewhere(req):
		if result, err = s.pool.guests.forward.Forward(ctx, cluster.Replica(req.Replica), s.target(), req, peer); !errors.Is(err, cluster.ErrMoved) {
			break
		}
		fallthrough // for the server to say that it does not know it
	default:
		result, err = l.serve(ctx, req, peer)
	}
	return result, s.explain(err)
}

// serve runs a request on this replica.
func (l *link) serve(ctx context.Context, req *wire.Request, peer wire.Peer) (wire.Result, error) {
	req.Clock.Start(wire.ForServer)
	defer req.Clock.Stop(wire.ForServer)
	if l.private() && l.server.config.Auth.Connects() { // a call ends with its account
		var cancel func()
		ctx, cancel = until(ctx, l.ctx, errClosed)
		defer cancel()
	}
	switch req.Method {
	case wire.Subscribe:
		return wire.Result{}, l.watch(ctx, req, peer)
	case wire.CallTool:
		return l.callTool(ctx, req, peer)
	case wire.GetTask:
		return l.getTask(ctx, req, peer)
	case listAll:
		return l.listAll(ctx)
	}
	return l.converse(ctx, req, peer)
}

// tell is [Pool.Tell] for the link that this replica may hold.
func (s *Server) tell(req *wire.Request) {
	l := s.pool.find(linkID{s.config.Key, s.ownerOf(req)})
	if l == nil || !l.holds() {
		return
	}
	s.pool.spawn(func() {
		ctx, cancel := context.WithTimeout(l.ctx, courtesyTimeout)
		defer cancel()
		switch in := l.current(); {
		case in == nil || in.modern():
		case req.Method == wire.SetLogLevel:
			in.wantLogs(ctx, req.LogLevel)
		case req.Method == wire.RootsChanged && s.config.Roots:
			_ = in.conn.send(ctx, &wire.Message{Method: wire.RootsChanged})
		}
	})
}

// ownerOf returns whose link a request would use if the server keeps state.
func (s *Server) ownerOf(req *wire.Request) wire.Owner {
	switch s.config.Isolation {
	case config.PerSession:
		return req.Owner()
	case config.PerUser:
		return req.Caller.User()
	}
	return wire.Owner{}
}

func (s *Server) linkFor(ctx context.Context, req *wire.Request) (*link, error) {
	if s.config.Isolation == config.Shared {
		return s.share()
	}
	if !s.bound() && !s.config.Auth.Personal() {
		if s.dialect.Load() == nil || s.transport() == "" {
			ctx, cancel := s.withTimeout(ctx)
			defer cancel()
			req.Clock.Start(wire.ForServer)
			defer req.Clock.Stop(wire.ForServer)
			if _, err := s.common.connect(ctx); s.retired() {
				return nil, errReplaced
			} else if err != nil {
				return nil, err
			}
		}
		if !s.bound() && s.dialect.Load().modernFor(req.Client) {
			return s.share() // a modern remote server keeps nothing between requests
		}
	}
	return s.pool.acquire(s, s.ownerOf(req), &req.Client)
}

// share is [Pool.acquire] for the common link.
func (s *Server) share() (*link, error) {
	if s.sharing.Add(1); s.retired() {
		s.sharing.Add(-1)
		return nil, errReplaced
	}
	return s.common, nil
}

// until returns a context that also ends, with cause, when term does.
func until(ctx, term context.Context, cause error) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(term, func() { cancel(cause) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

func (s *Server) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, s.config.Timeout, errTimeout)
}

// supervise keeps the catalog link open and its listing current.
func (s *Server) supervise() {
	if s.inside != nil {
		s.inside.supervise()
		return
	} else if s.unlisted() {
		s.probe()
		return
	}
	retry := retrier{longest: 5 * time.Second, hurry: s.hurry}
	if s.config.IsChild() {
		retry.longest = longestRestart
	}
	for !s.isSelf.Load() && retry.next(s.ctx) {
		in, err := s.common.connect(s.ctx)
		if err == nil {
			err = in.follow()
		}
		s.report(Status{State: Down, Problem: s.describe(err)})
	}
}

// report sets the status, and logs it if it is news.
func (s *Server) report(status Status) {
	if s.ctx.Err() != nil {
		return
	}
	s.statusMu.Lock()
	before := s.status
	s.status = status
	s.statusMu.Unlock()
	if status.Problem != "" {
		s.noteTrouble(status.Problem)
	}
	switch key := s.config.Key; {
	case status == before, status.State == Down && before.State == Down:
	case status.State == Down:
		slog.Error("server is down", "server", key, "error", status.Problem)
	case status.Problem != "":
		slog.Warn("server is only partly listed", "server", key, "error", status.Problem)
	default:
		slog.Info("server is ready", "server", key, "protocol", status.Version)
	}
	if status.State == Ready {
		s.listed.Store(true)
	}
	s.tryOnce.Do(func() { close(s.tried) })
}

// skip counts output that is not an MCP message, and logs the first of it.
func (in *instance) skip(text []byte) {
	if s := in.link.server; s.noise.Add(1) == 1 {
		slog.Warn("server wrote something that is not MCP; such output is skipped", "server", s.config.Key, "text", s.excerpt(in.hide(text)))
	}
}

// excerpt returns the start of a server's output, fit for a log.
func (s *Server) excerpt(text []byte) string {
	const shown, scrubbed = 200, 8 << 10
	return redact.Clip(s.scrub(string(text[:min(len(text), scrubbed)])), shown)
}
