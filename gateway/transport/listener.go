package transport

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/gateway"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/session"
)

// listener is what a legacy session hears outside its calls: list changes, its
// subscriptions, and its own links. It outlasts a GET connection by the replay time,
// so that a client that comes back has missed nothing.
type listener struct {
	server  *Server
	session *session.Session
	roles   []string
	stream  *session.Stream // the session's channel, if it has one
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

func (s *Server) listenerOf(owner wire.Owner) *listener {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listeners[owner]
}

// holdListener returns the listener of a request's session, which lasts at least until release.
// One that was started under other roles is replaced. It fails unless this replica is the session's home.
func (s *Server) holdListener(req *wire.Request) (l *listener, release func(), _ error) {
	of, err := s.sessions.Get(req.Owner())
	if err != nil {
		return nil, nil, err
	}
	home, err := of.AtHome()
	if err != nil {
		return nil, nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if l = s.listeners[of.Owner]; l == nil || l.ctx.Err() != nil || !slices.Equal(l.roles, req.Caller.Roles) {
		if l != nil {
			l.cancel()
		}
		l = s.startListener(home, of, *req)
		s.listeners[of.Owner] = l
	}
	l.holders++
	l.idle.Stop()
	return l, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if l.holders--; l.holders == 0 && l.ctx.Err() == nil {
			l.idle.Reset(session.ReplayTime)
		}
	}, nil
}

func (s *Server) startListener(home context.Context, of *session.Session, req wire.Request) *listener {
	roles := req.Caller.Roles
	l := &listener{server: s, session: of, roles: roles, watches: map[string]context.CancelFunc{}}
	channel := s.channels[of.Owner].get()
	if channel != nil {
		l.stream = channel.Stream
	} else {
		l.stream = of.NewOwnStream(roles)
	}
	l.ctx, l.cancel = context.WithCancel(home)
	l.idle = time.AfterFunc(session.ReplayTime, l.cancel)
	req.Method, req.Params, req.Meta = wire.Listen, everyList, nil
	go func() {
		// With no reply of its own, this peer delivers to the listener's stream.
		_, _ = s.gateway.Handle(l.ctx, &req, &legacyPeer{server: s, session: of, roles: roles})
		if l.cancel(); channel == nil {
			l.stream.Close()
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if l.idle.Stop(); s.listeners[of.Owner] == l {
			delete(s.listeners, of.Owner)
		}
	}()
	for _, uri := range of.Subscriptions() {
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
	for {
		retryAfter := 30 * time.Second
		err := l.subscribe(ctx, req, uri)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil: // it may have changed while no one listened
			l.announce(uri)
			return
		case wire.AsError(err).Code == wire.CodeUnavailable:
			retryAfter = retrySeconds * time.Second
		case !wire.AsError(err).Failure:
			return
		}
		if !wire.Sleep(ctx, retryAfter) {
			return
		}
	}
}

// subscribeHere starts or ends a subscription. Unless it fails with err, the request has its record.
func (s *Server) subscribeHere(ctx context.Context, req *wire.Request) (recorded *wire.Error, err error) {
	l, release, err := s.holdListener(req)
	if err != nil {
		return nil, err
	}
	defer release()
	uri := req.Params.Text("uri")
	if err = l.session.SetSubscribed(uri, req.Method == wire.Subscribe); err != nil {
		return nil, err
	}
	if req.Method == wire.Unsubscribe {
		l.unwatch(uri, nil)
		_, err = s.gateway.Handle(ctx, req, nil)
	} else {
		undo := func() {
			l.unwatch(uri, nil)
			_ = l.session.SetSubscribed(uri, false) // or else the next listener tries it
		}
		defer context.AfterFunc(ctx, undo)() // if the request is cancelled
		if err = l.subscribe(l.watch(uri), *req, uri); err != nil && l.ctx.Err() != nil && s.open.Err() != nil {
			return nil, cluster.ErrMoved
		} else if err != nil && wire.AsError(err).Outcome != wire.OutcomeCancelled {
			undo()
		}
	}
	if err != nil {
		return wire.AsError(err), nil
	}
	return nil, nil
}

// announceAll makes up for what was missed and is gone: anything may have changed.
func (l *listener) announceAll() {
	announceLists(l.stream)
	if l.served.Load() { // a new listener announces each resource as it subscribes
		for _, uri := range l.session.Subscriptions() {
			l.announce(uri)
		}
	}
}

func announceLists(on *session.Stream) {
	for _, kind := range wire.Kinds[:wire.Template] {
		on.Append((&wire.Message{Method: kind.Changed}).Line())
	}
}

func (l *listener) announce(uri string) {
	l.stream.Append((&wire.Message{Method: wire.Updated, Params: wire.Object{wire.Text("uri", uri)}}).Line())
}

// openHere returns a reader for the session's own stream.
func (s *Server) openHere(o opening) (_ *session.Reader, release func(), _ error) {
	l, release, err := s.holdListener(o.Request)
	if err != nil {
		return nil, nil, err
	}
	reader, err := l.stream.Resume(o.LastID)
	if o.LastID != "" {
		s.metrics.countResumption(err)
	}
	if err != nil {
		var whole bool
		if reader, whole = l.stream.Read(); !whole || o.LastID != "" || !o.First && !l.served.Load() {
			l.announceAll()
		}
	}
	l.served.Store(true)
	return reader, release, nil
}
