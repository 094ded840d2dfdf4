package upstream

import (
	"context"
	"crypto/rand"
	"errors"
	"net/url"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// ticket is what a holder notes in a link's lease, and a stored format. With it another
// replica speaks in the same session of a remote server. That of a bound instance has only an id.
type ticket struct {
	ID           string      // empty until an instance has been started
	Disk         string      `cbor:",omitzero"` // in place of all else: where an idle child has left its files
	Session      string      `cbor:",omitzero"`
	Location     string      `cbor:",omitzero"`
	Version      string      `cbor:",omitzero"`
	Capabilities wire.Object `cbor:",omitzero"`
	Instructions string      `cbor:",omitzero"`
}

// ticketRequest asks a holder for a session other than the spent one.
type ticketRequest struct {
	Link   linkID
	Opener wire.Client
	Spent  string
	Caller *wire.Caller `cbor:",omitzero"`
}

// begin returns a new instance: one of its own, or one in the session that the link has elsewhere.
func (l *link) begin(ctx context.Context) (in *instance, err error) {
	if l.tenancy == nil {
		return l.handshake(ctx)
	}
	spent, _ := l.spent.Load().(string)
	err = l.withHolder(ctx, func(claim cluster.Claim[ticket]) (err error) {
		t := claim.Note
		switch {
		case t.Location != "" && t.ID != spent:
		case claim.Mine:
			if in, err = l.handshake(ctx); err == nil {
				in.ticket = rand.Text()
				in.shared.Store(true)
				l.lease.Note(in.issue())
			}
			return err
		case l.server.bound():
			return unavailable(errTakenOver)
		default:
			t, err = l.server.pool.guests.ticket.Call(ctx, claim.Holder, ticketRequest{l.id(), l.opener, spent, l.caller.Load()})
			if l.lease.Doubt(); errors.Is(err, cluster.ErrLost) {
				return cluster.ErrMoved
			} else if err != nil {
				return err
			} else if t.Location == "" {
				return gone(errors.New("it has just changed its transport"))
			}
		}
		if in, err = l.adopt(ctx, t); err == nil && claim.Mine {
			in.listenOnce(ctx)
		}
		return err
	})
	if errors.Is(err, errReplaced) { // a call that is under way must not seem not to have run
		return l.handshake(ctx)
	}
	return in, err
}

func (in *instance) issue() ticket {
	r, isRemote := in.conn.(*remote)
	if !isRemote {
		return ticket{ID: in.ticket}
	}
	g := in.greeting.Load()
	return ticket{ID: in.ticket, Session: r.sessionID(), Location: r.location.Load().String(), Version: g.version, Capabilities: g.capabilities, Instructions: g.instructions}
}

func (l *link) adopt(ctx context.Context, t ticket) (*instance, error) {
	location, err := url.Parse(t.Location)
	if err != nil {
		return nil, err
	}
	in, _ := l.start(ctx, config.StreamableHTTP) // which cannot fail
	in.ticket, in.adopted = t.ID, true
	in.shared.Store(true)
	in.greeting.Store(&greeting{t.Version, t.Capabilities, t.Instructions, true})
	r := in.conn.(*remote)
	if r.location.Store(location); t.Session != "" {
		r.hold([]string{t.Session})
	}
	return in, nil
}

// listenOnce has the holder open the server's own stream in a session that another has begun.
func (in *instance) listenOnce(ctx context.Context) {
	if in.adopted && !in.modern() && in.listening.CompareAndSwap(false, true) {
		in.conn.initialized(ctx)
	}
}

func (p *Pool) serveTicket(ctx context.Context, _ cluster.Replica, req ticketRequest) (ticket, error) {
	l, err := p.acquireHeld(req.Link, &req.Opener)
	if err != nil {
		return ticket{}, err
	}
	defer p.release(l)
	l.noteCaller(req.Caller)
	if in := l.current(); in != nil && !in.bound && in.ticket == req.Spent {
		in.conn.(*remote).forgotten()
	} else if in == nil && req.Spent != "" && l.spent.Load() == nil {
		l.spent.Store(req.Spent)
	}
	in, err := l.connect(ctx)
	if err != nil {
		return ticket{}, l.server.explain(err)
	}
	return in.issue(), nil
}
