package upstream

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// errReplaced says that a request did not run, or that a subscription has ended, since its server's config has changed.
var errReplaced = wire.Errorf(wire.CodeUnavailable, "the server's config has just changed: try again shortly")

// Configure starts the servers that are new or changed, and retires those that they replace and those
// that are gone. The others go on undisturbed. Calls must not overlap.
func (p *Pool) Configure(c *config.Config) {
	p.limits.Store(&c.Limits)
	before := p.all()
	now := p.serversOf(c, before)
	p.servers.Store(&now)
	for key, s := range before {
		if now[key] != s {
			slog.Info("server is changed or removed: it stops when its calls have ended", "server", key)
			s.retire()
		}
	}
	for key, s := range now {
		if before[key] != s {
			p.spawn(s.supervise)
		}
	}
	p.shaken.Raise()
}

func (p *Pool) serversOf(c *config.Config, running map[string]*Server) map[string]*Server {
	servers := map[string]*Server{}
	for key, wanted := range c.Servers {
		if servers[key] = running[key]; servers[key] == nil || !servers[key].config.RunsLike(wanted) {
			servers[key] = newServer(p, wanted, running[key])
		}
	}
	return servers
}

func (s *Server) retired() bool { return errors.Is(context.Cause(s.ctx), errReplaced) }

// retire has a server take no more requests, and closes each of its links when its calls have ended.
func (s *Server) retire() {
	p := s.pool
	s.stop(errReplaced)
	links := slices.DeleteFunc(p.privateLinks(), func(l *link) bool { return l.server != s })
	p.mu.Lock()
	links = slices.DeleteFunc(links, func(l *link) bool { return p.links[l.owner][s] != l })
	for _, l := range links {
		p.remove(l)
	}
	p.mu.Unlock()
	for _, l := range links {
		l.vacate(true)
		l.publish(nil)
	}
	s.common.publishing.Lock() // a listing that is under way must not follow the successor's
	defer s.common.publishing.Unlock()
	p.overlays.forget(s)
	s.dropHoldings(time.Now().Add(time.Hour))

	links, began := append(links, s.common), time.Now()
	p.spawn(func() {
		defer s.endpoint.closeIdle()
		for running := true; running; running = len(links) > 0 && wire.Sleep(p.ctx, 10*time.Millisecond+time.Since(began)/20) {
			p.mu.Lock()
			busy, idle := []*link(nil), []*link(nil)
			for _, l := range links {
				// Other replicas may have calls in a remote server's session.
				if l.holders > 0 || !l.private() && s.sharing.Load() > 0 || l.hasGuests() && time.Since(began) < s.config.Timeout {
					busy = append(busy, l)
				} else {
					idle = append(idle, l)
				}
			}
			p.mu.Unlock()
			for _, l := range idle {
				l.end(errClosed)
			}
			links = busy
		}
	})
}

// forget drops what other replicas' links to a retired server have listed.
func (o *overlays) forget(s *Server) {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.foreign, func(id linkID, _ *origin) bool {
		if id.Server == s.config.Key {
			o.pool.observer.Listed(id.Server, id.Owner, nil)
		}
		return id.Server == s.config.Key
	})
}

// Handle gives a request to the server with this key, as a [wire.Handler] takes it. A resources/subscribe request is
// acknowledged through peer, and then lasts until ctx ends, with whichever server has the key.
func (p *Pool) Handle(ctx context.Context, key string, req *wire.Request, peer wire.Peer) (result wire.Result, err error) {
	if req.Method == wire.Subscribe {
		peer = &lastingWatch{Peer: peer, uri: req.Params.Text("uri")}
	}
	const tries = 5
	w, _ := peer.(*lastingWatch)
	for try := 0; ; try++ {
		s, began := p.Server(key), time.Now()
		if s != nil {
			result, err = s.handle(ctx, req, peer)
		} else {
			err = wire.Failuref(wire.OutcomeError, "server %s has been removed", key)
		}
		if held := w != nil && w.held.Load(); ctx.Err() != nil || !held && (!errors.Is(err, errReplaced) || try == tries) {
			return result, err
		} else if held && time.Since(began) > courtesyTimeout {
			try = 0
		}
		if (s == nil || !s.retired()) && !wire.Sleep(ctx, backoff(try, 2*time.Second)) {
			return result, context.Cause(ctx)
		}
	}
}

// Listed waits for a server to be tried, and reports whether it has ever listed. Until then the catalog
// has what the server before it had. A nil one has not.
func (s *Server) Listed(ctx context.Context) bool {
	if s != nil && !s.listed.Load() {
		select {
		case <-s.tried:
		case <-s.ctx.Done():
			if s.retired() {
				return s.pool.Server(s.config.Key).Listed(ctx)
			}
		case <-ctx.Done():
		}
	}
	return s != nil && s.listed.Load()
}
