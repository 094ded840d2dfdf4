package gateway

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/gateway/catalog"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// hub knows who is listening outside any call.
type hub struct {
	mu        sync.Mutex
	listeners map[wire.Owner][]*listener // by user, oldest first
}

type listener struct {
	x       *exchange
	changed wire.Signal
}

func (h *hub) add(x *exchange) *listener {
	l, user := &listener{x, wire.NewSignal()}, x.req.Caller.User()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.listeners[user] = append(h.listeners[user], l)
	return l
}

func (h *hub) remove(l *listener) {
	user := l.x.req.Caller.User()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.listeners[user] = slices.DeleteFunc(h.listeners[user], func(other *listener) bool { return other == l }); len(h.listeners[user]) == 0 {
		delete(h.listeners, user)
	}
}

// of returns the listeners of a session, of a user, or for the zero Owner of all.
func (h *hub) of(owner wire.Owner) (found []*listener) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if owner == (wire.Owner{}) {
		for _, listeners := range h.listeners {
			found = append(found, listeners...)
		}
	}
	for _, l := range h.listeners[owner.User()] {
		if owner.Session == "" || owner.Session == l.x.req.Session {
			found = append(found, l)
		}
	}
	return found
}

// wake has an owner's listeners look at their lists again.
func (h *hub) wake(owner wire.Owner) {
	for _, l := range h.of(owner) {
		l.changed.Raise()
	}
}

// observer takes what servers say outside any call.
type observer struct {
	*catalog.Catalog
	g *Gateway // nil if there are no clients
}

func (o observer) Reach(server string, owner wire.Owner) wire.Peer {
	return &ownerPeer{o.g, server, owner}
}

// ownerPeer is the way from a private link to its owner's legacy clients. The
// modern generation has no stream for what belongs to no request.
type ownerPeer struct {
	g      *Gateway
	server string
	owner  wire.Owner
}

// relays returns the way to each of those that may use the server, newest first.
func (p *ownerPeer) relays() (relays []*relay) {
	for _, l := range slices.Backward(p.g.hub.of(p.owner)) {
		if l.x.req.Client.Modern() {
			continue
		}
		servers := l.x.view().Servers()
		if i := slices.IndexFunc(servers, func(s *config.Server) bool { return s.Key == p.server }); i >= 0 {
			x := l.x.part(l.x.call.Method, nil)
			x.route.Server, x.call.Server = servers[i], p.server
			relays = append(relays, &relay{x: x, client: l.x.peer})
		}
	}
	return relays
}

func (p *ownerPeer) Notify(n wire.Notification) {
	p.notifyHere(n)
	p.g.afar.notify.Publish(toOwner[wire.Notification]{Server: p.server, Owner: p.owner, Body: n})
}

func (p *ownerPeer) notifyHere(n wire.Notification) {
	for _, r := range p.relays() {
		r.Notify(n)
	}
}

// Ask tries the clients that can answer, and only then one on whose account the model may.
func (p *ownerPeer) Ask(ctx context.Context, questions wire.Questions) (answers wire.Answers, err error) {
	for _, modelToo := range []bool{false, true} {
		if answers, err = p.askHere(ctx, questions, modelToo); errors.Is(err, wire.ErrNoClient) {
			answers, err = p.g.afar.ask.Any(ctx, toOwner[wire.Questions]{p.server, p.owner, questions, modelToo}, wire.ErrNoClient)
		}
		if !errors.Is(err, wire.ErrNoClient) {
			break
		}
	}
	return answers, err
}

func (p *ownerPeer) askHere(ctx context.Context, questions wire.Questions, modelToo bool) (wire.Answers, error) {
	for _, r := range p.relays() {
		if able := r.x.req.Client.Capabilities.Check(questions) == nil; able != modelToo {
			if answers, err := r.Ask(ctx, questions); !errors.Is(err, wire.ErrNoClient) {
				return answers, err
			}
		}
	}
	return nil, wire.ErrNoClient
}
