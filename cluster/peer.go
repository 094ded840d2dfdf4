package cluster

import (
	"cmp"
	"context"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// patience is how long calls between two replicas outlast a silence. It covers a restart
// or a failover of Redis.
const patience = 10 * time.Second

type frameKind int

const (
	frameKnock frameKind = iota // only calls for a confirmation
	frameCall
	frameReply
	frameCancel
	frameNote
)

// frame is one message between replicas.
type frame struct {
	Kind frameKind
	ID   uint64      `cbor:",omitzero"`
	Name string      `cbor:",omitzero"` // of a service or a topic
	Body []byte      `cbor:",omitzero"`
	Err  *wire.Error `cbor:",omitzero"`
}

type handler func(ctx context.Context, from Replica, body []byte) ([]byte, error)

// peer is one life of another replica, and the calls between it and this one.
type peer struct {
	channel
	cluster     *Cluster
	self, other life
	ctx         context.Context
	end         context.CancelFunc
	left        atomic.Bool // it has said that it takes no more calls

	calls   sync.Mutex
	lastID  uint64
	pending map[uint64]chan *frame
	served  map[uint64]context.CancelCauseFunc
	active  time.Time // when there came to be a call
}

func newPeer(c *Cluster, self, other life) *peer {
	p := &peer{cluster: c, self: self, other: other, pending: map[uint64]chan *frame{}, served: map[uint64]context.CancelCauseFunc{}}
	ctx, cancel := context.WithCancelCause(c.ctx)
	p.wake, p.ctx, p.end = wire.NewSignal(), ctx, func() { cancel(ErrLost) }
	c.background.Go(p.transmit)
	return p
}

func (p *peer) send(f *frame) bool {
	return p.queue(encode(f), f.Kind == frameCall || f.Kind == frameNote)
}

// noteCall is called, with the lock, before a call is added.
func (p *peer) noteCall() {
	if len(p.pending)+len(p.served) == 0 {
		p.active = time.Now()
	}
}

func (p *peer) call(ctx context.Context, name string, body []byte) ([]byte, error) {
	replied := make(chan *frame, 1)
	p.calls.Lock()
	p.noteCall()
	p.lastID++
	id := p.lastID
	p.pending[id] = replied
	p.calls.Unlock()
	defer func() {
		p.calls.Lock()
		defer p.calls.Unlock()
		delete(p.pending, id)
	}()
	if p.ctx.Err() != nil {
		return nil, ErrMoved
	} else if p.cluster.redis.down.Load() || !p.send(&frame{Kind: frameCall, ID: id, Name: name, Body: body}) {
		return nil, ErrUnavailable
	}
	var reply *frame
	select {
	case reply = <-replied:
	case <-ctx.Done():
		p.send(&frame{Kind: frameCancel, ID: id, Err: wire.AsError(context.Cause(ctx))})
		return nil, context.Cause(ctx)
	case <-p.ctx.Done():
		if len(replied) == 0 {
			return nil, ErrLost
		}
		reply = <-replied
	}
	if reply.Err != nil {
		return nil, reply.Err
	}
	return reply.Body, nil
}

// handle takes a frame. It does not block.
func (p *peer) handle(data []byte) {
	f, err := decode[frame](data)
	if err != nil {
		slog.Warn("a message from another replica cannot be read", "error", err)
		return
	}
	if f.Kind == frameNote {
		_, _ = p.run(p.ctx, &f)
		return
	}
	p.calls.Lock()
	defer p.calls.Unlock()
	switch {
	case f.Kind == frameCall:
		ctx, cancel := context.WithCancelCause(p.ctx)
		p.noteCall()
		p.served[f.ID] = cancel
		p.cluster.background.Go(func() {
			defer cancel(nil)
			p.serve(ctx, &f)
		})
	case f.Kind == frameReply && p.pending[f.ID] != nil:
		p.pending[f.ID] <- &f
		delete(p.pending, f.ID)
	case f.Kind == frameCancel && p.served[f.ID] != nil:
		p.served[f.ID](cmp.Or(f.Err, ErrLost))
	}
}

var errUnknownService = wire.Failuref(wire.OutcomeError, "the replica that must serve the request runs a version that cannot")

// run gives a frame to its handler. Like net/http it keeps a panic from ending the process.
func (p *peer) run(ctx context.Context, f *frame) (_ []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("panic on a message from another replica", "name", f.Name, "cause", cause, "stack", string(debug.Stack()))
			err = ErrLost
		}
	}()
	if handle := p.cluster.handlers[f.Name]; handle != nil {
		return handle(ctx, p.other.replica, f.Body)
	}
	return nil, errUnknownService
}

func (p *peer) serve(ctx context.Context, f *frame) {
	body, err := p.run(ctx, f)
	reply := &frame{Kind: frameReply, ID: f.ID, Body: body}
	if err != nil {
		reply.Err = wire.AsError(err)
	}
	p.send(reply)
	p.calls.Lock()
	defer p.calls.Unlock()
	delete(p.served, f.ID)
}

func (p *peer) busy() bool {
	p.calls.Lock()
	defer p.calls.Unlock()
	return len(p.served) > 0
}

func (p *peer) cancelServed(cause error) {
	p.calls.Lock()
	defer p.calls.Unlock()
	for _, cancel := range p.served {
		cancel(cause)
	}
}

// check ends the calls both ways once the peer has been silent for too long, and knocks before that.
func (p *peer) check() {
	silence, settled := p.silence()
	p.calls.Lock()
	defer p.calls.Unlock()
	switch silence = min(silence, time.Since(p.active)); {
	case len(p.pending)+len(p.served) == 0:
	case silence > patience:
		for _, cancel := range p.served {
			cancel(ErrLost)
		}
		for id, replied := range p.pending {
			replied <- &frame{Err: ErrLost}
			p.send(&frame{Kind: frameCancel, ID: id, Err: ErrLost})
		}
		clear(p.pending)
	case silence > beatInterval && settled:
		p.send(&frame{Kind: frameKnock})
	}
}
