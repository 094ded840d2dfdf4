package upstream

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// withHolder runs do with the link's holder, and again while that turns out to have moved.
func (l *link) withHolder(ctx context.Context, do func(cluster.Claim[ticket]) error) error {
	for began, try := time.Now(), 0; ; try++ {
		claim, err := l.claim()
		if err == nil {
			err = do(claim)
		}
		if !errors.Is(err, cluster.ErrMoved) || time.Since(began) > 2*cluster.LeasePeriod || l.server.pool.cluster.Serving().Err() != nil && claim.Mine {
			return err
		} else if l.lease.Doubt(); !wire.Sleep(ctx, min(time.Duration(try)*20*time.Millisecond, time.Second)) {
			return context.Cause(ctx)
		}
	}
}

// route serves a request on a link among replicas: here if it can, and otherwise at the holder.
func (l *link) route(ctx context.Context, req *wire.Request, peer wire.Peer) (result wire.Result, err error) {
	err = l.withHolder(ctx, func(claim cluster.Claim[ticket]) (err error) {
		if claim.Mine || l.server.takesGuests(req, claim.Note) {
			result, err = l.serveAmong(ctx, req, peer)
		} else {
			result, err = l.server.pool.guests.forward.Forward(ctx, claim.Holder, l.server.target(), req, peer)
		}
		return err
	})
	return result, err
}

// takesGuests reports whether a request needs nothing of the holder but its session.
func (s *Server) takesGuests(req *wire.Request, t ticket) bool {
	return (t.Location != "" || t.ID == "" && s.transport() == config.StreamableHTTP) &&
		s.config.Concurrency == 0 && req.Method != wire.Subscribe && !req.NeedsTask && !req.AboutTask() && !req.Params.Has("task")
}

// serveAmong is serve for a link among replicas.
func (l *link) serveAmong(ctx context.Context, req *wire.Request, peer wire.Peer) (wire.Result, error) {
	if err := l.reportLoss(req); err != nil {
		return wire.Result{}, err
	}
	if req.Method != wire.Subscribe {
		// The client's next request may go to any replica.
		req.Clock.Start(wire.ForServer)
		defer req.Clock.Stop(wire.ForServer)
		defer l.awaitListed(ctx)
		return l.serve(ctx, req, peer)
	}
	held := l.term.Load()
	if held == nil {
		return wire.Result{}, cluster.ErrMoved
	}
	return l.serveWhile(ctx, held, req, peer)
}

// serveWhile serves a subscription, which ends with [cluster.ErrMoved] when term does.
func (l *link) serveWhile(ctx, term context.Context, req *wire.Request, peer wire.Peer) (wire.Result, error) {
	ctx, cancel := until(ctx, term, cluster.ErrMoved)
	defer cancel()
	return l.serve(ctx, req, peer)
}

// routeWatch holds a subscription until ctx ends, with whichever replica holds the link.
func (l *link) routeWatch(ctx context.Context, req *wire.Request, peer wire.Peer) error {
	w := &lastingWatch{Peer: peer, uri: req.Params.Text("uri")}
	for retry := (retrier{longest: cluster.LeasePeriod}); retry.next(ctx) && l.ctx.Err() == nil; {
		if _, err := l.route(ctx, req, w); !w.held.Load() {
			return err
		}
	}
	return cmp.Or(context.Cause(ctx), errClosed)
}

// lastingWatch is the peer of a subscription that is made again with each holder, or with each config of its server.
type lastingWatch struct {
	wire.Peer
	uri  string
	held atomic.Bool
}

func (w *lastingWatch) Notify(n wire.Notification) {
	switch {
	case n.Method != wire.Acknowledged:
		w.Peer.Notify(n)
	case w.held.CompareAndSwap(false, true):
		go w.Peer.Notify(n) // which writes a record, and must not hold up other replicas' messages
	case w.uri != "": // it may have changed meanwhile
		w.Peer.Notify(wire.Notification{Method: wire.Updated, Params: uriParams(w.uri)})
	}
}

// startedElsewhere reports whether a request on the common link goes on with what
// another replica's process or session has begun.
func (s *Server) startedElsewhere(req *wire.Request) bool {
	return req.Replica != "" && s.config.Isolation == config.Shared && req.Replica != string(s.pool.cluster.Self()) && (s.bound() || !req.Client.Modern())
}

// target names the server in a forwarded request, with what both replicas must agree on.
func (s *Server) target() string { return string(s.config.Isolation) + " " + s.config.Key }

// serveForwarded takes a request that another replica has decided and recorded.
func (p *Pool) serveForwarded(ctx context.Context, target string, req *wire.Request, peer wire.Peer) (result wire.Result, err error) {
	_, key, _ := strings.Cut(target, " ")
	s := p.Server(key)
	switch {
	case s == nil || s.target() != target:
		return result, errOtherConfig
	case s.config.Isolation == config.Shared:
		l, failed := s.share()
		if failed != nil {
			return result, failed
		}
		defer p.release(l)
		if req.Method != wire.Subscribe {
			result, err = l.serve(ctx, req, peer)
			break
		}
		ctx, cancel := until(ctx, s.ctx, errReplaced)
		defer cancel()
		result, err = l.serveWhile(ctx, p.cluster.Serving(), req, peer)
	default:
		l, failed := p.acquireHeld(linkID{key, s.ownerOf(req)}, &req.Client)
		if failed != nil {
			return result, failed
		}
		defer p.release(l)
		l.noteCaller(req.Caller)
		result, err = l.serveAmong(ctx, req, peer)
	}
	return result, s.explain(err)
}

var errOtherConfig = wire.Failuref(wire.OutcomeError, "the gateway's replicas disagree about the server, as they can while a new config is rolled out: try again shortly")

// acquireHeld is acquire for a link that another replica takes for this one's.
func (p *Pool) acquireHeld(id linkID, opener *wire.Client) (*link, error) {
	s := p.Server(id.Server)
	switch {
	case s == nil:
		return nil, errOtherConfig
	case p.cluster.Serving().Err() != nil:
		return nil, cluster.ErrMoved
	}
	l, err := p.acquire(s, id.Owner, opener)
	if l == nil {
		return nil, cmp.Or(err, error(cluster.ErrMoved))
	}
	if !l.holds() {
		l.lease.Doubt()
	}
	if claim, err := l.claim(); err != nil || !claim.Mine {
		p.release(l)
		return nil, cmp.Or(s.explain(err), error(cluster.ErrMoved))
	}
	return l, nil
}
