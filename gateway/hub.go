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
	changed chan struct{}
}

func (h *hub) add(x *exchange) *listener {
	l, user := &listener{x, make(chan struct{}, 1)}, x.req.Caller.User()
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
		select {
		case l.changed <- struct{}{}:
		default:
		}
	}
}

// observer takes what servers say outside any call.
type observer struct {
	*catalog.Catalog
	g *Gateway // nil if there are no clients
}

func (o observer) Reach(server *config.Server, owner wire.Owner) wire.Peer {
	return &ownerPeer{o.g, server, owner}
}

// ownerPeer is the way from a private link to its owner's legacy clients. The
// modern generation has no stream for what belongs to no request.
type ownerPeer struct {
	g      *Gateway
	server *config.Server
	owner  wire.Owner
}

// relays returns the way to each of those that may use the server, newest first.
func (p *ownerPeer) relays() (relays []*relay) {
	for _, l := range slices.Backward(p.g.hub.of(p.owner)) {
		if !l.x.req.Client.Modern() && slices.Contains(l.x.view().Servers(), p.server) {
			x := l.x.part(l.x.call.Method, nil)
			x.route.Server, x.call.Server = p.server, p.server.Key
			relays = append(relays, &relay{x, l.x.peer})
		}
	}
	return relays
}

func (p *ownerPeer) Notify(n wire.Notification) {
	for _, r := range p.relays() {
		r.Notify(n)
	}
}

// Ask tries the clients that can answer, and only then one on whose account the model may.
func (p *ownerPeer) Ask(ctx context.Context, questions wire.Questions) (wire.Answers, error) {
	var unable *relay
	for _, r := range p.relays() {
		if r.x.req.Client.Capabilities.Check(questions) != nil {
			unable = r
		} else if answers, err := r.Ask(ctx, questions); !errors.Is(err, wire.ErrNoClient) {
			return answers, err
		}
	}
	if unable == nil {
		return nil, wire.ErrNoClient
	}
	return unable.Ask(ctx, questions)
}
