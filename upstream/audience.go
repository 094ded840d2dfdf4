package upstream

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// audience is who has used a shared link. Nothing in a question or a log line says
// which call it belongs to, so unless the transport tells, it goes to a client only
// when no other user could be meant.
type audience struct {
	first     wire.Owner
	several   bool
	abandoned map[wire.Owner]time.Time // users with a call that the server may still be working on, until when
}

func (a *audience) join(user wire.Owner) {
	if a.first == (wire.Owner{}) {
		a.first = user
	}
	a.several = a.several || user != a.first
}

// abandon notes a call that ended for the gateway, and perhaps not for the server.
func (l *link) abandon(req *wire.Request) {
	if l.private() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.audience.abandoned == nil {
		l.audience.abandoned = map[wire.Owner]time.Time{}
	}
	l.audience.abandoned[req.Caller.User()] = time.Now().Add(l.server.config.Timeout)
}

// running returns the clients' calls, oldest first. The caller holds l.mu.
func (l *link) running() []*call {
	var calls []*call
	for _, c := range l.calls {
		if c.req != nil && c.stream == nil {
			calls = append(calls, c)
		}
	}
	slices.SortFunc(calls, func(a, b *call) int { return cmp.Compare(a.id, b.id) })
	return calls
}

// askersFor returns the calls that a question may belong to, the likeliest first,
// and the link's owner if it has one. They are all one user's.
func (l *link) askersFor(on *call) ([]*call, wire.Peer) {
	if on != nil && on.req != nil {
		return []*call{on}, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	calls := l.running()
	slices.SortStableFunc(calls, func(a, b *call) int { return cmp.Compare(a.questions.Load(), b.questions.Load()) })
	if l.private() {
		return calls, l.server.pool.observer.Reach(l.server.config, l.owner)
	}
	maps.DeleteFunc(l.audience.abandoned, func(_ wire.Owner, until time.Time) bool { return time.Now().After(until) })
	users := maps.Clone(l.audience.abandoned)
	if users == nil {
		users = map[wire.Owner]time.Time{}
	}
	for _, c := range calls {
		users[c.req.Caller.User()] = time.Time{}
	}
	if len(users) != 1 || on != nil {
		return nil, nil
	}
	return calls, nil
}

// listenerFor returns who hears a log line or another notification, or nil. A line
// can trail its call by any time, so a shared link must have had only one user.
func (l *link) listenerFor(on *call) wire.Peer {
	if on != nil && on.req != nil {
		return on.peer
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.private() && (l.audience.several || on != nil) {
		return nil
	}
	for _, c := range l.running() {
		if c.req.LogLevel != 0 || !c.req.Client.Modern() {
			return c.peer
		}
	}
	if l.private() {
		return l.server.pool.observer.Reach(l.server.config, l.owner)
	}
	return nil
}
