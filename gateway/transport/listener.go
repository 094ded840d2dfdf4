package transport

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/session"
)

// The first letter of a stream's id says which kind it is.
const callStream, getStream = "c", "g"

// listener is what a legacy session hears outside its calls: list changes, its
// subscriptions, and its own links. It outlasts a GET connection by the replay time,
// so that a client that comes back has missed nothing.
type listener struct {
	server  *Server
	session *session.Session
	roles   []string
	stream  *session.Stream
	ctx     context.Context
	cancel  context.CancelFunc
	served  atomic.Bool // a GET has read from it

	// Guarded by the server's lock.
	holders int
	idle    *time.Timer

	mu      sync.Mutex
	watches map[string]context.CancelFunc // by URI
}

var everyList = wire.Object{wire.Field("notifications", wire.Value(`{"toolsListChanged":true,"promptsListChanged":true,"resourcesListChanged":true}`))}

// listenerOf returns the session's listener if it has one for these roles.
func (s *Server) listenerOf(session *session.Session, roles []string) *listener {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.listeners[session]; l != nil && slices.Equal(l.roles, roles) {
		return l
	}
	return nil
}

// holdListener returns the session's listener, which lasts at least until release.
// One that was started under other roles is replaced.
func (in *inbound) holdListener(s *session.Session) (l *listener, release func()) {
	server := in.server
	server.mu.Lock()
	defer server.mu.Unlock()
	if l = server.listeners[s]; l == nil || l.ctx.Err() != nil || !slices.Equal(l.roles, in.req.Caller.Roles) {
		if l != nil {
			l.cancel()
		}
		l = in.startListener(s)
		server.listeners[s] = l
	}
	l.holders++
	l.idle.Stop()
	return l, func() {
		server.mu.Lock()
		defer server.mu.Unlock()
		if l.holders--; l.holders == 0 && l.ctx.Err() == nil {
			l.idle.Reset(session.ReplayTime)
		}
	}
}

func (in *inbound) startListener(s *session.Session) *listener {
	server, roles := in.server, in.req.Caller.Roles
	l := &listener{server: server, session: s, roles: roles, stream: s.NewStream(getStream, roles), watches: map[string]context.CancelFunc{}}
	l.ctx, l.cancel = context.WithCancel(s.Context())
	l.idle = time.AfterFunc(session.ReplayTime, l.cancel)
	req := in.req
	req.Method, req.Params, req.Meta = wire.Listen, everyList, nil
	go func() {
		// With no reply of its own, this peer delivers to the listener's stream.
		_, _ = server.gateway.Handle(l.ctx, &req, &legacyPeer{server: server, session: s, roles: roles})
		l.cancel()
		l.stream.Close()
		server.mu.Lock()
		defer server.mu.Unlock()
		if l.idle.Stop(); server.listeners[s] == l {
			delete(server.listeners, s)
		}
	}()
	for _, uri := range s.Subscriptions() {
		go l.restore(l.watch(uri), req, uri)
	}
	return l
}

// watch returns the context of the subscription to uri, and ends an earlier one.
func (l *listener) watch(uri string) context.Context {
	ctx, cancel := context.WithCancel(l.ctx)
	l.unwatch(uri, cancel)
	return ctx
}

// unwatch ends the subscription to uri, and notes how to end the next, if there is one.
func (l *listener) unwatch(uri string, next context.CancelFunc) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if cancel := l.watches[uri]; cancel != nil {
		cancel()
	}
	if l.watches[uri] = next; next == nil {
		delete(l.watches, uri)
	}
}

// subscribe starts a subscription that lasts as long as ctx, and waits until it holds.
func (l *listener) subscribe(ctx context.Context, req wire.Request, uri string) error {
	// It keeps nothing of the request's body.
	req.Method, req.Params, req.Meta, req.Began = wire.Subscribe, wire.Object{wire.Text("uri", uri)}, nil, time.Now()
	s := gateway.NewSubscriber(func(n wire.Notification) { l.stream.Append(n.Message().Line()) })
	go s.Run(ctx, l.server.gateway, &req)
	return s.Outcome()
}

// restore makes a subscription that the session had before this listener started.
func (l *listener) restore(ctx context.Context, req wire.Request, uri string) {
	const retryAfter = 30 * time.Second
	for {
		err := l.subscribe(ctx, req, uri)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil: // it may have changed while no one listened
			l.announce(uri)
			return
		case !wire.AsError(err).Failure:
			return
		}
		select {
		case <-time.After(retryAfter):
		case <-ctx.Done():
			return
		}
	}
}

func (in *inbound) subscribe(ctx context.Context, s *session.Session) error {
	l, release := in.holdListener(s)
	defer release()
	uri := in.req.Params.Text("uri")
	const longestURI = 8 << 10 // it is kept for as long as the session
	if len(uri) > longestURI {
		return in.server.gateway.Record(&in.req, wire.Limited("a URI to subscribe to can have %d bytes", longestURI))
	}
	if err := s.SetSubscribed(uri, true); err != nil {
		return in.server.gateway.Record(&in.req, err)
	}
	defer context.AfterFunc(ctx, func() { in.unsubscribe(s) })() // if the request is cancelled
	err := l.subscribe(l.watch(uri), in.req, uri)
	if err != nil && wire.AsError(err).Outcome != wire.OutcomeCancelled {
		in.unsubscribe(s)
	}
	return err
}

func (in *inbound) unsubscribe(s *session.Session) {
	uri := in.req.Params.Text("uri")
	_ = s.SetSubscribed(uri, false) // only adding can fail
	in.server.mu.Lock()
	l := in.server.listeners[s]
	in.server.mu.Unlock()
	if l != nil {
		l.unwatch(uri, nil)
	}
}

// announceAll makes up for what was missed and is gone: anything may have changed.
func (l *listener) announceAll() {
	for _, kind := range wire.Kinds[:wire.Template] {
		l.stream.Append((&wire.Message{Method: kind.Changed}).Line())
	}
	if l.served.Load() { // a new listener announces each resource as it subscribes
		for _, uri := range l.session.Subscriptions() {
			l.announce(uri)
		}
	}
}

func (l *listener) announce(uri string) {
	l.stream.Append((&wire.Message{Method: wire.Updated, Params: wire.Object{wire.Text("uri", uri)}}).Line())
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
	_, done := s.Run(nil)
	defer done()
	ctx, cancel := in.streamContext(in.r.Context())
	defer cancel()
	lastID := in.header(wire.HeaderLastEventID)
	if lastID != "" && !strings.HasPrefix(lastID, getStream) {
		reader, err := s.Resume(lastID, in.req.Caller.Roles)
		if err != nil {
			return refuse(http.StatusGone, wire.CodeInvalidRequest, "the stream cannot be resumed after this Last-Event-ID: %v", err)
		}
		in.req.Method = http.MethodGet
		_ = in.server.gateway.Record(&in.req, nil)
		// A call's stream has an end, and a drain waits for it.
		pump(in.r.Context(), in.w, reader, false)
		return nil
	}

	l, release := in.holdListener(s)
	defer release()
	reader, err := l.stream.Resume(lastID)
	if first := s.FirstGET(); err != nil {
		var whole bool
		if reader, whole = l.stream.Read(); !whole || lastID != "" || !first && !l.served.Load() {
			l.announceAll()
		}
	}
	l.served.Store(true)
	pump(ctx, in.w, reader, lastID == "" && primes(s.Client.Version))
	return nil
}
