package upstream

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// guests is what the holder of a link and its guests say to each other.
type guests struct {
	forward  *cluster.Forwarder
	ticket   *cluster.Service[ticketRequest, ticket]
	idle     *cluster.Service[[]linkID, []time.Duration]
	released *cluster.Topic[linkID]
	bequeath *cluster.Topic[[]inheritance]
	tell     *cluster.Topic[telling]

	// A remote server's own stream is the holder's, and may carry what belongs to a guest's call.
	stray  *cluster.Topic[onLink[wire.Notification]]
	notice *cluster.Topic[onLink[wire.Notification]]
	ask    *cluster.Service[onLink[wire.Question], wire.Object]
}

type onLink[T any] struct {
	Link linkID
	Body T
	Rest []cluster.Replica // those that get a notice in turn, until one has a call for it
}

type telling struct {
	Request *wire.Request
	Servers []string
}

func newGuests(p *Pool) guests {
	c := p.cluster
	return guests{
		forward: cluster.NewForwarder(c, "link.forward", p.serveForwarded),
		ticket:  cluster.NewService(c, "link.ticket", p.serveTicket),
		idle: cluster.NewService(c, "link.idle", func(_ context.Context, _ cluster.Replica, ids []linkID) (times []time.Duration, _ error) {
			p.mu.Lock()
			defer p.mu.Unlock()
			for _, id := range ids {
				times = append(times, p.links[id.Owner][p.Server(id.Server)].idle())
			}
			return times, nil
		}),
		released: cluster.NewTopic(c, "link.released", func(_ cluster.Replica, id linkID) {
			if l := p.find(id); l != nil {
				l.lease.Doubt()
			}
		}),
		bequeath: cluster.NewTopic(c, "link.bequeath", p.takeInheritance),
		tell:     cluster.NewTopic(c, "link.tell", func(_ cluster.Replica, t telling) { p.tellHere(t) }),
		stray: cluster.NewTopic(c, "link.stray", func(_ cluster.Replica, m onLink[wire.Notification]) {
			if in := p.find(m.Link).current(); in != nil {
				in.take(m.Body)
			}
		}),
		notice: cluster.NewTopic(c, "link.notice", func(_ cluster.Replica, m onLink[wire.Notification]) {
			if peer := p.find(m.Link).callerFor(m.Body); peer != nil {
				peer.Notify(m.Body)
			} else {
				p.passOn(m)
			}
		}),
		ask: cluster.NewService(c, "link.ask", func(ctx context.Context, _ cluster.Replica, m onLink[wire.Question]) (wire.Object, error) {
			if in := p.find(m.Link).current(); in != nil {
				if calls, _ := in.askersFor(nil); len(calls) > 0 {
					result, err := in.ask(ctx, m.Body, calls, false, nil)
					return result.Fields, err
				}
			}
			return nil, wire.ErrNoClient
		}),
	}
}

// hasGuests reports whether other replicas may have calls in the link's session.
func (l *link) hasGuests() bool { return l.tenancy != nil && !l.server.bound() }

// usedByGuests says which of the links that this replica holds another may have used of late.
func (p *Pool) usedByGuests(links []*link) map[*link]bool {
	used, held, ids := map[*link]bool{}, []*link(nil), []linkID(nil)
	for _, l := range links {
		if l.hasGuests() && l.holds() {
			held, ids = append(held, l), append(ids, l.id())
		}
	}
	if held == nil {
		return nil
	}
	answers, whole := p.guests.idle.Each(ids)
	for i, l := range held {
		used[l] = !whole || slices.ContainsFunc(answers, func(idle []time.Duration) bool { return idle[i] < l.server.config.IdleTimeout })
	}
	return used
}

func (p *Pool) passOn(m onLink[wire.Notification]) {
	for len(m.Rest) > 0 {
		next := m.Rest[0]
		if m.Rest = m.Rest[1:]; p.guests.notice.Send(next, m) {
			return
		}
	}
	if s := p.Server(m.Link.Server); s != nil {
		p.observer.Reach(s.config.Key, m.Link.Owner).Notify(m.Body)
	}
}

// beyond returns the way to a private link's owner, for what no call on this replica has taken.
func (l *link) beyond() wire.Peer {
	if l.hasGuests() {
		return guestsFirst{l}
	}
	return l.server.pool.observer.Reach(l.server.config.Key, l.owner)
}

// guestsFirst tries the calls on other replicas before the owner's own streams.
type guestsFirst struct{ *link }

func (g guestsFirst) Notify(n wire.Notification) {
	p := g.server.pool
	p.passOn(onLink[wire.Notification]{g.id(), n, p.cluster.Peers()})
}

func (g guestsFirst) Ask(ctx context.Context, questions wire.Questions) (wire.Answers, error) {
	p, key := g.server.pool, questions.Keys()[0] // a legacy server asks one at a time
	answer, err := p.guests.ask.Any(ctx, onLink[wire.Question]{Link: g.id(), Body: questions[key]}, wire.ErrNoClient)
	if errors.Is(err, wire.ErrNoClient) {
		return p.observer.Reach(g.server.config.Key, g.owner).Ask(ctx, questions)
	}
	return wire.Answers{key: answer.Value()}, err
}

// Tell passes a client's new log level or roots on to the links that it has open to these
// servers, on any replica. It does not wait for them.
func (p *Pool) Tell(req *wire.Request, servers []*config.Server) {
	t := telling{Request: req}
	for _, s := range servers {
		t.Servers = append(t.Servers, s.Key)
	}
	p.tellHere(t)
	p.guests.tell.Publish(t)
}

func (p *Pool) tellHere(t telling) {
	for _, key := range t.Servers {
		if s := p.Server(key); s != nil {
			s.tell(t.Request)
		}
	}
}
