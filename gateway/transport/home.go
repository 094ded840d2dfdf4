package transport

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/session"
)

// homes is the way to listeners on other replicas. A session has one listener, at its home.
type homes struct {
	streams       *session.Relay[opening]
	subscriptions *cluster.Service[*wire.Request, *wire.Error]
	notify        *cluster.Topic[aside]
	ask           *cluster.Service[aside, bool]
}

// opening is a GET for a session's own stream.
type opening struct {
	Request *wire.Request
	LastID  string
	First   bool // the client has never opened it
}

// aside is a message for a session's own stream.
type aside struct {
	Owner wire.Owner
	Roles []string
	Line  []byte
}

func newHomes(s *Server) homes {
	c := s.cluster
	return homes{
		streams: session.NewRelay(c, "listener.open", s.openHere),
		subscriptions: cluster.NewService(c, "listener.subscribe", func(ctx context.Context, _ cluster.Replica, req *wire.Request) (*wire.Error, error) {
			return s.subscribeHere(ctx, req)
		}),
		notify: cluster.NewTopic(c, "listener.notify", func(_ cluster.Replica, m aside) { s.sayHere(m, false) }),
		ask: cluster.NewService(c, "listener.ask", func(_ context.Context, _ cluster.Replica, m aside) (bool, error) {
			return s.sayHere(m, true), nil
		}),
	}
}

// atHome runs do with the session's home, and again if that has just moved or died.
func (s *Server) atHome(ctx context.Context, of *session.Session, listening bool, do func(home cluster.Replica, first bool) error) error {
	const tries = 3
	for try := 1; ; try++ {
		home, first, err := of.FindHome(listening)
		if err != nil {
			return err
		}
		if err = do(home, first); !errors.Is(err, cluster.ErrMoved) && !errors.Is(err, cluster.ErrLost) {
			return err
		}
		if gone, _ := s.cluster.Gone(home); try == tries || errors.Is(err, cluster.ErrLost) && !gone || !wire.Sleep(ctx, 20*time.Millisecond) {
			return cluster.ErrMoved
		} else if err := of.Reload(); err != nil {
			return err
		}
	}
}

// say puts a message on the session's own stream, and reports whether it could. It waits only for a question.
func (s *Server) say(to *session.Session, roles []string, m *wire.Message) bool {
	home := to.Home()
	if home == "" {
		return false
	}
	switch message, question := (aside{to.Owner, roles, m.Line()}), m.ID != nil; {
	case home == s.cluster.Self():
		return s.sayHere(message, question)
	case !question:
		return s.homes.notify.Send(home, message)
	default:
		said, _ := s.homes.ask.Call(to.Context(), home, message)
		return said
	}
}

func (s *Server) sayHere(m aside, question bool) bool {
	l := s.listenerOf(m.Owner)
	// A question is not left for a client that may never come back.
	return l != nil && slices.Equal(l.roles, m.Roles) && (!question || l.stream.Attended()) && l.stream.Append(m.Line)
}

// subscribe takes resources/subscribe and resources/unsubscribe to the session's listener.
func (in *inbound) subscribe(ctx context.Context, s *session.Session) error {
	server := in.server
	if in.req.Method == wire.Unsubscribe && !slices.Contains(s.Subscriptions(), in.req.Params.Text("uri")) {
		return server.gateway.Record(&in.req, nil)
	}
	var recorded *wire.Error
	err := server.atHome(ctx, s, false, func(home cluster.Replica, _ bool) (err error) {
		if home == server.cluster.Self() {
			recorded, err = server.subscribeHere(ctx, &in.req)
		} else {
			recorded, err = server.homes.subscriptions.Call(ctx, home, &in.req)
		}
		return err
	})
	switch {
	case err != nil:
		return server.gateway.Record(&in.req, err)
	case recorded != nil:
		return recorded
	}
	return nil
}

// get serves the session's own stream, or resumes any of its streams.
func (in *inbound) get() *refusal {
	s, refused := in.session()
	if refused != nil {
		return refused
	}
	if _, events := in.accepts(); !events {
		return refuse(http.StatusNotAcceptable, wire.CodeInvalidRequest, "Accept must allow %s for GET", wire.TypeEvents)
	}
	lastID := in.header(wire.HeaderLastEventID)
	if lastID == "" || session.IsOwn(lastID) {
		return in.listen(s, lastID)
	}
	defer s.Use()()
	reader, err := s.Resume(in.r.Context(), lastID, in.req.Caller.Roles)
	if in.server.metrics.countResumption(err); err != nil {
		return refusalOf(err)
	}
	in.req.Method = http.MethodGet
	_ = in.server.gateway.Record(&in.req, nil)
	if reader.Finished() {
		// The TypeScript SDK resumes after an error too, and would take an empty stream for a broken one.
		reader.Close()
		in.w.WriteHeader(http.StatusNoContent)
		return nil
	}
	// A call's stream has an end, and a drain waits for it.
	ctx, cancel := context.WithCancel(in.r.Context())
	defer cancel()
	defer in.server.gateway.Watch(&in.req, cancel)()
	in.pump(ctx, reader, false)
	return nil
}

// listen serves the session's own stream, until its token expires or the server drains.
func (in *inbound) listen(s *session.Session, lastID string) *refusal {
	server, done := in.server, s.Use()
	ctx, cancel := in.untilExpiry(server.open)
	var reader *session.Reader
	var release func()
	err := server.atHome(ctx, s, true, func(home cluster.Replica, first bool) (err error) {
		if wanted := (opening{&in.req, lastID, first}); home == server.cluster.Self() {
			reader, release, err = server.openHere(wanted)
		} else {
			release = func() {}
			reader, err = server.homes.streams.Open(ctx, home, wanted)
		}
		return err
	})
	if err != nil {
		if ctx.Err() != nil {
			err = cluster.ErrMoved
		}
		cancel()
		done()
		return refusalOf(err)
	}
	unwatch := server.gateway.Watch(new(in.req), cancel) // its listener may have begun with another token
	in.w.Header().Set("Connection", "close")
	beginStream(ctx, in.w, reader, lastID == "" && primes(in.req.Client.Version))
	detach(in.w, in.r, cancel, func(w http.ResponseWriter) {
		followStream(ctx, w, reader, server.metrics.listeningStreams)
		cancel()
		unwatch()
		release()
		done()
	})
	return nil
}
