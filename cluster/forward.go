package cluster

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Forwarder takes requests to a handler on another replica. What that handler notifies
// and asks comes back to the request's own peer.
type Forwarder struct {
	cluster *Cluster
	service *Service[forwarded, answered]
}

type forwarded struct {
	Target  string
	Request *wire.Request
	Peer    uint64
}

type answered struct {
	Result wire.Object
	Took   time.Duration
}

// NewForwarder has this replica serve requests under a name. target is the sender's word for what they are about.
func NewForwarder(c *Cluster, name string, serve func(ctx context.Context, target string, req *wire.Request, peer wire.Peer) (wire.Result, error)) *Forwarder {
	return &Forwarder{c, NewService(c, name, func(ctx context.Context, from Replica, f forwarded) (answered, error) {
		peer, began := &remotePeer{c.back, from, f.Peer}, time.Now()
		if startsTask(f.Request) {
			runtime.AddCleanup(peer, func(id uint64) { c.back.release.Send(from, id) }, f.Peer)
		}
		result, err := serve(ctx, f.Target, f.Request, peer)
		return answered{result.Fields, time.Since(began)}, err
	})}
}

// startsTask reports whether a request's peer may be used after it is answered.
func startsTask(req *wire.Request) bool { return req.Params.Has("task") }

// Forward blocks until the request is answered. It fails as [Service.Call] does.
func (f *Forwarder) Forward(ctx context.Context, to Replica, target string, req *wire.Request, peer wire.Peer) (wire.Result, error) {
	if err := f.cluster.reach(ctx, to); err != nil {
		return wire.Result{}, err
	}
	back := f.cluster.back
	id := back.add(to, peer)
	req.Clock.Start(wire.ForServer)
	began := time.Now()
	answer, err := f.service.Call(ctx, to, forwarded{target, req, id})
	// Any other failure comes with no time, and is most likely the server's.
	if req.Clock.Stop(wire.ForServer); err == nil || errors.Is(err, ErrLost) || errors.Is(err, ErrMoved) || errors.Is(err, ErrUnavailable) {
		req.Clock.Refund(time.Since(began) - answer.Took)
	}
	if err != nil || !startsTask(req) {
		back.remove(id)
	}
	if err != nil || answer.Result == nil {
		return wire.Result{}, err
	}
	return wire.ParseResult(answer.Result.Value())
}

// reach makes sure that a replica was alive a moment ago. A request that is then not sent
// to one that has just died can go to its successor, where it would have been in doubt.
func (c *Cluster) reach(ctx context.Context, to Replica) error {
	const moment = 20 * time.Millisecond
	if p := c.members.Load().peers[to]; p != nil {
		if silence, _ := p.silence(); silence < moment {
			return nil
		}
	}
	_, err := c.ping.Call(ctx, to, false)
	switch {
	case !errors.Is(err, ErrLost):
		return err
	case c.members.Load().peers[to] == nil || c.Trusts(c.Now()):
		return ErrMoved
	}
	return ErrUnavailable
}

// backChannel is the way from other replicas to the peers of the requests that were forwarded to them.
type backChannel struct {
	notify  *Topic[peerMessage[wire.Notification]]
	release *Topic[uint64]
	ask     *Service[peerMessage[wire.Questions], wire.Answers]

	mu     sync.Mutex
	lastID uint64
	peers  map[uint64]lent
}

type lent struct {
	to Replica
	wire.Peer
}

type peerMessage[T any] struct {
	Peer uint64
	Body T
}

func newBackChannel(c *Cluster) *backChannel {
	b := &backChannel{peers: map[uint64]lent{}}
	b.release = NewTopic(c, "peer.release", func(_ Replica, id uint64) { b.remove(id) })
	b.notify = NewTopic(c, "peer.notify", func(_ Replica, m peerMessage[wire.Notification]) {
		if peer := b.get(m.Peer); peer != nil {
			peer.Notify(m.Body)
		}
	})
	b.ask = NewService(c, "peer.ask", func(ctx context.Context, _ Replica, m peerMessage[wire.Questions]) (wire.Answers, error) {
		if peer := b.get(m.Peer); peer != nil {
			return peer.Ask(ctx, m.Body)
		}
		return nil, wire.ErrNoClient
	})
	c.Watch(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		for id, l := range b.peers {
			if c.members.Load().peers[l.to] == nil {
				delete(b.peers, id)
			}
		}
	})
	return b
}

func (b *backChannel) add(to Replica, peer wire.Peer) uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lastID++
	b.peers[b.lastID] = lent{to, peer}
	return b.lastID
}

func (b *backChannel) get(id uint64) wire.Peer {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.peers[id].Peer
}

func (b *backChannel) remove(id uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.peers, id)
}

// remotePeer is the peer of a request that another replica has forwarded.
type remotePeer struct {
	back *backChannel
	at   Replica
	id   uint64
}

func (p *remotePeer) Notify(n wire.Notification) {
	p.back.notify.Send(p.at, peerMessage[wire.Notification]{p.id, n})
}

func (p *remotePeer) Ask(ctx context.Context, questions wire.Questions) (wire.Answers, error) {
	for began := time.Now(); ; {
		switch answers, err := p.back.ask.Call(ctx, p.at, peerMessage[wire.Questions]{p.id, questions}); {
		case errors.Is(err, ErrMoved):
			return nil, wire.ErrNoClient
		case !errors.Is(err, ErrUnavailable):
			return answers, err
		case time.Since(began) > patience || !wire.Sleep(ctx, tick):
			return nil, ErrLost // since the call has run in part
		}
	}
}
